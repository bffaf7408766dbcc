//===- Ptxas.cpp - From PTX to a cubin, with NVIDIA's ptxas ---------------===//

#include "tegula/Backend/Ptxas.h"
#include "tegula/Support/Files.h"
#include "tegula/Support/Process.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/BinaryFormat/ELF.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Regex.h"

#include <cstring>
#include <sys/wait.h>

using namespace llvm;

namespace tegula {

static std::string readFile(const std::string &path) {
  auto buffer = MemoryBuffer::getFile(path);
  return buffer ? (*buffer)->getBuffer().str() : "";
}

/// The number in the first group of the first match of `pattern`, or -1.
static int findNumber(StringRef text, const Twine &pattern) {
  SmallVector<StringRef, 2> groups;
  int number = -1;
  if (Regex(pattern.str()).match(text, &groups))
    groups[1].getAsInteger(10, number);
  return number;
}

static void readFigures(PtxasReport &report) {
  // Functions that were not inlined have figures of their own.
  StringRef log = report.log;
  StringRef kernel = log.substr(log.find("Compiling entry function"));
  report.registers = findNumber(kernel, "Used ([0-9]+) registers");
  report.stackBytes = findNumber(kernel, "([0-9]+) bytes stack frame");
  report.spillStoreBytes = findNumber(kernel, "([0-9]+) bytes spill stores");
  report.spillLoadBytes = findNumber(kernel, "([0-9]+) bytes spill loads");
  report.wgmmaSerialized = log.contains("instructions are serialized");
}

/// Follows the `.loc` and `.file` directives from a line of PTX to the source.
static std::optional<SourceLocation> findSource(StringRef ptx, int lineNumber) {
  SmallVector<StringRef, 0> lines;
  ptx.split(lines, '\n');
  if (lineNumber < 1 || static_cast<size_t>(lineNumber) > lines.size())
    return std::nullopt;

  Regex directive("^\t\\.loc\t([0-9]+) ([1-9][0-9]*) ([0-9]+)");
  SmallVector<StringRef, 4> position, file;
  for (StringRef line : reverse(ArrayRef(lines).take_front(lineNumber))) {
    if (!directive.match(line, &position))
      continue;
    Regex declaration(("\t\\.file\t" + position[1] + " \"([^\"]*)\"").str());
    if (!declaration.match(ptx, &file))
      break;
    SourceLocation source{file[1].str()};
    position[2].getAsInteger(10, source.line);
    position[3].getAsInteger(10, source.column);
    return source;
  }
  return std::nullopt;
}

/// Whether `cubin` was written to its end, where its tables of headers lie.
static bool isWhole(StringRef cubin) {
  ELF::Elf64_Ehdr header;
  if (cubin.size() < sizeof(header))
    return false;
  std::memcpy(&header, cubin.data(), sizeof(header));
  return header.checkMagic() &&
         cubin.size() >=
             header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize &&
         cubin.size() >=
             header.e_phoff + uint64_t{header.e_phnum} * header.e_phentsize;
}

static Assembly::Outcome classifyFailure(StringRef log) {
  if (log.contains("Unsupported .version") ||
      log.contains("is not defined for option"))
    return Assembly::Outcome::TooOld;
  if (log.contains("Register allocation failed") ||
      log.contains("Insufficient registers"))
    return Assembly::Outcome::OutOfRegisters;
  // A lack of memory or of disk space is no complaint about the kernel.
  bool complained =
      Regex("(error|fatal) +:").match(log) &&
      !Regex("Memory allocation|(Could not|Cannot) (open|write)").match(log);
  return complained ? Assembly::Outcome::Refused : Assembly::Outcome::DidNotRun;
}

static std::string describeEnd(std::optional<int> status) {
  if (!status || *status == 0)
    return "it wrote no cubin";
  if (WIFSIGNALED(*status))
    return "it was ended by signal " + std::to_string(WTERMSIG(*status));
  return "it exited with status " + std::to_string(WEXITSTATUS(*status));
}

/// Removes the temporary folder from the paths that ptxas prints.
static std::string withoutFolder(StringRef log, StringRef folder) {
  SmallVector<StringRef> parts;
  log.split(parts, folder);
  std::string result;
  for (StringRef part : parts)
    result += part;
  return result;
}

/// `command` is ptxas and its options, without the files.
static Assembly assemble(std::vector<std::string> command,
                         std::string_view ptx) {
  Assembly assembly;
  std::string &log = assembly.report.log;

  SmallString<128> created;
  if (std::error_code error =
          sys::fs::createUniqueDirectory("tegula", created)) {
    log = "cannot create a temporary folder (check TMPDIR): " + error.message();
    return assembly;
  }
  scope_exit cleanUp([&] { (void)sys::fs::remove_directories(created); });
  std::string folder = (created + "/").str();
  std::string input = folder + "kernel.ptx";
  std::string output = folder + "kernel.cubin";

  if (std::error_code error = writeFile(input, ptx)) {
    log = "cannot write a temporary file: " + error.message();
    return assembly;
  }
  command.insert(command.end(), {input, "--output-file", output});
  ErrorOr<ProcessResult> process = runProcess(command);
  if (!process) {
    log = process.getError().message();
    return assembly;
  }
  log = withoutFolder(process->output, folder);

  assembly.cubin = readFile(output);
  if (process->status.value_or(0) != 0 || !isWhole(assembly.cubin)) {
    assembly.outcome = classifyFailure(log);
    if (assembly.outcome == Assembly::Outcome::DidNotRun)
      log = describeEnd(process->status) + "\n" + log;
    assembly.culprit = findSource(ptx, findNumber(log, ", line ([0-9]+);"));
    return assembly;
  }
  assembly.outcome = Assembly::Outcome::Assembled;
  readFigures(assembly.report);
  return assembly;
}

Assembly runPtxas(const std::string &ptxas, std::string_view ptx,
                  const Architecture &architecture, PtxasOptions options) {
  std::vector<std::string> command = {ptxas,
                                      "--verbose",
                                      "--generate-line-info",
                                      "--gpu-name",
                                      architecture.name,
                                      options.allowFusion ? "--fmad=true"
                                                          : "--fmad=false"};
  Assembly assembly = assemble(command, ptx);
  // ptxas may spill registers just to fit one more program on a multiprocessor.
  // If it spilled while it had registers to spare, tell it that one is enough.
  constexpr int manyRegisters = 128;
  if (options.hasRegisterBudget || assembly.report.spillStoreBytes <= 0 ||
      assembly.report.registers >= manyRegisters)
    return assembly;
  command.emplace_back("--minnctapersm=1");
  return assemble(std::move(command), ptx);
}

} // namespace tegula
