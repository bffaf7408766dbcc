//===- LayoutCosts.cpp - What a layout costs ------------------------------===//

#include "LayoutCosts.h"

#include "mlir/Interfaces/LoopLikeInterface.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Layout/Shuffles.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SetVector.h"

using namespace llvm;
using mlir::LoopLikeOpInterface;
using mlir::Operation;

namespace tegula {

/// How many times a loop is taken to run.
constexpr double kLoopWeight = 16;

constexpr double kBarrierCost = 40, kWastedSectorCost = 3;
constexpr unsigned kSectorBytes = 32;
constexpr unsigned kCacheLineBytes = 128;

double getConversionCost(const Layout &from, const Layout &to,
                         unsigned elementBytes) {
  if (from == to)
    return 0;
  std::optional<Shuffles> shuffles = Shuffles::plan(from, to, elementBytes);
  if (shuffles)
    return shuffles->cost;
  // Matrix instructions do not transpose bytes, which then move one by one
  // unless both sides hold the same four.
  double cost = getExchangeCost(from, to, elementBytes);
  if (elementBytes == 1 &&
      popcount(from.getRegisterMask() & to.getRegisterMask()) < 2)
    cost += from.getNumLiveRegisters() + to.getNumLiveRegisters();
  return cost;
}

double getReductionCost(const Layout &layout, unsigned axis) {
  uint32_t mask = layout.getShape().getMask(axis);
  auto isAlong = [&](uint32_t column) { return column & mask; };
  double results = 1u << popcount(layout.getRegisterMask() & ~mask);
  double cost = 2 * results * count_if(layout.getLanes(), isAlong);
  if (any_of(layout.getWarps(), isAlong))
    cost += kBarrierCost + 4 * results;
  return cost;
}

double getScanCost(const Layout &layout, unsigned axis) {
  uint32_t mask = layout.getShape().getMask(axis);
  auto isAlong = [&](uint32_t column) { return column & mask; };
  // Threads pass on one total for each run of neighbours that they hold.
  double runs =
      divideCeil(layout.getNumLiveRegisters(), layout.getRunLength(axis));
  double cost = 4 * runs * count_if(layout.getLanes(), isAlong);
  if (any_of(layout.getWarps(), isAlong))
    cost += kBarrierCost + 8 * runs;
  return cost;
}

double getSplitCost(const Layout &layout, unsigned elementBytes) {
  const TileShape &shape = layout.getShape();
  if (!(layout.getThreadMask() & shape.getMask(shape.getRank() - 1)))
    return 0;
  return kBarrierCost + layout.getNumLiveRegisters() * elementBytes / 3.0;
}

Layout holdPairs(const Layout &layout) {
  const TileShape &shape = layout.getShape();
  auto columns = to_vector(layout.getColumns());
  uint32_t spare = bit_floor(layout.getRegisterMask());
  if (spare && shape.isWhole(spare))
    replace(columns, shape.getMask(shape.getRank() - 1), spare);
  return {shape, columns};
}

double IndexWork::getCost(const Layout &layout) const {
  int64_t sharing = std::min<int64_t>(constancy, layout.getRunLength(0));
  return weight * layout.getNumLiveRegisters() / static_cast<double>(sharing);
}

SmallVector<IndexWork, 0>
findIndexWork(ArrayRef<mlir::OpOperand *> uses, ArrayRef<Operation *> ops,
              const DenseSet<mlir::Value> &virtualTiles,
              AddressAnalysis &addresses) {
  // The limit keeps the pass linear.
  constexpr size_t kMaxTiles = 1024;
  SetVector<mlir::Value> tiles;
  for (mlir::OpOperand *use : uses)
    if (virtualTiles.contains(use->get()))
      tiles.insert(use->get());
  for (Operation *op : ops)
    if (isa<tile::AccessOpInterface>(op))
      tiles.insert(op->getOperand(0));
  SmallVector<IndexWork, 0> work;
  for (size_t next = 0; next < std::min(tiles.size(), kMaxTiles); ++next) {
    mlir::Value tile = tiles[next];
    Operation *op = tile.getDefiningOp();
    if (!virtualTiles.contains(tile) ||
        !op->hasTrait<mlir::OpTrait::Elementwise>())
      continue;
    tiles.insert_range(op->getOperands());
    AxisFacts facts = addresses.getRuns(tile);
    int64_t constancy = facts.axes[0].constancy;
    if (constancy > 1 && constancy < facts.getExtent(0))
      work.push_back({getWeight(op), constancy});
  }
  return work;
}

double BufferAccess::getCost(const Layout &layout) const {
  Transfer transfer = Transfer::plan(layout, map, allowMatrix);
  double instructions = divideCeil(
      layout.getNumLiveRegisters() * map.getElementBytes(), transfer.bytes);
  unsigned cycles =
      divideCeil(transfer.bytes, 4) * countBankConflicts(layout, map, transfer);
  return instructions * (1 + cycles) / 2;
}

bool BufferAccess::isWasteful(const Layout &layout) const {
  Transfer transfer = Transfer::plan(layout, map, allowMatrix);
  return (transfer.bytes < 4 && layout.getNumLiveRegisters() > 4) ||
         countBankConflicts(layout, map, transfer) > 1;
}

int64_t AccessShape::getBytesApart(const TileShape &shape, uint32_t bit) const {
  uint32_t along = shape.getCoordinate(bit, axis);
  if (steps.empty() || (along && along < width))
    return along ? along * elementBytes : kCacheLineBytes;
  return steps[Log2_32(bit)] * elementBytes;
}

Layout AccessShape::getBlocked(const TileShape &shape, unsigned numWarps,
                               unsigned run) const {
  Layout plain = Layout::getBlocked(shape, numWarps, axis, run);
  // Lanes on one address, or in different cache lines, gain nothing.
  auto getRank = [&](uint32_t bit) -> int64_t {
    int64_t bytes = bit ? getBytesApart(shape, bit) : 0;
    return bytes && bytes < kCacheLineBytes ? bytes : kCacheLineBytes;
  };
  auto isCloser = [&](uint32_t a, uint32_t b) {
    return getRank(a) < getRank(b);
  };
  auto columns = to_vector(plain.getColumns());
  MutableArrayRef lanes = MutableArrayRef(columns).take_front(kLaneBits);
  uint32_t inVector = shape.getIndex(axis, run - 1);
  for (uint32_t bit : splitBits((shape.getNumIndices() - 1) & ~inVector)) {
    uint32_t &farthest =
        *std::max_element(lanes.rbegin(), lanes.rend(), isCloser);
    if (is_contained(lanes, bit) || !shape.isWhole(bit) ||
        !isCloser(bit, farthest))
      continue;
    std::replace(columns.begin(), columns.end(), bit, uint32_t(farthest));
    farthest = bit;
  }
  // An insertion sort, which keeps the order of equals.
  for (uint32_t *next = lanes.begin(); next != lanes.end(); ++next)
    std::rotate(std::upper_bound(lanes.begin(), next, *next, isCloser), next,
                next + 1);
  Layout closer(shape, columns);
  return getCost(closer) < getCost(plain) ? closer : plain;
}

Layout AccessShape::getCoalesced(const TileShape &shape,
                                 unsigned numWarps) const {
  // A wide vector is no use if it leaves threads without work.
  unsigned share = std::max(1u, shape.getNumIndices() / (numWarps * kWarpSize));
  return getBlocked(shape, numWarps, std::min(width, share));
}

double AccessShape::getCost(const Layout &layout) const {
  const TileShape &shape = layout.getShape();
  unsigned vector = std::min(width, layout.getRunLength(axis));
  // Count the pieces of memory of some size that one warp's access touches.
  auto countPieces = [&](unsigned bytes) {
    return 1u << count_if(layout.getLanes(), [&](uint32_t lane) {
             return lane && getBytesApart(shape, lane) >= bytes;
           });
  };
  double instructions = divideCeil(layout.getNumLiveRegisters(), vector);
  double each = 1 + countPieces(kCacheLineBytes) / 2.0;
  double sectors = countPieces(kSectorBytes);
  // How many of a thread's instructions meet in a sector.
  uint32_t others =
      layout.getRegisterMask() & ~shape.getIndex(axis, vector - 1);
  unsigned sharing = 1u << count_if(splitBits(others), [&](uint32_t bit) {
                       int64_t bytes = getBytesApart(shape, bit);
                       return bytes && bytes < kSectorBytes;
                     });
  if (isLoad)
    return instructions * (each + sectors / 8 / sharing);

  // On an H100, a transpose whose warps wrote half sectors took twice as long,
  // and stores of single halves cost a tenth. Of the warps that hold copies,
  // only one stores.
  unsigned bytes = vector * elementBytes;
  unsigned lanes = kWarpSize >> count(layout.getLanes(), 0u);
  auto filled =
      static_cast<double>(divideCeil(lanes * bytes * sharing, kSectorBytes));
  double wasted =
      std::max(0.0, sectors - filled) / (1u << count(layout.getWarps(), 0u));
  return instructions *
         (each + sectors / 8 + kWastedSectorCost * wasted + (bytes < 4));
}

/// Coalesces as far as moving elements within their warps can. Lanes span no
/// more than a cache line, which leaves the conversion rounds to be cut into.
static Layout coalesceWithinWarps(const Layout &data,
                                  const AccessShape &access) {
  unsigned axis = access.axis;
  const TileShape &shape = data.getShape();
  Layout oneWarp = access.getBlocked(shape, 1, access.width);
  SmallVector<uint32_t> columns;
  auto offer = [&](uint32_t bit) {
    if (bit && !is_contained(data.getWarps(), bit) &&
        !is_contained(columns, bit))
      columns.push_back(bit);
  };
  for (uint32_t lane : oneWarp.getLanes())
    if (lane && (shape.getDim(lane) != axis ||
                 access.getBytesApart(shape, lane) < kCacheLineBytes))
      offer(lane);
  for (uint32_t lane : data.getLanes())
    if (lane && shape.getDim(lane) != axis)
      offer(lane);
  for_each(oneWarp.getLanes(), offer);
  columns.resize(kLaneBits, 0);
  append_range(columns, data.getWarps());
  return {shape, columns};
}

std::pair<Layout, double> AccessShape::choose(const Layout &data) const {
  std::pair<Layout, double> best = {data, getCost(data)};
  for (const Layout &layout :
       {coalesceWithinWarps(data, *this),
        getCoalesced(data.getShape(), data.getNumWarps())}) {
    double cost = getCost(layout) +
                  (isLoad ? getConversionCost(layout, data, elementBytes)
                          : getConversionCost(data, layout, elementBytes));
    if (cost < best.second)
      best = {layout, cost};
  }
  return best;
}

double getWeight(Operation *op) {
  double weight = 1;
  while ((op = op->getParentOfType<LoopLikeOpInterface>()))
    weight *= kLoopWeight;
  return weight;
}

std::optional<AccessShape> getAccessShape(Operation *op,
                                          AddressAnalysis &addresses) {
  if (!isa<tile::AccessOpInterface, tile::AtomicCASOp>(op))
    return std::nullopt;
  mlir::Type data = tile::getPointeeType(op->getOperand(0).getType());
  AccessShape shape{static_cast<unsigned>(tile::getShape(data).size() - 1), 1,
                    getElementBytes(data),
                    addresses.getSteps(op->getOperand(0)),
                    isa<tile::LoadOp>(op)};
  if (auto access = dyn_cast<tile::AccessOpInterface>(op)) {
    shape.axis = access.getVectorAxis().value_or(shape.axis);
    shape.width = access.getVectorWidth().value_or(1);
  }
  return shape;
}

/// Gives each thread runs of four along `axis` too, if it has the registers.
static Layout holdFourAlong(const Layout &layout, unsigned axis) {
  const TileShape &shape = layout.getShape();
  uint32_t run = shape.getIndex(axis, 3);
  auto spare = splitBits(layout.getRegisterMask() & shape.getMask(axis) & ~run);
  auto columns = to_vector(layout.getColumns());
  for (uint32_t &column : columns)
    if ((column & run) && !spare.empty() && shape.isWhole(spare.back()))
      column = spare.pop_back_val();
  return {shape, columns};
}

SmallVector<Layout> proposeLayouts(ArrayRef<Operation *> ops,
                                   const TileShape &shape, unsigned numWarps,
                                   AddressAnalysis &addresses) {
  SmallVector<AccessShape, 4> accesses;
  SmallVector<Layout> layouts;
  for (Operation *op : ops) {
    if (std::optional<AccessShape> access = getAccessShape(op, addresses)) {
      accesses.push_back(*access);
      layouts.push_back(access->getCoalesced(shape, numWarps));
    }
  }
  for (const AccessShape &access : accesses)
    if (access.elementBytes == 1 && access.axis != accesses[0].axis)
      layouts.push_back(holdFourAlong(layouts.front(), access.axis));
  return layouts;
}

Layout getDefaultLayout(ArrayRef<Operation *> ops, const TileShape &shape,
                        unsigned numWarps) {
  unsigned axis = shape.getRank() - 1, elementBytes = 4;
  for (Operation *op : ops) {
    if (hw::BufferType type = getBufferType(op)) {
      axis = type.getFastestDim();
      elementBytes = getElementBytes(type.getTile());
    } else if (auto store = dyn_cast<hw::BulkStoreOp>(op)) {
      elementBytes = getElementBytes(store.getValue().getType());
    }
  }
  unsigned width = std::min(kMaxVectorBytes / elementBytes,
                            lowestBit(shape.getExtent(axis)));
  return AccessShape{axis, width, elementBytes}.getCoalesced(shape, numWarps);
}

hw::BufferType getBufferType(Operation *op) {
  if (auto stage = dyn_cast<hw::StageOp>(op))
    return stage.getType();
  auto fetch = dyn_cast<hw::FetchOp>(op);
  return fetch ? fetch.getBuffer().getType() : nullptr;
}

std::optional<BufferAccess> getBufferAccess(Operation *op) {
  hw::BufferType type = getBufferType(op);
  if (!type)
    return std::nullopt;
  return BufferAccess{type.getStorage().getMap(),
                      isa<hw::FetchOp>(op) ||
                          tile::getTarget(op).computeCapability >= 90};
}

} // namespace tegula
