//===- Script.h - The user's inline PTX, ready to run -----------*- C++ -*-===//
//
// The text is parsed once, when the kernel compiles, into instructions on
// numbered 64-bit registers. Each thread then interprets those.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_SIMULATOR_ASSEMBLY_SCRIPT_H
#define TEGULA_SIMULATOR_ASSEMBLY_SCRIPT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <memory>

namespace tegula::sim {
struct Thread;
struct TextSite;
} // namespace tegula::sim

namespace tegula::sim::ptx {

struct Instruction;

/// The register that `$N` names. A tied input names that of its result.
struct Binding {
  unsigned index;
  unsigned bits;
};

/// What a register holds before it is written. As a float of any width it is a
/// NaN, so that reading it shows.
constexpr uint64_t unwritten = ~uint64_t(0);

struct Script {
  Script();
  ~Script();

  /// The first registers are the caller's, one for each binding.
  size_t numBindings = 0;
  /// What each register starts with. Constants are registers too.
  std::vector<uint64_t> registers;
  std::vector<Instruction> instructions;
};

/// `text` is in LLVM's notation. The error's message is for the user.
llvm::Expected<std::unique_ptr<Script>> parse(llvm::StringRef text,
                                              llvm::ArrayRef<Binding> bindings);

/// `registers` has room for all of the script's, and the caller has filled its
/// own. Only the forms of `getThreadForms` use `thread` and `site`.
void run(Thread *thread, const TextSite *site, const Script &script,
         uint64_t *registers);

} // namespace tegula::sim::ptx

#endif // TEGULA_SIMULATOR_ASSEMBLY_SCRIPT_H
