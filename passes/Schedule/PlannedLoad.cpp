//===- PlannedLoad.cpp - A load that is to go through a ring --------------===//

#include "PlannedLoad.h"

#include "LastWave.h"
#include "mlir/IR/Matchers.h"
#include "tegula/Analysis/Loops.h"
#include "tegula/Analysis/Resources.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Layout/DotLayouts.h"

using namespace mlir;

namespace tegula {

bool canBuffer(Operation *op) {
  return (isa<tile::LoadOp>(op) || (isa<tile::DescriptorLoadOp>(op) &&
                                    hw::isServedByTma(op->getOperand(0)))) &&
         isa<RankedTensorType>(op->getResult(0).getType()) && !op->use_empty();
}

static unsigned getVectorBytes(tile::LoadOp load) {
  return load.getVectorWidth().value_or(1) * getElementBytes(load.getType());
}

bool isStream(tile::LoadOp load) {
  scf::ForOp loop = getHomeLoop(load);
  int64_t threads = int64_t{tile::getNumWarps(load)} * kWarpSize;
  return loop && !loop.isDefinedOutsideOfLoop(load.getPtr()) &&
         getVectorBytes(load) == kMaxVectorBytes && !holdsLoop(loop) &&
         getShape(load).getNumElements() >= *load.getVectorWidth() * threads;
}

int64_t countStreamedBytes(scf::ForOp loop) {
  int64_t bytes = 0;
  loop.walk([&](tile::LoadOp load) {
    if (isStream(load))
      bytes +=
          getShape(load).getNumElements() * getElementBytes(load.getType());
  });
  return bytes;
}

PlannedLoad::PlannedLoad(Operation *op) : op(op) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  unsigned axis = type.getRank() - 1;
  if (auto load = dyn_cast<tile::LoadOp>(op))
    axis = load.getVectorAxis().value_or(axis);
  buffer = hw::BufferType::get(type, axis);
}

bool PlannedLoad::isStaged() const {
  return llvm::any_of(op->getUsers(), llvm::IsaPred<hw::StageOp>);
}

bool PlannedLoad::isReadByWgmma() const {
  bool found = false;
  for (Operation *user : op->getUsers())
    if (isRedundantStage(user))
      hw::forEachUser(user->getResult(0), [&](Operation *reader) {
        found |= isa<hw::AsyncDotOp>(reader);
      });
  return found;
}

Value PlannedLoad::getFill() const {
  auto load = dyn_cast<tile::LoadOp>(op);
  Value other = load ? load.getOther() : nullptr;
  if (!other || matchPattern(other, m_Zero()) ||
      matchPattern(other, m_PosZeroFloat()))
    return nullptr;
  return other;
}

bool PlannedLoad::isRedundantStage(Operation *user) const {
  auto stage = dyn_cast<hw::StageOp>(user);
  return stage && stage.getType() == buffer && !getFill();
}

unsigned PlannedLoad::getCopyWidth() const {
  if (auto wider = op->getAttrOfType<IntegerAttr>(hw::kCopyWidthAttr))
    return wider.getInt();
  return cast<tile::LoadOp>(op).getVectorWidth().value_or(1);
}

unsigned PlannedLoad::getSlots() const {
  auto slots = op->getAttrOfType<IntegerAttr>(hw::kSlotsAttr);
  return slots ? slots.getInt() : 0;
}

void PlannedLoad::setSlots(unsigned slots) const {
  op->setAttr(
      hw::kSlotsAttr,
      Builder(op->getContext()).getI32IntegerAttr(static_cast<int>(slots)));
}

void PlannedLoad::giveToProducer() const {
  op->setAttr(hw::kForProducerAttr, UnitAttr::get(op->getContext()));
}

bool PlannedLoad::hasRing() const {
  return getSlots() > 1 || isBulk() || isForProducer();
}

void PlannedLoad::erasePlan() const {
  op->removeAttr(hw::kSlotsAttr);
  op->removeAttr(hw::kForProducerAttr);
}

/// A ring that `startsAnew` does so with each run of the reader's loop.
static unsigned countUsedSlots(unsigned slots, Operation *reader,
                               bool startsAnew) {
  scf::ForOp loop = getHomeLoop(reader);
  if (!loop || (!startsAnew && loop->getParentOfType<LoopLikeOpInterface>()))
    return slots;
  std::optional<APInt> trips = loop.getStaticTripCount();
  return trips && !trips->isZero() ? trips->getLimitedValue(slots) : slots;
}

unsigned countUsedSlots(hw::RingOp ring) {
  auto waits =
      llvm::filter_to_vector(ring->getUsers(), llvm::IsaPred<hw::RingWaitOp>);
  scf::ForOp loop = waits.size() == 1 ? getHomeLoop(waits[0]) : nullptr;
  return loop ? countUsedSlots(ring.getSlots(), waits[0],
                               loop->getBlock() == ring->getBlock())
              : ring.getSlots();
}

static int64_t countRingBytes(const PlannedLoad &load) {
  return int64_t{countUsedSlots(std::max(1u, load.getSlots()), load.op,
                                !load.isBulk() && !load.isForProducer())} *
         load.buffer.getStorage().getBytes();
}

static int64_t countRingBytes(hw::RingOp ring) {
  return int64_t{countUsedSlots(ring)} * ring.getSlotBytes();
}

