//===- Loops.h - Where an op stands among the loops -------------*- C++ -*-===//

#ifndef TEGULA_ANALYSIS_LOOPS_H
#define TEGULA_ANALYSIS_LOOPS_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace tegula {

/// The loop around `op`, if only branches lie between them.
inline mlir::scf::ForOp getHomeLoop(mlir::Operation *op) {
  do
    op = op->getParentOp();
  while (mlir::isa<mlir::scf::IfOp>(op));
  return mlir::dyn_cast<mlir::scf::ForOp>(op);
}

inline bool holdsLoop(mlir::Operation *op) {
  return op
      ->walk([&](mlir::LoopLikeOpInterface loop) {
        return loop == op ? mlir::WalkResult::advance()
                          : mlir::WalkResult::interrupt();
      })
      .wasInterrupted();
}

} // namespace tegula

#endif // TEGULA_ANALYSIS_LOOPS_H
