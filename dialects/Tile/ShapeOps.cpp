//===- ShapeOps.cpp - Ops that make and rearrange tiles -------------------===//

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tile;

bool tile::isSplat(Value tile) {
  SplatElementsAttr constant;
  return tile.getDefiningOp<SplatOp>() ||
         matchPattern(tile, m_Constant(&constant));
}

Value tile::getSplatScalar(OpBuilder &builder, Value tile) {
  SplatElementsAttr constant;
  if (!matchPattern(tile, m_Constant(&constant)))
    return tile.getDefiningOp<SplatOp>().getSrc();
  return arith::ConstantOp::create(builder, tile.getLoc(),
                                   constant.getSplatValue<TypedAttr>());
}

/// The op of type `Source` that makes the operand of `op`. Once layouts have
/// been chosen for a chain of ops, it stays as it is.
template <typename Source, typename Op> static Source getChained(Op op) {
  auto source = op.getSrc().template getDefiningOp<Source>();
  return op.getType().getEncoding() ? Source() : source;
}

/// Folds an op that only moves elements, if it moves none or all are equal.
template <typename Op>
static OpFoldResult foldRearrangement(Op op, Attribute src, bool keepsOrder) {
  if (keepsOrder && op.getSrc().getType() == op.getType())
    return op.getSrc();
  if (auto constant = dyn_cast_or_null<SplatElementsAttr>(src))
    return constant.resizeSplat(op.getType());
  return {};
}

template <typename Op>
static LogicalResult rearrangeSplat(Op op, PatternRewriter &rewriter) {
  auto splat = op.getSrc().template getDefiningOp<SplatOp>();
  if (!splat)
    return failure();
  rewriter.replaceOpWithNewOp<SplatOp>(op, op.getType(), splat.getSrc());
  return success();
}

/// op(op(x)) -> op(x), for an op that its result type alone describes.
template <typename Op>
static LogicalResult skipInner(Op op, Op inner, PatternRewriter &rewriter) {
  if (!inner)
    return rearrangeSplat(op, rewriter);
  rewriter.modifyOpInPlace(op, [&] { op.getSrcMutable().set(inner.getSrc()); });
  return success();
}

//===----------------------------------------------------------------------===//
// RangeOp and SplatOp
//===----------------------------------------------------------------------===//

LogicalResult RangeOp::verify() {
  if (getType().getRank() != 1)
    return emitOpError("makes a tile of rank 1");
  if (!llvm::isInt<32>(getStart() + getType().getDimSize(0) - 1))
    return emitOpError("ends beyond the range of i32");
  return success();
}

OpFoldResult RangeOp::fold(FoldAdaptor) {
  if (getType().getNumElements() != 1)
    return {};
  return DenseElementsAttr::get(getType(), getStart());
}

OpFoldResult SplatOp::fold(FoldAdaptor adaptor) {
  if (!isa_and_nonnull<IntegerAttr, FloatAttr>(adaptor.getSrc()))
    return {};
  return DenseElementsAttr::get(getType(), adaptor.getSrc());
}

//===----------------------------------------------------------------------===//
// BroadcastOp, ReshapeOp and ConvertLayoutOp
//===----------------------------------------------------------------------===//

LogicalResult BroadcastOp::verify() {
  ArrayRef<int64_t> from = getSrc().getType().getShape();
  ArrayRef<int64_t> to = getType().getShape();
  if (from.size() != to.size())
    return emitOpError("must keep the rank");
  for (auto [before, after] : llvm::zip_equal(from, to))
    if (before != after && before != 1)
      return emitOpError("cannot stretch an extent of ")
             << before << " to " << after;
  return success();
}

OpFoldResult BroadcastOp::fold(FoldAdaptor adaptor) {
  return foldRearrangement(*this, adaptor.getSrc(), /*keepsOrder=*/true);
}

LogicalResult BroadcastOp::canonicalize(BroadcastOp op,
                                        PatternRewriter &rewriter) {
  return skipInner(op, getChained<BroadcastOp>(op), rewriter);
}

LogicalResult ReshapeOp::verify() {
  int64_t before = getSrc().getType().getNumElements();
  int64_t after = getType().getNumElements();
  if (before != after)
    return emitOpError("cannot turn ") << before << " elements into " << after;
  return success();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  return foldRearrangement(*this, adaptor.getSrc(), /*keepsOrder=*/true);
}

LogicalResult ReshapeOp::canonicalize(ReshapeOp op, PatternRewriter &rewriter) {
  return skipInner(op, getChained<ReshapeOp>(op), rewriter);
}

LogicalResult ConvertLayoutOp::verify() {
  if (getSrc().getType().getShape() != getType().getShape())
    return emitOpError("must keep the shape");
  return success();
}

OpFoldResult ConvertLayoutOp::fold(FoldAdaptor adaptor) {
  return foldRearrangement(*this, adaptor.getSrc(), /*keepsOrder=*/true);
}

LogicalResult ConvertLayoutOp::canonicalize(ConvertLayoutOp op,
                                            PatternRewriter &rewriter) {
  return skipInner(op, op.getSrc().getDefiningOp<ConvertLayoutOp>(), rewriter);
}

//===----------------------------------------------------------------------===//
// PermuteOp
//===----------------------------------------------------------------------===//

template <typename T>
static SmallVector<T> permute(ArrayRef<T> values, ArrayRef<int32_t> order) {
  SmallVector<T> permuted;
  for (int32_t dim : order)
    permuted.push_back(values[dim]);
  return permuted;
}