bool isFilledByProducer(hw::RingOp ring) {
  return ring->hasAttr(hw::kForProducerAttr) ||
         llvm::any_of(ring->getUsers(), [](Operation *user) {
           return user->getParentOfType<hw::ProducerOp>();
         });
}

static int64_t countOwnBytes(Operation *op) {
  if (auto wait = dyn_cast<hw::RingWaitOp>(op))
    return isFilledByProducer(wait.getRingOp())
               ? 0
               : countRingBytes(wait.getRingOp());
  if (auto stage = dyn_cast<hw::StageOp>(op)) {
    Operation *source = stage.getTile().getDefiningOp();
    if (source && canBuffer(source))
      if (PlannedLoad load(source); load.hasRing() && load.isRedundantStage(op))
        return 0;
    return stage.getType().getStorage().getBytes();
  }
  if (canBuffer(op))
    if (PlannedLoad load(op); load.hasRing() && !load.isForProducer())
      return countRingBytes(load);
  return 0;
}

bool followEachOther(Operation *first, Operation *second) {
  return !first->getBlock()->findAncestorOpInBlock(*second) &&
         !second->getBlock()->findAncestorOpInBlock(*first);
}

/// Producers run on into the next loop, so their rings add up, except where
/// loops that follow each other share one. The last wave's take no more.
static int64_t countProducersBytes(Block &kernel,
                                   SmallVectorImpl<PlannedLoad> *heaviest) {
  int64_t bytes = 0;
  SmallVector<SmallVector<PlannedLoad, 2>> rings;
  kernel.walk([&](Operation *op) {
    auto ring = dyn_cast<hw::RingOp>(op);
    if (ring && isFilledByProducer(ring) && !findLastWave(ring))
      bytes += countRingBytes(ring);
    if (!canBuffer(op) || !op->hasAttr(hw::kForProducerAttr) ||
        findLastWave(op))
      return;
    PlannedLoad load(op);
    auto *shared = llvm::find_if(rings, [&](ArrayRef<PlannedLoad> others) {
      return llvm::all_of(others, [&](const PlannedLoad &other) {
        return other.buffer == load.buffer && followEachOther(other.op, op);
      });
    });
    (shared == rings.end() ? rings.emplace_back() : *shared).push_back(load);
  });
  for (ArrayRef<PlannedLoad> loads : rings) {
    const PlannedLoad &deepest = *llvm::max_element(
        loads, [](auto &a, auto &b) { return a.getSlots() < b.getSlots(); });
    bytes += countRingBytes(deepest);
    if (heaviest && deepest.getSlots())
      heaviest->push_back(deepest);
  }
  return bytes;
}

int64_t estimateSharedBytes(Block &block,
                            SmallVectorImpl<PlannedLoad> *heaviest) {
  int64_t own = 0, most = 0;
  if (isa<func::FuncOp>(block.getParentOp()))
    own = countProducersBytes(block, heaviest);
  Block *inner = nullptr;
  for (Operation &op : block) {
    own += countOwnBytes(&op);
    if (heaviest && op.hasAttr(hw::kSlotsAttr) &&
        !op.hasAttr(hw::kForProducerAttr))
      heaviest->emplace_back(&op);
    for (Region &region : op.getRegions())
      for (Block &nested : region)
        if (int64_t bytes = estimateSharedBytes(nested); bytes > most)
          std::tie(most, inner) = std::pair(bytes, &nested);
  }
  if (heaviest && inner)
    estimateSharedBytes(*inner, heaviest);
  return own + most;
}

void addThirdSlots(func::FuncOp kernel, ArrayRef<PlannedLoad> loads,
                   unsigned registers) {
  auto planned =
      llvm::filter_to_vector(loads, std::mem_fn(&PlannedLoad::getSlots));
  WalkResult search = kernel.walk([](hw::AsyncDotOp dot) {
    return dot->hasOneUse() && isa<scf::YieldOp>(*dot->user_begin())
               ? WalkResult::advance()
               : WalkResult::interrupt();
  });
  if (search.wasInterrupted() || planned.empty() ||
      !llvm::all_of(planned, [](const PlannedLoad &load) {
        return load.getSlots() == 2 && load.isReadByWgmma();
      }))
    return;
  auto countWith = [&](unsigned slots, int64_t extraBytes) {
    for (const PlannedLoad &load : planned)
      load.setSlots(slots);
    return Footprint{tile::getNumWarps(kernel), registers,
                     estimateSharedBytes(kernel.front()) + extraBytes}
        .countResident(kernel);
  };
  // A producer's rings do not leave their memory to the epilogue.
  constexpr int64_t kEpilogueBytes = 16 << 10;
  bool hasProducer =
      llvm::any_of(planned, std::mem_fn(&PlannedLoad::isForProducer));
  unsigned before = countWith(2, 0);
  if (countWith(3, hasProducer ? kEpilogueBytes : 0) < std::max(before, 2u))
    countWith(2, 0);
}

bool isAloneWithProducers(func::FuncOp kernel) {
  // Several consumer warpgroups take all the registers, unless given a limit.
  unsigned warps = tile::getNumWarps(kernel), registers = 1;
  if (warps > kWarpsPerGroup) {
    auto limit = kernel->getAttrOfType<IntegerAttr>(tile::kMaxNRegAttr);
    if (!limit)
      return true;
    registers = limit.getInt();
  }
  return Footprint{warps + kWarpsPerGroup, registers,
                   estimateSharedBytes(kernel.front())}
             .countResident(kernel) == 1;
}

} // namespace tegula
