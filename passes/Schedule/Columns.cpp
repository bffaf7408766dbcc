//===- Columns.cpp - A program, for some of its columns -------------------===//

#include "Columns.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/Addresses.h"
#include "tegula/Analysis/FollowAxis.h"
#include "tegula/Analysis/TileLayout.h"

using namespace mlir;

namespace tegula {

/// A value, and its dimension that is narrowed, or -1.
using Part = std::pair<Value, int32_t>;

/// This bounds the code that a copy repeats, and the depth of the recursion.
constexpr size_t kMaxParts = 1024;

/// Assembly may mix neighbours.
static bool actsOnEachElement(Operation *op) {
  return op->hasTrait<OpTrait::Elementwise>() && isMemoryEffectFree(op) &&
         !isa<tile::InlineAsmOp>(op);
}

/// The dimensions of a buffer that are not 1, in memory order.
static SmallVector<int32_t> getStoredDims(hw::BufferType type) {
  return llvm::filter_to_vector(type.getOrder(), [&](int32_t dim) {
    return type.getTile().getDimSize(dim) != 1;
  });
}

/// The operands from which `part` is built again. Nothing if it cannot be.
static std::optional<SmallVector<Part>> getSources(Part part) {
  auto [value, dim] = part;
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumResults() != 1)
    return std::nullopt;
  if (std::optional<SmallVector<int32_t>> dims = getSourceDims(op))
    return SmallVector<Part>{{op->getOperand(0), (*dims)[dim]}};
  if (auto view = dyn_cast<hw::ViewOp>(op)) {
    SmallVector<int32_t> from = getStoredDims(view.getSource().getType());
    SmallVector<int32_t> to = getStoredDims(view.getType());
    return SmallVector<Part>{
        {view.getSource(), from[llvm::find(to, dim) - to.begin()]}};
  }
  auto constant = dyn_cast<arith::ConstantOp>(op);
  if (constant ? !isa<SplatElementsAttr>(constant.getValue())
               : !actsOnEachElement(op) &&
                     !isa<tile::RangeOp, tile::SplatOp, tile::LoadOp,
                          tile::MakeDescriptorOp, tile::DescriptorLoadOp,
                          hw::StageOp>(op))
    return std::nullopt;
  return llvm::map_to_vector(op->getOperands(), [dim = dim](Value operand) {
    bool hasColumns =
        isa<RankedTensorType, tile::DescriptorType>(operand.getType());
    return Part(operand, hasColumns ? dim : -1);
  });
}

static bool canRebuild(SetVector<Part> parts) {
  for (size_t next = 0; next < parts.size(); ++next) {
    if (parts[next].second < 0)
      continue;
    std::optional<SmallVector<Part>> sources = getSources(parts[next]);
    if (!sources || parts.size() > kMaxParts)
      return false;
    parts.insert_range(*sources);
  }
  return true;
}

bool Columns::reach(Value tile, int32_t dim) {
  return tiles.try_emplace(tile, dim).first->second == dim;
}

bool Columns::follow(OpOperand &use, int32_t dim) {
  Operation *op = use.getOwner();
  auto reachResults = [&](int32_t resultDim) {
    return llvm::all_of(op->getResults(),
                        [&](Value result) { return reach(result, resultDim); });
  };
  auto reachAxis = [&](Value tile, int32_t axis) { return reach(tile, axis); };
  if (std::optional<bool> followed = followAxis(use, dim, reachAxis))
    return *followed;
  if (auto dot = dyn_cast<hw::AsyncDotOp>(op))
    return &use == &dot.getAccMutable() && reachResults(dim);
  if (isa<tile::StoreOp, hw::BulkStoreOp>(op))
    return stores.try_emplace(op, dim).first->second == dim;
  return actsOnEachElement(op) && reachResults(dim);
}

bool Columns::meet(OpOperand &operand, int32_t dim) {
  if (auto known = tiles.find(operand.get()); known != tiles.end())
    return known->second == dim;
  inputs[&operand] = dim;
  return true;
}

bool Columns::meetOperands(Operation *op, int32_t dim) {
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
    return !isTile(operand.get()) || meet(operand, dim);
  });
}

/// Meets all that `tile`, which follows from the dots, has its columns from.
bool Columns::meetSources(Value tile, int32_t dim) {
  if (auto carried = dyn_cast<BlockArgument>(tile)) {
    auto loop = cast<scf::ForOp>(carried.getOwner()->getParentOp());
    return meet(*loop.getTiedLoopInit(carried), dim) &&
           meet(*loop.getTiedLoopYieldedValue(carried), dim);
  }
  Operation *op = tile.getDefiningOp();
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    unsigned position = cast<OpResult>(tile).getResultNumber();
    return meet(branch.thenYield()->getOpOperand(position), dim) &&
           meet(branch.elseYield()->getOpOperand(position), dim);
  }
  if (auto dot = dyn_cast<hw::AsyncDotOp>(op))
    return meet(dot.getBMutable(), dim) && meet(dot.getAccMutable(), dim);
  if (auto reduce = dyn_cast<tile::ReduceOp>(op))
    return meetOperands(op,
                        dim + (static_cast<int32_t>(reduce.getAxis()) <= dim));
  return isa<scf::ForOp>(op) || getSourceDims(op) || meetOperands(op, dim);
}

