//===- Workspace.cpp - What compilations reuse ----------------------------===//

#include "Workspace.h"
#include "tegula/Passes/Passes.h"

#include <mutex>

using namespace mlir;

namespace tegula {

/// A context never frees a type, an attribute or a location, so it is retired
/// after this many kernels.
constexpr unsigned maxUses = 32;
constexpr size_t maxIdle = 16;

static std::mutex poolMutex;

/// Never destroyed: other threads may still compile while the process exits.
static std::vector<std::unique_ptr<Workspace>> &getPool() {
  static auto *pool = new std::vector<std::unique_ptr<Workspace>>;
  return *pool;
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
  buildTileToGpuPipeline(tileToGpu);
  buildGpuToThreadPipeline(gpuToThread);
}

std::unique_ptr<Workspace> Workspace::acquire() {
  std::unique_lock lock(poolMutex);
  auto &pool = getPool();
  if (pool.empty()) {
    lock.unlock();
    return std::make_unique<Workspace>();
  }
  std::unique_ptr<Workspace> workspace = std::move(pool.back());
  pool.pop_back();
  return workspace;
}

void Workspace::release(std::unique_ptr<Workspace> workspace) {
  if (++workspace->numUses == maxUses)
    return;
  std::lock_guard lock(poolMutex);
  if (getPool().size() < maxIdle)
    getPool().push_back(std::move(workspace));
}

} // namespace tegula
