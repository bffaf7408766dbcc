//===- Canonicalization.cpp - Patterns that span dialects -----------------===//
//
// These apply to arith, math and scf too. Most move work from a tile to the
// scalar or the smaller tile that it was stretched from, or is reduced to.
//
//===----------------------------------------------------------------------===//

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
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

/// a - a / b * b -> a % b, of which the analyses know the sign and the runs.
struct RecognizeRemainder : OpRewritePattern<arith::SubIOp> {
  using OpRewritePattern::OpRewritePattern;

  static bool areEqual(Value a, Value b) {
    auto first = a.getDefiningOp<SplatOp>(),
         second = b.getDefiningOp<SplatOp>();
    return a == b || (first && second && first.getSrc() == second.getSrc());
  }

  LogicalResult matchAndRewrite(arith::SubIOp op,
                                PatternRewriter &rewriter) const override {
    auto product = op.getRhs().getDefiningOp<arith::MulIOp>();
    if (!product || !isa<RankedTensorType>(op.getType()))
      return failure();
    for (unsigned side : {0, 1}) {
      auto quotient = product->getOperand(side).getDefiningOp<arith::DivSIOp>();
      if (quotient && quotient.getLhs() == op.getLhs() &&
          areEqual(quotient.getRhs(), product->getOperand(1 - side))) {
        rewriter.replaceOpWithNewOp<arith::RemSIOp>(op,
                                                    quotient->getOperands());
        return success();
      }
    }
    return failure();
  }
};

/// max(x * c) -> max(x) * c, for a constant c > 0. Rounding keeps order, so
/// this is exact, and a softmax's scaling then fuses into its subtraction.
struct ScaleAfterMaximum : OpRewritePattern<ReduceOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(ReduceOp op,
                                PatternRewriter &rewriter) const override {
    Block &body = op.getCombiner().front();
    Operation &combine = body.front();
    auto product = op.getSrcs().front().getDefiningOp<arith::MulFOp>();
    APFloat factor(0.0);
    if (op.getNumResults() != 1 || !product ||
        !isa<arith::MaxNumFOp, arith::MaximumFOp>(combine) ||
        !llvm::equal(combine.getOperands(), body.getArguments()) ||
        body.getTerminator()->getOperand(0) != combine.getResult(0) ||
        !matchPattern(product.getRhs(), m_ConstantFloat(&factor)) ||
        !factor.isNormal() || factor.isNegative())
      return failure();

    rewriter.modifyOpInPlace(op, [&] { op->setOperand(0, product.getLhs()); });
    rewriter.setInsertionPointAfter(op);
    Value maximum = op.getResult(0);
    Value scale = getSplatScalar(rewriter, product.getRhs());
    if (isa<RankedTensorType>(maximum.getType()))
      scale = SplatOp::create(rewriter, op.getLoc(), maximum.getType(), scale);
    auto scaled = arith::MulFOp::create(rewriter, op.getLoc(), maximum, scale);
    rewriter.replaceAllUsesExcept(maximum, scaled, scaled);
    return success();
  }
};

/// select(m, x * c, -inf) -> select(m, x, -inf) * c, for a constant c > 0. This
/// lets the pattern above see through a softmax's mask.
struct ScaleAfterMask : OpRewritePattern<arith::SelectOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(arith::SelectOp op,
                                PatternRewriter &rewriter) const override {
    auto product = op.getTrueValue().getDefiningOp<arith::MulFOp>();
    APFloat factor(0.0);
    if (!product || !product->hasOneUse() ||
        !matchPattern(op.getFalseValue(), m_NegInfFloat()) ||
        !matchPattern(product.getRhs(), m_ConstantFloat(&factor)) ||
        !factor.isNormal() || factor.isNegative())
      return failure();
    Value masked =
        arith::SelectOp::create(rewriter, op.getLoc(), op.getCondition(),
                                product.getLhs(), op.getFalseValue());
    rewriter.replaceOpWithNewOp<arith::MulFOp>(op, masked, product.getRhs());
    return success();
  }
};

/// Upstream takes a loop for empty if the distance between its constant bounds
/// overflows. This comes first, and makes such a loop count its trips.
struct CountLongLoop : OpRewritePattern<scf::ForOp> {
  explicit CountLongLoop(MLIRContext *context)
      : OpRewritePattern(context, /*benefit=*/2) {}

  LogicalResult matchAndRewrite(scf::ForOp op,
                                PatternRewriter &rewriter) const override {
    APInt first, end;
    if (!matchPattern(op.getLowerBound(), m_ConstantInt(&first)) ||
        !matchPattern(op.getUpperBound(), m_ConstantInt(&end)) ||
        op.getUnsignedCmp() || first.sge(end) || !(end - first).isNegative())
      return failure();

    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    Value start = op.getLowerBound(), step = op.getStep();
    Type narrow = step.getType(), wide = b.getI64Type();
    auto constant = [&](uint64_t value) -> Value {
      return arith::ConstantIntOp::create(b, wide, static_cast<int64_t>(value));
    };
    Value stride =
        narrow == wide ? step : b.createOrFold<arith::ExtUIOp>(wide, step);
    Value one = constant(1), zero = constant(0);
    Value last = b.createOrFold<arith::DivUIOp>(
        constant((end - first).getZExtValue() - 1), stride);
    Value trips = b.createOrFold<arith::MinUIOp>(
        b.createOrFold<arith::AddIOp>(last, one), constant(INT64_MAX));
    rewriter.modifyOpInPlace(op, [&] {
      op->setOperands(0, op.getNumControlOperands(), {zero, trips, one});
      op.getInductionVar().setType(wide);
    });

    b.setInsertionPointToStart(op.getBody());
    Value trip = op.getInductionVar();
    auto users = llvm::to_vector(trip.getUsers());
    Value count =
        narrow == wide ? trip : arith::TruncIOp::create(b, narrow, trip);
    Value index =
        arith::AddIOp::create(b, start, arith::MulIOp::create(b, count, step));
    for (Operation *user : users)
      rewriter.modifyOpInPlace(user,
                               [&] { user->replaceUsesOfWith(trip, index); });
    return success();
  }
};

} // namespace

void TileDialect::getCanonicalizationPatterns(
    RewritePatternSet &results) const {
  results.add<ComputeBeforeSplat, ComputeBeforeBroadcast, SplatSelectCondition,
              RecognizeRemainder, ScaleAfterMaximum, ScaleAfterMask,
              CountLongLoop>(getContext());
}
