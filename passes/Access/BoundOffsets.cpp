//===- BoundOffsets.cpp - Mark the offsets that are far from wrapping -----===//

#include "tegula/Analysis/Assumptions.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_BOUNDOFFSETS
#include "tegula/Passes/Passes.h.inc"

/// A step of the check takes the launch a few nanoseconds, and a bound saves
/// only an instruction or two for each vector.
constexpr size_t kMaxCost = 96;

/// Whether `value` goes into an address, and into nothing but sums on the way.
static bool makesAddresses(Value value, unsigned depth = 6) {
  return depth && llvm::any_of(value.getUsers(), [&](Operation *user) {
           return isa<tile::AddPtrOp>(user) ||
                  (isa<arith::AddIOp, arith::MulIOp, tile::BroadcastOp,
                       tile::ReshapeOp, tile::SplatOp>(user) &&
                   makesAddresses(user->getResult(0), depth - 1));
         });
}

/// Whether lowering may hold `offset` as a sum with a constant.
static bool mayHaveConstantPart(Value offset) {
  if (isa<RankedTensorType>(offset.getType()))
    return !tile::isSplat(offset);
  auto sum = offset.getDefiningOp<arith::AddIOp>();
  return sum && sum.getRhs().getDefiningOp<arith::ConstantOp>();
}

static bool bound(Operation *op, Assumptions &assumptions) {
  Value offset = op->getOperands().back();
  if (assumptions.getFacts().lookUp(offset).range.getSignedMin().sge(
          kLeastOffset))
    return true;
  if (isRefuted(op, kOffsetGroup) || assumptions.getCost() > kMaxCost ||
      !mayHaveConstantPart(offset) ||
      !(isa<tile::AddPtrOp>(op) || makesAddresses(op->getResult(0))) ||
      !assumptions.canCheck(offset))
    return false;
  assumptions.require(kOffsetGroup, offset, kLeastOffset);
  return true;
}

namespace {
struct BoundOffsets : impl::BoundOffsetsBase<BoundOffsets> {
  void runOnOperation() override {
    Assumptions assumptions(getOperation());
    getOperation().walk([&](Operation *op) {
      if (isa<tile::AddPtrOp, arith::ExtSIOp>(op) &&
          getElementTypeOrSelf(op->getOperands().back()).isInteger(32) &&
          bound(op, assumptions))
        op->setAttr(tile::kBoundedAttr, UnitAttr::get(&getContext()));
    });
    assumptions.save();
  }
};
} // namespace
} // namespace tegula
