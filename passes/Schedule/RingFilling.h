//===- RingFilling.h - The producer's side of a ring ------------*- C++ -*-===//

#ifndef TEGULA_PASSES_SCHEDULE_RINGFILLING_H
#define TEGULA_PASSES_SCHEDULE_RINGFILLING_H

#include "tegula/Dialect/Hw/HwOps.h"

namespace tegula {

/// Appends the ops that fill `ring`: its acquire, its copies and its commit.
inline void appendFillingOps(hw::RingOp ring,
                             llvm::SmallVectorImpl<mlir::Operation *> &ops) {
  hw::forEachUser(ring, [&](mlir::Operation *op) {
    if (mlir::isa<hw::RingAcquireOp, hw::CopyOp, hw::BulkLoadOp,
                  hw::RingCommitOp>(op))
      ops.push_back(op);
  });
}

/// Erases what appendFillingOps gave, once it has been copied elsewhere.
inline void eraseFillingOps(llvm::ArrayRef<mlir::Operation *> ops) {
  for (mlir::Operation *op : ops)
    op->dropAllReferences();
  for (mlir::Operation *op : ops)
    op->erase();
}

} // namespace tegula

#endif // TEGULA_PASSES_SCHEDULE_RINGFILLING_H
