//===- ShrinkLoads.cpp - Load each address once ---------------------------===//

#include "ShrinkLoads.h"

#include "mlir/IR/IRMapping.h"
#include "tegula/Analysis/Addresses.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_SHRINKLOADS
#include "tegula/Passes/Passes.h.inc"

/// Bounds the recursion on generated code.
constexpr unsigned kMaxDepth = 64;

namespace {
/// Rebuilds tiles with fewer elements. Where an extent shrinks to an n-th, the
/// sample has every n-th element, starting with the first.
class Sampler {
public:
  explicit Sampler(const AxisAnalysis &analysis) : analysis(analysis) {}

  /// Null unless `tile` is computed from ranges and from tiles that need no
  /// sampling.
  Value sample(Value tile, ArrayRef<int64_t> shape, unsigned depth = 0);

private:
  Value build(Operation *op, RankedTensorType type, unsigned depth);
  Value markRuns(OpBuilder &b, Operation *op, Value sampled);

  const AxisAnalysis &analysis;
  DenseMap<std::pair<Value, Type>, Value> samples;
};
} // namespace

/// Every n-th element of `x // n` counts up where `x` does, which the facts
/// about the sampled `x` would no longer show.
Value Sampler::markRuns(OpBuilder &b, Operation *op, Value sampled) {
  bool isShift = isa<arith::ShRSIOp, arith::ShRUIOp>(op);
  if (!isShift && !isa<arith::DivSIOp, arith::DivUIOp>(op))
    return sampled;
  AxisFacts x = analysis.lookUp(op->getOperand(0));
  AxisFacts right = analysis.lookUp(op->getOperand(1));
  if (!right.getConstant() || (isa<arith::DivSIOp>(op) && !x.isNonNegative()))
    return sampled;
  uint64_t amount = right.getConstant()->getZExtValue();

  ArrayRef<int64_t> shape = tile::getShape(sampled.getType());
  SmallVector<int64_t> runs(shape.size(), 1), divisors(shape.size(), 1);
  for (auto [dim, extent] : llvm::enumerate(shape)) {
    int64_t n = x.getExtent(dim) / extent, run = x.getAlignedRun(dim);
    if (run > n && amount == (isShift ? llvm::Log2_64(n) : uint64_t(n))) {
      runs[dim] = run / n;
      divisors[dim] = x.getDivisibility(dim, run) / n;
    }
  }
  if (*llvm::max_element(runs) == 1)
    return sampled;
  return tile::HintOp::create(b, op->getLoc(), sampled,
                              b.getDenseI64ArrayAttr(divisors),
                              b.getDenseI64ArrayAttr(runs), nullptr);
}

/// Drops what `hint` says of the dimensions that were sampled.
static void narrowHint(tile::HintOp hint, ArrayRef<int64_t> original) {
  ArrayRef<int64_t> shape = tile::getShape(hint.getType());
  for (StringAttr name :
       {hint.getDivisibilityAttrName(), hint.getContiguityAttrName(),
        hint.getConstancyAttrName()}) {
    auto given = hint->getAttrOfType<DenseI64ArrayAttr>(name);
    if (!given)
      continue;
    SmallVector<int64_t> values(given.asArrayRef());
    for (auto [dim, value] : llvm::enumerate(values))
      value = shape[dim] == original[dim] ? value : 1;
    hint->setAttr(name, DenseI64ArrayAttr::get(hint.getContext(), values));
  }
}

Value Sampler::build(Operation *op, RankedTensorType type, unsigned depth) {
  Value tile = op->getResult(0);
  OpBuilder b(op);
  Location loc = op->getLoc();
  auto fill = [&](int64_t value) -> Value {
    return arith::ConstantOp::create(
        b, loc, DenseElementsAttr::get(type, static_cast<int32_t>(value)));
  };
  if (tile::isSplat(tile))
    return b.createOrFold<tile::SplatOp>(loc, type,
                                         tile::getSplatScalar(b, tile));
  if (auto range = dyn_cast<tile::RangeOp>(op)) {
    Value counts = tile::RangeOp::create(b, loc, type, 0);
    Value steps = arith::MulIOp::create(
        b, loc, counts,
        fill(range.getType().getNumElements() / type.getNumElements()));
    return b.createOrFold<arith::AddIOp>(loc, steps, fill(range.getStart()));
  }

  SmallVector<int64_t> shape(type.getShape());
  if (std::optional<SmallVector<int32_t>> dims = getSourceDims(op)) {
    shape.assign(getShape(op->getOperand(0)).getRank(), 1);
    for (auto [extent, dim] : llvm::zip_equal(type.getShape(), *dims))
      if (dim >= 0)
        shape[dim] = extent;
  } else if (!op->hasTrait<OpTrait::Elementwise>() || !isMemoryEffectFree(op) ||
             isa<tile::InlineAsmOp>(op)) {
    return nullptr;
  }
  IRMapping operands;
  for (Value operand : llvm::make_filter_range(op->getOperands(), isTile)) {
    Value sampled = sample(operand, shape, depth);
    if (!sampled)
      return nullptr;
    operands.map(operand, sampled);
  }
  Operation *copy = b.clone(*op, operands);
  copy->getResult(0).setType(type);
  if (auto hint = dyn_cast<tile::HintOp>(copy))
    narrowHint(hint, tile::getShape(tile.getType()));
  return markRuns(b, op, copy->getResult(0));
}

