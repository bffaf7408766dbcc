//===- AffineTiles.cpp - Tiles as an origin and steps ---------------------===//

#include "tegula/Analysis/AffineTiles.h"

#include "mlir/IR/Matchers.h"
#include "tegula/Dialect/Tile/Tile.h"

using namespace mlir;

namespace tegula {

std::optional<SmallVector<int32_t>> getSourceDims(Operation *op) {
  if (auto permute = dyn_cast<tile::PermuteOp>(op))
    return SmallVector<int32_t>(permute.getOrder());
  if (!isa<tile::BroadcastOp, tile::ReshapeOp>(op))
    return std::nullopt;
  ArrayRef<int64_t> from = tile::getShape(op->getOperand(0).getType());
  SmallVector<int32_t> dims;
  if (isa<tile::BroadcastOp>(op)) {
    for (auto [dim, extent] : llvm::enumerate(from))
      dims.push_back(extent == 1 ? -1 : static_cast<int32_t>(dim));
    return dims;
  }
  int32_t next = 0;
  for (int64_t extent : tile::getShape(op->getResult(0).getType())) {
    while (extent != 1 && from[next] == 1)
      ++next;
    if (extent != 1 && from[next] != extent)
      return std::nullopt;
    dims.push_back(extent == 1 ? -1 : next++);
  }
  return dims;
}

Value AffineTiles::constant(int64_t value) {
  return arith::ConstantIntOp::create(b, value, /*width=*/64);
}

Value AffineTiles::subtract(Value lhs, Value rhs) {
  return b.createOrFold<arith::SubIOp>(lhs, rhs);
}

Value AffineTiles::multiply(Value lhs, Value rhs) {
  return b.createOrFold<arith::MulIOp>(lhs, rhs);
}

static bool isZero(Value value) { return matchPattern(value, m_Zero()); }

std::optional<AffineTile> AffineTiles::decomposeArithmetic(Operation *op) {
  std::optional<AffineTile> lhs = decompose(op->getOperand(0));
  std::optional<AffineTile> rhs = decompose(op->getOperand(1));
  if (!lhs || !rhs)
    return std::nullopt;
  bool isProduct = isa<arith::MulIOp>(op);
  if (isProduct && !llvm::all_of(rhs->steps, isZero))
    std::swap(lhs, rhs);
  if (isProduct && !llvm::all_of(rhs->steps, isZero))
    return std::nullopt;

  auto combine = [&](Value left, Value right) {
    if (isProduct)
      return multiply(left, rhs->origin);
    return isa<arith::SubIOp>(op) ? subtract(left, right)
                                  : b.createOrFold<arith::AddIOp>(left, right);
  };
  lhs->origin = combine(lhs->origin, rhs->origin);
  for (auto [left, right] : llvm::zip_equal(lhs->steps, rhs->steps))
    left = combine(left, right);
  return lhs;
}

std::optional<AffineTile> AffineTiles::decompose(Value tile) {
  Operation *op = tile.getDefiningOp();
  if (!op || !fuel || tile::getElementBitWidth(tile.getType()) < 32)
    return std::nullopt;
  --fuel;
  Value zero = constant(0);
  AffineTile result = {nullptr, zero, {}};
  result.steps.assign(tile::getShape(tile.getType()).size(), zero);

  if (tile::isSplat(tile)) {
    Value scalar = tile::getSplatScalar(b, tile);
    if (isa<tile::PointerType>(scalar.getType()))
      result.pointer = scalar;
    else if (scalar.getType().isInteger(64))
      result.origin = scalar;
    else
      result.origin = b.createOrFold<arith::ExtSIOp>(b.getI64Type(), scalar);
    return result;
  }
  if (auto range = dyn_cast<tile::RangeOp>(op))
    return AffineTile{nullptr, constant(range.getStart()), {constant(1)}};
  if (isa<arith::ExtSIOp>(op))
    return decompose(op->getOperand(0));
  if (isa<tile::AddPtrOp>(op) ||
      (isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) &&
       addressTerms.contains(tile)))
    return decomposeArithmetic(op);

  std::optional<SmallVector<int32_t>> dims = getSourceDims(op);
  std::optional<AffineTile> source =
      dims ? decompose(op->getOperand(0)) : std::nullopt;
  if (!source)
    return std::nullopt;
  for (auto [step, dim] : llvm::zip_equal(result.steps, *dims))
    if (dim >= 0)
      step = source->steps[dim];
  return AffineTile{source->pointer, source->origin, result.steps};
}

/// Lowers `kept` to what `mask` keeps. Its dimension i is `dims[i]` of those.
bool AffineTiles::limit(Value mask, ArrayRef<int32_t> dims,
                        MutableArrayRef<Value> kept) {
  Operation *op = mask.getDefiningOp();
  if (!op || !fuel)
    return false;
  --fuel;
  if (tile::isSplat(mask)) {
    kept.front() = arith::SelectOp::create(b, tile::getSplatScalar(b, mask),
                                           kept.front(), constant(0));
    return true;
  }
  if (isa<arith::AndIOp>(op))
    return limit(op->getOperand(0), dims, kept) &&
           limit(op->getOperand(1), dims, kept);
  if (std::optional<SmallVector<int32_t>> sourceDims = getSourceDims(op)) {
    SmallVector<int32_t> inner(
        tile::getShape(op->getOperand(0).getType()).size(), -1);
    for (auto [dim, sourceDim] : llvm::zip_equal(dims, *sourceDims))
      if (sourceDim >= 0)
        inner[sourceDim] = dim;
    return limit(op->getOperand(0), inner, kept);
  }

  auto comparison = dyn_cast<arith::CmpIOp>(op);
  if (!comparison || comparison.getPredicate() != arith::CmpIPredicate::slt)
    return false;
  std::optional<AffineTile> index = decompose(comparison.getLhs());
  std::optional<AffineTile> end = decompose(comparison.getRhs());
  if (!index || !end || !llvm::all_of(end->steps, isZero) ||
      llvm::count_if(index->steps, std::not_fn(isZero)) != 1)
    return false;
  const Value *step = llvm::find_if_not(index->steps, isZero);
  int32_t dim = dims[step - index->steps.begin()];
  if (dim < 0 || !matchPattern(*step, m_One()))
    return false;
  // Clamping the end first keeps the difference from overflowing.
  Value last = arith::AddIOp::create(b, index->origin, kept[dim]);
  Value clamped = arith::MaxSIOp::create(
      b, arith::MinSIOp::create(b, end->origin, last), index->origin);
  kept[dim] = subtract(clamped, index->origin);
  return true;
}

std::optional<SmallVector<Value>> AffineTiles::countKept(Value mask,
                                                         Value tile) {
  SmallVector<Value> kept;
  for (int64_t extent : tile::getShape(tile.getType()))
    kept.push_back(constant(extent));
  auto dims = llvm::to_vector(llvm::seq(static_cast<int32_t>(kept.size())));
  if (mask && !limit(mask, dims, kept))
    return std::nullopt;
  return kept;
}

} // namespace tegula
