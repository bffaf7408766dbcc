//===- Debugging.cpp - Prints and assertions ------------------------------===//

#include "Block.h"
#include "GlobalMemory.h"
#include "Instructions.h"
#include "Launch.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/raw_ostream.h"

#include <cstdio>

using namespace tegula::sim;

// The verifier of thread.print has matched each conversion with its value.
void rt::print(const TextSite &site, const uint64_t *values) {
  std::string line;
  llvm::raw_string_ostream out(line);
  llvm::StringRef rest = site.text;
  for (size_t at = rest.find('%'); at != rest.npos; at = rest.find('%')) {
    out << rest.take_front(at);
    size_t last = rest.find_first_of("%diuxfegp", at + 1);
    std::string conversion = rest.slice(at, last + 1).str();
    rest = rest.substr(last + 1);
    const char *format = conversion.c_str();
    if (conversion == "%%")
      out << '%';
    else if (conversion.back() == 'p')
      out << llvm::format(format, llvm::bit_cast<void *>(*values++));
    else if (llvm::StringRef("feg").contains(conversion.back()))
      out << llvm::format(format, llvm::bit_cast<double>(*values++));
    else if (llvm::StringRef(conversion).contains("ll"))
      out << llvm::format(format, static_cast<long long>(*values++));
    else
      out << llvm::format(format, static_cast<int>(*values++));
  }
  out << rest;
  fwrite(line.data(), 1, line.size(), stdout);
  fflush(stdout);
}

void rt::failAssertion(Thread &thread, const TextSite &site) {
  thread.block->report(
      thread, site,
      {"assertion", std::string("assertion failed: ") + site.text});
  thread.block->abandon();
}

void rt::expect(Thread &thread, const HintSite &site, uint32_t condition,
                uint64_t pointer) {
  Block &block = *thread.block;
  if (condition || (site.onlyReads && !block.launch->isFirstWarning(site)))
    return;
  Fault fault = makeAccessFault(thread, pointer, "false-hint",
                                "a false hint or assumption changes the access",
                                std::string(": ") + site.text);
  // Matmuls clamp the indices of rows that they throw away, and still promise
  // that they are consecutive. The load itself is checked like any other.
  if (site.onlyReads)
    return block.launch->warn(block.locate(thread, site, std::move(fault)));
  block.report(thread, site, std::move(fault));
  block.abandon();
}
