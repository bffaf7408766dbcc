//===- Combiner.h - What reductions, scans and atomics share ----*- C++ -*-===//

#ifndef TEGULA_PASSES_LOWERING_COMBINER_H
#define TEGULA_PASSES_LOWERING_COMBINER_H

#include "Lowering.h"
#include "tegula/Analysis/CollectivePlan.h"

namespace tegula::lowering {

/// One register of each of an op's tiles. Empty for a dead register.
using Item = SmallVector<Value, 2>;

/// The registers of tiles that share a layout.
SmallVector<Item> readItems(Lowering &b, ValueRange tiles);
void bindItems(Lowering &b, ValueRange tiles, ArrayRef<Item> items);

/// A null `condition` stands for true.
Item selectItem(Emitter &b, Value condition, const Item &onTrue,
                const Item &onFalse);
Item shuffleItem(Emitter &b, NVVM::ShflKind kind, const Item &item, Value lane);

/// Whether the thread's id has the single bit `bit`.
Value hasThreadBit(Lowering &b, uint32_t bit);
/// The number that `bits` of the thread's id spell, lowest first.
Value gatherThreadBits(Lowering &b, ArrayRef<uint32_t> bits);

/// Whether the coordinate along `axis` is inside the tile, for the index that
/// has the thread's own bits within `threadBits`, plus `index`. Null if it is
/// in every thread.
Value isInside(Lowering &b, const Layout &layout, unsigned axis,
               uint32_t threadBits, uint32_t index);

/// Carries out `plan`, barrier included. For each of `items`, returns that of
/// every member of the thread's group.
SmallVector<SmallVector<Item>> exchangeItems(Lowering &b, const Exchange &plan,
                                             Value scratch,
                                             ArrayRef<Item> items);

/// The region of a reduction or a scan.
class Combiner {
public:
  Combiner(Lowering &b, Region &region)
      : b(b), region(region), soleOp(getSoleOp(region)) {}

  /// After an error this returns `lhs`, and getStatus tells.
  Item operator()(const Item &lhs, const Item &rhs);
  LogicalResult getStatus() const { return status; }

  /// Gives the same bits as in a thread that has the operands the other way
  /// round. Only for a combiner with a known identity.
  Item combineSymmetrically(const Item &lhs, const Item &rhs);

  /// The item that changes nothing. Empty if none is known.
  Item getIdentity();

private:
  Lowering &b;
  Region &region;
  Operation *soleOp;
  LogicalResult status = success();
};

} // namespace tegula::lowering

#endif // TEGULA_PASSES_LOWERING_COMBINER_H
