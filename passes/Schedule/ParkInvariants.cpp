//===- ParkInvariants.cpp - Keep what a loop reads out of registers -------===//

#include "PlannedLoad.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Resources.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_PARKINVARIANTS
#include "tegula/Passes/Passes.h.inc"

/// A quarter of a shorter row may as well stay in each thread's registers.
constexpr unsigned kMinParkedBytes = 128;

/// The model may be too high by this many registers.
constexpr unsigned kRegisterTolerance = 28;

/// Integers are left alone: they are mostly indices, which share one base.
static bool isWorthParking(TypedValue<RankedTensorType> row) {
  RankedTensorType type = row.getType();
  return isa<FloatType>(type.getElementType()) && !tile::isSplat(row) &&
         type.getNumElements() == type.getShape().back() &&
         type.getNumElements() * getElementBytes(type) >= kMinParkedBytes;
}

static void park(tile::BroadcastOp broadcast) {
  TypedValue<RankedTensorType> vector = broadcast.getSrc();
  if (!isWorthParking(vector))
    return;
  OpBuilder b(broadcast);
  Location loc = broadcast.getLoc();
  Value buffer;
  for (OpOperand &use : llvm::make_early_inc_range(broadcast->getUses())) {
    Operation *outermost =
        broadcast->getBlock()->findAncestorOpInBlock(*use.getOwner());
    if (outermost == use.getOwner() || !isa<LoopLikeOpInterface>(outermost) ||
        !hasDot(outermost))
      continue;
    if (!buffer) {
      unsigned last = vector.getType().getRank() - 1;
      b.setInsertionPoint(broadcast);
      buffer = hw::StageOp::create(
          b, loc, hw::BufferType::get(vector.getType(), last), vector);
    }
    b.setInsertionPoint(use.getOwner());
    Value fetched = hw::FetchOp::create(b, loc, vector.getType(), buffer);
    use.set(tile::BroadcastOp::create(b, loc, broadcast.getType(), fetched));
  }
}

/// The left operands that stay in registers throughout `loop`, smallest first.
static SmallVector<Value> findResidentOperands(scf::ForOp loop) {
  SetVector<Value> found;
  loop.walk([&](hw::AsyncDotOp dot) {
    if (isTile(dot.getA()) && loop.isDefinedOutsideOfLoop(dot.getA()))
      found.insert(dot.getA());
  });
  SmallVector<Value> operands = found.takeVector();
  llvm::sort(operands, [](Value a, Value b) {
    return countRegisters(a) < countRegisters(b);
  });
  return operands;
}

/// If a loop's tiles exceed the registers, ptxas spills, and makes each `wgmma`
/// wait for the one before. Reading an operand from shared memory costs less.
static void parkOperands(func::FuncOp kernel) {
  std::optional<RegisterPressure> pressure;
  kernel.walk([&](scf::ForOp loop) {
    SmallVector<Value> operands = findResidentOperands(loop);
    if (operands.empty() || holdsLoop(loop))
      return;
    if (!pressure)
      pressure.emplace(kernel);
    unsigned peak = pressure->getPeak(loop);
    int64_t bytes = estimateSharedBytes(kernel.front());
    unsigned limit =
        getRegisterBudget(kernel, {tile::getNumWarps(kernel), peak, bytes}) +
        kRegisterTolerance;
    for (Value operand : operands) {
      auto type = cast<RankedTensorType>(operand.getType());
      auto buffer = hw::BufferType::get(type, type.getRank() - 1);
      bytes += buffer.getStorage().getBytes();
      if (peak <= limit || bytes > tile::getTarget(kernel).sharedBytesPerBlock)
        return;
      OpBuilder b(kernel);
      b.setInsertionPointAfterValue(operand);
      Value staged = hw::StageOp::create(b, operand.getLoc(), buffer, operand);
      operand.replaceUsesWithIf(staged, [&](OpOperand &use) {
        return isa<hw::AsyncDotOp>(use.getOwner()) && !use.getOperandNumber() &&
               loop->isAncestor(use.getOwner());
      });
      peak -= countRegisters(operand);
    }
  });
}

namespace {
struct ParkInvariants : impl::ParkInvariantsBase<ParkInvariants> {
  void runOnOperation() override {
    SmallVector<tile::BroadcastOp> broadcasts;
    getOperation().walk(
        [&](tile::BroadcastOp op) { broadcasts.push_back(op); });
    llvm::for_each(broadcasts, park);
    eraseDeadOps(getOperation());
    parkOperands(getOperation());
  }
};
} // namespace
} // namespace tegula
