//===- ExpandDescriptors.cpp - Descriptor accesses as pointer tiles -------===//

#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/Passes.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "tegula/Dialect/Hw/HwOps.h"

namespace tegula {
#define GEN_PASS_DEF_EXPANDDESCRIPTORS
#include "tegula/Passes/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

namespace {
/// Builds the pointers and the mask of one block of a described array.
class BlockBuilder {
public:
  BlockBuilder(Operation *access, tile::MakeDescriptorOp descriptor)
      : builder(access->getLoc(), access), descriptor(descriptor),
        block(descriptor.getType().getBlock()) {}

  Value createPointers(ValueRange offsets);
  Value createMask(ValueRange offsets);
  Value createFill();

private:
  Value createIndices(int64_t dim);
  Value spread(Value line, int64_t dim);
  Value splatLike(Value scalar, Value model);
  Value widen(Value value);
  Value promiseDivisible(Value scalar, int64_t divisibility);

  ImplicitLocOpBuilder builder;
  tile::MakeDescriptorOp descriptor;
  RankedTensorType block;
};
} // namespace

Value BlockBuilder::createIndices(int64_t dim) {
  Type type =
      RankedTensorType::get({block.getDimSize(dim)}, builder.getI32Type());
  return tile::RangeOp::create(builder, type, 0);
}

/// Lays a tile of rank 1 along `dim` of the block, and repeats it.
Value BlockBuilder::spread(Value line, int64_t dim) {
  Type element = getElementTypeOrSelf(line);
  SmallVector<int64_t> shape(block.getRank(), 1);
  shape[dim] = block.getDimSize(dim);
  Value turned = builder.createOrFold<tile::ReshapeOp>(
      RankedTensorType::get(shape, element), line);
  return builder.createOrFold<tile::BroadcastOp>(block.clone(element), turned);
}

Value BlockBuilder::splatLike(Value scalar, Value model) {
  Type type = tile::withElementType(model.getType(), scalar.getType());
  return tile::SplatOp::create(builder, type, scalar);
}

Value BlockBuilder::widen(Value value) {
  Type type = tile::withElementType(value.getType(), builder.getI64Type());
  return builder.createOrFold<arith::ExtSIOp>(type, value);
}

Value BlockBuilder::promiseDivisible(Value scalar, int64_t divisibility) {
  return tile::HintOp::create(builder, scalar,
                              builder.getDenseI64ArrayAttr(divisibility),
                              /*contiguity=*/nullptr, /*constancy=*/nullptr);
}

/// The block's corner plus a tile that does not depend on the offsets, so that
/// a loop over blocks changes only a scalar.
Value BlockBuilder::createPointers(ValueRange offsets) {
  constexpr int64_t alignment = 16;
  int64_t alignedElements = alignment * 8 / tile::getElementBitWidth(block);
  int64_t last = block.getRank() - 1;
  Value corner = widen(offsets[last]);
  Value within = spread(widen(createIndices(last)), last);
  for (int64_t dim : llvm::seq(last)) {
    Value stride =
        promiseDivisible(descriptor.getStrides()[dim], alignedElements);
    Value start = arith::MulIOp::create(builder, widen(offsets[dim]), stride);
    corner = arith::AddIOp::create(builder, corner, start);
    Value indices = widen(createIndices(dim));
    Value steps =
        arith::MulIOp::create(builder, indices, splatLike(stride, indices));
    within = arith::AddIOp::create(builder, within, spread(steps, dim));
  }
  Value base = promiseDivisible(descriptor.getBase(), alignment);
  Value first = tile::AddPtrOp::create(builder, base, corner);
  return tile::AddPtrOp::create(builder, splatLike(first, within), within);
}

Value BlockBuilder::createMask(ValueRange offsets) {
  Value zero = arith::ConstantIntOp::create(builder, 0, 32);
  Value mask;
  for (auto [dim, offset, extent] :
       llvm::enumerate(offsets, descriptor.getShape())) {
    Value indices = createIndices(dim);
    indices =
        arith::AddIOp::create(builder, splatLike(offset, indices), indices);
    // Compared without sign, a negative index is beyond any extent.
    Value end = arith::MaxSIOp::create(builder, extent, zero);
    Value inside = arith::CmpIOp::create(builder, arith::CmpIPredicate::ult,
                                         indices, splatLike(end, indices));
    inside = spread(inside, dim);
    mask = mask ? arith::AndIOp::create(builder, mask, inside) : inside;
  }
  return mask;
}

Value BlockBuilder::createFill() {
  if (!descriptor.getNanFill())
    return arith::ConstantOp::create(builder, builder.getZeroAttr(block));
  auto element = cast<FloatType>(block.getElementType());
  APFloat nan = APFloat::getQNaN(element.getFloatSemantics());
  return arith::ConstantOp::create(builder, DenseElementsAttr::get(block, nan));
}

static LogicalResult expand(Operation *access) {
  auto descriptor =
      access->getOperand(0).getDefiningOp<tile::MakeDescriptorOp>();
  if (!descriptor)
    return access->emitError(
        "a descriptor must come directly from tile.make_descriptor");
  if (hw::isServedByTma(descriptor))
    return success();

  BlockBuilder block(access, descriptor);
  ImplicitLocOpBuilder builder(access->getLoc(), access);
  if (auto load = dyn_cast<tile::DescriptorLoadOp>(access)) {
    Value pointers = block.createPointers(load.getOffsets());
    Value mask = block.createMask(load.getOffsets());
    Value fill = block.createFill();
    access->replaceAllUsesWith(
        tile::LoadOp::create(builder, pointers, mask, fill));
  } else {
    auto store = cast<tile::DescriptorStoreOp>(access);
    Value pointers = block.createPointers(store.getOffsets());
    Value mask = block.createMask(store.getOffsets());
    tile::StoreOp::create(builder, pointers, store.getValue(), mask);
  }
  access->erase();
  if (descriptor->use_empty())
    descriptor.erase();
  return success();
}

namespace {
struct ExpandDescriptors
    : tegula::impl::ExpandDescriptorsBase<ExpandDescriptors> {
  void runOnOperation() override {
    WalkResult result = getOperation().walk([](Operation *op) -> WalkResult {
      if (isa<tile::DescriptorLoadOp, tile::DescriptorStoreOp>(op))
        return expand(op);
      return WalkResult::advance();
    });
    if (result.wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
