//===- PlanLoads.cpp - Choose the rings, their slots and who fills them ---===//

#include "PlannedLoad.h"
#include "tegula/Analysis/Addresses.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Loads.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Registers.h"
#include "tegula/Analysis/Resources.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_PLANLOADS
#include "tegula/Passes/Passes.h.inc"

/// A block has at most 32 warps, and the producers need a warpgroup of them.
constexpr unsigned kMaxConsumerWarps = 16;

/// A ring that nobody asked for must leave this share of the resident programs.
constexpr double kKeptOccupancy = 0.75;

/// About this many bytes must be on their way to a multiprocessor to keep
/// memory busy: its share of the bandwidth, times the latency under load.
constexpr int64_t kBytesInFlight = 64 << 10;

/// Producers have the registers for the addresses of twelve vectors each.
constexpr int64_t kMaxWeightBytes =
    int64_t{12} * kMaxVectorBytes * kWarpsPerGroup * kWarpSize;

/// Beside producers, a warpgroup that needed more by the model spilled.
constexpr unsigned kMaxLoneRegisters = 208;

/// Whether a loop around `load` asks for producer warps.
static bool asksForProducer(Operation *load) {
  // Producers run ahead across nested loops, which is all that flattening is
  // for. But they lack the registers for the addresses of `cp.async`.
  for (Operation *op = load; op; op = op->getParentOp())
    if (op->hasAttr(tile::kWarpSpecializeAttr) ||
        (op->hasAttr(tile::kFlattenAttr) && PlannedLoad(load).isBulk()))
      return true;
  return false;
}

/// A loop's own number of stages, or else the kernel's.
static unsigned getStages(Operation *load) {
  Operation *loop = load->getParentOfType<scf::ForOp>();
  bool hasOwn = loop && loop->hasAttr(tile::kNumStagesAttr);
  return std::max(1u,
                  tile::getNumStages(
                      hasOwn ? loop : load->getParentOfType<func::FuncOp>()));
}

/// The number of trips, if the bounds lie a constant apart.
static std::optional<int64_t> countTrips(scf::ForOp loop) {
  Distance length = AddressAnalysis().getDistance(
      loop.getLowerBound(), loop.getUpperBound(), /*loop=*/nullptr);
  std::optional<APInt> step = loop.getConstantStep();
  if (length.period <= UINT32_MAX || !step || !step->isStrictlyPositive())
    return std::nullopt;
  return llvm::divideCeilSigned(length.offset, step->getSExtValue());
}

/// Whether `loop` has one dot, and mostly waits for memory. It then needs bytes
/// in flight, which a slot gives it even if the grid is too small for more
/// resident programs.
static bool onlyStreams(Operation *loop) {
  unsigned dots = 0;
  loop->walk([&](tile::DotOp) { ++dots; });
  LoopTime time(loop);
  double memory = std::exchange(time.memory, 0);
  return dots == 1 && memory > 2 * time.getBound().second;
}

/// Two consumer warpgroups would otherwise take all of a multiprocessor's.
static void limitRegisters(func::FuncOp kernel, unsigned count) {
  auto own = kernel->getAttrOfType<IntegerAttr>(tile::kMaxNRegAttr);
  if (!own || own.getInt() > count)
    kernel->setAttr(tile::kMaxNRegAttr,
                    Builder(kernel).getI32IntegerAttr(static_cast<int>(count)));
}

/// The loads through pointers from which the kernel's only dot unpacks its left
/// operand, in one loop. Empty if they are more than producers can copy.
static SetVector<Operation *> findWeights(func::FuncOp kernel) {
  SmallVector<hw::AsyncDotOp> dots;
  kernel.walk([&](hw::AsyncDotOp dot) { dots.push_back(dot); });
  if (dots.size() != 1 || !unpacksLhs(dots.front()))
    return {};
  auto loop = dyn_cast<scf::ForOp>(dots.front()->getParentOp());
  if (!loop || loop->getParentOfType<LoopLikeOpInterface>())
    return {};
  SetVector<Operation *> weights;
  int64_t bytes = 0;
  for (auto load : loop.getOps<tile::LoadOp>()) {
    if (canBuffer(load) && !PlannedLoad(load).isStaged() && feedsDot(load)) {
      weights.insert(load);
      bytes +=
          getShape(load).getNumElements() * getElementBytes(load.getType());
    }
  }
  auto streams = [](Operation *op) { return isStream(cast<tile::LoadOp>(op)); };
  bool suits = bytes <= kMaxWeightBytes && llvm::any_of(weights, streams);
  return suits ? weights : SetVector<Operation *>();
}

