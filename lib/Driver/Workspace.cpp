//===- Workspace.cpp - What compilations reuse ----------------------------===//

#include "tegula/Driver/Workspace.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Support/Interruption.h"
#include "tegula/Support/Pool.h"

#include "llvm/Support/BuryPointer.h"

using namespace mlir;

namespace tegula {

/// A context never frees a type, an attribute or a location, so it is retired
/// after this many kernels.
constexpr unsigned maxUses = 32;

static Pool<Workspace> pool;

/// Skips the passes that remain after an interruption.
static void runAction(function_ref<void()> run, const tracing::Action &action) {
  if (!isa<PassExecutionAction>(action) || !pollInterruption())
    run();
}

// Callers compile several kernels at once, so MLIR needs no threads or locks.
Workspace::Workspace()
    : context(MLIRContext::Threading::DISABLED), tileToGpu(&context),
      gpuToThread(&context) {
  DialectRegistry registry;
  registerDialects(registry);
  registerTranslations(registry);
  context.appendDialectRegistry(registry);
  context.loadAllAvailableDialects();
  context.printOpOnDiagnostic(false);
  context.registerActionHandler(runAction);
  buildTileToGpuPipeline(tileToGpu);
  buildGpuToThreadPipeline(gpuToThread);
}

std::unique_ptr<Workspace> Workspace::acquire() {
  std::unique_ptr<Workspace> idle = pool.take();
  return idle ? std::move(idle) : std::make_unique<Workspace>();
}

void Workspace::release(std::unique_ptr<Workspace> workspace) {
  if (workspace->spoiled)
    llvm::BuryPointer(std::move(workspace));
  else if (++workspace->numUses < maxUses)
    pool.giveBack(std::move(workspace));
}

} // namespace tegula
