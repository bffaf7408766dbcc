//===- PipelineLoops.cpp - Choose each loop's schedule --------------------===//

#include "EarlyLoads.h"
#include "PlannedLoad.h"
#include "RingFilling.h"
#include "Scheduler.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Loads.h"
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

/// So many registers for prefetching are cheaper than a load's latency,
/// whatever the model says.
constexpr unsigned kFreePrefetchRegisters = 4;

bool Scheduler::adopt(ArrayRef<Step> steps) {
  llvm::append_range(schedule.steps, steps);
  if (schedule.findViolation(order).empty())
    return true;
  schedule.steps.pop_back_n(steps.size());
  return false;
}

bool isFilledIn(hw::RingOp ring, scf::ForOp loop) {
  return llvm::any_of(ring->getUsers(), [&](Operation *user) {
    return isa<hw::RingCommitOp>(user) && getHomeLoop(user) == loop;
  });
}

/// The slot that is filled must have been released, and the filling had best
/// run while the tensor cores are busy.
Operation *Scheduler::findPlaceForFilling() {
  if (!schedule.steps.empty())
    return opening.back()->getNextNode();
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

/// With two slots, nothing is on its way between the arrival of one and the
/// start of the next copy. A loop that waits for memory, and whose threads read
/// the slots, rather pays a second barrier to fill each as soon as it is read.
/// Returns the place for that, or null.
static Operation *findPlaceForRefilling(scf::ForOp loop,
                                        ArrayRef<Operation *> waits) {
  LoopTime time(loop);
  if (waits.empty() || time.memory < time.getBound().second ||
      holdsLoop(loop) || !llvm::hasSingleElement(loop.getOps<tile::DotOp>()) ||
      !loop.getOps<hw::AsyncDotOp>().empty())
    return nullptr;
  Operation *last = &loop.getBody()->front();
  for (Operation *wait : waits) {
    hw::RingOp ring = cast<hw::RingWaitOp>(wait).getRingOp();
    if (ring.getSlots() != 2 || wait->getParentOp() != loop)
      return nullptr;
    for (Operation *user : ring->getUsers())
      if (user->getParentOp() == loop && last->isBeforeInBlock(user))
        last = user;
  }
  // Operands stream through registers, which a barrier before the dot would
  // end.
  Operation *dot = *loop.getOps<tile::DotOp>().begin();
  return (last->isBeforeInBlock(dot) ? dot : last)->getNextNode();
}

void Scheduler::fillRingsAhead() {
  SmallVector<std::pair<hw::RingOp, int>> rings;
  SmallVector<Operation *> countedWaits;
  /// By their lead.
  std::map<int, SmallVector<Operation *>> bulkWaits;
  int countedLead = INT_MAX;
  Operation *place = findPlaceForFilling();
  loop.walk([&](hw::RingWaitOp wait) {
    hw::RingOp ring = wait.getRingOp();
    int lead = static_cast<int>(ring.getSlots()) - 1 + schedule.getLead(wait);
    if (!isFilledIn(ring, loop) || lead < 1)
      return;
    rings.emplace_back(ring, lead);
    for (Operation *user : ring->getUsers())
      if (auto release = dyn_cast<hw::RingReleaseOp>(user))
        if (release.getLagging() && !release->isBeforeInBlock(place))
          place = release->getNextNode();
    if (ring.getSignalled())
      return bulkWaits[lead].push_back(wait);
    countedLead = std::min(countedLead, lead);
    countedWaits.push_back(wait);
  });

  if (Operation *later = findPlaceForRefilling(loop, countedWaits);
      later && bulkWaits.empty()) {
    place = later;
    ++countedLead;
  }

  // Counted rings are all waited for at the top, behind one barrier.
  SmallVector<Step> steps;
  if (!countedWaits.empty())
    steps.push_back({0, countedWaits, &loop.getBody()->front()});
  std::map<int, SmallVector<Operation *>> fillings;
  for (auto [ring, lead] : rings)
    appendFillingOps(ring, fillings[ring.getSignalled() ? lead : countedLead]);
  for (auto &[lead, ops] : fillings)
    steps.push_back({lead, ops, place});
  if (!adopt(steps))
    return;
  mergeRings(schedule, countedWaits);
  // A ring of TMA's costs each warp some 50 instructions an iteration. A merged
  // one is waited for as early as its first part, so it needs a spare slot.
  for (auto &[lead, waits] : bulkWaits)
    if (lead > 1)
      mergeRings(schedule, waits);
}

/// Each ring costs every warp some 15 instructions an iteration, and the
/// latency of a wait. Merged ones hold their slots longer, which matters less
/// where threads bound the loop.
void Scheduler::mergeProducersRings() {
  LoopTime time(loop);
  if (holdsLoop(loop) ||
      time.getBound().second <= std::max(time.tensorCores, time.memory))
    return;
  SmallVector<Operation *> waits;
  for (auto wait : loop.getOps<hw::RingWaitOp>())
    if (!isFilledIn(wait.getRingOp(), loop) && !schedule.findStep(wait) &&
        wait.getRingOp().getSlots() > 2)
      waits.push_back(wait);
  mergeRings(schedule, waits);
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

/// A loop without dots or rings waits as long for one load as for all. So it
/// reads all of them ahead, or none.
unsigned Scheduler::getPrefetchBudget() {
  unsigned budget = std::clamp(spareRegisters / 2, kFreePrefetchRegisters,
                               kMaxPrefetchRegisters);
  if (hasDot(loop) || !schedule.steps.empty())
    return budget;
  unsigned total = 0, bytes = 0;
  for (auto load : loop.getOps<tile::LoadOp>()) {
    if (!movesOnCheaply(load, loop))
      continue;
    total += countWrittenRegisters(load);
    bytes += getShape(load).getNumElements() * getElementBytes(load.getType());
  }
  // The wait costs more than a few resident programs. On an H100, recurrences
  // over short rows gained up to half with twice the registers. Larger tiles
  // lost, since their loops often make one trip.
  constexpr unsigned kShortRowBytes = 4096;
  if (tile::getNumWarps(loop) < kLargestProgram)
    budget = kMaxPrefetchRegisters * (bytes <= kShortRowBytes ? 2 : 1);
  return total <= budget ? budget : 0;
}

/// Reads a small tile an iteration before the first step that needs it.
void Scheduler::prefetch(tile::LoadOp load, unsigned budget) {
  unsigned registers = countRegisters(load);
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
  scheduleDots();
  fillRingsAhead();
  mergeProducersRings();
  Operation *asking = loop->hasAttr(tile::kNumStagesAttr)
                          ? loop
                          : loop->getParentOfType<func::FuncOp>();
  // Last to first, so that a load of indices knows the leads of its users.
  auto loads = llvm::to_vector(loop.getOps<tile::LoadOp>());
  if (hasProducer || (tile::getNumStages(asking) > 1 && !holdsLoop(loop))) {
    unsigned budget = getPrefetchBudget();
    for (tile::LoadOp load : llvm::reverse(loads))
      prefetch(load, budget);
  }
  schedule.takesTurns = gainsFromTurns(schedule, opening.size());
  if (schedule.takesTurns)
    remark(loop, "ping-pong") << "two warpgroups take turns at the dots";
  return schedule;
}

static void reportBound(Operation *loop) {
  auto [unit, cycles] = LoopTime(loop).getBound();
  // Such a loop only counts another's trips, or waits for a flag.
  if (isa<scf::WhileOp>(loop) && cycles < 1)
    return;
  remark(loop, "loop-bound")
      << "loop is bound by " << field("unit", unit) << ", at an estimated "
      << field("cycles", std::llround(cycles)) << " cycles an iteration";
}

static void scheduleLoops(func::FuncOp kernel) {
  RegisterPressure pressure(kernel);
  Footprint footprint = {tile::getNumWarps(kernel), pressure.getPeak(kernel),
                         estimateSharedBytes(kernel.front())};
  unsigned budget = getRegisterBudget(kernel, footprint);

  kernel.walk([](LoopLikeOpInterface loop) {
    if (!loop->getParentOfType<hw::ProducerOp>() && !holdsLoop(loop))
      reportBound(loop);
  });

  // All are chosen before any is expanded, while the analyses still hold.
  MemoryOrder order(kernel);
  SmallVector<LoopSchedule, 0> schedules;
  kernel.walk([&](scf::ForOp loop) {
    bool isProducers = loop->getParentOfType<hw::ProducerOp>();
    unsigned peak = isProducers ? budget : pressure.getPeak(loop);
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

namespace {
struct PipelineLoops : impl::PipelineLoopsBase<PipelineLoops> {
  void runOnOperation() override {
    if (holdsLoop(getOperation()))
      scheduleLoops(getOperation());
    startLoadsEarly(getOperation());
  }
};
} // namespace
} // namespace tegula
