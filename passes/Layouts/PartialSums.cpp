//===- PartialSums.cpp - Threads add up their sums after a loop -----------===//
//
//   for ...                             for ...
//     t = t * f + sum(x)        ->        parts = parts * f + own(x)
//                                       t = sum(parts)
//
// Floats are added in another order then. That is allowed only where no term
// can cancel another and `f` is at most 1, so that no order is less accurate,
// and infinity and NaN come out as they would have.
//
//===----------------------------------------------------------------------===//

#include "PartialSums.h"

#include "LayoutRules.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "tegula/Analysis/CollectivePlan.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {

/// Whether each element is zero, positive or NaN.
static bool isNeverNegative(Value value, unsigned depth = 0) {
  constexpr unsigned kMaxDepth = 6;
  APFloat known(0.0);
  if (matchPattern(value, m_ConstantFloat(&known)))
    return !known.isNegative();
  Operation *op = value.getDefiningOp();
  if (!op || depth == kMaxDepth)
    return false;
  auto holds = [&](Value part) { return isNeverNegative(part, depth + 1); };
  if (auto select = dyn_cast<arith::SelectOp>(op))
    return holds(select.getTrueValue()) && holds(select.getFalseValue());
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    unsigned number = cast<OpResult>(value).getResultNumber();
    return holds(branch.thenYield().getOperand(number)) &&
           holds(branch.elseYield().getOperand(number));
  }
  if (isa<tile::CastOp, tile::ConvertLayoutOp>(op) &&
      isa<FloatType>(getElementTypeOrSelf(op->getOperand(0))))
    return holds(op->getOperand(0));
  return isa<math::ExpOp, math::Exp2Op, math::AbsFOp>(op) ||
         (isa<arith::MulFOp>(op) && op->getOperand(0) == op->getOperand(1));
}

static bool isMinusInfinity(Value value) {
  APFloat known(0.0);
  return matchPattern(value, m_ConstantFloat(&known)) && known.isNegInfinity();
}

/// Whether no element of `high` is less than that of `low`.
static bool isNeverBelow(Value high, Value low) {
  // Kernels replace a maximum of minus infinity, which `low` then is too.
  if (auto select = high.getDefiningOp<arith::SelectOp>()) {
    using Predicate = arith::CmpFPredicate;
    auto test = select.getCondition().getDefiningOp<arith::CmpFOp>();
    if (!test || !isMinusInfinity(test.getRhs()) ||
        !llvm::is_contained({Predicate::OEQ, Predicate::OGT, Predicate::UNE},
                            test.getPredicate()))
      return false;
    high = test.getPredicate() == Predicate::OEQ ? select.getFalseValue()
                                                 : select.getTrueValue();
    // A maximum of NaN would be replaced too, whatever `low` is.
    if (high != test.getLhs() || !high.getDefiningOp<arith::MaxNumFOp>())
      return false;
  }
  Operation *op = high.getDefiningOp();
  return isa_and_present<arith::MaxNumFOp, arith::MaximumFOp>(op) &&
         llvm::is_contained(op->getOperands(), low);
}

/// Whether each element is from 0 to 1, or NaN.
static bool isDecay(Value factor) {
  Operation *power = factor.getDefiningOp();
  if (!isa_and_present<math::ExpOp, math::Exp2Op>(power))
    return false;
  Value exponent = power->getOperand(0);
  if (auto scaled = exponent.getDefiningOp<arith::MulFOp>();
      scaled && isNeverNegative(scaled.getRhs()))
    exponent = scaled.getLhs();
  auto difference = exponent.getDefiningOp<arith::SubFOp>();
  return difference && isNeverBelow(difference.getRhs(), difference.getLhs());
}

namespace {
/// A value that a loop carries, and updates to `total * factor + sum`.
struct Total {
  static std::optional<Total> match(scf::ForOp loop, BlockArgument carried);

  BlockArgument carried;
  /// Null if there is no factor.
  arith::MulFOp scale;
  arith::AddFOp add;
  tile::ReduceOp sum;
};

/// Builds ops that leave each element in its thread.
class PartBuilder : public ImplicitLocOpBuilder {
public:
  explicit PartBuilder(tile::ReduceOp sum)
      : ImplicitLocOpBuilder(sum.getLoc(), sum), sum(sum), axis(sum.getAxis()) {
  }

