//===- CarryOffsets.cpp - Loops carry a scalar instead of a tile ----------===//

#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace tegula {
#define GEN_PASS_DEF_CARRYOFFSETS
#include "tegula/Passes/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

/// The splats that are added to or subtracted from `tile` to give `advanced`,
/// last first; none if it is made in any other way.
static SmallVector<OpOperand *> findSteps(Value tile, Value advanced) {
  SmallVector<OpOperand *> steps;
  while (advanced != tile) {
    Operation *op = advanced.getDefiningOp();
    if (!isa_and_nonnull<tile::AddPtrOp, arith::AddIOp, arith::SubIOp>(op))
      return {};
    bool isOnLeft = isa<arith::AddIOp>(op) && tile::isSplat(op->getOperand(0));
    OpOperand &step = op->getOpOperand(isOnLeft ? 0 : 1);
    if (!tile::isSplat(step.get()))
      return {};
    steps.push_back(&step);
    advanced = op->getOperand(isOnLeft ? 1 : 0);
  }
  return steps;
}

static bool holdsPointers(Value tile) {
  return isa<tile::PointerType>(getElementTypeOrSelf(tile));
}

/// Gives `carried` the type of the scalar offset, and its users the tile that
/// it stood for.
static void replaceByOffset(ImplicitLocOpBuilder &builder, Value carried,
                            Value start, Type offsetType) {
  carried.setType(offsetType);
  if (carried.use_empty())
    return;
  builder.setInsertionPointAfterValue(carried);
  auto splat = tile::SplatOp::create(
      builder, tile::withElementType(start.getType(), offsetType), carried);
  Value tile = holdsPointers(start)
                   ? Value(tile::AddPtrOp::create(builder, start, splat))
                   : arith::AddIOp::create(builder, start, splat);
  carried.replaceAllUsesExcept(tile, splat);
}

static void carryOffset(scf::ForOp loop, BlockArgument carried) {
  OpOperand &yielded = *loop.getTiedLoopYieldedValue(carried);
  OpOperand &init = *loop.getTiedLoopInit(carried);
  SmallVector<OpOperand *> steps = findSteps(carried, yielded.get());
  if (steps.empty())
    return;

  // Integers wrap alike in the tile and in the offset. A pointer may move
  // further than its i32 steps could count.
  Value start = init.get();
  ImplicitLocOpBuilder builder(yielded.get().getLoc(), loop);
  Type type =
      holdsPointers(start) ? builder.getI64Type() : getElementTypeOrSelf(start);
  init.set(arith::ConstantOp::create(builder, builder.getZeroAttr(type)));
  replaceByOffset(builder, carried, start, type);
  replaceByOffset(builder, loop.getTiedLoopResult(carried), start, type);

  builder.setInsertionPoint(yielded.getOwner());
  Value offset = carried;
  for (OpOperand *step : llvm::reverse(steps)) {
    Value amount = tile::getSplatScalar(builder, step->get());
    if (amount.getType() != type)
      amount = builder.createOrFold<arith::ExtSIOp>(type, amount);
    offset = isa<arith::SubIOp>(step->getOwner())
                 ? Value(arith::SubIOp::create(builder, offset, amount))
                 : arith::AddIOp::create(builder, offset, amount);
  }
  yielded.set(offset);
  for (OpOperand *step : steps)
    if (step->getOwner()->use_empty())
      step->getOwner()->erase();
}

namespace {
struct CarryOffsets : tegula::impl::CarryOffsetsBase<CarryOffsets> {
  void runOnOperation() override {
    // Inner loops come first: each leaves a step that the outer one can follow.
    getOperation().walk([](scf::ForOp loop) {
      for (BlockArgument carried : loop.getRegionIterArgs())
        if (isa<RankedTensorType>(carried.getType()))
          carryOffset(loop, carried);
    });
  }
};
} // namespace