static void reportNotPipelined(Operation *load, StringRef reason) {
  remark(load, "not-pipelined")
      << "load is not pipelined: " << field("reason", reason);
}

namespace {
class Planner {
public:
  explicit Planner(func::FuncOp kernel)
      : kernel(kernel), order(kernel), pressure(kernel) {}
  void run();

private:
  unsigned countResident() const {
    return Footprint{tile::getNumWarps(kernel), pressure.getPeak(kernel),
                     estimateSharedBytes(kernel->getRegion(0).front())}
        .countResident(kernel);
  }
  bool isServedByL1(tile::LoadOp load) const;
  bool canHaveProducer() const;
  bool gainsFromProducer(ArrayRef<PlannedLoad> loads);
  bool gainsFromCopyingProducer(ArrayRef<PlannedLoad> loads);
  void handOverPrologue(Operation *end);
  void addSecondConsumer();
  StringRef findObstacle(const Slice &slice, Operation *load,
                         Operation *scope) const;
  StringRef claimSlice(Operation *load, Operation *scope);
  StringRef plan(const PlannedLoad &load);
  void keepOccupancy(ArrayRef<PlannedLoad> loads);

  func::FuncOp kernel;
  MemoryOrder order;
  RegisterPressure pressure;
  /// What planned addresses depend on. These loads get no ring.
  DenseSet<Operation *> claimed;
  /// The loads whose rings neither a dot nor the user asks for.
  SetVector<Operation *> optional;
  /// The loads through pointers that producers would copy unasked.
  SetVector<Operation *> weights;
  bool mayHaveProducer = false, hasProducerUnasked = false,
       hasCopyingProducer = false;
  /// Whether the consumers of unasked producers meet at barriers in any case.
  bool consumersMeet = false;
};
} // namespace

/// Whether all programs make the same load, or another loop reads its tensor
/// too, and that is not known to outgrow L1. `cp.async` would then fetch from
/// L2 what a plain load finds in L1.
bool Planner::isServedByL1(tile::LoadOp load) const {
  bool hasPrograms =
      kernel->walk([](tile::ProgramIdOp) { return WalkResult::interrupt(); })
          .wasInterrupted();
  Slice address(load.getPtr(), kernel);
  if (hasPrograms && llvm::none_of(address.getDependencies(),
                                   llvm::IsaPred<tile::ProgramIdOp>))
    return true;
  scf::ForOp loop = getHomeLoop(load);
  int64_t bytes = countTrips(loop).value_or(1) * countStreamedBytes(loop);
  return bytes * countResident() <=
             2 * tile::getTarget(kernel).sharedBytesPerBlock &&
         llvm::any_of(order.getAliases(*getGlobalAccess(load)),
                      [&](const GlobalAccess &other) {
                        return !other.writes && getHomeLoop(other.op) &&
                               getHomeLoop(other.op) != getHomeLoop(load);
                      });
}

bool Planner::canHaveProducer() const {
  unsigned warps = tile::getNumWarps(kernel);
  return tile::getTarget(kernel).hasWgmma && warps >= kWarpsPerGroup &&
         warps <= kMaxConsumerWarps &&
         fitsLaunchRegisters(kernel, warps + kWarpsPerGroup);
}

