//===- InsertBarriers.cpp - Order the accesses of different threads -------===//

#include "mlir/Interfaces/LoopLikeInterface.h"
#include "tegula/Analysis/Hazards.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_INSERTBARRIERS
#include "tegula/Passes/Passes.h.inc"

/// Follows what threads wrote to a buffer with a fence, if `wgmma` will read
/// it.
static void insertProxyFence(Operation *op) {
  auto wait = dyn_cast<hw::RingWaitOp>(op);
  if (wait ? wait.getRingOp().getBulk() : !isa<hw::StageOp>(op))
    return;
  bool isReadAsync = false;
  for (Value buffer : op->getResults())
    hw::forEachUser(buffer, [&](Operation *user) {
      isReadAsync |= user->hasTrait<hw::AsyncProxy>();
    });
  if (!isReadAsync)
    return;
  // One fence serves all the writes before it, and each would wait for the
  // thread's loads.
  for (Operation *next = op->getNextNode(); next && !next->getNumRegions();
       next = next->getNextNode()) {
    if (isa<hw::RingWaitOp, hw::StageOp>(next))
      op = next;
    else if (!isMemoryEffectFree(next) && !isa<tile::LoadOp>(next))
      break;
  }
  OpBuilder b(op->getNextNode());
  auto next = dyn_cast<hw::ProxyFenceOp>(op->getNextNode());
  if (!next || next.getGlobal())
    hw::ProxyFenceOp::create(b, op->getLoc());
}

static tile::Ordering getOrdering(Operation *op) {
  if (auto atomic = dyn_cast<tile::AtomicRMWOp>(op))
    return atomic.getSem();
  if (auto atomic = dyn_cast<tile::AtomicCASOp>(op))
    return atomic.getSem();
  // A volatile load is how kernels wait for a flag.
  auto load = dyn_cast<tile::LoadOp>(op);
  return load && load.getIsVolatile() ? tile::Ordering::Acquire
                                      : tile::Ordering::Relaxed;
}

namespace {
class BarrierInserter {
public:
  explicit BarrierInserter(func::FuncOp kernel) : hazards(kernel) {}
  void visit(Region &region, PendingAccesses &pending);

private:
  void visitRegions(Operation *op, PendingAccesses &pending);
  void visitAccesses(Operation *op, PendingAccesses &pending);

  GlobalHazards hazards;
  /// What has been pending at the top of each loop, over all visits. Keeping it
  /// spares nested loops from converging anew for each visit of the outer one.
  DenseMap<Operation *, PendingAccesses> atLoopTop;
};
} // namespace

/// Whether the dots in the turn that `op` takes need a barrier. It must come
/// first, since the other warpgroup cannot reach one within the turn.
static bool turnConflicts(Operation *op, const PendingAccesses &pending) {
  auto take = dyn_cast<hw::TakeTurnOp>(op);
  if (!take || take.getOnly())
    return false;
  for (; op && !isa<hw::PassTurnOp>(op); op = op->getNextNode())
    for (const SharedAccess &access : getSharedAccesses(op))
      if (pending.conflictsWith(access))
        return true;
  return false;
}

void BarrierInserter::visitAccesses(Operation *op, PendingAccesses &pending) {
  SmallVector<SharedAccess, 2> shared = getSharedAccesses(op);
  std::optional<GlobalAccess> global = getGlobalAccess(op);
  tile::Ordering ordering = getOrdering(op);

  Synchronization needs =
      global ? pending.getNeeds(*global, hazards) : Synchronization::None;
  // One thread's release must cover the accesses of all.
  if ((tile::releases(ordering) && pending.hasGlobalAccesses()) ||
      turnConflicts(op, pending) ||
      llvm::any_of(shared, [&](const SharedAccess &access) {
        return pending.conflictsWith(access);
      }))
    needs = Synchronization::Block;

  OpBuilder b(op);
  if (needs == Synchronization::Block) {
    hw::BarrierOp::create(b, op->getLoc());
    pending = {};
  } else if (needs == Synchronization::Warp &&
             !isa_and_present<hw::BarrierOp>(op->getPrevNode())) {
    hw::BarrierOp::create(b, op->getLoc(), /*within_warp=*/true);
  }

  if (global)
    pending.add(*global, hazards);
  // A thread waits only for its own copies. Others' may have passed a barrier.
  if (auto wait = dyn_cast<hw::RingWaitOp>(op);
      wait && !wait.getRingOp().getSignalled())
    hw::forEachUser(wait.getRing(), [&](Operation *user) {
      if (isa<hw::CopyOp>(user))
        pending.add(*getGlobalAccess(user), hazards);
    });
  if (tile::acquires(ordering))
    pending.addAcquire();
  // Between writing and reading its scratch, an op has a barrier of its own.
  if (usesScratch(op) && !shared.back().warpsPerSet) {
    pending = {};
    shared.back().kind = SharedAccess::Read;
  }
  for (const SharedAccess &access : shared)
    pending.add(access);
}

void BarrierInserter::visitRegions(Operation *op, PendingAccesses &pending) {
  if (isa<hw::ProducerOp>(op)) {
    PendingAccesses own;
    return visit(op->getRegion(0), own);
  }
  if (!isa<LoopLikeOpInterface>(op)) {
    PendingAccesses merged;
    for (Region &region : op->getRegions()) {
      PendingAccesses branch = pending;
      visit(region, branch);
      // After the branch, the barrier for an acquire would hold up both sides.
      if (branch.hasAcquired() && !pending.hasAcquired()) {
        OpBuilder b(region.front().getTerminator());
        hw::BarrierOp::create(b, op->getLoc());
        branch = {};
      }
      merged.merge(branch);
    }
    pending = merged;
    return;
  }

  // What precedes a loop needs one barrier, not one in every iteration.
  WalkResult search = op->walk([&](Operation *inner) {
    for (const SharedAccess &access : getSharedAccesses(inner))
      if (pending.conflictsWith(access))
        return WalkResult::interrupt();
    return WalkResult::advance();
  });
  // An inner loop mostly has a barrier of its own, unless producers feed it.
  if (search.wasInterrupted() &&
      (!op->getParentOfType<LoopLikeOpInterface>() ||
       !op->getParentOfType<func::FuncOp>().getOps<hw::ProducerOp>().empty())) {
    OpBuilder b(op);
    hw::BarrierOp::create(b, op->getLoc());
    pending = {};
  }

  // A loop may be left before its first region or after any.
  atLoopTop[op].merge(pending);
  PendingAccesses state;
  do {
    state = atLoopTop[op];
    for (Region &region : op->getRegions()) {
      visit(region, state);
      pending.merge(state);
    }
  } while (atLoopTop[op].merge(state, op));
}

void BarrierInserter::visit(Region &region, PendingAccesses &pending) {
  for (Operation &op : region.getOps()) {
    auto barrier = dyn_cast<hw::BarrierOp>(op);
    if (isa<tile::BarrierOp>(op) || (barrier && !barrier.getWithinWarp()))
      pending = {};
    else if (op.getNumRegions() && !isa<tile::TileDialect>(op.getDialect()))
      visitRegions(&op, pending);
    else
      visitAccesses(&op, pending);
  }
}

namespace {
struct InsertBarriers : impl::InsertBarriersBase<InsertBarriers> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    kernel.walk(insertProxyFence);
    PendingAccesses pending;
    BarrierInserter(kernel).visit(kernel.getBody(), pending);
  }
};
} // namespace
} // namespace tegula
