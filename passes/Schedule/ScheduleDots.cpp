//===- ScheduleDots.cpp - Overlap a loop's dots with its other work -------===//

#include "Scheduler.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Loops.h"
#include "tegula/Analysis/Resources.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {

/// Beyond this many instructions for each element of the first dot's result, as
/// with dropout, overlap gains little, and temporaries need the registers.
constexpr double kMaxInstructionsPerScore = 32;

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

/// The ops of `loop` that give `value`: its views, after what they are of.
static SmallVector<Operation *> findViews(Value value, scf::ForOp loop) {
  SmallVector<Operation *> ops;
  for (Operation *op = value.getDefiningOp(); op && op->getParentOp() == loop;
       op = isa<hw::ViewOp>(op) ? op->getOperand(0).getDefiningOp() : nullptr)
    ops.insert(ops.begin(), op);
  return ops;
}

static hw::RingWaitOp getWait(ArrayRef<Operation *> views) {
  return views.empty() ? nullptr : dyn_cast<hw::RingWaitOp>(views.front());
}

/// Only a producer's copies begin whenever there is room. A loop that fills its
/// own ring would load less far ahead for a delayed dot, and on an H100 that
/// cost 2% to 11%.
static bool isFromProducer(hw::RingWaitOp wait) {
  return wait && !isFilledIn(wait.getRingOp(), getHomeLoop(wait));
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

/// The registers of the tiles, such as a bias, that are fetched after `first`
/// only to be combined with its result. If registers are short, ptxas reads
/// them piece by piece.
static unsigned countStreamedRegisters(hw::AsyncDotOp first) {
  unsigned registers = 0;
  for (auto fetch : first->getBlock()->getOps<hw::FetchOp>())
    if (first->isBeforeInBlock(fetch) && fetch->hasOneUse() &&
        !hasDot(*fetch->user_begin()) &&
        getShape(fetch).getNumElements() == first.getType().getNumElements())
      registers += countRegisters(fetch);
  return registers;
}

/// Whether `op` takes only tiles with fewer elements than `large`.
static bool isCheap(Operation *op, int64_t large) {
  return !op->getNumRegions() && isMemoryEffectFree(op) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return !isTile(operand) ||
                  getShape(operand).getNumElements() < large;
         });
}

/// A softmax rescales the delayed dot's sums by a factor that it knows as soon
/// as it has its maxima. By then the dot is nearly done. Waiting for it there
/// lets the rescaling, and the rounding of its next operand, fill the cycles
/// between the exponentials, and not follow them.
std::optional<Step> Scheduler::rescaleEarly(hw::AsyncDotOp last) {
  Operation *rescale = last.getAcc().getDefiningOp();
  if (!rescale || rescale->getParentOp() != loop ||
      !rescale->hasTrait<OpTrait::Elementwise>() ||
      !isMemoryEffectFree(rescale))
    return std::nullopt;
  int64_t large = std::min(last.getType().getNumElements(),
                           opening.front().getType().getNumElements());
  SetVector<Operation *> moved;
  moved.insert(rescale);
  Operation *latest = opening.back();
  for (size_t next = 0; next < moved.size(); ++next) {
    for (Value operand : moved[next]->getOperands()) {
      Operation *source = operand.getDefiningOp();
      if (!source || source->getParentOp() != loop ||
          source->isBeforeInBlock(opening.back()))
        continue;
      if (isCheap(source, large))
        moved.insert(source);
      else if (latest->isBeforeInBlock(source))
        latest = source;
    }
  }
  if (!isa<tile::ReduceOp>(latest))
    return std::nullopt;
  auto ops = llvm::filter_to_vector(
      moved, [&](Operation *op) { return latest->isBeforeInBlock(op); });
  llvm::sort(ops,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  return Step{0, ops, latest->getNextNode()};
}

/// Work on the first dots' results, such as a softmax, parts them from the last
/// dot. Delayed by an iteration, that one starts with them, and runs during the
/// work.
void Scheduler::delayLastDot(hw::AsyncDotOp last) {
  SmallVector<Operation *> views = findViews(last.getB(), loop);
  hw::RingWaitOp wait = getWait(views);
  if (last == opening.back() || !isTile(last.getA()) || !isFromProducer(wait))
    return;
  hw::RingReleaseOp release = findRelease(wait);
  auto scores = static_cast<double>(opening.front().getType().getNumElements());
  // Where other units bound the loop, the dot ends before the maxima are known.
  LoopTime time(loop);
  std::optional<Step> rescale;
  if (time.getBound().second == time.tensorCores)
    rescale = rescaleEarly(last);
  // Without that wait, the next operand is begun before this one is done with.
  unsigned registers = countRegisters(last.getA()) * (rescale ? 4 : 5) / 4;
  unsigned spare = spareRegisters + countStreamedRegisters(opening.front());
  // A second slot is filled before the first is released.
  if (!release || wait.getRingOp().getSlots() < 2 || registers > spare ||
      time.instructions > kMaxInstructionsPerScore * scores)
    return;

  SmallVector<Step> steps = {
      {-1, views, opening.front()},
      {-1, {last, release}, opening.back()->getNextNode()}};
  // With nothing to wait for between them, the dots can share a turn.
  for (hw::AsyncDotOp dot : llvm::drop_begin(opening)) {
    SmallVector<Operation *> own = findViews(dot.getB(), loop);
    if (isFromProducer(getWait(own)) &&
        opening.front()->isBeforeInBlock(own.front()))
      steps.push_back({0, own, opening.front()});
  }
  if (rescale)
    steps.push_back(*rescale);
  if (!adopt(steps))
    return;
  spareRegisters -= std::min(spareRegisters, registers);
  remark(last, "dot-delayed")
      << "dot starts one iteration late, together with the next first dot";
  if (rescale)
    remark(rescale->ops.back(), "rescaled-early")
        << "the delayed dot's sums are rescaled as soon as the factor is known";
}

void Scheduler::scheduleDots() {
  opening = findOpeningDots(loop);
  if (!opening.empty() && !holdsLoop(loop))
    delayLastDot(llvm::to_vector(loop.getOps<hw::AsyncDotOp>()).back());
}

} // namespace tegula
