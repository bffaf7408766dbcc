//===- RelaxAtomics.cpp - Drop orderings that cannot show -----------------===//

#include "RelaxAtomics.h"

#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Dialect/Tile/Tile.h"

using namespace mlir;

namespace tegula {

/// Whether `op` could tell a program what others have done so far.
static bool mayObserve(Operation *op) {
  if (isa<tile::AtomicRMWOp, tile::AtomicCASOp>(op))
    return !op->use_empty();
  if (auto load = dyn_cast<tile::LoadOp>(op))
    return load.getIsVolatile() || load.getCache() == tile::LoadCache::Cv;
  return isa<tile::InlineAsmOp>(op) && isFence(op);
}

void dropBlindAcquires(func::FuncOp kernel) {
  SmallVector<tile::AtomicRMWOp> atomics;
  WalkResult search = kernel.walk([&](Operation *op) {
    if (auto atomic = dyn_cast<tile::AtomicRMWOp>(op);
        atomic && tile::acquires(atomic.getSem()))
      atomics.push_back(atomic);
    return mayObserve(op) ? WalkResult::interrupt() : WalkResult::advance();
  });
  if (search.wasInterrupted() || atomics.empty())
    return;
  MemoryOrder order(kernel);
  for (tile::AtomicRMWOp atomic : atomics)
    if (llvm::all_of(order.getAliases(*getGlobalAccess(atomic)),
                     [](const GlobalAccess &other) { return other.writes; }))
      atomic.setSem(tile::releases(atomic.getSem()) ? tile::Ordering::Release
                                                    : tile::Ordering::Relaxed);
}

} // namespace tegula
