//===- HwOps.cpp - The hw dialect's operations on tiles -------------------===//

#include "tegula/Dialect/Hw/HwOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tegula/Layout/DotLayouts.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::hw;

#define GET_OP_CLASSES
#include "tegula/Dialect/Hw/HwOps.cpp.inc"

void HwDialect::registerOps() {
  addOperations<
#define GET_OP_LIST
#include "tegula/Dialect/Hw/HwOps.cpp.inc"
      >();
}

static bool encodesMap(Value descriptor) {
  Operation *op = descriptor.getDefiningOp();
  return op && op->hasAttr(kEncodesMapAttr);
}

bool hw::isServedByTma(Value descriptor) {
  return encodesMap(descriptor) || getTmaTensor(descriptor);
}

GlobalTensorAttr hw::getTmaTensor(Value descriptor) {
  Operation *op = descriptor.getDefiningOp();
  return op ? op->getAttrOfType<GlobalTensorAttr>(kTmaTensorAttr) : nullptr;
}

Operation *hw::getOwner(Value memory) {
  Operation *op = memory.getDefiningOp();
  while (isa_and_present<ViewOp, RingAcquireOp, RingWaitOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return op;
}

void hw::forEachUser(Value memory, function_ref<void(Operation *)> visit) {
  for (Operation *user : memory.getUsers()) {
    visit(user);
    for (Value result : user->getResults())
      if (isa<BufferType>(result.getType()))
        forEachUser(result, visit);
  }
}

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

static LogicalResult verifyHolds(Operation *op, BufferType buffer, Type tile) {
  if (cast<RankedTensorType>(tile).dropEncoding() != buffer.getTile())
    return op->emitOpError(
        "needs a buffer of the tile's shape and element type");
  return success();
}

LogicalResult StageOp::verify() {
  return verifyHolds(*this, getBuffer().getType(), getTile().getType());
}

LogicalResult FetchOp::verify() {
  return verifyHolds(*this, getBuffer().getType(), getTile().getType());
}

/// The fastest extent, then the others that are not 1, in memory order.
static SmallVector<int64_t> getStoredExtents(BufferType type) {
  SmallVector<int64_t> extents;
  for (int32_t dim : type.getOrder())
    if (extents.empty() || type.getTile().getDimSize(dim) != 1)
      extents.push_back(type.getTile().getDimSize(dim));
  return extents;
}

LogicalResult ViewOp::verify() {
  BufferType from = getSource().getType(), to = getType();
  if (from.getTile().getElementType() != to.getTile().getElementType() ||
      from.getSwizzle() != to.getSwizzle() ||
      getStoredExtents(from) != getStoredExtents(to))
    return emitOpError("must leave every element where it is");
  return success();
}

//===----------------------------------------------------------------------===//
// Rings
//===----------------------------------------------------------------------===//

unsigned RingOp::getAlignment() {
  unsigned alignment = 1;
  for (Type type : getBuffers().getAsValueRange<TypeAttr>())
    alignment =
        std::max(alignment, cast<BufferType>(type).getStorage().getAlignment());
  return alignment;
}

unsigned RingOp::getBufferOffset(unsigned index) {
  unsigned offset = 0, alignment = getAlignment();
  for (Attribute attr : getBuffers().getValue().take_front(index)) {
    auto type = cast<BufferType>(cast<TypeAttr>(attr).getValue());
    offset += llvm::alignTo(type.getStorage().getBytes(), alignment);
  }
  return offset;
}

LogicalResult RingOp::verify() {
  if (getBuffers().empty() ||
      !llvm::all_of(getBuffers().getAsValueRange<TypeAttr>(),
                    llvm::IsaPred<BufferType>))
    return emitOpError("needs one or more buffer types");
  if (getBulk() && !getSignalled())
    return emitOpError("must be signalled to be filled by TMA");
  if (getSignalled() && !isa<func::FuncOp>((*this)->getParentOp()))
    return emitOpError("must stand at the top of the kernel to be signalled");
  return success();
}

static LogicalResult verifyStep(Operation *op, RingOp ring, bool givesBuffers) {
  if (!ring)
    return op->emitOpError("needs the result of a hw.ring");
  if (givesBuffers &&
      !llvm::equal(op->getResultTypes(),
                   ring.getBuffers().getAsValueRange<TypeAttr>()))
    return op->emitOpError("must give the ring's buffers");
  return success();
}

LogicalResult RingAcquireOp::verify() {
  return verifyStep(*this, getRingOp(), /*givesBuffers=*/true);
}

LogicalResult RingCommitOp::verify() {
  return verifyStep(*this, getRingOp(), /*givesBuffers=*/false);
}

LogicalResult RingWaitOp::verify() {
  return verifyStep(*this, getRingOp(), /*givesBuffers=*/true);
}

LogicalResult RingReleaseOp::verify() {
  if (failed(verifyStep(*this, getRingOp(), /*givesBuffers=*/false)))
    return failure();
  if (getLagging() && getRingOp().getSlots() < 2)
    return emitOpError("needs two slots to lag");
  return success();
}

static LogicalResult verifyAcquired(Operation *op, Value buffer, bool bulk) {
  auto acquire = buffer.getDefiningOp<RingAcquireOp>();
  if (!acquire || !acquire.getRingOp() || acquire.getRingOp().getBulk() != bulk)
    return op->emitOpError("needs a buffer acquired from a ring that is ")
           << (bulk ? "bulk" : "not bulk");
  return success();
}

LogicalResult CopyOp::verify() {
  BufferType buffer = getBuffer().getType();
  if (failed(verifyAcquired(*this, getBuffer(), /*bulk=*/false)) ||
      failed(
          verifyHolds(*this, buffer, tile::getPointeeType(getPtr().getType()))))
    return failure();
  unsigned bits = buffer.getTile().getElementTypeBitWidth();
  if (getVectorAxis() != buffer.getFastestDim() ||
      getVectorWidth().value_or(0) * bits < 32)
    return emitOpError("needs vectors of four bytes or more along the buffer's "
                       "fastest dimension");
  return success();
}

//===----------------------------------------------------------------------===//
// TMA
//===----------------------------------------------------------------------===//

static LogicalResult verifyBlock(Operation *op, RankedTensorType block,
                                 ValueRange offsets, GlobalTensorAttr tensor) {
  size_t rank = block.getRank();
  if ((tensor && tensor.getShape().size() != rank) || offsets.size() != rank)
    return op->emitOpError("needs an offset and an extent for each dimension");
  if (!tile::isNumber(block.getElementType()) ||
      block.getShape().back() * block.getElementTypeBitWidth() %
          (8 * kMaxVectorBytes))
    return op->emitOpError("needs rows of a multiple of 16 bytes");
  if (!tensor)
    return success();
  auto kernel = op->getParentOfType<func::FuncOp>();
  return tensor.verifyParameters(op, kernel ? kernel.getNumArguments() : 0);
}

LogicalResult BulkLoadOp::verify() {
  BufferType buffer = getBuffer().getType();
  if (failed(verifyAcquired(*this, getBuffer(), /*bulk=*/true)))
    return failure();
  if (!llvm::is_sorted(llvm::reverse(buffer.getOrder())))
    return emitOpError("needs a row-major buffer");
  Value descriptor = getDescriptor();
  if (descriptor ? getTensor() || !encodesMap(descriptor) : !getTensor())
    return emitOpError("needs a tensor, or a descriptor that encodes its map");
  // The thread that encodes a map is the only one that may use it.
  if (descriptor && descriptor.getDefiningOp()->getParentOfType<ProducerOp>() !=
                        (*this)->getParentOfType<ProducerOp>())
    return emitOpError("needs a descriptor of its own warps");
  return verifyBlock(*this, buffer.getTile(), getOffsets(), getTensorAttr());
}

LogicalResult BulkStoreOp::verify() {
  if (!getStoreBuffer().getDefiningOp<StoreBufferOp>())
    return emitOpError("needs the result of a hw.store_buffer");
  return verifyBlock(*this, getValue().getType(), getOffsets(), getTensor());
}

//===----------------------------------------------------------------------===//
// Warpgroups
//===----------------------------------------------------------------------===//

RankedTensorType AsyncDotOp::getLhsTile() {
  if (auto buffer = dyn_cast<BufferType>(getA().getType()))
    return buffer.getTile();
  return cast<RankedTensorType>(getA().getType());
}

void AsyncDotOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : (*this)->getOpOperands())
    if (isa<BufferType>(operand.get().getType()))
      effects.emplace_back(MemoryEffects::Read::get(), &operand,
                           SharedMemory::get());
  // The order of the dots is what a wait counts.
  effects.emplace_back(MemoryEffects::Write::get());
}

