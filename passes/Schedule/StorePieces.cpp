//===- StorePieces.cpp - A store, some columns at a time ------------------===//

#include "StorePieces.h"

#include "mlir/IR/IRMapping.h"
#include "tegula/Analysis/Addresses.h"
#include "tegula/Analysis/AffineTiles.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Resources.h"
#include "tegula/Analysis/TileLayout.h"

using namespace mlir;

namespace tegula {

/// A piece has whole cache lines.
constexpr int64_t kPieceBytes = 128;
constexpr int64_t kMaxPieces = 8;

/// This bounds the code that each piece repeats.
constexpr size_t kMaxParts = 256;

/// In an accumulator's layout, a thread has two rows and every fourth column.
constexpr int64_t kRowsPerThread = 2, kLanesPerRow = 4;

static Value getStored(Operation *store) { return store->getOperand(1); }

/// The operands that say what is stored, and where.
static OperandRange getDataOperands(Operation *store) {
  return store->getOperands().drop_front(isa<hw::BulkStoreOp>(store) ? 1 : 0);
}

StoreCutter::StoreCutter(scf::ForOp loop, const MemoryOrder &order)
    : loop(loop), order(order) {
  for (Operation &op : *loop.getBody())
    if (hasDot(&op) || llvm::any_of(op.getOperands(), [&](Value operand) {
          return fromDots.contains(operand);
        }))
      fromDots.insert_range(llvm::make_filter_range(op.getResults(), isTile));
}

/// The dimension of `tile` along which the columns of an accumulator lie, if
/// each warp holds all of them. Otherwise -1.
int32_t StoreCutter::findColumns(Value tile) const {
  Operation *op = fromDots.contains(tile) ? tile.getDefiningOp() : nullptr;
  if (!op)
    return -1;
  if (hasDot(op)) {
    TileShape shape = getShape(tile);
    bool hasWholeRows =
        shape.getRank() == 2 &&
        lowestBit(shape.getExtent(0)) >= tile::getNumWarps(op) * kMmaRows;
    return hasWholeRows ? 1 : -1;
  }
  if (std::optional<SmallVector<int32_t>> dims = getSourceDims(op)) {
    int32_t source = findColumns(op->getOperand(0));
    const int32_t *found = llvm::find(*dims, source);
    return source < 0 || found == dims->end()
               ? -1
               : static_cast<int32_t>(found - dims->begin());
  }
  auto full = llvm::find_if(op->getOperands(), [&](Value operand) {
    return fromDots.contains(operand) &&
           !operand.getDefiningOp<tile::BroadcastOp>();
  });
  return op->hasTrait<OpTrait::Elementwise>() && full != op->operand_end()
             ? findColumns(*full)
             : -1;
}

SmallVector<StorePiece> StoreCutter::split(Operation *store) const {
  Value stored = getStored(store);
  int32_t dim = findColumns(stored);
  if (dim < 0)
    return {StorePiece{store}};
  int64_t extent = tile::getShape(stored.getType())[dim];
  int64_t size = kPieceBytes / getElementBytes(stored.getType());
  while (size * kMaxPieces < extent)
    size *= 2;
  SmallVector<StorePiece> pieces;
  for (int64_t start = 0; start < extent; start += size)
    pieces.push_back({store, dim, start, std::min(size, extent - start)});
  return pieces;
}

std::optional<SmallVector<StoreCutter::Part>>
StoreCutter::getSources(Part part) const {
  auto [value, dim] = part;
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumResults() != 1)
    return std::nullopt;
  if (std::optional<SmallVector<int32_t>> dims = getSourceDims(op))
    return SmallVector<Part>{{op->getOperand(0), dim < 0 ? -1 : (*dims)[dim]}};

  bool isRebuilt = isa<arith::ConstantOp, tile::RangeOp, tile::SplatOp>(op);
  if (!isTile(value)) {
    // A carried pointer would hide which tensor it is in.
    isRebuilt |= isa<tile::AddPtrOp>(op) && loop->isAncestor(op);
  } else if (isa<tile::LoadOp>(op)) {
    isRebuilt = dim >= 0 && loop->isAncestor(op) &&
                llvm::none_of(order.getAliases(*getGlobalAccess(op)),
                              [](GlobalAccess other) { return other.writes; });
  } else if (op->hasTrait<OpTrait::Elementwise>()) {
    // Assembly may mix neighbours.
    isRebuilt = isMemoryEffectFree(op) && !isa<tile::InlineAsmOp>(op) &&
                !fromDots.contains(value);
  }
  if (!isRebuilt)
    return std::nullopt;
  return llvm::map_to_vector(op->getOperands(), [&, dim = dim](Value operand) {
    return Part(operand, isTile(operand) ? dim : -1);
  });
}

