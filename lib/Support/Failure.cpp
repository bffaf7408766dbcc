//===- Failure.cpp - An error with its status in the C interface ----------===//

#include "tegula/Support/Failure.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;

namespace tegula {

char Failure::ID;

static raw_ostream &operator<<(raw_ostream &stream, const SourceLocation &at) {
  return stream << at.file << ':' << at.line << ':' << at.column;
}

/// Writes the errors among `messages` as a C compiler would.
static std::string describe(ArrayRef<Message> messages) {
  std::string text;
  raw_string_ostream stream(text);
  for (const Message &message : messages) {
    if (message.severity != TEGULA_SEVERITY_ERROR)
      continue;
    if (!text.empty())
      stream << '\n';
    if (message.stack.empty()) {
      stream << message.text;
      continue;
    }
    stream << message.stack.back() << ": " << message.text;
    for (const SourceLocation &caller : drop_begin(reverse(message.stack)))
      stream << "\n  called from " << caller;
  }
  return text;
}

char LocatedFailure::ID;

LocatedFailure::LocatedFailure(tegula_status status,
                               std::vector<Message> messages,
                               std::optional<tegula_fault> fault)
    : ErrorInfo(status, describe(messages)), messages(std::move(messages)),
      fault(fault) {}

Error checkSharedBytes(int64_t required, int64_t limit, StringRef where) {
  if (required <= limit)
    return Error::success();
  return make_error<Failure>(
      TEGULA_ERROR_OUT_OF_RESOURCES,
      "the kernel needs " + Twine(required) + " bytes of shared memory, but " +
          where + " has " + Twine(limit) +
          " for one program; lower num_stages or the block sizes",
      tegula_resource{"shared memory", required, limit});
}

Error checkThreads(int64_t required, int64_t limit, StringRef where) {
  if (required <= limit)
    return Error::success();
  return make_error<Failure>(TEGULA_ERROR_OUT_OF_RESOURCES,
                             "the kernel needs " + Twine(required) +
                                 " threads, but " + where + " can give it " +
                                 Twine(limit) + "; lower num_warps",
                             tegula_resource{"threads", required, limit});
}

} // namespace tegula
