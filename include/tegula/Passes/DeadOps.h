//===- DeadOps.h - Sweeping up after a rewrite ------------------*- C++ -*-===//

#ifndef TEGULA_PASSES_DEADOPS_H
#define TEGULA_PASSES_DEADOPS_H

#include "mlir/IR/Iterators.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace tegula {

/// Erases the unused ops in `root` that have no effect, in one pass.
inline void eraseDeadOps(mlir::Operation *root) {
  root->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>(
      [](mlir::Operation *op) {
        if (op->getNumResults() && mlir::isOpTriviallyDead(op))
          op->erase();
      });
}

} // namespace tegula

#endif // TEGULA_PASSES_DEADOPS_H
