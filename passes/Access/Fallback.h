//===- Fallback.h - A second version for a test that fails ------*- C++ -*-===//

#ifndef TEGULA_PASSES_ACCESS_FALLBACK_H
#define TEGULA_PASSES_ACCESS_FALLBACK_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"

namespace tegula {

/// False if the kernel has descriptors, whose buffers two versions could not
/// share, or if it has two versions already.
bool canHaveFallback(mlir::func::FuncOp kernel);

/// Builds a branch on `holds`. `ops`, whose results nothing else uses, go to
/// its fast side, and a copy to the slow one.
void addFallback(mlir::OpBuilder &b, mlir::Value holds,
                 llvm::ArrayRef<mlir::Operation *> ops);

} // namespace tegula

#endif // TEGULA_PASSES_ACCESS_FALLBACK_H
