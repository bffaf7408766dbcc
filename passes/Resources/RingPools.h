//===- RingPools.h - Rings that draw on the same slots ----------*- C++ -*-===//
//
// A producer fills its rings in program order. It therefore stalls at the first
// ring that is full, even if others are empty: a tile's buffer lies idle while
// the weights that follow it wait for theirs. Rings with slots of one size can
// instead form one queue, a *pool*, in which any load takes the next free slot.
//
// The rings of a pool get the same memory, mbarriers and number of slots.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PASSES_RESOURCES_RINGPOOLS_H
#define TEGULA_PASSES_RESOURCES_RINGPOOLS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tegula/Dialect/Hw/HwOps.h"

namespace tegula {

struct RingPool {
  llvm::SmallVector<hw::RingOp> rings;
  /// Those of all the rings together.
  unsigned slots = 0;
  /// As many as the deepest ring has, and one more than the consumers hold.
  unsigned leastSlots = 0;

  /// Whether some rings are filled more often than others. If not, the pool is
  /// no faster than they are, and serves only to do with fewer slots.
  bool isUneven() const;
};

/// Each pool has two rings or more.
llvm::SmallVector<RingPool> findRingPools(mlir::func::FuncOp kernel);

/// The first ring of the pool to which allocate-shared gave `ring`, or null.
hw::RingOp findPoolLeader(hw::RingOp ring);

} // namespace tegula

#endif // TEGULA_PASSES_RESOURCES_RINGPOOLS_H
