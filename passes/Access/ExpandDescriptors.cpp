//===- ExpandDescriptors.cpp - Descriptor accesses as pointer tiles -------===//

#include "TensorMaps.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "tegula/Analysis/AxisFacts.h"
#include "tegula/Analysis/Loops.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Layout/Layout.h"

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
        block(descriptor.getType().getBlock()), shape(descriptor.getShape()),
        vector(kMaxVectorBytes * 8 / tile::getElementBitWidth(block)),
        isAligned(!mayBeMisaligned(access)) {
    auto loop = access->getParentOfType<LoopLikeOpInterface>();
    isInInnermostLoop = loop && !holdsLoop(loop);
  }

  Value createLoad(ValueRange offsets);
  void createStore(tile::DescriptorStoreOp store);
  void createRaggedStore(tile::DescriptorStoreOp store);
  /// Whether only the last extent keeps an access from moving whole vectors.
  bool isRagged(ValueRange offsets, const AxisAnalysis &facts) const;

private:
  Value createPointers(ValueRange offsets);
  Value createMask(ValueRange offsets);
  Value createFill();
  Value createIndices(int64_t dim);
  Value spread(Value line, int64_t dim);
  Value splatLike(Value scalar, Value model);
  Value widen(Value value);
  Value promiseDivisible(Value scalar, int64_t divisibility);

  ImplicitLocOpBuilder builder;
  tile::MakeDescriptorOp descriptor;
  RankedTensorType block;
  SmallVector<Value> shape;
  /// The elements in kMaxVectorBytes bytes.
  int64_t vector;
  /// Whether the base and the strides are whole vectors, as they are meant to
  /// be.
  bool isAligned;
  bool isInInnermostLoop;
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
  SmallVector<int64_t> extents(block.getRank(), 1);
  extents[dim] = block.getDimSize(dim);
  Value turned = builder.createOrFold<tile::ReshapeOp>(
      RankedTensorType::get(extents, element), line);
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

/// In an innermost loop, this is the block's corner plus a tile that does not
/// depend on the offsets, so that only a scalar changes. Elsewhere that tile
/// would be hoisted, and take registers throughout the loops nearby.
Value BlockBuilder::createPointers(ValueRange offsets) {
  int64_t last = block.getRank() - 1;
  Value corner = widen(offsets[last]);
  Value within = spread(widen(createIndices(last)), last);
  for (int64_t dim : llvm::seq(last)) {
    Value stride = descriptor.getStrides()[dim];
    if (isAligned)
      stride = promiseDivisible(stride, vector);
    Value start = widen(offsets[dim]), indices = widen(createIndices(dim));
    if (isInInnermostLoop)
      corner = arith::AddIOp::create(
          builder, corner, arith::MulIOp::create(builder, start, stride));
    else
      indices =
          arith::AddIOp::create(builder, splatLike(start, indices), indices);
    Value steps =
        arith::MulIOp::create(builder, indices, splatLike(stride, indices));
    within = arith::AddIOp::create(builder, within, spread(steps, dim));
  }
  Value base = descriptor.getBase();
  if (isAligned)
    base = promiseDivisible(base, kMaxVectorBytes);
  Value first = tile::AddPtrOp::create(builder, base, corner);
  return tile::AddPtrOp::create(builder, splatLike(first, within), within);
}

Value BlockBuilder::createMask(ValueRange offsets) {
  Value zero = arith::ConstantIntOp::create(builder, 0, 32);
  Value mask;
  for (auto [dim, offset, extent] : llvm::enumerate(offsets, shape)) {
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

Value BlockBuilder::createLoad(ValueRange offsets) {
  Value pointers = createPointers(offsets);
  Value mask = createMask(offsets);
  return tile::LoadOp::create(builder, pointers, mask, createFill());
}

void BlockBuilder::createStore(tile::DescriptorStoreOp store) {
  Value pointers = createPointers(store.getOffsets());
  tile::StoreOp::create(builder, pointers, store.getValue(),
                        createMask(store.getOffsets()))
      .setEvictAttr(store.getEvictAttr());
}

bool BlockBuilder::isRagged(ValueRange offsets,
                            const AxisAnalysis &facts) const {
  return block.getShape().back() % vector == 0 &&
         facts.lookUp(offsets.back()).getDivisibility() >= vector &&
         facts.lookUp(shape.back()).getDivisibility() < vector;
}

/// Stores whole vectors, unless the rows turn out to end within one.
void BlockBuilder::createRaggedStore(tile::DescriptorStoreOp store) {
  auto integer = [&](int64_t number) -> Value {
    return arith::ConstantIntOp::create(builder, number, 32);
  };
  Value blockEnd = arith::AddIOp::create(builder, store.getOffsets().back(),
                                         integer(block.getShape().back()));
  Value end = arith::MinUIOp::create(
      builder, blockEnd,
      arith::MaxSIOp::create(builder, shape.back(), integer(0)));
  Value isWhole = arith::CmpIOp::create(
      builder, arith::CmpIPredicate::eq,
      arith::AndIOp::create(builder, end, integer(vector - 1)), integer(0));
  auto branch = scf::IfOp::create(builder, isWhole, /*withElseRegion=*/true);
  builder.setInsertionPointToStart(branch.elseBlock());
  createStore(store);
  builder.setInsertionPointToStart(branch.thenBlock());
  shape.back() = promiseDivisible(end, vector);
  createStore(store);
}

static LogicalResult expand(Operation *access, const AxisAnalysis &facts) {
  auto descriptor =
      access->getOperand(0).getDefiningOp<tile::MakeDescriptorOp>();
  if (!descriptor)
    return access->emitError(
        "a descriptor must come directly from tile.make_descriptor");

  BlockBuilder block(access, descriptor);
  if (auto load = dyn_cast<tile::DescriptorLoadOp>(access))
    load.replaceAllUsesWith(block.createLoad(load.getOffsets()));
  else if (auto store = cast<tile::DescriptorStoreOp>(access);
           block.isRagged(store.getOffsets(), facts))
    block.createRaggedStore(store);
  else
    block.createStore(store);
  access->erase();
  if (descriptor->use_empty())
    descriptor.erase();
  return success();
}

namespace {
struct ExpandDescriptors
    : tegula::impl::ExpandDescriptorsBase<ExpandDescriptors> {
  void runOnOperation() override {
    SmallVector<Operation *> accesses;
    getOperation().walk([&](Operation *op) {
      if (isa<tile::DescriptorLoadOp, tile::DescriptorStoreOp>(op) &&
          !hw::isServedByTma(op->getOperand(0)))
        accesses.push_back(op);
    });
    if (accesses.empty())
      return;
    AxisAnalysis facts(getOperation());
    for (Operation *access : accesses)
      if (failed(expand(access, facts)))
        return signalPassFailure();
  }
};
} // namespace
