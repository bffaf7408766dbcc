//===- Shapes.cpp - Ops that give elements new places ---------------------===//

#include "TileOps.h"
#include "tegula/Analysis/Scratch.h"

namespace tegula::lowering {

/// Fills each live register of the op's result from a register of its source.
static void rename(Lowering &b, Operation *op,
                   function_ref<uint32_t(uint32_t)> getSourceIndex) {
  Layout from = getLayout(op->getOperand(0)), to = getLayout(op->getResult(0));
  SmallVector<Element> source = b.readElements(op->getOperand(0));
  SmallVector<Element> result(to.getNumRegisters());
  for (auto [reg, element] : llvm::enumerate(result))
    if (!to.isDead(reg))
      element = source[from.getRegister(getSourceIndex(to.getIndex(reg)))];
  b.bindElements(op->getResult(0), std::move(result));
}

void lower(Lowering &b, tile::SplatOp op) {
  rename(b, op, [](uint32_t) { return 0u; });
}

void lower(Lowering &b, tile::BroadcastOp op) {
  TileShape from = getShape(op.getSrc()), to = getShape(op);
  rename(b, op, [&](uint32_t index) { return to.moveIndex(index, from); });
}

void lower(Lowering &b, tile::PermuteOp op) {
  TileShape from = getShape(op.getSrc()), to = getShape(op);
  SmallVector<int32_t> inverse(from.getRank());
  for (auto [dim, sourceDim] : llvm::enumerate(op.getOrder()))
    inverse[sourceDim] = static_cast<int32_t>(dim);
  rename(b, op,
         [&](uint32_t index) { return to.moveIndex(index, from, inverse); });
}

namespace {
/// A tile in scratch, row-major and without padding, as one layout sees it.
class DenseView {
public:
  /// The element at `origin` of the stored tile is the first of `layout`'s.
  DenseView(Lowering &b, Operation *op, Layout layout, const TileShape &stored,
            ArrayRef<int64_t> origin = {});

  /// The run that starts at `reg`, if one does.
  bool startsRun(unsigned reg) const {
    return reg % width == 0 && !layout.isDead(reg);
  }
  Value getAddress(unsigned reg);

  Layout layout;
  /// How many consecutive registers one access can move.
  unsigned width;

private:
  Lowering &b;
  Value base;
  SmallVector<int64_t> strides;
  int64_t start = 0;
};
} // namespace

DenseView::DenseView(Lowering &b, Operation *op, Layout viewed,
                     const TileShape &stored, ArrayRef<int64_t> origin)
    : layout(std::move(viewed)), b(b), strides(stored.getRank()) {
  unsigned elementBytes = getElementBytes(op->getResult(0).getType());
  unsigned last = stored.getRank() - 1;
  uint32_t shift = origin.empty() ? 0 : origin.back();
  width = lowestBit(kMaxVectorBytes / elementBytes | layout.getRunLength(last) |
                    layout.getShape().getExtent(last) | stored.getExtent(last) |
                    shift);

  Value offset = b.i32(0);
  int64_t stride = elementBytes;
  for (unsigned dim = last + 1; dim-- > 0; stride *= stored.getExtent(dim)) {
    strides[dim] = stride;
    start += origin.empty() ? 0 : origin[dim] * stride;
    offset =
        b.add(offset, b.mul(b.getThreadCoordinate(layout, dim), b.i32(stride)));
  }
  base = b.offsetPointer(b.getSharedMemory(op), offset);
}

Value DenseView::getAddress(unsigned reg) {
  int64_t offset = start;
  for (auto [dim, stride] : llvm::enumerate(strides))
    offset +=
        stride * layout.getShape().getCoordinate(layout.getIndex(reg), dim);
  return b.offsetPointer(base, offset);
}

/// Moves the op's source to its result through scratch. The result reads as
/// zero where `isInside` is false.
static void moveThroughScratch(Lowering &b, Operation *op, DenseView to,
                               function_ref<Value(unsigned)> isInside) {
  Value source = op->getOperand(0);
  DenseView from(b, op, getLayout(source), getShape(source));
  SmallVector<Value> registers = b.read(source);
  Value isOwner = b.isFirstOf(from.layout.getCopyBits());
  for (unsigned reg = 0; reg < registers.size(); ++reg)
    if (from.startsRun(reg))
      b.storeShared(from.getAddress(reg),
                    ArrayRef(registers).slice(reg, from.width),
                    b.both(isOwner, b.isValid(from.layout, reg)));
  b.barrier();

  Type type = b.getRegisterType(source.getType());
  SmallVector<Value> result(to.layout.getNumRegisters());
  for (unsigned reg = 0; reg < result.size(); ++reg) {
    if (!to.startsRun(reg))
      continue;
    Value inside = isInside(reg);
    Value address = b.select(b.both(inside, b.isValid(to.layout, reg)),
                             to.getAddress(reg), b.getSharedMemory(op));
    for (auto [i, value] :
         llvm::enumerate(b.loadShared(address, type, to.width)))
      result[reg + i] = b.select(inside, value, b.zero(type));
  }
  b.bind(op->getResult(0), result);
}

void lower(Lowering &b, tile::ReshapeOp op) {
  if (isLocalRearrangement(op))
    return b.bindElements(op, b.readElements(op.getSrc()));
  moveThroughScratch(b, op, DenseView(b, op, getLayout(op), getShape(op)),
                     [](unsigned) { return Value(); });
}

/// Whether `reg` of a window lies within its source. Null if it always does.
static Value isInsideSource(Lowering &b, tile::WindowOp op,
                            const Layout &layout, unsigned reg) {
  const TileShape &shape = layout.getShape();
  Value inside;
  for (auto [dim, offset] : llvm::enumerate(op.getOffsets())) {
    int64_t extent = op.getSrc().getType().getDimSize(dim);
    int64_t low = offset + shape.getCoordinate(layout.getIndex(reg), dim);
    int64_t high = std::min<int64_t>(
        low + shape.getCoordinate(layout.getThreadMask(), dim),
        offset + shape.getExtent(dim) - 1);
    if (high < 0 || low >= extent)
      return b.zero(b.getI1Type());
    if (low < 0 || high >= extent)
      inside = b.both(
          inside,
          b.compare(LLVM::ICmpPredicate::ult,
                    b.add(b.getThreadCoordinate(layout, dim), b.i32(low)),
                    b.i32(extent)));
  }
  return inside;
}

void lower(Lowering &b, tile::WindowOp op) {
  Layout from = getLayout(op.getSrc()), to = getLayout(op);
  auto isInside = [&](unsigned reg) { return isInsideSource(b, op, to, reg); };
  if (!isLocalRearrangement(op))
    return moveThroughScratch(
        b, op, DenseView(b, op, to, from.getShape(), op.getOffsets()),
        isInside);

  rename(b, op, [&](uint32_t index) {
    return getWindowSource(from.getShape(), to.getShape(), op.getOffsets(),
                           index);
  });
  if (!op.pads())
    return;
  Value zero = b.zero(b.getRegisterType(op.getType()));
  SmallVector<Value> registers = b.read(op);
  for (auto [reg, value] : llvm::enumerate(registers))
    if (!to.isDead(reg))
      value = value ? b.select(isInside(reg), value, zero) : zero;
  b.bind(op, registers);
}

} // namespace tegula::lowering