std::optional<Columns> Columns::find(Block &program) {
  Columns columns(program);
  program.walk([&](hw::AsyncDotOp dot) {
    columns.dots.push_back(dot);
    columns.count = dot.getType().getDimSize(1);
    columns.reach(dot, 1);
  });
  for (size_t next = 0; next < columns.tiles.size(); ++next) {
    auto [tile, dim] = columns.tiles.getArrayRef()[next];
    if (tile::getShape(tile.getType())[dim] != columns.count)
      return std::nullopt;
    for (OpOperand &use : tile.getUses())
      if (!columns.follow(use, dim))
        return std::nullopt;
  }
  for (auto [tile, dim] : columns.tiles)
    if (!columns.meetSources(tile, dim))
      return std::nullopt;
  for (auto [store, dim] : columns.stores)
    if (!columns.meetOperands(store, dim))
      return std::nullopt;
  SetVector<Part> parts;
  for (auto [operand, dim] : columns.inputs)
    parts.insert({operand->get(), dim});
  if (columns.dots.empty() || !canRebuild(std::move(parts)))
    return std::nullopt;
  return columns;
}

// Each write must be a store of columns, which runs once, to memory that no
// other access of the program may touch.
bool Columns::areIndependent(const MemoryOrder &order) const {
  Operation *scope = program->getParentOp();
  WalkResult search = program->walk([&](Operation *op) {
    std::optional<GlobalAccess> access = getGlobalAccess(op);
    if (!access || !access->writes)
      return isFence(op) ? WalkResult::interrupt() : WalkResult::advance();
    Operation *loop = op->getParentOfType<LoopLikeOpInterface>();
    return stores.contains(op) && order.getAliases(*access).empty() &&
                   !(loop && scope->isProperAncestor(loop))
               ? WalkResult::advance()
               : WalkResult::interrupt();
  });
  return !search.wasInterrupted();
}

namespace {
/// Builds narrowed copies of values, each right after its original, or at the
/// start of the program.
class Rebuilder {
public:
  Rebuilder(Block &program, Value first, int64_t width)
      : program(program), start(&program.front()), first(first), width(width) {}

  Value get(Part part);
  RankedTensorType narrow(Type type, int32_t dim) const;
  void shift(OpOperand &offset) const;

private:
  Type getType(Operation *copy, int32_t dim) const;

  Block &program;
  Operation *start;
  Value first;
  int64_t width;
  DenseMap<Part, Value> built;
};
} // namespace

RankedTensorType Rebuilder::narrow(Type type, int32_t dim) const {
  auto shape = llvm::to_vector(tile::getShape(type));
  shape[dim] = width;
  return cast<RankedTensorType>(type).clone(shape);
}

void Rebuilder::shift(OpOperand &offset) const {
  ImplicitLocOpBuilder b(offset.getOwner()->getLoc(), offset.getOwner());
  offset.set(arith::AddIOp::create(b, offset.get(), first));
}

Type Rebuilder::getType(Operation *copy, int32_t dim) const {
  Type type = copy->getResult(0).getType();
  if (auto descriptor = dyn_cast<tile::DescriptorType>(type))
    return tile::DescriptorType::get(narrow(descriptor.getBlock(), dim));
  auto buffer = dyn_cast<hw::BufferType>(type);
  if (!buffer)
    return narrow(type, dim);
  RankedTensorType tile = narrow(buffer.getTile(), dim);
  if (auto view = dyn_cast<hw::ViewOp>(copy))
    return hw::BufferType::get(copy->getContext(), tile, buffer.getOrder(),
                               view.getSource().getType().getSwizzle());
  return hw::BufferType::get(tile, buffer.getFastestDim());
}

Value Rebuilder::get(Part part) {
  auto [value, dim] = part;
  if (dim < 0)
    return value;
  if (Value known = built.lookup(part))
    return known;
  auto operands =
      llvm::map_to_vector(getSources(part).value_or(SmallVector<Part>()),
                          [&](Part source) { return get(source); });
  Operation *op = value.getDefiningOp();
  ImplicitLocOpBuilder b(op->getLoc(), start);
  if (program.findAncestorOpInBlock(*op))
    b.setInsertionPointAfter(op);
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(getType(copy, dim));
  if (isa<tile::RangeOp>(copy))
    result = arith::AddIOp::create(
        b, tile::SplatOp::create(b, result.getType(), first), result);
  else if (auto load = dyn_cast<tile::DescriptorLoadOp>(copy))
    shift(load.getOffsetsMutable()[dim]);
  else if (auto constant = dyn_cast<arith::ConstantOp>(copy))
    constant.setValueAttr(cast<DenseElementsAttr>(constant.getValue())
                              .resizeSplat(cast<ShapedType>(result.getType())));
  return built[part] = result;
}

void Columns::narrow(Value first, int64_t width) {
  Rebuilder rebuilder(*program, first, width);
  for (auto [operand, dim] : inputs)
    operand->set(rebuilder.get({operand->get(), dim}));
  for (auto [tile, dim] : tiles)
    tile.setType(rebuilder.narrow(tile.getType(), dim));
  for (auto [store, dim] : stores)
    if (auto bulk = dyn_cast<hw::BulkStoreOp>(store))
      rebuilder.shift(bulk.getOffsetsMutable()[dim]);
}

} // namespace tegula
