//===- CarryOffsets.cpp - Loops carry a scalar instead of a tile ----------===//

#include "tegula/Analysis/Addresses.h"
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

/// Integers wrap alike in the tile and in the offset. A pointer may move
/// further than its i32 steps could count.
static Value createZeroOffset(ImplicitLocOpBuilder &builder, Value tile) {
  Type type =
      holdsPointers(tile) ? builder.getI64Type() : getElementTypeOrSelf(tile);
  return arith::ConstantOp::create(builder, builder.getZeroAttr(type));
}

/// Yields `offset` plus the steps, in place of the tile that took them.
static void yieldOffset(ImplicitLocOpBuilder &builder, OpOperand &yielded,
                        Value offset, ArrayRef<OpOperand *> steps) {
  builder.setInsertionPoint(yielded.getOwner());
  for (OpOperand *step : llvm::reverse(steps)) {
    Value amount = tile::getSplatScalar(builder, step->get());
    if (amount.getType() != offset.getType())
      amount = builder.createOrFold<arith::ExtSIOp>(offset.getType(), amount);
    offset = isa<arith::SubIOp>(step->getOwner())
                 ? Value(arith::SubIOp::create(builder, offset, amount))
                 : arith::AddIOp::create(builder, offset, amount);
  }
  yielded.set(offset);
  for (OpOperand *step : steps)
    if (step->getOwner()->use_empty())
      step->getOwner()->erase();
}

static void carryOffset(scf::ForOp loop, BlockArgument carried) {
  OpOperand &yielded = *loop.getTiedLoopYieldedValue(carried);
  Advance advance = findAdvance(yielded.get(), loop);
  if (advance.start != carried || advance.steps.empty())
    return;

  OpOperand &init = *loop.getTiedLoopInit(carried);
  Value start = init.get();
  ImplicitLocOpBuilder builder(yielded.get().getLoc(), loop);
  init.set(createZeroOffset(builder, start));
  Type type = init.get().getType();
  replaceByOffset(builder, carried, start, type);
  replaceByOffset(builder, loop.getTiedLoopResult(carried), start, type);
  yieldOffset(builder, yielded, carried, advance.steps);
}

/// This also keeps ptxas from predicating a 64-bit addition for each pointer,
/// which it can get wrong when the sum is spilled (docs/internals/ptxas.md).
static void carryOffset(scf::IfOp branch, OpResult result) {
  OpOperand &first = branch.thenYield()->getOpOperand(result.getResultNumber());
  OpOperand &second =
      branch.elseYield()->getOpOperand(result.getResultNumber());
  Advance taken = findAdvance(first.get(), branch);
  Advance other = findAdvance(second.get(), branch);
  if (taken.start != other.start || first.get() == second.get())
    return;

  ImplicitLocOpBuilder builder(branch.getLoc(), branch);
  Value zero = createZeroOffset(builder, result);
  replaceByOffset(builder, result, taken.start, zero.getType());
  yieldOffset(builder, first, zero, taken.steps);
  yieldOffset(builder, second, zero, other.steps);
}

/// A counter that keeps pace with the loop's index gives way to it, so that
/// what is computed from each is seen to be the same.
static void mergeCounters(scf::ForOp loop) {
  Value index = loop.getInductionVar();
  for (BlockArgument carried : loop.getRegionIterArgs()) {
    // Forms are exact to 32 bits.
    if (!carried.getType().isInteger(32) || !index.getType().isInteger(32))
      continue;
    for (Value counter :
         {loop.getTiedLoopYieldedValue(carried)->get(), Value(carried)}) {
      AddressAnalysis addresses;
      if (counter != index && variesIn(counter, loop) &&
          (addresses.getForm(counter)->origin -
           addresses.getForm(index)->origin)
              .isZero())
        counter.replaceAllUsesWith(index);
    }
  }
}

namespace {
struct CarryOffsets : tegula::impl::CarryOffsetsBase<CarryOffsets> {
  void runOnOperation() override {
    // Inner ops come first: each leaves a step that the outer one can follow.
    getOperation().walk([](Operation *op) {
      if (auto loop = dyn_cast<scf::ForOp>(op))
        mergeCounters(loop);
      for (OpResult result : op->getResults()) {
        if (!isa<RankedTensorType>(result.getType()))
          continue;
        if (auto loop = dyn_cast<scf::ForOp>(op))
          carryOffset(loop, loop.getRegionIterArg(result.getResultNumber()));
        else if (auto branch = dyn_cast<scf::IfOp>(op))
          carryOffset(branch, result);
      }
    });
  }
};
} // namespace
