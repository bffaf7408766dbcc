//===- AffineTiles.cpp - An access's form, written out --------------------===//

#include "tegula/Analysis/AffineTiles.h"

#include "AffineRules.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace tegula {

AffineTiles::AffineTiles(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape,
                         Assumptions &assumptions)
    : b(b), assumptions(assumptions), shape(shape) {
  for (int64_t extent : shape)
    extents.push_back(constant(extent));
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

/// Arithmetic in ops on i64, which are built where the access is.
class AffineTiles::Rules final : public AffineRules<Value> {
public:
  explicit Rules(AffineTiles &tiles) : tiles(tiles), b(tiles.b) {}

  Form get(Value tile) override {
    Operation *op = tile.getDefiningOp();
    if (!op || !tiles.fuel || tile::getElementBitWidth(tile.getType()) < 32)
      return std::nullopt;
    --tiles.fuel;
    return derive(op);
  }

  /// The exact values matter here, and not only their low bits.
  Form getWidened(Value tile) override {
    Form form = get(tile);
    if (!form || !getElementTypeOrSelf(tile).isInteger(32) ||
        tile::isSplat(tile) || tile.getDefiningOp<tile::RangeOp>())
      return form;
    if (tiles.mayAssume && tiles.assumptions.canCheck(tile)) {
      tiles.checkable.push_back(tile);
      return form;
    }
    form->origin = wrap(form->origin);
    for (Value &step : form->steps)
      step = wrap(step);
    form->narrowParts.push_back({nullptr, form->origin, form->steps});
    return form;
  }

  Form getScalar(Value splat) override {
    Value scalar = tile::getSplatScalar(b, splat);
    if (isa<tile::PointerType>(scalar.getType()))
      return AffineTile{scalar, constant(0), {}};
    if (!scalar.getType().isInteger(64))
      scalar = b.createOrFold<arith::ExtSIOp>(b.getI64Type(), scalar);
    return AffineTile{nullptr, scalar, {}};
  }

  Value constant(int64_t value) override { return tiles.constant(value); }
  Value add(const Value &lhs, const Value &rhs) override {
    return b.createOrFold<arith::AddIOp>(lhs, rhs);
  }
  Value subtract(const Value &lhs, const Value &rhs) override {
    return tiles.subtract(lhs, rhs);
  }
  Value multiply(const Value &lhs, const Value &rhs) override {
    return tiles.multiply(lhs, rhs);
  }
  bool isZero(const Value &value) override { return tegula::isZero(value); }

private:
  /// The low 32 bits of an i64, as a signed number.
  Value wrap(Value value) {
    return b.createOrFold<arith::ExtSIOp>(
        b.getI64Type(), b.createOrFold<arith::TruncIOp>(b.getI32Type(), value));
  }

  AffineTiles &tiles;
  ImplicitLocOpBuilder &b;
};

std::optional<AffineTile> AffineTiles::decompose(Value pointers) {
  std::optional<AffineTile> form = Rules(*this).get(pointers);
  if (form)
    llvm::append_range(uncheckedOffsets, form->narrowParts);
  return form;
}

std::optional<AffineTile>
AffineTiles::decomposeSide(const MaskPart &part, Value side, bool isWidened) {
  Rules rules(*this);
  if (isWidened && !widened.contains(side))
    widened[side] = rules.getWidened(side);
  std::optional<AffineTile> form = isWidened ? widened[side] : rules.get(side);
  if (form) {
    form->rearrange(part.dims, constant(0));
    llvm::append_range(uncheckedIndices, form->narrowParts);
  }
  return form;
}

/// The 32-bit number of which `wide` is a copy, or null.
static Value getNarrow(ImplicitLocOpBuilder &b, Value wide) {
  APInt known;
  if (matchPattern(wide, m_ConstantInt(&known)) && known.isSignedIntN(32))
    return arith::ConstantIntOp::create(b, known.getSExtValue(), /*width=*/32);
  auto widened = wide.getDefiningOp<arith::ExtSIOp>();
  return widened && widened.getIn().getType().isInteger(32) ? widened.getIn()
                                                            : Value();
}

/// How many of the `extent` numbers from `first` on are less than `bound`.
static Value countBelow(ImplicitLocOpBuilder &b, Value first, Value bound,
                        int64_t extent) {
  Type wide = first.getType();
  if (Value low = getNarrow(b, first))
    if (Value high = getNarrow(b, bound))
      std::tie(first, bound) = std::pair(low, high);
  // Taken as unsigned, this difference cannot overflow.
  Value room =
      arith::SubIOp::create(b, arith::MaxSIOp::create(b, bound, first), first);
  Value count = arith::MinUIOp::create(
      b, room, arith::ConstantIntOp::create(b, room.getType(), extent));
  return count.getType() == wide ? count
                                 : arith::ExtSIOp::create(b, wide, count);
}

/// A mask keeps the elements of `dim` whose `origin + i` is below `bound`, or
/// those whose is not.
struct AffineTiles::Limit {
  size_t dim;
  bool isUpper;
  Value origin, bound;
};

bool AffineTiles::addLimit(const MaskPart &part,
                           SmallVectorImpl<Limit> &limits) {
  std::optional<MaskPart::Bound> less = part.getBound();
  if (!less || !less->isSigned)
    return false;
  Value lhs = less->low, rhs = less->high;
  // A block pointer's test of its sign would otherwise bound it on both sides.
  if (less->orEqual && matchPattern(lhs, m_Zero()) &&
      assumptions.canCheck(rhs) && !assumptions.involvesNegatives(rhs)) {
    nonNegative.push_back(rhs);
    return true;
  }

  std::optional<AffineTile> index =
      decomposeSide(part, lhs, /*isWidened=*/true);
  std::optional<AffineTile> bound =
      decomposeSide(part, rhs, /*isWidened=*/true);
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
  limits.push_back({dim, isUpper,
                    subtract(index->origin, constant(isUpper == less->orEqual)),
                    bound->origin});
  return matchPattern(*step, m_One());
}

Value AffineTiles::count(const Limit &limit) {
  Value below = countBelow(b, limit.origin, limit.bound, shape[limit.dim]);
  return limit.isUpper ? below : subtract(extents[limit.dim], below);
}

/// A constant, plus scalars with their factors. All wrap at 64 bits.
struct AffineTiles::Sum {
  uint64_t constant = 0;
  llvm::MapVector<Value, uint64_t> terms;
};

/// Adds `factor` times `value`, as a signed number, to `sum`.
void AffineTiles::expand(Value value, int64_t factor, Sum &sum,
                         unsigned depth) {
  constexpr unsigned kMaxDepth = 8;
  if (APInt known; matchPattern(value, m_ConstantInt(&known))) {
    sum.constant += static_cast<uint64_t>(known.getSExtValue()) * factor;
    return;
  }
  Operation *op = depth < kMaxDepth ? value.getDefiningOp() : nullptr;
  if (isa_and_present<arith::ExtSIOp>(op))
    return expand(op->getOperand(0), factor, sum, depth);
  bool isNarrow = !value.getType().isInteger(64);
  if (!isa_and_present<arith::AddIOp, arith::SubIOp>(op) ||
      (isNarrow && !assumptions.canCheck(value))) {
    sum.terms[value] += factor;
    return;
  }
  if (isNarrow)
    checkable.push_back(value);
  expand(op->getOperand(0), factor, sum, depth + 1);
  expand(op->getOperand(1), isa<arith::SubIOp>(op) ? -factor : factor, sum,
         depth + 1);
}

/// The length is written without the terms that both limits have, such as the
/// tile's own place.
Kept AffineTiles::makeWindow(const Limit &lower, const Limit &upper) {
  Sum place, length;
  for (Sum *sum : {&place, &length}) {
    expand(lower.origin, 1, *sum);
    expand(lower.bound, -1, *sum);
  }
  expand(upper.bound, 1, length);
  expand(upper.origin, -1, length);

  uint64_t bits = place.constant | length.constant | uint64_t{1} << 30;
  for (const Sum *sum : {&place, &length})
    for (auto [value, factor] : sum->terms)
      bits |= factor * assumptions.getFacts().lookUp(value).getDivisibility();
  Kept kept = {count(upper), Kept::Window,
               constant(static_cast<int64_t>(length.constant)),
               subtract(count(lower), extents[lower.dim]),
               int64_t{1} << llvm::countr_zero(bits)};
  for (auto [value, factor] : length.terms) {
    if (!factor)
      continue;
    Value wide = value;
    if (!wide.getType().isInteger(64))
      wide = arith::ExtSIOp::create(b, b.getI64Type(), wide);
    kept.length = b.createOrFold<arith::AddIOp>(
        kept.length, multiply(wide, constant(static_cast<int64_t>(factor))));
  }
  Value isInside = arith::CmpIOp::create(b, arith::CmpIPredicate::sgt,
                                         lower.origin, lower.bound);
  kept.place = arith::SelectOp::create(
      b, isInside, subtract(lower.origin, lower.bound), kept.place);
  return kept;
}

std::optional<SmallVector<Kept>> AffineTiles::countKept(Value mask) {
  SmallVector<Limit, 4> limits;
  SmallVector<Value> conditions;
  for (const MaskPart &part : splitMask(mask)) {
    if (tile::isSplat(part.condition))
      conditions.push_back(tile::getSplatScalar(b, part.condition));
    else if (!addLimit(part, limits))
      return std::nullopt;
  }
  SmallVector<Kept> kept;
  for (size_t dim = 0; dim < extents.size(); ++dim) {
    SmallVector<Limit, 2> lower, upper;
    for (const Limit &limit : limits)
      if (limit.dim == dim)
        (limit.isUpper ? upper : lower).push_back(limit);
    if (!lower.empty() && !upper.empty()) {
      if (lower.size() > 1 || upper.size() > 1)
        return std::nullopt;
      kept.push_back(makeWindow(lower.front(), upper.front()));
      continue;
    }
    Kept own = {extents[dim]};
    for (const Limit &limit : lower.empty() ? upper : lower) {
      Value fewer = count(limit);
      if (own.side != Kept::All)
        fewer = arith::MinSIOp::create(b, fewer, own.count);
      own = {fewer, limit.isUpper ? Kept::First : Kept::Last};
    }
    kept.push_back(own);
  }
  for (Value condition : conditions)
    kept.front().count =
        arith::SelectOp::create(b, condition, kept.front().count, constant(0));
  return kept;
}

Value AffineTiles::alwaysHolds(const MaskPart &part) {
  if (tile::isSplat(part.condition))
    return tile::getSplatScalar(b, part.condition);
  std::optional<MaskPart::Bound> less = part.getBound();
  if (!less || !less->isSigned)
    return nullptr;
  Type type = getElementTypeOrSelf(less->low);
  auto narrow = [&](Value value) {
    return type.isInteger(64) ? value
                              : b.createOrFold<arith::TruncIOp>(type, value);
  };
  // Each side counts up from its origin, by at most its reach.
  auto describe = [&](Value tile) -> std::pair<Value, int64_t> {
    std::optional<AffineTile> affine =
        decomposeSide(part, tile, /*isWidened=*/false);
    int64_t reach = 0;
    for (size_t dim = 0; affine && dim < extents.size(); ++dim) {
      APInt step;
      if (!matchPattern(affine->steps[dim], m_ConstantInt(&step)) ||
          step.uge(256))
        return {};
      reach += step.getSExtValue() * (shape[dim] - 1);
    }
    return {affine ? narrow(affine->origin) : Value(), reach};
  };
  auto [low, lowReach] = describe(less->low);
  auto [high, highReach] = describe(less->high);
  if (!low || !high)
    return nullptr;

  using Predicate = arith::CmpIPredicate;
  auto compare = [&](Predicate predicate, Value x, Value y) {
    return b.createOrFold<arith::CmpIOp>(predicate, x, y);
  };
  int64_t greatest = llvm::maxIntN(type.getIntOrFloatBitWidth());
  scf::ForOp loop = scf::getForInductionVarOwner(low);
  bool isInRange =
      loop && !loop.getUnsignedCmp() && loop.getUpperBound() == high;
  Value isOrdered = isInRange ? arith::ConstantIntOp::create(b, 1, /*width=*/1)
                              : compare(Predicate::sle, low, high);
  Value isApart = compare(less->orEqual ? Predicate::uge : Predicate::ugt,
                          subtract(high, low), narrow(constant(lowReach)));
  Value doesNotWrap =
      compare(Predicate::sle, high, narrow(constant(greatest - highReach)));
  return b.createOrFold<arith::AndIOp>(
      b.createOrFold<arith::AndIOp>(isOrdered, isApart), doesNotWrap);
}

Value AffineTiles::keepsAll(Value mask) {
  mayAssume = false;
  Value all = arith::ConstantIntOp::create(b, 1, /*width=*/1);
  for (const MaskPart &part : splitMask(mask)) {
    Value holds = alwaysHolds(part);
    if (!holds)
      return nullptr;
    all = b.createOrFold<arith::AndIOp>(holds, all);
  }
  // These are the 32-bit parts of wider comparisons.
  for (const AffineTile &tile : std::exchange(uncheckedIndices, {}))
    all = b.createOrFold<arith::SelectOp>(
        wrapsWithin(tile, extents),
        arith::ConstantIntOp::create(b, 0, /*width=*/1), all);
  return all;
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
  for (const AffineTile &tile : uncheckedOffsets)
    wraps = b.createOrFold<arith::OrIOp>(wraps, wrapsWithin(tile, kept));
  // A mask's index that wraps would keep elements outside the corner.
  for (const AffineTile &tile : uncheckedIndices)
    wraps = b.createOrFold<arith::OrIOp>(wraps, wrapsWithin(tile, extents));
  return wraps;
}

} // namespace tegula
