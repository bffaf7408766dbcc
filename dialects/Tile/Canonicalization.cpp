//===- Canonicalization.cpp - Patterns for every elementwise op -----------===//
//
// These also apply to arith and math. They move work from a tile to the scalar
// or the smaller tile from which it was stretched.
//
//===----------------------------------------------------------------------===//

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace tegula::tile;

/// Whether `op` makes tiles, and means the same for operands of any shape.
static bool isShapeAgnostic(Operation *op) {
  if (op->getNumResults() == 0 ||
      !isa<RankedTensorType>(op->getResult(0).getType()))
    return false;
  if (auto assembly = dyn_cast<InlineAsmOp>(op))
    return assembly.getPure() && assembly.getPack() == 1;
  return !isa<HintOp>(op) && isMemoryEffectFree(op);
}

/// Replaces `op` by a copy on `operands`, whose results `Stretch` enlarges.
template <typename Stretch>
static void computeThenStretch(Operation *op, ValueRange operands,
                               PatternRewriter &rewriter) {
  Operation *small = op->clone();
  small->setOperands(operands);
  for (Value result : small->getResults())
    result.setType(withElementType(operands.front().getType(),
                                   getElementTypeOrSelf(result)));
  rewriter.insert(small);

  SmallVector<Value> results;
  for (auto [result, type] :
       llvm::zip_equal(small->getResults(), op->getResultTypes()))
    results.push_back(Stretch::create(rewriter, op->getLoc(), type, result));
  rewriter.replaceOp(op, results);
}

namespace {

/// op(splat(x), splat(y)) -> splat(op(x, y))
struct ComputeBeforeSplat : OpTraitRewritePattern<OpTrait::Elementwise> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!isShapeAgnostic(op) || !llvm::all_of(op->getOperands(), isSplat))
      return failure();
    SmallVector<Value> scalars;
    for (Value operand : op->getOperands())
      scalars.push_back(getSplatScalar(rewriter, operand));
    computeThenStretch<SplatOp>(op, scalars, rewriter);
    return success();
  }
};

/// op(broadcast(x), broadcast(y)) -> broadcast(op(x, y)), along the dimensions
/// in which every operand is repeated. Splats are repeated in all of them.
struct ComputeBeforeBroadcast : OpTraitRewritePattern<OpTrait::Elementwise> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!isShapeAgnostic(op))
      return failure();
    auto type = cast<RankedTensorType>(op->getResult(0).getType());
    if (type.getEncoding() || llvm::all_of(op->getOperands(), isSplat))
      return failure();

    SmallVector<int64_t> shape(type.getRank(), 1);
    for (Value operand : op->getOperands()) {
      if (isSplat(operand))
        continue;
      auto broadcast = operand.getDefiningOp<BroadcastOp>();
      if (!broadcast)
        return failure();
      for (auto [extent, needed] :
           llvm::zip_equal(shape, broadcast.getSrc().getType().getShape()))
        extent = std::max(extent, needed);
    }
    if (ArrayRef(shape) == type.getShape())
      return failure();

    Location loc = op->getLoc();
    SmallVector<Value> operands;
    for (Value operand : op->getOperands()) {
      Type small = RankedTensorType::get(shape, getElementTypeOrSelf(operand));
      if (auto broadcast = operand.getDefiningOp<BroadcastOp>())
        operands.push_back(
            rewriter.createOrFold<BroadcastOp>(loc, small, broadcast.getSrc()));
      else
        operands.push_back(SplatOp::create(rewriter, loc, small,
                                           getSplatScalar(rewriter, operand)));
    }
    computeThenStretch<BroadcastOp>(op, operands, rewriter);
    return success();
  }
};

/// Upstream turns a simple scf.if into selects with a scalar condition. This
/// restores the rule that nothing broadcasts implicitly.
struct SplatSelectCondition : OpRewritePattern<arith::SelectOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(arith::SelectOp op,
                                PatternRewriter &rewriter) const override {
    Type maskType = getMaskType(op.getType());
    if (op.getCondition().getType() == maskType ||
        !isa<RankedTensorType>(maskType))
      return failure();
    Value mask =
        SplatOp::create(rewriter, op.getLoc(), maskType, op.getCondition());
    rewriter.modifyOpInPlace(op, [&] { op.getConditionMutable().set(mask); });
    return success();
  }
};

} // namespace

void TileDialect::getCanonicalizationPatterns(
    RewritePatternSet &results) const {
  results.add<ComputeBeforeSplat, ComputeBeforeBroadcast, SplatSelectCondition>(
      getContext());
}
