//===- Combiner.h - What reductions, scans and atomics share ----*- C++ -*-===//

#ifndef TEGULA_PASSES_LOWERING_COMBINER_H
#define TEGULA_PASSES_LOWERING_COMBINER_H

#include "Lowering.h"
#include "tegula/Analysis/CollectivePlan.h"

namespace tegula::lowering {

/// One register of each of an op's tiles. Empty for a dead register.
using Item = SmallVector<Value, 2>;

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
/// every member of the thread's group. Threads that differ in `sharingBits` get
/// equal shares of the members instead, in the order of those bits.
SmallVector<SmallVector<Item>>
exchangeItems(Lowering &b, const GroupExchange &plan, Value scratch,
              ArrayRef<Item> items, ArrayRef<uint32_t> sharingBits = {});

/// The region of a reduction or a scan.
class Combiner {
public:
  Combiner(Lowering &b, Operation *op)
      : b(b), op(op), soleOp(getSoleOp(op->getRegion(0))),
        hasFlags(flagsPadding(op)) {}

  /// The item of each register of the op's sources.
  SmallVector<Item> readSources();
  /// Fails if the region could not be lowered.
  LogicalResult bindResults(ArrayRef<Item> items);

  Item operator()(const Item &lhs, const Item &rhs);

  /// Gives the same bits as in a thread that has the operands the other way
  /// round. Only for a combiner with a known identity.
  Item combineSymmetrically(const Item &lhs, const Item &rhs);

  /// The item that changes nothing. Empty if none is known.
  Item getIdentity();

private:
  Item apply(ArrayRef<Value> lhs, ArrayRef<Value> rhs);

  Lowering &b;
  Operation *op;
  Operation *soleOp;
  bool hasFlags;
  LogicalResult status = success();
};

} // namespace tegula::lowering

#endif // TEGULA_PASSES_LOWERING_COMBINER_H
