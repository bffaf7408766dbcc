//===- PipelineLoops.cpp - Choose each loop's schedule --------------------===//

#include "LoopSchedule.h"
#include "PlannedLoad.h"
#include "RingFilling.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Resources.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

#include <map>

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_PIPELINELOOPS
#include "tegula/Passes/Passes.h.inc"

/// Beyond this many instructions for each element of the first dot's result, as
/// with dropout, overlap gains little, and temporaries need the registers.
constexpr double kMaxInstructionsPerScore = 32;

/// The registers that a loop may spend on prefetching. The first are cheaper
/// than a load's latency whatever the model says, and beyond the last, rings
/// are.
constexpr unsigned kFreePrefetchRegisters = 4, kMaxPrefetchRegisters = 16;

namespace {
class Scheduler {
public:
  Scheduler(scf::ForOp loop, const MemoryOrder &order, unsigned spareRegisters)
      : loop(loop), schedule{loop}, order(order),
        spareRegisters(spareRegisters) {}
  LoopSchedule run();

private:
  /// Adds the steps if the schedule then breaks no dependence.
  bool adopt(ArrayRef<Step> steps);
  void delayLastDot();
  Operation *findPlaceForFilling();
  void fillRingsAhead();
  void prefetch(tile::LoadOp load);

  scf::ForOp loop;
  LoopSchedule schedule;
  const MemoryOrder &order;
  unsigned spareRegisters, prefetchRegisters = 0;
};
} // namespace

bool Scheduler::adopt(ArrayRef<Step> steps) {
  llvm::append_range(schedule.steps, steps);
  if (schedule.findViolation(order).empty())
    return true;
  schedule.steps.pop_back_n(steps.size());
  return false;
}

//===----------------------------------------------------------------------===//
// Dots
//===----------------------------------------------------------------------===//

/// The dots that start before anything else uses the result of one.
static SmallVector<hw::AsyncDotOp> findOpeningDots(scf::ForOp loop) {
  SmallVector<hw::AsyncDotOp> dots;
  DenseSet<Operation *> waiting;
  for (Operation &op : *loop.getBody()) {
    auto dot = dyn_cast<hw::AsyncDotOp>(op);
    if (waiting.contains(&op))
      break;
    if (!dot)
      continue;
    dots.push_back(dot);
    for (OpOperand &use : dot->getUses())
      if (!isa<hw::AsyncDotOp>(use.getOwner()) || use.getOperandNumber() != 2)
        waiting.insert(loop.getBody()->findAncestorOpInBlock(*use.getOwner()));
  }
  return dots;
}

/// The wait for the signalled slot that `buffer` is in, and the views of it.
static SmallVector<Operation *> findOpening(Value buffer, scf::ForOp loop) {
  SmallVector<Operation *> ops;
  while (auto view = buffer.getDefiningOp<hw::ViewOp>()) {
    ops.insert(ops.begin(), view);
    buffer = view.getSource();
  }
  auto wait = buffer.getDefiningOp<hw::RingWaitOp>();
  if (!wait || wait->getParentOp() != loop || !wait.getRingOp().getSignalled())
    return {};
  ops.insert(ops.begin(), wait);
  return ops;
}

/// The one release that follows `wait` in its loop, if it is unconditional.
static hw::RingReleaseOp findRelease(hw::RingWaitOp wait) {
  auto others =
      llvm::filter_to_vector(wait.getRing().getUsers(), [&](Operation *user) {
        return user != wait && wait->getParentOp()->isAncestor(user) &&
               isa<hw::RingWaitOp, hw::RingReleaseOp>(user);
      });
  auto release =
      others.size() == 1 ? dyn_cast<hw::RingReleaseOp>(others[0]) : nullptr;
  return release && !release.getPred() ? release : nullptr;
}

