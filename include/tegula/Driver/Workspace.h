//===- Workspace.h - What compilations reuse --------------------*- C++ -*-===//

#ifndef TEGULA_DRIVER_WORKSPACE_H
#define TEGULA_DRIVER_WORKSPACE_H

#include "tegula/Backend/Backend.h"

#include "mlir/IR/MLIRContext.h"
#include "mlir/Pass/PassManager.h"

namespace tegula {

/// An MLIR context with its dialects loaded, the pipelines and LLVM's target
/// machines. Making these takes longer than compiling a small kernel does.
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
  /// After a fatal error in LLVM, it can be neither used nor destroyed.
  bool spoiled = false;
};

} // namespace tegula

#endif // TEGULA_DRIVER_WORKSPACE_H
