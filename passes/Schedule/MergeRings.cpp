//===- MergeRings.cpp - One ring for the copies that run together ---------===//

#include "LoopSchedule.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {

/// Whether `ring` has each of its four steps once, and unconditionally. The
/// consumer's stand directly in `loop`, and the others in a loop too.
static bool isPlain(hw::RingOp ring, Operation *loop) {
  return llvm::hasNItems(ring->getUsers(), 4) &&
         llvm::all_of(ring->getUsers(), [&](Operation *user) {
           auto release = dyn_cast<hw::RingReleaseOp>(user);
           if (user->getParentOfType<hw::ProducerOp>())
             return isa<scf::ForOp>(user->getParentOp());
           return user->getParentOp() == loop &&
                  !(release && release.getPred());
         });
}

/// The `OpT` of each ring.
template <typename OpT>
static SmallVector<Operation *> findSteps(ArrayRef<hw::RingOp> rings) {
  return llvm::map_to_vector(rings, [](hw::RingOp ring) {
    return *llvm::find_if(ring->getUsers(), llvm::IsaPred<OpT>);
  });
}

static bool isBefore(Operation *x, Operation *y) {
  return x->isBeforeInBlock(y);
}

/// Whether a producer fills the rings one right after another. At any other
/// ring in between, it might wait for consumers that wait for the merged one.
static bool areFilledTogether(ArrayRef<hw::RingOp> rings) {
  auto acquires = findSteps<hw::RingAcquireOp>(rings);
  if (!llvm::all_equal(llvm::map_range(
          acquires, [](Operation *op) { return op->getBlock(); })))
    return false;
  if (!acquires.front()->getParentOfType<hw::ProducerOp>())
    return true;
  llvm::sort(acquires, isBefore);
  return llvm::none_of(llvm::make_range(acquires.front()->getIterator(),
                                        acquires.back()->getIterator()),
                       [&](Operation &op) {
                         return op.getNumRegions() ||
                                (isa<hw::RingAcquireOp>(op) &&
                                 !llvm::is_contained(acquires, &op));
                       });
}

/// Puts `merged` in the place of all `ops`, whose results it has in order.
static void replace(LoopSchedule &schedule, ArrayRef<Operation *> ops,
                    Operation *merged) {
  ValueRange results = merged->getResults();
  for (Operation *op : ops) {
    op->replaceAllUsesWith(results.take_front(op->getNumResults()));
    results = results.drop_front(op->getNumResults());
    for (Step &step : schedule.steps) {
      if (op == ops.front())
        llvm::replace(step.ops, op, merged);
      llvm::erase(step.ops, op);
      if (step.place == op)
        step.place = op->getNextNode();
    }
    op->erase();
  }
}

void mergeRings(LoopSchedule &schedule, ArrayRef<Operation *> waits) {
  if (waits.size() < 2 || llvm::any_of(waits, [&](Operation *wait) {
        return schedule.getLead(wait) < 0;
      }))
    return;
  auto rings = llvm::map_to_vector(waits, [](Operation *wait) {
    return cast<hw::RingWaitOp>(wait).getRingOp();
  });
  unsigned slots = rings.front().getSlots();
  SmallVector<Type> types;
  for (hw::RingOp ring : rings) {
    if (ring.getSlots() != slots || ring.getBulk() != rings.front().getBulk() ||
        !isPlain(ring, schedule.loop))
      return;
    llvm::append_range(types, ring.getBuffers().getAsValueRange<TypeAttr>());
  }
  if (!areFilledTogether(rings))
    return;
  remark(schedule.loop, "rings-merged")
      << field("loads", types.size()) << " loads share one ring of buffers";

  OpBuilder b(rings.front());
  Location loc = rings.front().getLoc();
  auto ring =
      hw::RingOp::create(b, loc, slots, b.getTypeArrayAttr(types),
                         rings.front().getSignalled(), rings.front().getBulk());
  auto acquires = findSteps<hw::RingAcquireOp>(rings);
  b.setInsertionPoint(*llvm::min_element(acquires, isBefore));
  replace(schedule, acquires, hw::RingAcquireOp::create(b, loc, types, ring));
  b.setInsertionPoint(*llvm::min_element(waits, isBefore));
  replace(schedule, waits, hw::RingWaitOp::create(b, loc, types, ring));
  auto commits = findSteps<hw::RingCommitOp>(rings);
  b.setInsertionPoint(*llvm::max_element(commits, isBefore));
  replace(schedule, commits, hw::RingCommitOp::create(b, loc, ring));
  auto releases = findSteps<hw::RingReleaseOp>(rings);
  b.setInsertionPoint(*llvm::max_element(releases, isBefore));
  replace(schedule, releases, hw::RingReleaseOp::create(b, loc, ring, nullptr));
  for (hw::RingOp old : rings)
    old.erase();
}

} // namespace tegula