/// Producers take TMA's bookkeeping off the consumers, whose warpgroups can
/// then drift apart. That pays unless it costs a resident program or spills, or
/// some operand must still be staged by all threads in the loop. A lone
/// warpgroup gains even then, since nothing else hides its bookkeeping.
bool Planner::gainsFromProducer(ArrayRef<PlannedLoad> loads) {
  bool stagesInLoop = false, copiesInLoop = false, feedsWgmma = false;
  kernel.walk([&](hw::StageOp stage) {
    stagesInLoop |= stage->getParentOfType<LoopLikeOpInterface>() &&
                    !stage.getTile().getDefiningOp<tile::DescriptorLoadOp>();
  });
  // So must a large tile that only `cp.async` can bring early, unless the
  // producers copy it.
  for (const PlannedLoad &load : loads)
    if (auto plain = dyn_cast<tile::LoadOp>(load.op))
      copiesInLoop |=
          isStream(plain) && feedsDot(plain) && !weights.contains(plain);
  auto pipelined = llvm::filter_to_vector(loads, [](const PlannedLoad &load) {
    return load.isBulk() && load.op->getParentOfType<scf::ForOp>();
  });
  for (const PlannedLoad &load : pipelined) {
    load.setSlots(getStages(load.op));
    feedsWgmma |= load.isReadByWgmma() && load.getSlots() > 1;
  }
  unsigned programs = countResident(), warps = tile::getNumWarps(kernel);
  llvm::for_each(pipelined, std::mem_fn(&PlannedLoad::giveToProducer));
  // Producers that copy take too many registers to share a multiprocessor.
  bool costsProgram = countResident() < programs || !weights.empty();
  llvm::for_each(pipelined, std::mem_fn(&PlannedLoad::erasePlan));

  // A kernel that asks for producers expects its consumers to get the
  // registers.
  bool isAsked = llvm::any_of(
      loads, [](const PlannedLoad &load) { return asksForProducer(load.op); });
  bool mayShare = warps <= (isAsked ? 1 : 2) * kWarpsPerGroup;
  unsigned allWarps = programs * (warps + kWarpsPerGroup);
  bool isLone = programs == 1 && warps == kWarpsPerGroup &&
                pressure.getPeak(kernel) <= kMaxLoneRegisters;
  if (copiesInLoop || (stagesInLoop && !isLone) || !feedsWgmma ||
      (programs > 1 && costsProgram) || programs > (mayShare ? 2 : 1) ||
      !fitsLaunchRegisters(kernel, allWarps))
    return false;
  // A few registers fewer matter only where there are not many.
  unsigned with = getRegisterBudget(kernel, programs, /*hasProducer=*/true);
  unsigned without = getRegisterBudget(kernel, programs, /*hasProducer=*/false);
  if (pressure.getPeak(kernel) > with && with * 8 <= without * 7)
    return false;
  if (programs > 1 && warps > kWarpsPerGroup)
    limitRegisters(kernel, getLaunchRegisters(allWarps));
  consumersMeet = stagesInLoop;
  return true;
}

/// Whether `op` stands in a loop that works on one dot's result for another.
static bool standsInChain(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
  return loop && !holdsLoop(loop) &&
         llvm::any_of(loop.getOps<hw::AsyncDotOp>(),
                      [](Operation *dot) { return feedsDot(dot); });
}

/// Whether the offsets of a producer thread's vectors fit in its registers.
/// Sixteen of 32 bits did, and sixteen of 64 bits spilled.
static bool hasFewOffsets(tile::LoadOp load) {
  constexpr int64_t kMaxWords = 16;
  int64_t vectors = getShape(load).getNumElements() / *load.getVectorWidth() /
                    (int64_t{kWarpsPerGroup} * kWarpSize);
  Slice address(load.getPtr(), getHomeLoop(load));
  bool isWide = llvm::any_of(address.getDependencies(), [](Operation *op) {
    return llvm::any_of(op->getResults(), [](Value result) {
      return isTile(result) && getElementTypeOrSelf(result).isInteger(64);
    });
  });
  return vectors * (isWide ? 2 : 1) <= kMaxWords;
}

