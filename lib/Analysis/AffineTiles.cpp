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
  if (mayAssume && assumptions.canCheck(tile)) {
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

/// The comparison as `lhs < rhs` or `lhs <= rhs`. The last says which.
static std::optional<std::tuple<Value, Value, bool>>
asLess(arith::CmpIOp comparison) {
  using Predicate = arith::CmpIPredicate;
  Predicate predicate = comparison.getPredicate();
  Value lhs = comparison.getLhs(), rhs = comparison.getRhs();
  if (predicate == Predicate::slt || predicate == Predicate::sle)
    return std::tuple(lhs, rhs, predicate == Predicate::sle);
  if (predicate == Predicate::sgt || predicate == Predicate::sge)
    return std::tuple(rhs, lhs, predicate == Predicate::sge);
  return std::nullopt;
}

bool AffineTiles::limit(arith::CmpIOp comparison, Dims dims,
                        MutableArrayRef<Kept> kept) {
  auto less = asLess(comparison);
  if (!less)
    return false;
  auto [lhs, rhs, orEqual] = *less;
  // A block pointer's test of its sign would otherwise bound it on both sides.
  if (orEqual && matchPattern(lhs, m_Zero()) && assumptions.canCheck(rhs) &&
      !assumptions.involvesNegatives(rhs)) {
    nonNegative.push_back(rhs);
    return true;
  }

  std::optional<AffineTile> index = decomposeWidened(lhs, dims);
  std::optional<AffineTile> bound = decomposeWidened(rhs, dims);
  if (!index || !bound)
    return false;
  bool isUpper = llvm::all_of(bound->steps, isZero);
  if (!isUpper)
    std::swap(index, bound);
  if (!llvm::all_of(bound->steps, isZero) ||
      llvm::count_if(index->steps, std::not_fn(isZero)) != 1)
    return false;
  const Value *step = llvm::find_if_not(index->steps, isZero);
  size_t dim = step - index->steps.begin();
  Kept::Side side = isUpper ? Kept::First : Kept::Last;
  if (!matchPattern(*step, m_One()) ||
      (kept[dim].side != Kept::All && kept[dim].side != side))
    return false;

  // Clamping the bound first keeps the difference from overflowing.
  Value origin = subtract(index->origin, constant(isUpper == orEqual));
  Value last = arith::AddIOp::create(b, origin, extents[dim]);
  Value below =
      subtract(arith::MaxSIOp::create(
                   b, arith::MinSIOp::create(b, bound->origin, last), origin),
               origin);
  Value count = isUpper ? below : subtract(extents[dim], below);
  if (kept[dim].side != Kept::All)
    count = arith::MinSIOp::create(b, count, kept[dim].count);
  kept[dim] = {count, side};
  return true;
}

/// Lowers `kept` to what `mask` keeps.
bool AffineTiles::limit(Value mask, Dims dims, MutableArrayRef<Kept> kept) {
  Operation *op = mask.getDefiningOp();
  if (!op || !fuel)
    return false;
  --fuel;
  if (tile::isSplat(mask)) {
    conditions.push_back(tile::getSplatScalar(b, mask));
    return true;
  }
  if (isa<arith::AndIOp>(op))
    return limit(op->getOperand(0), dims, kept) &&
           limit(op->getOperand(1), dims, kept);
  if (std::optional<SmallVector<int32_t>> moved = moveDims(op, dims))
    return limit(op->getOperand(0), *moved, kept);
  auto comparison = dyn_cast<arith::CmpIOp>(op);
  return comparison && limit(comparison, dims, kept);
}

std::optional<SmallVector<Kept>> AffineTiles::countKept(Value mask) {
  auto kept =
      llvm::map_to_vector(extents, [](Value extent) { return Kept{extent}; });
  if (mask && !limit(mask, allDims, kept))
    return std::nullopt;
  for (Value condition : conditions)
    kept.front().count =
        arith::SelectOp::create(b, condition, kept.front().count, constant(0));
  return SmallVector<Kept>(kept);
}

Value AffineTiles::isAlwaysLess(Value lhs, Value rhs, bool orEqual, Dims dims) {
  Type type = getElementTypeOrSelf(lhs);
  auto narrow = [&](Value value) {
    return type.isInteger(64) ? value
                              : b.createOrFold<arith::TruncIOp>(type, value);
  };
  // Each side counts up from its origin, by at most its reach.
  auto describe = [&](Value tile) -> std::pair<Value, int64_t> {
    std::optional<AffineTile> affine = decompose(tile, dims);
    int64_t reach = 0;
    for (size_t dim = 0; affine && dim < extents.size(); ++dim) {
      APInt step, extent;
      matchPattern(extents[dim], m_ConstantInt(&extent));
      if (!matchPattern(affine->steps[dim], m_ConstantInt(&step)) ||
          step.uge(256))
        return {};
      reach += step.getSExtValue() * (extent.getSExtValue() - 1);
    }
    return {affine ? narrow(affine->origin) : Value(), reach};
  };
  auto [low, lowReach] = describe(lhs);
  auto [high, highReach] = describe(rhs);
  if (!low || !high)
    return nullptr;

  using Predicate = arith::CmpIPredicate;
  auto compare = [&](Predicate predicate, Value x, Value y) {
    return b.createOrFold<arith::CmpIOp>(predicate, x, y);
  };
  int64_t greatest = llvm::maxIntN(type.getIntOrFloatBitWidth());
  Value isOrdered = compare(Predicate::sle, low, high);
  Value isApart = compare(orEqual ? Predicate::uge : Predicate::ugt,
                          subtract(high, low), narrow(constant(lowReach)));
  Value doesNotWrap =
      compare(Predicate::sle, high, narrow(constant(greatest - highReach)));
  return b.createOrFold<arith::AndIOp>(
      b.createOrFold<arith::AndIOp>(isOrdered, isApart), doesNotWrap);
}

Value AffineTiles::keepsAll(Value mask, Dims dims) {
  Operation *op = mask.getDefiningOp();
  if (!op || !fuel)
    return nullptr;
  --fuel;
  mayAssume = false;
  if (tile::isSplat(mask))
    return tile::getSplatScalar(b, mask);
  if (isa<arith::AndIOp>(op)) {
    Value first = keepsAll(op->getOperand(0), dims);
    Value second = first ? keepsAll(op->getOperand(1), dims) : nullptr;
    return second ? b.createOrFold<arith::AndIOp>(first, second) : nullptr;
  }
  if (std::optional<SmallVector<int32_t>> moved = moveDims(op, dims))
    return keepsAll(op->getOperand(0), *moved);

  auto comparison = dyn_cast<arith::CmpIOp>(op);
  auto less = comparison ? asLess(comparison) : std::nullopt;
  if (!less)
    return nullptr;
  auto [lhs, rhs, orEqual] = *less;
  Value holds = isAlwaysLess(lhs, rhs, orEqual, dims);
  if (!holds)
    return nullptr;
  // These are the 32-bit parts of a wider comparison.
  for (const AffineTile &tile : std::exchange(unchecked, {}))
    holds = b.createOrFold<arith::SelectOp>(
        wrapsWithin(tile, extents),
        arith::ConstantIntOp::create(b, 0, /*width=*/1), holds);
  return holds;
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

Value AffineTiles::guardAgainstWrapping(ArrayRef<Kept> corner) {
  SmallVector<Value> kept;
  for (auto [part, extent] : llvm::zip_equal(corner, extents))
    kept.push_back(part.side == Kept::Last ? extent : part.count);
  for (Value tile : nonNegative)
    assumptions.require(kTensorMapGroup, tile, 0);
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
