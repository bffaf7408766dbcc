//===- Compiler.h - Takes IR text through the stages ------------*- C++ -*-===//

#ifndef TEGULA_DRIVER_COMPILER_H
#define TEGULA_DRIVER_COMPILER_H

#include "tegula/Backend/Ptxas.h"
#include "tegula/Simulator/Simulator.h"
#include "tegula/Support/Failure.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace tegula {

struct Workspace;

constexpr unsigned numStages = TEGULA_STAGE_CUBIN + 1;

/// How the files of each stage end. Indexed by tegula_stage.
inline constexpr const char *stageSuffixes[numStages] = {
    "", ".tile.mlir", ".gpu.mlir", ".thread.mlir", ".ll", ".ptx", ".cubin"};

/// IR text with its options. These are tegula_compile_options, which documents
/// them, in a form that owns its strings.
struct Request {
  std::string text;
  tegula_stage firstStage = TEGULA_STAGE_TILE;
  tegula_stage lastStage = TEGULA_STAGE_CUBIN;
  uint32_t keepStages = 0;
  std::optional<std::string> architecture, ptxas, libdevice;
  std::string dumpDir;
  bool simulate = false;
  bool verify = false;
  /// A bit for each group of assumptions that a launch has refuted.
  uint64_t refuted = 0;
};

/// The outcome of compiling.
struct Compilation {
  /// What it was compiled from, so that a variant can be compiled later.
  std::shared_ptr<const Request> request;
  KernelInfo info;
  const Architecture *architecture = nullptr;
  /// Indexed by tegula_stage.
  std::array<std::optional<std::string>, numStages> stages;
  PtxasReport ptxas;
  /// False if the PTX still calls libdevice, and so cannot be loaded.
  bool ptxComplete = true;
  std::vector<Message> messages;
  /// Not serialized.
  std::unique_ptr<sim::Executable> executable;
};

/// Compiles in a workspace from the pool. `shouldStop`, if given, is polled on
/// the calling thread. The caller must hold no ForkSafeMutex.
llvm::Expected<Compilation>
compile(Request request, llvm::function_ref<bool()> shouldStop = nullptr);

/// Asks for the same kernel without the groups of assumptions in `refuted`.
llvm::Expected<Request> requestWithout(const Request &original,
                                       uint64_t refuted);

/// Compiles on the calling thread, in a workspace that the caller has set up.
llvm::Expected<Compilation> compileIn(Workspace &workspace, Request request);

} // namespace tegula

#endif // TEGULA_DRIVER_COMPILER_H