/// The barriers of `cp.async` hold two warpgroups in step, so in a chain of
/// dots the tensor cores idle unless another program is resident. If none is,
/// four producer warps copy instead: paged attention gained 15% to 35% on an
/// H100.
bool Planner::gainsFromCopyingProducer(ArrayRef<PlannedLoad> loads) {
  constexpr unsigned kConsumerRegisters = 216;
  if (tile::getNumWarps(kernel) != 2 * kWarpsPerGroup ||
      kernel->hasAttr(tile::kMaxNRegAttr) ||
      pressure.getPeak(kernel) > kConsumerRegisters)
    return false;
  SmallVector<PlannedLoad> operands;
  DenseSet<Operation *> stages;
  for (const PlannedLoad &load : loads) {
    auto plain = dyn_cast<tile::LoadOp>(load.op);
    if (plain && !load.isStaged() && !isStream(plain))
      continue;
    if (!standsInChain(load.op) || getStages(load.op) < 2 ||
        (plain && (!load.isReadByWgmma() || !isStream(plain) ||
                   !hasFewOffsets(plain))) ||
        !findObstacle(Slice(load.op, kernel), load.op, kernel).empty())
      return false;
    operands.push_back(load);
    stages.insert_range(
        llvm::make_filter_range(load.op->getUsers(), [&](Operation *user) {
          return load.isRedundantStage(user);
        }));
  }
  WalkResult staging = kernel.walk([&](hw::StageOp stage) {
    return stage->getParentOfType<LoopLikeOpInterface>() &&
                   !stages.contains(stage)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  if (staging.wasInterrupted() ||
      llvm::all_of(operands, std::mem_fn(&PlannedLoad::isBulk)))
    return false;
  for (const PlannedLoad &load : operands)
    load.setSlots(getStages(load.op));
  bool isAlone = countResident() == 1;
  llvm::for_each(operands, std::mem_fn(&PlannedLoad::erasePlan));
  return isAlone;
}

/// Gives the producers TMA's loads before `end` too. After a branch in which
/// one consumer issues them, ptxas keeps the addresses for `wgmma` in each
/// thread's registers, and not in the uniform ones.
void Planner::handOverPrologue(Operation *end) {
  for (Operation &op :
       llvm::make_range(kernel.front().begin(), end->getIterator()))
    if (canBuffer(&op) && PlannedLoad(&op).isBulk() && !claimed.contains(&op) &&
        claimSlice(&op, kernel).empty())
      PlannedLoad(&op).giveToProducer();
}

/// One warpgroup has nothing to overlap with, and rarely the registers for 128
/// rows. So where every dot has rows for two, the consumers become two.
void Planner::addSecondConsumer() {
  SmallVector<hw::AsyncDotOp> dots;
  bool isAsked = false, mayCountWarps = false;
  kernel.walk([&](Operation *op) {
    if (auto dot = dyn_cast<hw::AsyncDotOp>(op))
      dots.push_back(dot);
    isAsked |= op->hasAttr(hw::kForProducerAttr) && asksForProducer(op);
    mayCountWarps |= isa<tile::InlineAsmOp>(op);
  });
  if (tile::getNumWarps(kernel) == kWarpsPerGroup && !dots.empty() &&
      llvm::all_of(dots, splitsInTwo) &&
      (isAsked || (!mayCountWarps && countResident() == 1)))
    kernel->setAttr(tile::kNumWarpsAttr,
                    Builder(kernel).getI32IntegerAttr(2 * kWarpsPerGroup));
}

/// Returns why the load and its addresses cannot run ahead within `scope`.
StringRef Planner::findObstacle(const Slice &slice, Operation *load,
                                Operation *scope) const {
  if (!order.canCopyAhead(load, scope))
    return "a store to its tensor, an atomic or a barrier is in the way";
  if (slice.needs(load->getResult(0)))
    return "its address or mask depends on what it loaded before";
  for (Operation *op : slice.getDependencies()) {
    if (!order.canRepeatAhead(op, scope) ||
        (isa<scf::WhileOp>(op) && op->isAncestor(load)))
      return "its address depends on the loop's other work";
    // Producers may also fall behind, and would then see a later store.
    if (scope == kernel && isa<tile::LoadOp>(op) &&
        llvm::any_of(order.getAliases(*getGlobalAccess(op)),
                     [](const GlobalAccess &other) { return other.writes; }))
      return "its address depends on memory that the kernel writes";
  }
  return "";
}

StringRef Planner::claimSlice(Operation *load, Operation *scope) {
  Slice slice(load, scope);
  StringRef obstacle = findObstacle(slice, load, scope);
  if (obstacle.empty())
    claimed.insert_range(slice.getDependencies());
  return obstacle;
}

/// Gives `load` its slots, or returns why it does not run ahead.
StringRef Planner::plan(const PlannedLoad &load) {
  bool isAsked = mayHaveProducer && asksForProducer(load.op);
  if (auto plain = dyn_cast<tile::LoadOp>(load.op)) {
    // Rings that consumers fill would put the first barriers between them.
    if ((isAsked || (hasProducerUnasked && !consumersMeet)) &&
        !load.isStaged() && !weights.contains(plain))
      return "producer warps copy only dots' operands and TMA's blocks";
    Operation *loop = plain->getParentOfType<LoopLikeOpInterface>();
    bool isWanted = loop->hasAttr(tile::kNumStagesAttr) || feedsDot(plain);
    if (!isWanted && !isStream(plain))
      return "it feeds no dot, and tl.range gives no num_stages";
    // The register model would see no cost here, but ptxas splits such tiles.
    if (!isWanted && countStreamedBytes(getHomeLoop(plain)) >= kBytesInFlight)
      return "one iteration loads enough to keep memory busy";
    if (!isWanted && isServedByL1(plain))
      return "it is read more than once, and its copies would bypass L1";
    // Two slots run no further ahead. On an H100 they took 3% to 20% longer.
    if (!isWanted && getStages(plain) == 2 && fitsPrefetch(getHomeLoop(plain)))
      return "registers can hold the next iteration's tiles";
    if (load.getCopyWidth() * getElementBytes(plain.getType()) < 4)
      return "cp.async needs vectors of at least 4 bytes";
    if (claimed.contains(plain))
      return "another load's address depends on it";
    if (!isWanted)
      optional.insert(plain);
  }

  unsigned slots = getStages(load.op);
  if ((isAsked || hasCopyingProducer ||
       (hasProducerUnasked && (load.isBulk() || weights.contains(load.op)))) &&
      claimSlice(load.op, kernel).empty()) {
    load.giveToProducer();
  } else {
    scf::ForOp loop = getHomeLoop(load.op);
    if (!loop)
      return "the trips of its loop cannot be counted beforehand";
    if (slots == 1)
      return "num_stages is 1";
    if (StringRef obstacle = claimSlice(load.op, loop); !obstacle.empty())
      return obstacle;
  }
  load.setSlots(slots);
  return "";
}

/// Other programs hide latency too, so slots that would cost some are weighed
/// against them. The copies of one loop all run equally far ahead.
void Planner::keepOccupancy(ArrayRef<PlannedLoad> loads) {
  llvm::MapVector<Operation *, SmallVector<PlannedLoad>> loops;
  for (const PlannedLoad &load : loads)
    if (load.getSlots() && !load.isBulk() && !load.isForProducer())
      loops[getHomeLoop(load.op)].push_back(load);

  DenseMap<Operation *, unsigned> wanted;
  for (auto &[loop, copies] : loops) {
    wanted[loop] = copies.front().getSlots();
    for (const PlannedLoad &load : copies)
      if (optional.contains(load.op))
        load.erasePlan();
  }
  for (auto &[loop, copies] : loops) {
    auto tryPlan = [&, &copies = copies](unsigned slots, bool withOptional) {
      for (const PlannedLoad &load : copies) {
        if (withOptional || !optional.contains(load.op))
          load.setSlots(slots);
        else
          load.erasePlan();
      }
      return countResident();
    };
    // Threads are done with a slot as soon as they have read it.
    unsigned slots = wanted[loop];
    if (slots > 2 && !onlyStreams(loop) &&
        llvm::none_of(copies, std::mem_fn(&PlannedLoad::isReadByWgmma))) {
      unsigned fewer = tryPlan(slots - 1, false);
      slots -= tryPlan(slots, false) < kKeptOccupancy * fewer;
    }
    double least = kKeptOccupancy * tryPlan(slots, false);
    auto isOptional = [&](const PlannedLoad &load) {
      return optional.contains(load.op);
    };
    if (tryPlan(slots, true) >= least ||
        (llvm::all_of(copies, isOptional) && tryPlan(2, true) >= least))
      continue;
    tryPlan(slots, false);
    for (const PlannedLoad &load : llvm::make_filter_range(copies, isOptional))
      reportNotPipelined(load.op, "its buffers would cost resident programs");
  }
}

void Planner::run() {
  SmallVector<PlannedLoad> loads;
  kernel.walk([&](Operation *op) {
    if (canBuffer(op) && op->getParentOfType<LoopLikeOpInterface>())
      loads.emplace_back(op);
  });
  mayHaveProducer = canHaveProducer();
  weights = findWeights(kernel);
  hasProducerUnasked = mayHaveProducer && gainsFromProducer(loads);
  if (mayHaveProducer && !hasProducerUnasked)
    hasProducerUnasked = hasCopyingProducer = gainsFromCopyingProducer(loads);

  // Last to first, so that a load of indices is claimed before its own turn.
  for (const PlannedLoad &load : llvm::reverse(loads))
    if (StringRef obstacle = plan(load); !obstacle.empty())
      reportNotPipelined(load.op, obstacle);
  // A loop can also carry indices backwards, to a load that came first.
  for (const PlannedLoad &load : loads)
    if (claimed.contains(load.op))
      load.erasePlan();
  keepOccupancy(loads);
  addThirdSlots(kernel, loads, pressure.getPeak(kernel));
  const PlannedLoad *first =
      llvm::find_if(loads, std::mem_fn(&PlannedLoad::isForProducer));
  if (first == loads.end())
    return;
  handOverPrologue(kernel.front().findAncestorOpInBlock(*first->op));
  addSecondConsumer();
}

namespace {
struct PlanLoads : impl::PlanLoadsBase<PlanLoads> {
  void runOnOperation() override {
    if (holdsLoop(getOperation()))
      Planner(getOperation()).run();
  }
};
} // namespace
} // namespace tegula
