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

/// Carries `dims`, which is about the result of `op`, over to its source.
static std::optional<SmallVector<int32_t>> moveDims(Operation *op,
                                                    ArrayRef<int32_t> dims) {
  std::optional<SmallVector<int32_t>> sourceDims = getSourceDims(op);
  if (!sourceDims)
    return std::nullopt;
  SmallVector<int32_t> moved(tile::getShape(op->getOperand(0).getType()).size(),
                             -1);
  for (auto [dim, sourceDim] : llvm::zip_equal(dims, *sourceDims))
    if (sourceDim >= 0)
      moved[sourceDim] = dim;
  return moved;
}

AffineTiles::AffineTiles(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape,
                         Assumptions &assumptions)
    : b(b), assumptions(assumptions) {
  for (auto [dim, extent] : llvm::enumerate(shape)) {
    extents.push_back(constant(extent));
    allDims.push_back(static_cast<int32_t>(dim));
  }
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

/// The low 32 bits of an i64, as a signed number.
Value AffineTiles::wrap(Value value) {
  return b.createOrFold<arith::ExtSIOp>(
      b.getI64Type(), b.createOrFold<arith::TruncIOp>(b.getI32Type(), value));
}

/// For a tile whose exact values matter, and not only their low bits.
std::optional<AffineTile> AffineTiles::decomposeWidened(Value tile, Dims dims) {
  std::optional<AffineTile> result = decompose(tile, dims);
  if (!result || !getElementTypeOrSelf(tile).isInteger(32) ||
      !isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, tile::BroadcastOp,
           tile::ReshapeOp, tile::PermuteOp>(tile.getDefiningOp()))
    return result;
  if (assumptions.canCheck(tile)) {
    checkable.push_back(tile);
    return result;
  }
  result->origin = wrap(result->origin);
  for (Value &step : result->steps)
    step = wrap(step);
  unchecked.push_back(*result);
  return result;
}

std::optional<AffineTile> AffineTiles::decomposeArithmetic(Operation *op,
                                                           Dims dims) {
  std::optional<AffineTile> lhs = decompose(op->getOperand(0), dims);
  std::optional<AffineTile> rhs =
      isa<tile::AddPtrOp>(op) ? decomposeWidened(op->getOperand(1), dims)
                              : decompose(op->getOperand(1), dims);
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

std::optional<AffineTile> AffineTiles::decompose(Value tile, Dims dims) {
  Operation *op = tile.getDefiningOp();
  if (!op || !fuel || tile::getElementBitWidth(tile.getType()) < 32)
    return std::nullopt;
  --fuel;
  Value zero = constant(0);
  AffineTile result = {nullptr, zero, {}};
  result.steps.assign(extents.size(), zero);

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
  if (auto range = dyn_cast<tile::RangeOp>(op)) {
    result.origin = constant(range.getStart());
    if (dims.front() >= 0)
      result.steps[dims.front()] = constant(1);
    return result;
  }
  if (isa<arith::ExtSIOp>(op))
    return decomposeWidened(op->getOperand(0), dims);
  if (isa<tile::AddPtrOp, arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return decomposeArithmetic(op, dims);
  std::optional<SmallVector<int32_t>> moved = moveDims(op, dims);
  return moved ? decompose(op->getOperand(0), *moved) : std::nullopt;
}

std::optional<AffineTile> AffineTiles::decompose(Value pointers) {
  std::optional<AffineTile> result = decompose(pointers, allDims);
  numOffsets = unchecked.size();
  return result;
}

/// Lowers `kept` to what `mask` keeps.
bool AffineTiles::limit(Value mask, Dims dims, MutableArrayRef<Value> kept) {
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
  if (std::optional<SmallVector<int32_t>> moved = moveDims(op, dims))
    return limit(op->getOperand(0), *moved, kept);

  auto comparison = dyn_cast<arith::CmpIOp>(op);
  if (!comparison || comparison.getPredicate() != arith::CmpIPredicate::slt)
    return false;
  std::optional<AffineTile> index = decomposeWidened(comparison.getLhs(), dims);
  std::optional<AffineTile> end = decomposeWidened(comparison.getRhs(), dims);
  if (!index || !end || !llvm::all_of(end->steps, isZero) ||
      llvm::count_if(index->steps, std::not_fn(isZero)) != 1)
    return false;
  const Value *step = llvm::find_if_not(index->steps, isZero);
  size_t dim = step - index->steps.begin();
  if (!matchPattern(*step, m_One()))
    return false;
  // Clamping the end first keeps the difference from overflowing.
  Value last = arith::AddIOp::create(b, index->origin, kept[dim]);
  Value clamped = arith::MaxSIOp::create(
      b, arith::MinSIOp::create(b, end->origin, last), index->origin);
  kept[dim] = subtract(clamped, index->origin);
  return true;
}

std::optional<SmallVector<Value>> AffineTiles::countKept(Value mask) {
  SmallVector<Value> kept = extents;
  if (mask && !limit(mask, allDims, kept))
    return std::nullopt;
  return kept;
}

Value AffineTiles::wrapsWithin(const AffineTile &tile,
                               ArrayRef<Value> extents) {
  Value zero = constant(0), least = tile.origin, most = tile.origin;
  for (auto [step, extent] : llvm::zip_equal(tile.steps, extents)) {
    Value reach = multiply(step, subtract(extent, constant(1)));
    least = b.createOrFold<arith::AddIOp>(
        least, b.createOrFold<arith::MinSIOp>(reach, zero));
    most = b.createOrFold<arith::AddIOp>(
        most, b.createOrFold<arith::MaxSIOp>(reach, zero));
  }
  auto isBelow = [&](Value lhs, Value rhs) {
    return b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, lhs, rhs);
  };
  Value under = isBelow(least, constant(INT32_MIN));
  Value wraps =
      b.createOrFold<arith::OrIOp>(under, isBelow(constant(INT32_MAX), most));
  for (Value extent : extents)
    wraps = b.createOrFold<arith::AndIOp>(wraps, isBelow(zero, extent));
  return wraps;
}

Value AffineTiles::guardAgainstWrapping(ArrayRef<Value> kept) {
  for (Value tile : checkable)
    assumptions.require(kTensorMapGroup, tile, kLeastOffset);
  Value wraps = arith::ConstantIntOp::create(b, 0, /*width=*/1);
  // A mask's index that wraps would keep elements outside the corner.
  for (auto [number, tile] : llvm::enumerate(unchecked))
    wraps = b.createOrFold<arith::OrIOp>(
        wraps, wrapsWithin(tile, number < numOffsets ? kept : extents));
  return wraps;
}

} // namespace tegula
