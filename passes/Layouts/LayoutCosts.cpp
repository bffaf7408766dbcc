//===- LayoutCosts.cpp - What a layout costs ------------------------------===//

#include "LayoutCosts.h"

#include "tegula/Layout/Exchange.h"
#include "llvm/ADT/STLExtras.h"

using namespace llvm;

namespace tegula {

constexpr double kWarpSyncCost = 10;
constexpr double kBarrierCost = 40;
constexpr unsigned kSectorBytes = 32;
constexpr unsigned kCacheLineBytes = 128;

double getConversionCost(const Layout &from, const Layout &to,
                         unsigned elementBytes) {
  if (from == to)
    return 0;
  unsigned registers = from.getNumLiveRegisters() + to.getNumLiveRegisters();
  return registers * elementBytes / 6.0 +
         (getWarpsPerSet(from, to) == 1 ? kWarpSyncCost : kBarrierCost);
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

Layout AccessShape::getCoalesced(const TileShape &shape,
                                 unsigned numWarps) const {
  // A wide vector is no use if it leaves threads without work.
  unsigned share = std::max(1u, shape.getNumIndices() / (numWarps * kWarpSize));
  return Layout::getBlocked(shape, numWarps, axis, std::min(width, share));
}

double AccessShape::getCost(const Layout &layout) const {
  const TileShape &shape = layout.getShape();
  unsigned vector = std::min(width, layout.getRunLength(axis));
  // Count the pieces of memory of some size that one warp's access touches.
  auto countPieces = [&](unsigned bytes) {
    return 1u << count_if(layout.getLanes(), [&](uint32_t lane) {
             uint32_t step = shape.getCoordinate(lane, axis);
             return lane && (!step || step * elementBytes >= bytes);
           });
  };
  double instructions = divideCeil(layout.getNumLiveRegisters(), vector);
  return instructions * (1 + countPieces(kCacheLineBytes) / 2.0 +
                         countPieces(kSectorBytes) / 8.0);
}

/// Coalesces as far as moving elements within their warps can. Lanes span no
/// more than a cache line, which leaves the conversion rounds to be cut into.
static Layout coalesceWithinWarps(const Layout &data, AccessShape access) {
  auto [axis, width, elementBytes] = access;
  const TileShape &shape = data.getShape();
  Layout oneWarp = Layout::getBlocked(shape, 1, axis, width);
  SmallVector<uint32_t> columns;
  auto offer = [&](uint32_t bit) {
    if (bit && !is_contained(data.getWarps(), bit) &&
        !is_contained(columns, bit))
      columns.push_back(bit);
  };
  for (uint32_t lane : oneWarp.getLanes())
    if (shape.getCoordinate(lane, axis) * elementBytes < kCacheLineBytes)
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
    double cost =
        getCost(layout) + getConversionCost(data, layout, elementBytes);
    if (cost < best.second)
      best = {layout, cost};
  }
  return best;
}

} // namespace tegula
