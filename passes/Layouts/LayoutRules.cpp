//===- LayoutRules.cpp - How layouts pass through shape ops ---------------===//

#include "LayoutRules.h"

#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Layout/Exchange.h"

using namespace mlir;

namespace tegula {

static std::optional<Layout> reshapeLayout(const Layout &layout,
                                           const TileShape &shape) {
  if (!layout.getShape().hasSameIndices(shape))
    return std::nullopt;
  return Layout(shape, layout.getColumns());
}

std::optional<Layout> inferResultLayout(Operation *op, const Layout &source) {
  TileShape shape = getShape(op->getResult(0));
  if (auto permute = dyn_cast<tile::PermuteOp>(op))
    return source.moveTo(shape, permute.getOrder());
  if (isa<tile::ReshapeOp>(op))
    return reshapeLayout(source, shape);
  if (auto reduce = dyn_cast<tile::ReduceOp>(op)) {
    auto dims = llvm::to_vector(llvm::seq<int32_t>(shape.getRank() + 1));
    dims.erase(dims.begin() + reduce.getAxis());
    return source.moveTo(shape, dims);
  }
  if (auto window = dyn_cast<tile::WindowOp>(op)) {
    Layout result = source.moveTo(shape);
    if (isLocalWindow(source, result, window.getOffsets()))
      return result;
  }
  return std::nullopt;
}

std::optional<Layout> inferSourceLayout(Operation *op, const Layout &result) {
  if (op->hasTrait<OpTrait::Elementwise>())
    return result;
  if (!isa<tile::BroadcastOp, tile::PermuteOp, tile::ReshapeOp, tile::WindowOp>(
          op))
    return std::nullopt;
  TileShape shape = getShape(op->getOperand(0));
  if (auto permute = dyn_cast<tile::PermuteOp>(op)) {
    SmallVector<int32_t> inverse(shape.getRank());
    for (auto [to, from] : llvm::enumerate(permute.getOrder()))
      inverse[from] = static_cast<int32_t>(to);
    return result.moveTo(shape, inverse);
  }
  if (isa<tile::ReshapeOp>(op))
    return reshapeLayout(result, shape);
  Layout source = result.moveTo(shape);
  auto window = dyn_cast<tile::WindowOp>(op);
  if (window && !isLocalWindow(source, result, window.getOffsets()))
    return std::nullopt;
  return source;
}

bool isRebuildable(Operation *op) {
  if (isa<tile::ReshapeOp>(op))
    return getShape(op->getOperand(0))
        .hasSameIndices(getShape(op->getResult(0)));
  return isa<arith::ConstantOp, tile::RangeOp, tile::SplatOp, tile::BroadcastOp,
             tile::PermuteOp>(op) ||
         (op->hasTrait<OpTrait::Elementwise>() && isMemoryEffectFree(op));
}

/// Whether `tile` gives both of two elements what they were reduced to.
static bool spreadsOverPairs(Value tile) {
  while (auto reshape = tile.getDefiningOp<tile::ReshapeOp>())
    tile = reshape.getSrc();
  auto broadcast = tile.getDefiningOp<tile::BroadcastOp>();
  if (!broadcast)
    return false;
  Operation *source = broadcast.getSrc().getDefiningOp();
  while (isa_and_present<tile::ReshapeOp, arith::TruncIOp>(source))
    source = source->getOperand(0).getDefiningOp();
  auto reduce = dyn_cast_if_present<tile::ReduceOp>(source);
  return reduce &&
         getShape(reduce.getSrcs().front()).getExtent(reduce.getAxis()) == 2;
}

bool comparesPairs(Operation *op) {
  return op->hasTrait<OpTrait::Elementwise>() &&
         llvm::any_of(op->getOperands(), spreadsOverPairs);
}

bool isSplit(Operation *op) {
  auto window = dyn_cast<tile::WindowOp>(op);
  return window && window.getSrc().getType().getShape().back() == 2 &&
         window.getType().getShape().back() == 1;
}

static bool leadsToSplit(Operation *op) {
  return llvm::any_of(op->getUsers(), [](Operation *user) {
    return isa<tile::ReshapeOp, tile::PermuteOp>(user) ? leadsToSplit(user)
                                                       : isSplit(user);
  });
}

bool joinsForSplit(Operation *op) {
  auto select = dyn_cast<arith::SelectOp>(op);
  return select && select.getTrueValue().getDefiningOp<tile::BroadcastOp>() &&
         select.getFalseValue().getDefiningOp<tile::BroadcastOp>() &&
         tile::getShape(select.getType()).back() == 2 && leadsToSplit(op);
}

Operation *copyInto(Operation *op, const Layout &layout, IRMapping &operands) {
  Operation *copy = OpBuilder(op).clone(*op, operands);
  for (Value result : copy->getResults())
    result.setType(withLayout(result.getType(), layout));
  if (auto constant = dyn_cast<arith::ConstantOp>(copy))
    constant.setValueAttr(cast<DenseElementsAttr>(constant.getValue())
                              .reshape(cast<ShapedType>(constant.getType())));
  return copy;
}

} // namespace tegula