  /// Adds up what each thread holds. Along the axis, the result has an element
  /// for each thread that has a share.
  Value addOwnTerms();
  /// Copies a total's value to all parts.
  Value spread(Value value, Type parts);
  /// Gives a total's value to the first part, and nothing to the others.
  Value start(Value value, RankedTensorType parts);
  Value reduce(Value tile, unsigned along, Type result = {});

private:
  Value reshape(Value tile, ArrayRef<int64_t> shape);
  Value broadcast(Value tile, ArrayRef<int64_t> shape, Type parts);

  tile::ReduceOp sum;
  unsigned axis;
};
} // namespace

static Value getOtherOperand(Operation *op, Value operand) {
  return op->getOperand(op->getOperand(0) == operand);
}

std::optional<Total> Total::match(scf::ForOp loop, BlockArgument carried) {
  auto next = [&](Value value) {
    Operation *user = value.hasOneUse() ? *value.user_begin() : nullptr;
    return user && user->getParentOp() == loop ? user : nullptr;
  };
  auto scale = dyn_cast_if_present<arith::MulFOp>(next(carried));
  Value kept = scale ? scale.getResult() : Value(carried);
  auto add = dyn_cast_if_present<arith::AddFOp>(next(kept));
  if (!add || !add->hasOneUse() ||
      loop.getTiedLoopYieldedValue(carried)->get() != add ||
      getElementBytes(carried.getType()) < sizeof(float) ||
      (scale && !isDecay(getOtherOperand(scale, carried))))
    return std::nullopt;
  auto sum = getOtherOperand(add, kept).getDefiningOp<tile::ReduceOp>();
  if (!sum || sum->getParentOp() != loop || !sum->hasOneUse() ||
      !isa_and_present<arith::AddFOp>(getSoleOp(sum.getCombiner())) ||
      !isNeverNegative(sum.getSrcs().front()))
    return std::nullopt;
  Layout layout = getLayout(sum.getSrcs().front());
  if (!llvm::has_single_bit(layout.getShape().getExtent(sum.getAxis())) ||
      !(layout.getThreadMask() & layout.getShape().getMask(sum.getAxis())))
    return std::nullopt;
  return Total{carried, scale, add, sum};
}

/// `shape`, with `extents` in the place of its dimension `axis`.
static SmallVector<int64_t> replaceAxis(ArrayRef<int64_t> shape, unsigned axis,
                                        ArrayRef<int64_t> extents) {
  SmallVector<int64_t> result(shape.take_front(axis));
  llvm::append_range(result, extents);
  llvm::append_range(result, shape.drop_front(axis + 1));
  return result;
}

static RankedTensorType getTileType(Value like, const Layout &layout) {
  return withLayout(RankedTensorType::get(layout.getShape().getExtents(),
                                          getElementTypeOrSelf(like)),
                    layout);
}

Value PartBuilder::reshape(Value tile, ArrayRef<int64_t> shape) {
  Layout layout(TileShape(shape), getLayout(tile).getColumns());
  return tile::ReshapeOp::create(*this, getTileType(tile, layout), tile);
}

Value PartBuilder::reduce(Value tile, unsigned along, Type result) {
  auto copy = cast<tile::ReduceOp>(clone(*sum));
  copy->setOperand(0, tile);
  copy.setAxis(along);
  Value reduced = copy->getResult(0);
  if (!result) {
    reduced.setType(RankedTensorType::get(
        replaceAxis(tile::getShape(tile.getType()), along, {}),
        getElementTypeOrSelf(tile)));
    result = getTileType(tile, *inferResultLayout(copy, getLayout(tile)));
  }
  reduced.setType(result);
  return reduced;
}