LogicalResult AsyncDotOp::verify() {
  RankedTensorType a = getLhsTile(), b = getB().getType().getTile();
  RankedTensorType acc = getType();
  if (a.getRank() != 2 || b.getRank() != 2 || acc.getRank() != 2 ||
      a.getDimSize(0) != acc.getDimSize(0) ||
      b.getDimSize(1) != acc.getDimSize(1) ||
      a.getDimSize(1) != b.getDimSize(0))
    return emitOpError("needs shapes MxK, KxN and MxN");
  unsigned bits = b.getElementTypeBitWidth();
  if (!tile::isNumber(a.getElementType()) || a.getElementTypeBitWidth() != bits)
    return emitOpError("needs operands of one width");
  if (acc.getDimSize(0) % kWgmmaRows || acc.getDimSize(1) % kMmaColumns ||
      b.getDimSize(0) * bits % (8 * kMmaDepthBytes))
    return emitOpError("needs M, N and K in multiples of 64, 8 and 32 bytes");
  for (auto [operand, depth] :
       {std::pair<Value, unsigned>(getA(), 1), {getB(), 0}}) {
    auto buffer = dyn_cast<BufferType>(operand.getType());
    if (buffer && (!buffer.getSwizzle() ||
                   (bits != 16 && buffer.getFastestDim() != depth)))
      return emitOpError("needs buffers in panels, along K unless the elements "
                         "have 16 bits");
  }
  return success();
}

LogicalResult ProducerOp::verify() {
  if (!isa<func::FuncOp>((*this)->getParentOp()))
    return emitOpError("must stand at the top of the kernel");
  if (!(*this)->hasAttr(tile::kNumWarpsAttr))
    return emitOpError("needs its own tile.num_warps");
  return success();
}
