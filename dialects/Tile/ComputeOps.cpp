//===- ComputeOps.cpp - Dots, reductions, scans and histograms ------------===//

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace tegula::tile;

//===----------------------------------------------------------------------===//
// DotOp
//===----------------------------------------------------------------------===//

void DotOp::build(OpBuilder &builder, OperationState &state, Value a, Value b,
                  Value acc) {
  build(builder, state, acc.getType(), a, b, acc, /*tf32=*/false,
        /*engine=*/nullptr);
}

/// The accumulator's element for these operands, or null if there is none.
static Type getAccumulator(Type a, Type b) {
  Builder builder(a.getContext());
  if (isFp8(a) && isFp8(b))
    return builder.getF32Type();
  if (a != b)
    return nullptr;
  if (a.isInteger())
    return a.isInteger(8) ? builder.getI32Type() : Type();
  return a.isF64() ? a : builder.getF32Type();
}

LogicalResult DotOp::verify() {
  ArrayRef<int64_t> a = getA().getType().getShape();
  ArrayRef<int64_t> b = getB().getType().getShape();
  ArrayRef<int64_t> acc = getType().getShape();
  size_t rank = acc.size();
  if ((rank != 2 && rank != 3) || a.size() != rank || b.size() != rank)
    return emitOpError("needs operands that all have rank 2 or all rank 3");
  if (a.back() != b[rank - 2] || a.drop_back(2) != b.drop_back(2))
    return emitOpError("cannot multiply [") << a << "] by [" << b << "]";
  if (acc.drop_back() != a.drop_back() || acc.back() != b.back())
    return emitOpError("cannot add the product of [")
           << a << "] and [" << b << "] to [" << acc << "]";

  Type left = getElementTypeOrSelf(getA());
  Type right = getElementTypeOrSelf(getB());
  Type sum = getAccumulator(left, right);
  if (!sum)
    return emitOpError("cannot multiply ") << left << " by " << right;
  if (sum != getType().getElementType())
    return emitOpError("accumulates ") << left << " in " << sum;
  if (getTf32() && !left.isF32())
    return emitOpError("allows tf32 only for f32 operands");
  return success();
}

/// The 16-bit floats that `operand` holds, but for a transposition, or null.
static Value findHalves(Value operand) {
  if (auto permute = operand.getDefiningOp<PermuteOp>())
    operand = permute.getSrc();
  auto cast = operand.getDefiningOp<CastOp>();
  if (!cast ||
      !isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(cast.getSrc())))
    return nullptr;
  return cast.getSrc();
}

/// dot(widen(a), widen(b)) -> dot(a, b). tf32 holds either 16-bit type exactly,
/// so the products are the same, in half the time and half the memory.
static LogicalResult skipWidening(DotOp op, PatternRewriter &rewriter) {
  Value a = findHalves(op.getA()), b = findHalves(op.getB());
  if (!op.getTf32() || !a || !b ||
      getElementTypeOrSelf(a) != getElementTypeOrSelf(b))
    return failure();
  auto arrangeLike = [&](Value halves, Value operand) -> Value {
    auto permute = operand.getDefiningOp<PermuteOp>();
    return permute ? PermuteOp::create(rewriter, permute.getLoc(), halves,
                                       permute.getOrder())
                   : halves;
  };
  a = arrangeLike(a, op.getA());
  b = arrangeLike(b, op.getB());
  rewriter.replaceOpWithNewOp<DotOp>(op, a, b, op.getAcc());
  return success();
}

/// dot(a, b, 0) + c -> dot(a, b, c)
static LogicalResult absorbAddition(DotOp op, PatternRewriter &rewriter) {
  if (!op->hasOneUse())
    return failure();
  OpOperand &use = *op->use_begin();
  Operation *add = use.getOwner();
  if (!isa<arith::AddFOp, arith::AddIOp>(add) ||
      add->getBlock() != op->getBlock())
    return failure();
  if (!matchPattern(op.getAcc(), m_AnyZeroFloat()) &&
      !matchPattern(op.getAcc(), m_Zero()))
    return failure();
  if (isFp8(getElementTypeOrSelf(op.getA())))
    return rewriter.notifyMatchFailure(
        op, "tensor cores add fp8 products with less than f32 precision");
  if (isa<arith::AddFOp>(add) && !allowsFpFusion(op))
    return rewriter.notifyMatchFailure(op, "the kernel forbids fusion");

  Value addend = add->getOperand(1 - use.getOperandNumber());
  Operation *producer = addend.getDefiningOp();
  if (producer && producer->getBlock() == op->getBlock() &&
      op->isBeforeInBlock(producer))
    rewriter.moveOpAfter(op, producer);
  rewriter.modifyOpInPlace(op, [&] { op.getAccMutable().set(addend); });
  rewriter.replaceOp(add, op);
  return success();
}

LogicalResult DotOp::canonicalize(DotOp op, PatternRewriter &rewriter) {
  return success(succeeded(skipWidening(op, rewriter)) ||
                 succeeded(absorbAddition(op, rewriter)));
}

//===----------------------------------------------------------------------===//
// ReduceOp and ScanOp
//===----------------------------------------------------------------------===//

template <typename Op>
static LogicalResult verifyCombining(Op op, bool dropsAxis) {
  if (op.getSrcs().empty() || op.getSrcs().size() != op.getNumResults())
    return op.emitOpError("needs at least one source, and a result for each");
  Type first = op.getSrcs().front().getType();
  SmallVector<int64_t> shape(getShape(first));
  if (op.getAxis() >= shape.size())
    return op.emitOpError("has no axis ") << op.getAxisAttr().getInt();
  if (dropsAxis)
    shape.erase(shape.begin() + op.getAxis());

  for (auto [src, result] : llvm::zip_equal(op.getSrcs(), op.getResults())) {
    if (getMaskType(src.getType()) != getMaskType(first))
      return op.emitOpError("needs sources of one shape and layout");
    if (getShape(result.getType()) != ArrayRef(shape) ||
        getElementTypeOrSelf(result) != getElementTypeOrSelf(src))
      return op.emitOpError("gives elements of ")
             << getElementTypeOrSelf(src) << " in the shape [" << shape
             << "], not " << result.getType();
  }
  return success();
}

static LogicalResult verifyCombiner(Operation *op) {
  SmallVector<Type> side;
  for (Value src : op->getOperands())
    side.push_back(getElementTypeOrSelf(src));
  SmallVector<Type> bothSides = side;
  llvm::append_range(bothSides, side);

  Block &body = op->getRegion(0).front();
  if (!llvm::equal(body.getArgumentTypes(), bothSides))
    return op->emitOpError("needs a region that takes ") << bothSides;
  auto yield = body.empty() ? YieldOp() : dyn_cast<YieldOp>(body.back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), side))
    return op->emitOpError("needs a region that yields ") << side;
  return success();
}

LogicalResult ReduceOp::verify() {
  return verifyCombining(*this, /*dropsAxis=*/true);
}

LogicalResult ReduceOp::verifyRegions() { return verifyCombiner(*this); }

LogicalResult ScanOp::verify() {
  return verifyCombining(*this, /*dropsAxis=*/false);
}

LogicalResult ScanOp::verifyRegions() { return verifyCombiner(*this); }

//===----------------------------------------------------------------------===//
// HistogramOp
//===----------------------------------------------------------------------===//

LogicalResult HistogramOp::verify() {
  if (getType().getRank() != 1)
    return emitOpError("makes a tile of rank 1");
  return success();
}
