//===- LoopSchedule.cpp - Checking a schedule against the dependences -----===//

#include "LoopSchedule.h"

#include "tegula/Dialect/Hw/HwOps.h"

using namespace mlir;

namespace tegula {

Value Step::getLoaded() const {
  return dyn_cast<tile::LoadOp>(ops.front()) ? ops.front()->getResult(0)
                                             : Value();
}

const Step *LoopSchedule::findStep(Operation *op) const {
  for (const Step &step : steps)
    if (llvm::is_contained(step.ops, op))
      return &step;
  return nullptr;
}

int LoopSchedule::getLead(Operation *op) const {
  const Step *step = findStep(op);
  return step ? step->lead : 0;
}

Slice LoopSchedule::getSlice(const Step &step) const {
  SmallVector<Value> given;
  for (const Step &other : steps)
    if (other.lead > step.lead && other.getLoaded())
      given.push_back(other.getLoaded());
  return {step.ops, loop, given};
}

static StringRef checkRing(const LoopSchedule &schedule,
                           hw::RingCommitOp commit, const Step &step) {
  for (Operation *user : commit.getRing().getUsers()) {
    auto release = dyn_cast<hw::RingReleaseOp>(user);
    if (!release || !schedule.loop->isAncestor(user))
      continue;
    bool isFreeAgain = !release.getLagging() && !schedule.findStep(user) &&
                       user->getBlock() == step.place->getBlock() &&
                       user->isBeforeInBlock(step.place);
    if (step.lead - schedule.getLead(user) - isFreeAgain >=
        int64_t{commit.getRingOp().getSlots()})
      return "a ring would be filled before its slot is released";
  }
  return "";
}

static StringRef checkLeading(const LoopSchedule &schedule, const Step &step,
                              const MemoryOrder &order) {
  Slice slice = schedule.getSlice(step);
  for (Operation *op : slice.getDependencies())
    if (!order.canRepeatAhead(op, schedule.loop))
      return "its address depends on the loop's other work";
  if (Value loaded = step.getLoaded()) {
    if (slice.needs(loaded))
      return "its address or mask depends on what it loaded before";
    if (!order.canPrefetch(step.ops.front(), schedule.loop))
      return "a store to its tensor, an atomic or a barrier is in the way";
    // It is masked past the loop's end, and not skipped.
    if (llvm::any_of(slice.getDependencies(),
                     [](Operation *op) { return op->getNumRegions(); }))
      return "its address depends on a branch, a loop or a reduction";
  }
  for (Operation *op : step.ops)
    if (auto commit = dyn_cast<hw::RingCommitOp>(op))
      if (StringRef reason = checkRing(schedule, commit, step); !reason.empty())
        return reason;
  return "";
}

static StringRef checkLagging(const LoopSchedule &schedule, const Step &step) {
  scf::ForOp loop = schedule.loop;
  // In an independent loop a store may overwrite what a late wait is for.
  if (loop->hasAttr(tile::kIndependentAttr) && disturbsLoads(loop))
    return "a store may overwrite what it waits for";
  auto lags = [&](Operation *op) { return op && schedule.getLead(op) < 0; };
  for (Operation *op : step.ops) {
    for (Value operand : op->getOperands())
      if (isa<hw::BufferType>(operand.getType()) &&
          !loop.isDefinedOutsideOfLoop(operand) &&
          !lags(operand.getDefiningOp()))
        return "its buffer lives for one iteration only";
    for (OpOperand &use : op->getUses()) {
      if (lags(use.getOwner()))
        continue;
      if (use.getOwner() != loop.getBody()->getTerminator())
        return "the same iteration uses its result";
      for (Operation *user :
           loop.getRegionIterArg(use.getOperandNumber()).getUsers())
        if (!lags(user) &&
            loop.getBody()->findAncestorOpInBlock(*user)->isBeforeInBlock(
                step.place))
          return "the next iteration uses its result too early";
    }
  }
  return "";
}

static StringRef checkMoved(const LoopSchedule &schedule, const Step &step) {
  for (Operation *op : step.ops) {
    for (Value operand : op->getOperands()) {
      Operation *source = operand.getDefiningOp();
      if (!source || source->getBlock() != step.place->getBlock() ||
          source->isBeforeInBlock(step.place))
        continue;
      const Step *other = schedule.findStep(source);
      if (!other || other->lead != 0 || other > &step ||
          step.place->isBeforeInBlock(other->place))
        return "its operand does not exist yet";
    }
  }
  return "";
}

StringRef LoopSchedule::findViolation(const MemoryOrder &order) const {
  for (const Step &step : steps) {
    StringRef reason = step.lead > 0   ? checkLeading(*this, step, order)
                       : step.lead < 0 ? checkLagging(*this, step)
                                       : checkMoved(*this, step);
    if (!reason.empty())
      return reason;
  }
  return "";
}

} // namespace tegula
