//===- MemoryOps.cpp - Loads, stores, atomics and descriptors -------------===//

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tile;

LogicalResult tile::detail::verifyAccess(Operation *op) {
  auto access = cast<AccessOpInterface>(op);
  std::optional<uint32_t> axis = access.getVectorAxis();
  std::optional<uint32_t> width = access.getVectorWidth();
  if (!axis && !width)
    return success();
  if (!axis || !width)
    return op->emitOpError("needs both vector_axis and vector_width, or none");

  // A scalar counts as a tile of one element.
  Type type = access.getPtr().getType();
  ArrayRef<int64_t> shape = getShape(type);
  if (*axis >= std::max<size_t>(shape.size(), 1))
    return op->emitOpError("has no axis ") << *axis;
  int64_t extent = shape.empty() ? 1 : shape[*axis];
  if (!llvm::isPowerOf2_32(*width) || extent % *width != 0)
    return op->emitOpError("needs a vector_width that is a power of two and "
                           "divides the extent ")
           << extent;
  if (*width * getElementBitWidth(getPointeeType(type)) > 128)
    return op->emitOpError("cannot move more than 16 bytes at once");
  return success();
}

static bool isAllTrue(Value mask) {
  return mask && matchPattern(mask, m_One());
}

static bool isAllFalse(Value mask) {
  return mask && matchPattern(mask, m_Zero());
}

template <typename Op>
static LogicalResult dropTrueMask(Op op, PatternRewriter &rewriter) {
  if (!isAllTrue(op.getMask()))
    return failure();
  rewriter.modifyOpInPlace(op, [&] { op.getMaskMutable().clear(); });
  return success();
}

/// Stands in for the result of an access that is masked off entirely.
static Value createUnspecified(OpBuilder &builder, Value result) {
  return arith::ConstantOp::create(builder, result.getLoc(),
                                   builder.getZeroAttr(result.getType()));
}

//===----------------------------------------------------------------------===//
// LoadOp and StoreOp
//===----------------------------------------------------------------------===//

void LoadOp::build(OpBuilder &builder, OperationState &state, Value ptr,
                   Value mask, Value other) {
  build(builder, state, getPointeeType(ptr.getType()), ptr, mask, other,
        /*cache=*/nullptr, /*evict=*/nullptr, /*is_volatile=*/false,
        /*vector_axis=*/nullptr, /*vector_width=*/nullptr);
}

LogicalResult LoadOp::verify() {
  if (getOther() && !getMask())
    return emitOpError("has a fill value but no mask");
  return success();
}

void LoadOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  effects.emplace_back(MemoryEffects::Read::get(), &getPtrMutable(),
                       GlobalMemory::get());
  // A write to no particular place keeps the load alive and in order.
  if (getIsVolatile())
    effects.emplace_back(MemoryEffects::Write::get(), GlobalMemory::get());
}

LogicalResult LoadOp::canonicalize(LoadOp op, PatternRewriter &rewriter) {
  if (isAllFalse(op.getMask())) {
    Value other = op.getOther();
    rewriter.replaceOp(op, other ? other : createUnspecified(rewriter, op));
    return success();
  }
  if (!isAllTrue(op.getMask()))
    return failure();
  rewriter.modifyOpInPlace(op, [&] {
    op.getOtherMutable().clear();
    op.getMaskMutable().clear();
  });
  return success();
}

void StoreOp::build(OpBuilder &builder, OperationState &state, Value ptr,
                    Value value, Value mask) {
  build(builder, state, ptr, value, mask, /*cache=*/nullptr, /*evict=*/nullptr,
        /*vector_axis=*/nullptr, /*vector_width=*/nullptr);
}

LogicalResult StoreOp::canonicalize(StoreOp op, PatternRewriter &rewriter) {
  if (!isAllFalse(op.getMask()))
    return dropTrueMask(op, rewriter);
  rewriter.eraseOp(op);
  return success();
}

//===----------------------------------------------------------------------===//
// Atomics
//===----------------------------------------------------------------------===//

LogicalResult AtomicRMWOp::verify() {
  Type element = getElementTypeOrSelf(getValue());
  if (getKind() == AtomicKind::Xchg)
    return success();
  bool wantsFloat = llvm::is_contained(
      {AtomicKind::FAdd, AtomicKind::FMax, AtomicKind::FMin}, getKind());
  if (wantsFloat != isa<FloatType>(element) || isFp8(element))
    return emitOpError("cannot apply ")
           << stringifyEnum(getKind()) << " to " << element;
  return success();
}

LogicalResult AtomicRMWOp::canonicalize(AtomicRMWOp op,
                                        PatternRewriter &rewriter) {
  if (!isAllFalse(op.getMask()))
    return dropTrueMask(op, rewriter);
  rewriter.replaceOp(op, createUnspecified(rewriter, op));
  return success();
}

LogicalResult AtomicCASOp::verify() {
  if (getElementBitWidth(getType()) < 16)
    return emitOpError("needs elements of at least 16 bits");
  return success();
}

//===----------------------------------------------------------------------===//
// Descriptors
//===----------------------------------------------------------------------===//

LogicalResult MakeDescriptorOp::verify() {
  RankedTensorType block = getType().getBlock();
  if (getNumOperands() != 1 + 2 * block.getRank())
    return emitOpError("needs an extent and a stride for each of the block's ")
           << block.getRank() << " dimensions";
  if (getBase().getType().getPointee() != block.getElementType())
    return emitOpError("needs a base that points to the block's elements");
  if (getNanFill() && !isa<FloatType>(block.getElementType()))
    return emitOpError("can fill only floats with NaN");
  return success();
}

template <typename Op>
static LogicalResult verifyBlockAccess(Op op, RankedTensorType tile) {
  RankedTensorType block = op.getDescriptor().getType().getBlock();
  if (static_cast<int64_t>(op.getOffsets().size()) != block.getRank())
    return op.emitOpError("needs one offset for each dimension");
  if (tile.dropEncoding() != block)
    return op.emitOpError("moves blocks of ") << block << ", not " << tile;
  return success();
}

LogicalResult DescriptorLoadOp::verify() {
  return verifyBlockAccess(*this, getType());
}

LogicalResult DescriptorStoreOp::verify() {
  return verifyBlockAccess(*this, getValue().getType());
}
