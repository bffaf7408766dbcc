//===- tegula-opt.cpp - Runs tegula's passes on IR text -------------------===//
//
// This is mlir-opt with tegula's passes. With --compile-to it runs the
// library's whole sequence instead, and so reproduces a compilation from its
// dump.
//
//===----------------------------------------------------------------------===//

#include "tegula/Backend/Instructions.h"
#include "tegula/Driver/Compiler.h"
#include "tegula/Driver/Workspace.h"
#include "tegula/Passes/Passes.h"

#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace tegula;
namespace cl = llvm::cl;

namespace {
struct CompileFlags {
  cl::opt<tegula_stage> lastStage{
      "compile-to", cl::desc("Compile as the library does, up to this stage"),
      cl::init(TEGULA_STAGE_DEFAULT),
      cl::values(clEnumValN(TEGULA_STAGE_GPU, "gpu", "tiles with layouts"),
                 clEnumValN(TEGULA_STAGE_THREAD, "thread", "per-thread code"),
                 clEnumValN(TEGULA_STAGE_LLVM, "llvm", "optimized LLVM IR"),
                 clEnumValN(TEGULA_STAGE_PTX, "ptx", "PTX"),
                 clEnumValN(TEGULA_STAGE_CUBIN, "cubin", "machine code"))};
  cl::opt<std::string> architecture{
      "architecture",
      cl::desc("With --compile-to: the GPU, if not the module's tile.target")};
  cl::opt<bool> simulate{
      "simulate", cl::desc("With --compile-to: compile as for the simulator")};
};
} // namespace

/// The input holds tile IR, unless it is named like the dump of a later stage.
static tegula_stage getFirstStage(llvm::StringRef path) {
  for (tegula_stage stage : {TEGULA_STAGE_GPU, TEGULA_STAGE_THREAD})
    if (path.ends_with(stageSuffixes[stage]))
      return stage;
  return TEGULA_STAGE_TILE;
}

static void print(const Message &message) {
  if (!message.stack.empty())
    llvm::errs() << message.stack.back().file << ':'
                 << message.stack.back().line << ": ";
  bool isWarning = message.severity == TEGULA_SEVERITY_WARNING;
  llvm::errs() << (isWarning ? "warning: " : "remark: ") << message.text
               << '\n';
}

static llvm::Error compileFile(llvm::StringRef inputPath,
                               llvm::StringRef outputPath,
                               const CompileFlags &flags) {
  std::string problem;
  auto input = mlir::openInputFile(inputPath, &problem);
  auto output = input ? mlir::openOutputFile(outputPath, &problem) : nullptr;
  if (!output)
    return invalidArgument(problem);

  Request request{input->getBuffer().str(), getFirstStage(inputPath),
                  flags.lastStage};
  if (!flags.architecture.empty())
    request.architecture = flags.architecture.getValue();
  request.simulate = flags.simulate;

  // Flags such as --mlir-print-ir-after-all apply here too.
  std::unique_ptr<Workspace> workspace = Workspace::acquire();
  if (failed(applyPassManagerCLOptions(workspace->tileToGpu)) ||
      failed(applyPassManagerCLOptions(workspace->gpuToThread)))
    return invalidArgument("the flags for the pass manager are invalid");
  llvm::Expected<Compilation> result = compileIn(*workspace, request);
  Workspace::release(std::move(workspace));
  if (!result)
    return result.takeError();

  llvm::for_each(result->messages, print);
  const std::optional<std::string> &code = result->stages[request.lastStage];
  if (!code)
    return invalidArgument("there is no cubin without ptxas and libdevice");
  output->os() << *code;
  output->keep();
  return llvm::Error::success();
}

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registerDialects(registry);
  registerPasses();
  registerLowerInstructionsPass();
  CompileFlags flags;
  auto [input, output] = mlir::registerAndParseCLIOptions(
      argc, argv, "tegula's pass driver\n", registry);
  if (flags.lastStage == TEGULA_STAGE_DEFAULT)
    return mlir::asMainReturnCode(
        mlir::MlirOptMain(argc, argv, input, output, registry));

  if (llvm::Error error = compileFile(input, output, flags)) {
    llvm::logAllUnhandledErrors(std::move(error), llvm::errs(), "error: ");
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}
