//===- RingPools.cpp - Rings that draw on the same slots ------------------===//

#include "RingPools.h"

#include "../Schedule/LastWave.h"
#include "../Schedule/PlannedLoad.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace tegula {

/// How many slots the consumers take from `wait` until they release its own.
/// Zero if that depends on a loop, a branch or a predicate.
static unsigned countHeld(hw::RingWaitOp wait, ArrayRef<hw::RingOp> rings) {
  unsigned held = 1;
  for (Operation *op = wait->getNextNode(); op; op = op->getNextNode()) {
    auto release = dyn_cast<hw::RingReleaseOp>(op);
    if (release && release.getRing() == wait.getRing())
      return release.getPred() || release.getLagging() ? 0 : held;
    WalkResult search = op->walk([&](hw::RingWaitOp later) {
      if (!llvm::is_contained(rings, later.getRingOp()))
        return WalkResult::advance();
      ++held;
      return later != op || later.getRing() == wait.getRing()
                 ? WalkResult::interrupt()
                 : WalkResult::advance();
    });
    if (search.wasInterrupted())
      break;
  }
  return 0;
}

/// The most slots that any wait of `ring` holds, or zero as for countHeld.
static unsigned countMostHeld(hw::RingOp ring, ArrayRef<hw::RingOp> rings) {
  unsigned most = 0;
  for (Operation *user : ring->getUsers()) {
    if (auto wait = dyn_cast<hw::RingWaitOp>(user)) {
      unsigned held = countHeld(wait, rings);
      if (!held)
        return 0;
      most = std::max(most, held);
    }
  }
  return most;
}

/// Lists the ring of each `StepOp` in order, and brackets the regions that have
/// any with their op's name and a null.
template <typename StepOp>
static void listSteps(Region &region, ArrayRef<hw::RingOp> rings,
                      SmallVectorImpl<const void *> &steps) {
  for (Operation &op : region.getOps()) {
    auto step = dyn_cast<StepOp>(op);
    if (step && llvm::is_contained(rings, step.getRingOp()))
      steps.push_back(step.getRingOp());
    if (isa<hw::ProducerOp>(op))
      continue;
    for (Region &inner : op.getRegions()) {
      steps.push_back(op.getName().getAsOpaquePointer());
      size_t before = steps.size();
      listSteps<StepOp>(inner, rings, steps);
      if (steps.size() == before)
        steps.pop_back();
      else
        steps.push_back(nullptr);
    }
  }
}

/// Whether the consumers wait for `rings` in the order in which they are
/// filled.
static bool isOneQueue(hw::ProducerOp producer, ArrayRef<hw::RingOp> rings) {
  SmallVector<const void *> filled, read;
  listSteps<hw::RingAcquireOp>(producer.getRegion(), rings, filled);
  listSteps<hw::RingWaitOp>(*producer->getParentRegion(), rings, read);
  return filled == read;
}

bool RingPool::isUneven() const {
  SmallPtrSet<Block *, 2> blocks;
  for (hw::RingOp ring : rings)
    for (Operation *user : ring->getUsers())
      if (isa<hw::RingAcquireOp>(user))
        blocks.insert(user->getBlock());
  return blocks.size() > 1;
}

SmallVector<RingPool> findRingPools(func::FuncOp kernel) {
  auto producers = kernel.getOps<hw::ProducerOp>();
  if (producers.empty())
    return {};
  hw::ProducerOp producer = *producers.begin();
  llvm::MapVector<std::pair<Operation *, unsigned>, SmallVector<hw::RingOp>>
      bySize;
  for (auto ring : kernel.getOps<hw::RingOp>())
    if (ring.getBulk() && countUsedSlots(ring) == ring.getSlots() &&
        isOneQueue(producer, ring))
      bySize[{findLastWave(ring), ring.getSlotBytes()}].push_back(ring);

  SmallVector<RingPool> pools;
  for (ArrayRef<hw::RingOp> alike : llvm::make_second_range(bySize)) {
    RingPool pool;
    for (hw::RingOp ring : alike) {
      if (unsigned held = countMostHeld(ring, alike)) {
        pool.rings.push_back(ring);
        pool.slots += ring.getSlots();
        pool.leastSlots =
            std::max({pool.leastSlots, ring.getSlots(), held + 1});
      }
    }
    if (pool.rings.size() > 1 && pool.leastSlots <= pool.slots &&
        isOneQueue(producer, pool.rings))
      pools.push_back(std::move(pool));
  }
  return pools;
}

hw::RingOp findPoolLeader(hw::RingOp ring) {
  Attribute signals = ring->getAttr(hw::kSignalOffsetAttr);
  if (!signals)
    return nullptr;
  auto pooled = llvm::filter_to_vector(
      ring->getBlock()->getOps<hw::RingOp>(), [&](hw::RingOp other) {
        return other->getAttr(hw::kSignalOffsetAttr) == signals;
      });
  return pooled.size() > 1 ? pooled.front() : nullptr;
}

} // namespace tegula