/// Work on the first dots' results, such as a softmax, parts them from the last
/// dot. Delayed by an iteration, that one starts with them, and runs during the
/// work.
void Scheduler::delayLastDot() {
  SmallVector<hw::AsyncDotOp> first = findOpeningDots(loop);
  if (first.empty() || holdsLoop(loop))
    return;
  hw::AsyncDotOp last = llvm::to_vector(loop.getOps<hw::AsyncDotOp>()).back();
  SmallVector<Operation *> opening = findOpening(last.getB(), loop);
  if (last == first.back() || !isTile(last.getA()) || opening.empty())
    return;
  auto wait = cast<hw::RingWaitOp>(opening.front());
  hw::RingReleaseOp release = findRelease(wait);
  LoopTime time(loop);
  auto scores = static_cast<double>(first.front().getType().getNumElements());
  // The next operand is begun before this one is done with.
  unsigned registers = countRegisters(last.getA()) * 5 / 4;
  // A second slot is filled before the first is released.
  if (!release || wait.getRingOp().getSlots() < 2 ||
      registers > spareRegisters ||
      time.instructions > kMaxInstructionsPerScore * scores)
    return;

  SmallVector<Step> steps = {
      {-1, opening, first.front()},
      {-1, {last, release}, first.back()->getNextNode()}};
  // With nothing to wait for between them, the dots can share a turn. Only a
  // producer is sure to have begun the copies by then.
  for (hw::AsyncDotOp dot : llvm::drop_begin(first)) {
    SmallVector<Operation *> own = findOpening(dot.getB(), loop);
    auto isFilledHere = [&](Operation *user) {
      return isa<hw::RingCommitOp>(user) && loop->isAncestor(user);
    };
    if (!own.empty() && first.front()->isBeforeInBlock(own.front()) &&
        llvm::none_of(own.front()->getOperand(0).getUsers(), isFilledHere))
      steps.push_back({0, own, first.front()});
  }
  if (!adopt(steps))
    return;
  spareRegisters -= registers;
  remark(last, "dot-delayed")
      << "dot starts one iteration late, together with the next first dot";
}

//===----------------------------------------------------------------------===//
// Loads
//===----------------------------------------------------------------------===//

/// The slot that is filled must have been released, and the filling had best
/// run while the tensor cores are busy.
Operation *Scheduler::findPlaceForFilling() {
  if (!schedule.steps.empty())
    return schedule.steps[1].place;
  Operation *place = &loop.getBody()->front();
  bool isBehindDot = false;
  for (Operation &op : *loop.getBody()) {
    auto release = dyn_cast<hw::RingReleaseOp>(op);
    if ((release && release.getLagging()) ||
        (isa<hw::AsyncDotOp>(op) && !std::exchange(isBehindDot, true)))
      place = op.getNextNode();
  }
  return place;
}

void Scheduler::fillRingsAhead() {
  SmallVector<std::pair<hw::RingOp, int>> rings;
  SmallVector<Operation *> countedWaits;
  int countedLead = INT_MAX;
  Operation *place = findPlaceForFilling();
  loop.walk([&](hw::RingWaitOp wait) {
    hw::RingOp ring = wait.getRingOp();
    int lead = static_cast<int>(ring.getSlots()) - 1 + schedule.getLead(wait);
    bool isFilledHere = llvm::any_of(ring->getUsers(), [&](Operation *user) {
      return isa<hw::RingCommitOp>(user) && getHomeLoop(user) == loop;
    });
    if (!isFilledHere || lead < 1)
      return;
    rings.emplace_back(ring, lead);
    for (Operation *user : ring->getUsers())
      if (auto release = dyn_cast<hw::RingReleaseOp>(user))
        if (release.getLagging() && !release->isBeforeInBlock(place))
          place = release->getNextNode();
    if (ring.getSignalled())
      return;
    countedLead = std::min(countedLead, lead);
    countedWaits.push_back(wait);
  });

  // Counted rings are all waited for at the top, behind one barrier.
  SmallVector<Step> steps;
  if (!countedWaits.empty())
    steps.push_back({0, countedWaits, &loop.getBody()->front()});
  std::map<int, SmallVector<Operation *>> fillings;
  for (auto [ring, lead] : rings)
    appendFillingOps(ring, fillings[ring.getSignalled() ? lead : countedLead]);
  for (auto &[lead, ops] : fillings)
    steps.push_back({lead, ops, place});
  if (adopt(steps) && countedWaits.size() > 1)
    mergeRings(schedule, countedWaits);
}

/// Whether a dot runs between `load` and its users, which hides its latency.
static bool isHiddenByDot(tile::LoadOp load) {
  for (Operation *op = load->getNextNode(); op; op = op->getNextNode()) {
    if (llvm::any_of(load->getUsers(),
                     [&](Operation *user) { return op->isAncestor(user); }))
      return false;
    if (hasDot(op))
      break;
  }
  return true;
}

