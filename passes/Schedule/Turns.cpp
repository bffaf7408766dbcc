//===- Turns.cpp - Consumers take turns at the tensor cores ---------------===//
//
// In step, two warpgroups would share the tensor cores and then both leave them
// idle. With turns, one works on its results while the other's dots run.
//
//===----------------------------------------------------------------------===//

#include "LoopSchedule.h"
#include "PlannedLoad.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Hazards.h"
#include "tegula/Analysis/Scratch.h"

using namespace mlir;

namespace tegula {

/// Whether `op` has a barrier of all warps in it or before it.
static bool bringsIntoStep(Operation *op) {
  if (auto acquire = dyn_cast<hw::RingAcquireOp>(op))
    return !acquire.getRingOp().getSignalled();
  if (auto atomic = dyn_cast<tile::AtomicRMWOp>(op))
    if (atomic.getSem() != tile::Ordering::Relaxed)
      return true;
  Scratch scratch = getScratch(op);
  return isa<tile::BarrierOp, tile::AtomicCASOp, hw::StageOp>(op) ||
         (scratch.bytes && !scratch.warpsPerSet);
}

/// Whether the warpgroups meet in each iteration, which undoes the turns.
static bool hasMeeting(scf::ForOp loop) {
  GlobalHazards hazards(loop->getParentOfType<func::FuncOp>());
  SmallVector<GlobalAccess> accesses;
  WalkResult search = loop.walk([&](Operation *op) {
    if (std::optional<GlobalAccess> access = getGlobalAccess(op);
        access && !hazards.isHarmless(*access))
      accesses.push_back(*access);
    return bringsIntoStep(op) ? WalkResult::interrupt() : WalkResult::advance();
  });
  return search.wasInterrupted() ||
         llvm::any_of(accesses, [&](const GlobalAccess &earlier) {
           return llvm::any_of(accesses, [&](const GlobalAccess &later) {
             return hazards.getNeeds(earlier, later, loop) ==
                    Synchronization::Block;
           });
         });
}

/// Whether the iteration that starts `dot` also waits for it, to use its result
/// or to release its slot.
static bool isWaitedFor(hw::AsyncDotOp dot) {
  auto isReleasedAtOnce = [&](Value operand) {
    return isa<hw::BufferType>(operand.getType()) &&
           llvm::any_of(hw::getOwner(operand)->getUsers(),
                        [&](Operation *user) {
                          auto release = dyn_cast<hw::RingReleaseOp>(user);
                          return release && !release.getLagging() &&
                                 user->getBlock() == dot->getBlock();
                        });
  };
  return !canStayInFlight(dot) ||
         llvm::any_of(dot->getOperands(), isReleasedAtOnce);
}

bool gainsFromTurns(const LoopSchedule &schedule, size_t numOpening) {
  scf::ForOp loop = schedule.loop;
  auto dots = llvm::to_vector(loop.getOps<hw::AsyncDotOp>());
  // Chains of dots drift apart by themselves, and turns only slow them.
  bool isChain =
      llvm::any_of(dots, [](Operation *dot) { return feedsDot(dot); }) &&
      llvm::any_of(llvm::drop_begin(dots, numOpening),
                   [&](Operation *dot) { return schedule.getLead(dot) == 0; });
  // Two programs fill each other's gaps, and turns only hold them up.
  auto kernel = loop->getParentOfType<func::FuncOp>();
  return llvm::any_of(dots, isWaitedFor) && hasTwoConsumers(kernel) &&
         isAloneWithProducers(kernel) && !isChain && !hasMeeting(loop);
}

/// The last of the dots that start one right after another. Nothing between
/// them can block, so a warpgroup that has the turn is sure to pass it on.
static Operation *findEndOfTurn(Operation *first) {
  Operation *last = first;
  for (Operation *op = first->getNextNode(); op; op = op->getNextNode()) {
    auto release = dyn_cast<hw::RingReleaseOp>(op);
    if (isa<hw::AsyncDotOp>(op))
      last = op;
    else if (release ? bool(release.getPred())
                     : !isa<hw::ViewOp, arith::ConstantOp>(op))
      break;
  }
  return last;
}

// One turn in each iteration is enough to keep the warpgroups apart.
void insertTurn(scf::ForOp loop) {
  hw::AsyncDotOp first = *loop.getOps<hw::AsyncDotOp>().begin();
  OpBuilder b(first);
  hw::TakeTurnOp::create(b, first.getLoc(), IntegerAttr());
  b.setInsertionPointAfter(findEndOfTurn(first));
  hw::PassTurnOp::create(b, first.getLoc(), IntegerAttr());
}

void insertOuterTurns(func::FuncOp kernel) {
  OpBuilder b(kernel);
  b.setInsertionPointAfter(*kernel.getOps<hw::ProducerOp>().begin());
  hw::PassTurnOp::create(b, kernel.getLoc(), b.getI32IntegerAttr(1));
  b.setInsertionPoint(kernel.front().getTerminator());
  hw::TakeTurnOp::create(b, kernel.getLoc(), b.getI32IntegerAttr(0));
}

} // namespace tegula
