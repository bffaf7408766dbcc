//===- Edges.cpp - Masks that end within a vector -------------------------===//

#include "tegula/Analysis/Edges.h"

#include "tegula/Dialect/Tile/Tile.h"

using namespace mlir;

namespace tegula {

/// The bound of `part`, if that is an edge along `axis` of its mask.
static std::optional<MaskPart::Bound>
findEdge(const MaskPart &part, unsigned axis, AddressAnalysis &addresses) {
  std::optional<MaskPart::Bound> bound = part.getBound();
  int32_t dim = part.dims[axis];
  if (!bound || bound->orEqual || dim < 0)
    return std::nullopt;
  std::optional<AffineForm> index = addresses.getForm(bound->low);
  std::optional<AffineForm> end = addresses.getForm(bound->high);
  return index && end && index->steps[dim].getConstant() == 1 &&
                 end->steps[dim].isZero()
             ? bound
             : std::nullopt;
}

bool changesOnlyAtEdges(Value mask, unsigned axis, int64_t width,
                        AddressAnalysis &addresses) {
  return llvm::all_of(splitMask(mask), [&](const MaskPart &part) {
    int32_t dim = part.dims[axis];
    auto isConstant = [&](Value tile) {
      return addresses.getRuns(tile).axes[dim].constancy >= width;
    };
    if (dim < 0 || isConstant(part.condition))
      return true;
    std::optional<MaskPart::Bound> edge = findEdge(part, axis, addresses);
    return edge && addresses.getRuns(edge->low).getAlignedRun(dim) >= width &&
           isConstant(edge->high);
  });
}

/// Gives `tile` the type `whole`, whose dimension i is its `dims[i]`.
static Value spread(ImplicitLocOpBuilder &b, Value tile, ArrayRef<int32_t> dims,
                    RankedTensorType whole) {
  auto bySource = llvm::to_vector(llvm::seq<int32_t>(whole.getRank()));
  llvm::sort(bySource, [&](int32_t first, int32_t second) {
    return std::pair(dims[first], first) < std::pair(dims[second], second);
  });
  SmallVector<int64_t> extents;
  SmallVector<int32_t> order(dims.size());
  for (int32_t dim : bySource) {
    order[dim] = static_cast<int32_t>(extents.size());
    extents.push_back(dims[dim] < 0 ? 1 : whole.getDimSize(dim));
  }
  tile = b.createOrFold<tile::ReshapeOp>(whole.clone(extents), tile);
  tile = b.createOrFold<tile::PermuteOp>(tile, ArrayRef<int32_t>(order));
  return b.createOrFold<tile::BroadcastOp>(whole, tile);
}

Value countToEdges(ImplicitLocOpBuilder &b, Value mask, unsigned axis,
                   int64_t width) {
  auto withI32 = [&](Value tile) {
    return cast<RankedTensorType>(
        tile::withElementType(tile.getType(), b.getI32Type()));
  };
  AddressAnalysis addresses;
  Value least;
  for (const MaskPart &part : splitMask(mask)) {
    std::optional<MaskPart::Bound> edge = findEdge(part, axis, addresses);
    if (!edge)
      continue;
    Value left = arith::SubIOp::create(b, edge->high, edge->low);
    auto type = cast<ShapedType>(left.getType());
    Value most = arith::ConstantOp::create(
        b, DenseElementsAttr::get(
               type, b.getIntegerAttr(type.getElementType(), width)));
    left = arith::MinUIOp::create(b, left, most);
    if (!type.getElementType().isInteger(32))
      left = arith::TruncIOp::create(b, withI32(left), left);
    left = spread(b, left, part.dims, withI32(mask));
    least = least ? Value(arith::MinUIOp::create(b, least, left)) : left;
  }
  return least;
}

} // namespace tegula