/// Whether each thread can compute the next address by itself, from the index
/// and from carried scalars, and it differs from this one. A load of a fixed
/// place hits the cache, and would not repay its registers.
static bool movesOnCheaply(tile::LoadOp load, scf::ForOp loop) {
  Slice slice(load.getOperation(), loop), address(load.getPtr(), loop);
  auto arguments = loop.getBody()->getArguments();
  return llvm::any_of(arguments,
                      [&](Value value) { return address.needs(value); }) &&
         llvm::none_of(arguments,
                       [&](Value value) {
                         return slice.needs(value) && isTile(value);
                       }) &&
         llvm::none_of(slice.getDependencies(),
                       [](Operation *op) { return getScratch(op).bytes; });
}

/// Reads a small tile an iteration before the first step that needs it.
void Scheduler::prefetch(tile::LoadOp load) {
  unsigned registers = countRegisters(load);
  unsigned budget = std::clamp(spareRegisters / 2, kFreePrefetchRegisters,
                               kMaxPrefetchRegisters);
  if (prefetchRegisters + registers > budget || !movesOnCheaply(load, loop))
    return;
  int lead = 1;
  for (const Step &step : schedule.steps)
    if (step.lead >= lead && schedule.getSlice(step).needs(load))
      lead = step.lead + 1;
  // The prologue holds the values of all those iterations at once.
  if ((lead == 1 && isHiddenByDot(load)) ||
      registers * lead > 2 * kMaxPrefetchRegisters ||
      !adopt(Step{lead, {load}, load}))
    return;
  prefetchRegisters += registers * (lead == 1 ? 1 : 2);
  remark(load, "register-prefetch")
      << "load is read " << field("iterations", lead)
      << (lead == 1 ? " iteration" : " iterations") << " ahead, into registers";
}

LoopSchedule Scheduler::run() {
  bool hasProducer =
      !loop->getParentOfType<func::FuncOp>().getOps<hw::ProducerOp>().empty();
  if (hasProducer)
    delayLastDot();
  fillRingsAhead();
  Operation *asking = loop->hasAttr(tile::kNumStagesAttr)
                          ? loop
                          : loop->getParentOfType<func::FuncOp>();
  // Last to first, so that a load of indices knows the leads of its users.
  auto loads = llvm::to_vector(loop.getOps<tile::LoadOp>());
  if (hasProducer || (tile::getNumStages(asking) > 1 && !holdsLoop(loop)))
    for (tile::LoadOp load : llvm::reverse(loads))
      prefetch(load);
  schedule.takesTurns = gainsFromTurns(schedule, findOpeningDots(loop).size());
  if (schedule.takesTurns)
    remark(loop, "ping-pong") << "two warpgroups take turns at the dots";
  return schedule;
}

static void reportBound(scf::ForOp loop) {
  auto [unit, cycles] = LoopTime(loop).getBound();
  remark(loop, "loop-bound")
      << "loop is bound by " << field("unit", unit) << ", at an estimated "
      << field("cycles", std::llround(cycles)) << " cycles an iteration";
}

namespace {
struct PipelineLoops : impl::PipelineLoopsBase<PipelineLoops> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (!holdsLoop(kernel))
      return;
    RegisterPressure pressure(kernel);
    Footprint footprint = {tile::getNumWarps(kernel), pressure.getPeak(kernel),
                           estimateSharedBytes(kernel.front())};
    unsigned budget = getRegisterBudget(kernel, footprint);

    // All are chosen before any is expanded, while the analyses still hold.
    MemoryOrder order(kernel);
    SmallVector<LoopSchedule, 0> schedules;
    kernel.walk([&](scf::ForOp loop) {
      bool isProducers = loop->getParentOfType<hw::ProducerOp>();
      unsigned peak = isProducers ? budget : pressure.getPeak(loop);
      if (!isProducers && !holdsLoop(loop))
        reportBound(loop);
      schedules.push_back(
          Scheduler(loop, order, budget - std::min(budget, peak)).run());
    });
    // Outer loops come first, since expanding replaces a loop, and that may be
    // a place in the schedule of the one around it.
    for (const LoopSchedule &schedule : llvm::reverse(schedules))
      if (!schedule.steps.empty() || schedule.takesTurns)
        expand(schedule);
    if (llvm::any_of(schedules, std::mem_fn(&LoopSchedule::takesTurns)))
      insertOuterTurns(kernel);
    eraseDeadOps(kernel);
  }
};
} // namespace
} // namespace tegula