Value Sampler::sample(Value tile, ArrayRef<int64_t> shape, unsigned depth) {
  RankedTensorType type = cast<RankedTensorType>(tile.getType()).clone(shape);
  if (type == tile.getType())
    return tile;
  if (auto found = samples.find({tile, type}); found != samples.end())
    return found->second;
  Operation *op = tile.getDefiningOp();
  Value sampled = op && op->getNumResults() == 1 && depth < kMaxDepth
                      ? build(op, type, depth + 1)
                      : nullptr;
  return samples[{tile, type}] = sampled;
}

/// Repeats each element of `tile` in place, until it has the type `whole`.
static Value repeat(OpBuilder &b, Value tile, RankedTensorType whole) {
  SmallVector<int64_t> from, to;
  for (auto [part, extent] :
       llvm::zip_equal(tile::getShape(tile.getType()), whole.getShape())) {
    from.push_back(part);
    to.push_back(part == 1 ? extent : part);
    if (to.back() != extent) {
      from.push_back(1);
      to.push_back(extent / part);
    }
  }
  Location loc = tile.getLoc();
  tile = b.createOrFold<tile::ReshapeOp>(loc, whole.clone(from), tile);
  tile = b.createOrFold<tile::BroadcastOp>(loc, whole.clone(to), tile);
  return b.createOrFold<tile::ReshapeOp>(loc, whole, tile);
}

/// Returns the load that stands for `load`, or null.
static Operation *shrink(tile::LoadOp load, const AxisAnalysis &analysis,
                         Sampler &sampler) {
  auto type = dyn_cast<RankedTensorType>(load.getType());
  if (!type || load.getIsVolatile() || 2 * type.getRank() > tile::kMaxTileRank)
    return nullptr;
  SmallVector<int64_t> shape(type.getShape());
  for (auto [dim, extent] : llvm::enumerate(shape)) {
    int64_t run = AxisFacts::kUnbounded;
    for (Value operand : load->getOperands())
      run = std::min(run, analysis.lookUp(operand).axes[dim].constancy);
    extent = run >= extent
                 ? 1
                 : extent / AxisFacts::getPowerOfTwoFactor(run | extent);
  }
  if (type.getShape() == ArrayRef(shape))
    return nullptr;

  IRMapping operands;
  for (Value operand : load->getOperands()) {
    Value sampled = sampler.sample(operand, shape);
    if (!sampled)
      return nullptr;
    operands.map(operand, sampled);
  }
  Operation *small = OpBuilder(load).clone(*load, operands);
  small->getResult(0).setType(type.clone(shape));
  return small;
}

bool shrinkLoads(func::FuncOp kernel, const AxisAnalysis &analysis) {
  SmallVector<std::pair<tile::LoadOp, Operation *>> changes;
  Sampler sampler(analysis);
  kernel.walk([&](tile::LoadOp load) {
    if (Operation *small = shrink(load, analysis, sampler))
      changes.emplace_back(load, small);
  });
  // Only now, since the analysis knows the old loads.
  for (auto [load, small] : changes) {
    OpBuilder b(load);
    load.replaceAllUsesWith(
        repeat(b, small->getResult(0), cast<RankedTensorType>(load.getType())));
    load.erase();
  }
  return !changes.empty();
}

namespace {
struct ShrinkLoads : impl::ShrinkLoadsBase<ShrinkLoads> {
  void runOnOperation() override {
    shrinkLoads(getOperation(), AxisAnalysis(getOperation()));
    eraseDeadOps(getOperation());
  }
};
} // namespace
} // namespace tegula
