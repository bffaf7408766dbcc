//===- Workspace.h - What compilations reuse --------------------*- C++ -*-===//

#ifndef TEGULA_LIB_DRIVER_WORKSPACE_H
#define TEGULA_LIB_DRIVER_WORKSPACE_H

#include "tegula/Backend/Backend.h"

#include "mlir/IR/MLIRContext.h"
#include "mlir/Pass/PassManager.h"

namespace tegula {

/// A context with its dialects loaded, its pipelines built and its target
/// machines made, which together take longer than a small kernel does.
struct Workspace {
  Workspace();

  /// Takes an idle workspace, or makes one.
  static std::unique_ptr<Workspace> acquire();
  static void release(std::unique_ptr<Workspace> workspace);

  mlir::MLIRContext context;
  mlir::PassManager tileToGpu;
  mlir::PassManager gpuToThread;
  Backend backend;
  unsigned numUses = 0;
};

} // namespace tegula

#endif // TEGULA_LIB_DRIVER_WORKSPACE_H