Value PartBuilder::addOwnTerms() {
  Value terms = sum.getSrcs().front();
  Layout layout = getLayout(terms);
  ArrayRef<int64_t> shape = layout.getShape().getExtents();
  uint32_t threadBits =
      layout.getShape().getCoordinate(layout.getThreadMask(), axis);
  int64_t threads = int64_t{1} << llvm::popcount(threadBits);

  // Each bit of the coordinate becomes a dimension, and the threads' go first.
  unsigned count = llvm::Log2_64(shape[axis]);
  Value bits =
      reshape(terms, replaceAxis(shape, axis, SmallVector<int64_t>(count, 2)));
  auto order = llvm::to_vector(llvm::seq<int32_t>(getShape(bits).getRank()));
  int32_t *next = &order[axis];
  for (unsigned isThreads : {1u, 0u})
    for (unsigned dim : llvm::seq(count))
      if ((threadBits >> (count - 1 - dim) & 1) == isThreads)
        *next++ = static_cast<int32_t>(axis + dim);
  Layout permuted = getLayout(bits).moveTo(getShape(bits), order);
  Value sorted = tile::PermuteOp::create(*this, getTileType(bits, permuted),
                                         bits, getDenseI32ArrayAttr(order));
  return reduce(reshape(sorted, replaceAxis(shape, axis,
                                            {threads, shape[axis] / threads})),
                axis + 1);
}

/// `tile` has the elements of `shape`, and the layout that `parts` implies.
Value PartBuilder::broadcast(Value tile, ArrayRef<int64_t> shape, Type parts) {
  auto type = cast<RankedTensorType>(parts).clone(getElementTypeOrSelf(tile));
  return tile::BroadcastOp::create(*this, type, reshape(tile, shape));
}

Value PartBuilder::spread(Value value, Type parts) {
  if (!isTile(value))
    return tile::SplatOp::create(
        *this, cast<RankedTensorType>(parts).clone(value.getType()), value);
  return broadcast(value, replaceAxis(tile::getShape(parts), axis, 1), parts);
}

Value PartBuilder::start(Value value, RankedTensorType parts) {
  Value all = spread(value, parts);
  SmallVector<int64_t> line(parts.getRank(), 1);
  line[axis] = parts.getDimSize(axis);
  Layout layout =
      getLayout(all).moveTo(TileShape(line[axis]), static_cast<int32_t>(axis));
  Value zero = arith::ConstantIntOp::create(*this, 0, /*width=*/32);
  Value numbers = tile::RangeOp::create(*this, getTileType(zero, layout), 0);
  Value isFirst = arith::CmpIOp::create(*this, arith::CmpIPredicate::eq,
                                        broadcast(numbers, line, parts),
                                        spread(zero, parts));
  // Unlike 0, this leaves a -0 as it is.
  Value nothing = arith::ConstantOp::create(
      *this, getFloatAttr(parts.getElementType(), -0.0));
  return arith::SelectOp::create(*this, isFirst, all, spread(nothing, parts));
}

static void carryParts(scf::ForOp loop, Total total) {
  remark(total.sum, "partial-sums")
      << "each thread keeps its own sum until the loop ends";
  PartBuilder b(total.sum);
  Value own = b.addOwnTerms();
  auto parts = cast<RankedTensorType>(own.getType());

  b.setInsertionPoint(loop);
  OpOperand *init = loop.getTiedLoopInit(total.carried);
  init->set(b.start(init->get(), parts));
  total.carried.setType(parts);
  if (total.scale) {
    b.setInsertionPoint(total.scale);
    Value factor = getOtherOperand(total.scale, total.carried);
    total.scale->replaceUsesOfWith(factor, b.spread(factor, parts));
    total.scale.getResult().setType(parts);
  }
  total.add->replaceUsesOfWith(total.sum->getResult(0), own);
  total.add.getResult().setType(parts);

  b.setInsertionPointAfter(loop);
  Value result = loop.getTiedLoopResult(total.carried);
  Type type = result.getType();
  result.setType(parts);
  Value whole = b.reduce(result, total.sum.getAxis(), type);
  result.replaceAllUsesExcept(whole, whole.getDefiningOp());
  total.sum.erase();
}

void carryPartialSums(func::FuncOp kernel) {
  if (!tile::allowsFpFusion(kernel))
    return;
  kernel.walk([](scf::ForOp loop) {
    for (BlockArgument carried : loop.getRegionIterArgs())
      if (std::optional<Total> total = Total::match(loop, carried))
        carryParts(loop, *total);
  });
}

} // namespace tegula