void PermuteOp::build(OpBuilder &builder, OperationState &state, Value src,
                      ArrayRef<int32_t> order) {
  Type type = RankedTensorType::get(permute(getShape(src.getType()), order),
                                    getElementTypeOrSelf(src));
  build(builder, state, type, src, order);
}

LogicalResult PermuteOp::verify() {
  ArrayRef<int64_t> shape = getSrc().getType().getShape();
  SmallVector<int32_t> sorted(getOrder());
  llvm::sort(sorted);
  if (!llvm::equal(sorted, llvm::seq(static_cast<int32_t>(shape.size()))))
    return emitOpError("must name each of the source's dimensions once");
  SmallVector<int64_t> permuted = permute(shape, getOrder());
  if (getType().getShape() != ArrayRef(permuted))
    return emitOpError("gives the shape [") << permuted << "]";
  return success();
}

OpFoldResult PermuteOp::fold(FoldAdaptor adaptor) {
  return foldRearrangement(*this, adaptor.getSrc(),
                           llvm::is_sorted(getOrder()));
}

LogicalResult PermuteOp::canonicalize(PermuteOp op, PatternRewriter &rewriter) {
  ArrayRef<int32_t> order = op.getOrder();
  if (auto inner = getChained<PermuteOp>(op)) {
    rewriter.replaceOpWithNewOp<PermuteOp>(op, inner.getSrc(),
                                           permute(inner.getOrder(), order));
    return success();
  }
  if (auto broadcast = getChained<BroadcastOp>(op)) {
    Value small =
        PermuteOp::create(rewriter, op.getLoc(), broadcast.getSrc(), order);
    rewriter.replaceOpWithNewOp<BroadcastOp>(op, op.getType(), small);
    return success();
  }
  RankedTensorType source = op.getSrc().getType();
  SmallVector<int32_t> moved = llvm::filter_to_vector(
      order, [&](int32_t dim) { return source.getDimSize(dim) != 1; });
  if (llvm::is_sorted(moved) && !source.getEncoding()) {
    rewriter.replaceOpWithNewOp<ReshapeOp>(op, op.getType(), op.getSrc());
    return success();
  }
  return rearrangeSplat(op, rewriter);
}

//===----------------------------------------------------------------------===//
// WindowOp
//===----------------------------------------------------------------------===//

static bool isValidOffset(int64_t offset) {
  constexpr int64_t limit = int64_t{1} << 30;
  return offset >= -limit && offset <= limit;
}

bool WindowOp::pads() {
  for (auto [offset, from, to] : llvm::zip_equal(
           getOffsets(), getSrc().getType().getShape(), getType().getShape()))
    if (offset < 0 || offset + to > from)
      return true;
  return false;
}

LogicalResult WindowOp::verify() {
  int64_t rank = getSrc().getType().getRank();
  if (getType().getRank() != rank)
    return emitOpError("must keep the rank");
  if (static_cast<int64_t>(getOffsets().size()) != rank)
    return emitOpError("needs one offset for each dimension");
  if (!llvm::all_of(getOffsets(), isValidOffset))
    return emitOpError("has an offset beyond 2^30");
  return success();
}

OpFoldResult WindowOp::fold(FoldAdaptor adaptor) {
  // Without padding, equal shapes leave no room for an offset.
  if (pads() && !matchPattern(getSrc(), m_Zero()) &&
      !matchPattern(getSrc(), m_PosZeroFloat()))
    return {};
  return foldRearrangement(*this, adaptor.getSrc(), /*keepsOrder=*/true);
}

LogicalResult WindowOp::canonicalize(WindowOp op, PatternRewriter &rewriter) {
  // Padding would show what an inner op has cut off.
  if (op.pads())
    return failure();
  if (auto inner = getChained<WindowOp>(op)) {
    SmallVector<int64_t> offsets(op.getOffsets());
    for (auto [offset, more] : llvm::zip_equal(offsets, inner.getOffsets()))
      offset += more;
    if (!llvm::all_of(offsets, isValidOffset))
      return failure();
    rewriter.replaceOpWithNewOp<WindowOp>(op, op.getType(), inner.getSrc(),
                                          offsets);
    return success();
  }
  if (auto range = getChained<RangeOp>(op)) {
    auto start = static_cast<int32_t>(range.getStart() + op.getOffsets()[0]);
    rewriter.replaceOpWithNewOp<RangeOp>(op, op.getType(), start);
    return success();
  }
  return rearrangeSplat(op, rewriter);
}

//===----------------------------------------------------------------------===//
// GatherOp
//===----------------------------------------------------------------------===//

LogicalResult GatherOp::verify() {
  ArrayRef<int64_t> source = getSrc().getType().getShape();
  ArrayRef<int64_t> indices = getIndices().getType().getShape();
  if (getType().getShape() != indices)
    return emitOpError("must have the shape of its indices");
  if (source.size() != indices.size())
    return emitOpError("needs indices of the source's rank");
  if (getAxis() >= source.size())
    return emitOpError("has no axis ") << getAxisAttr().getInt();
  for (auto [dim, from, to] : llvm::enumerate(source, indices))
    if (dim != getAxis() && from != to)
      return emitOpError("needs equal extents in dimension ")
             << dim << ", but has " << from << " and " << to;
  return success();
}
