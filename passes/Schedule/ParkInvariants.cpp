//===- ParkInvariants.cpp - Keep broadcast vectors out of registers -------===//

#include "mlir/Interfaces/LoopLikeInterface.h"
#include "tegula/Analysis/Dots.h"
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

namespace {
struct ParkInvariants : impl::ParkInvariantsBase<ParkInvariants> {
  void runOnOperation() override {
    SmallVector<tile::BroadcastOp> broadcasts;
    getOperation().walk(
        [&](tile::BroadcastOp op) { broadcasts.push_back(op); });
    llvm::for_each(broadcasts, park);
    eraseDeadOps(getOperation());
  }
};
} // namespace
} // namespace tegula