std::optional<unsigned> StoreCutter::countHeld(const StorePiece &piece) const {
  SetVector<Part> parts;
  for (Value operand : getDataOperands(piece.store))
    parts.insert({operand, isTile(operand) ? piece.dim : -1});
  int64_t registers = 0;
  for (size_t next = 0; next < parts.size(); ++next) {
    auto [value, dim] = parts[next];
    if (std::optional<SmallVector<Part>> sources = getSources(parts[next])) {
      parts.insert_range(*sources);
      continue;
    }
    if (parts.size() > kMaxParts ||
        (isa<tile::PointerType>(getElementTypeOrSelf(value)) &&
         variesIn(value, loop)))
      return std::nullopt;
    if (!isTile(value))
      continue;
    int64_t even = countRegisters(value);
    int64_t row = piece.size * getElementBytes(value.getType()) / 4;
    registers +=
        dim < 0
            ? std::max(even, piece.start ? 0 : kRowsPerThread)
            : std::max(even * piece.size / tile::getShape(value.getType())[dim],
                       row / kLanesPerRow);
  }
  return static_cast<unsigned>(registers);
}

static Type narrow(Type type, int32_t dim, int64_t size) {
  if (dim < 0)
    return type;
  auto shape = llvm::to_vector(tile::getShape(type));
  shape[dim] = size;
  return cast<RankedTensorType>(type).clone(shape);
}

Value StoreCutter::takeWindow(Part part, const StorePiece &piece,
                              OpBuilder &b) {
  auto [value, dim] = part;
  if (!isTile(value) || (dim < 0 && !variesIn(value, loop)))
    return value;
  SmallVector<int64_t> offsets(tile::getShape(value.getType()).size());
  if (dim >= 0)
    offsets[dim] = piece.start;
  Value &window =
      windows[{part, dim < 0 ? 0 : piece.start, dim < 0 ? 0 : piece.size}];
  if (!window)
    window = tile::WindowOp::create(b, piece.store->getLoc(),
                                    narrow(value.getType(), dim, piece.size),
                                    value, offsets);
  return window;
}

void StoreCutter::build(const StorePiece &piece, OpBuilder &outside,
                        OpBuilder &inside) {
  DenseMap<Part, Value> built;
  auto get = [&](auto &self, Part part) -> Value {
    if (Value known = built.lookup(part))
      return known;
    std::optional<SmallVector<Part>> sources = getSources(part);
    if (!sources) {
      Value held = takeWindow(part, piece, outside);
      // A layout is converted where its tile is made, and that must be inside.
      if (isTile(held))
        held = tile::WindowOp::create(
            inside, held.getLoc(), held.getType(), held,
            SmallVector<int64_t>(tile::getShape(held.getType()).size()));
      return built[part] = held;
    }
    auto operands = llvm::map_to_vector(
        *sources, [&](Part source) { return self(self, source); });
    Operation *copy = inside.clone(*part.first.getDefiningOp());
    copy->setOperands(operands);
    Value result = copy->getResult(0);
    result.setType(narrow(result.getType(), part.second, piece.size));
    if (part.second < 0)
      return built[part] = result;
    if (auto range = dyn_cast<tile::RangeOp>(copy))
      range.setStartAttr(inside.getI32IntegerAttr(
          static_cast<int32_t>(range.getStart() + piece.start)));
    else if (auto constant = dyn_cast<arith::ConstantOp>(copy))
      constant.setValueAttr(
          cast<DenseElementsAttr>(constant.getValue())
              .resizeSplat(cast<ShapedType>(result.getType())));
    return built[part] = result;
  };

  IRMapping operands;
  for (Value operand : getDataOperands(piece.store))
    operands.map(operand,
                 get(get, {operand, isTile(operand) ? piece.dim : -1}));
  Operation *copy = inside.clone(*piece.store, operands);
  auto bulk = dyn_cast<hw::BulkStoreOp>(copy);
  if (!bulk || !piece.start)
    return;
  ImplicitLocOpBuilder b(bulk.getLoc(), bulk);
  OpOperand &offset = bulk.getOffsetsMutable()[piece.dim];
  offset.set(arith::AddIOp::create(
      b, offset.get(),
      arith::ConstantIntOp::create(b, piece.start, /*width=*/32)));
}

} // namespace tegula
