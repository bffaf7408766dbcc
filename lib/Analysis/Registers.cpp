//===- Registers.cpp - How warps share the register file ------------------===//

#include "tegula/Analysis/Registers.h"

#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Dialect/SchedulingAttrs.h"
#include "tegula/Layout/DotLayouts.h"
#include "tegula/Target/Architecture.h"

using namespace mlir;

namespace tegula {

unsigned roundRegisters(unsigned count) {
  constexpr unsigned kGranule = 8;
  return std::min(kMaxRegisters, count - count % kGranule);
}

unsigned getLaunchRegisters(unsigned warps) {
  return roundRegisters(registersPerMultiprocessor / (warps * kWarpSize));
}

unsigned getLaunchRegisters(Operation *kernel, unsigned warps) {
  unsigned count = getLaunchRegisters(warps);
  auto limit = kernel->getAttrOfType<IntegerAttr>(tile::kMaxNRegAttr);
  return limit ? std::min(count, roundRegisters(limit.getInt())) : count;
}

bool fitsLaunchRegisters(Operation *kernel, unsigned warps) {
  // What ptxas wants beside the accumulators, a left operand included.
  constexpr unsigned kOtherRegisters = 32;
  WalkResult search = kernel->walk([&](hw::AsyncDotOp dot) {
    Layout layout =
        getAccumulatorLayout(DotEngine::Wgmma, getShape(dot),
                             tile::getNumWarps(dot), /*wholeRows=*/true);
    unsigned columns = std::min(getWarpColumns(layout), kMaxWgmmaColumns);
    return columns * kMmaRows / kWarpSize + kOtherRegisters >
                   getLaunchRegisters(warps)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  return !search.wasInterrupted();
}

/// What a producer thread keeps: one that drives TMA, one that also encodes
/// maps, one that copies a few vectors of weights, and one that copies any
/// operand.
constexpr unsigned kTmaRegisters = 24, kEncodingRegisters = 40,
                   kWeightRegisters = 56, kCopyRegisters = 72;

/// Whether threads fetch all that the producers copy by `cp.async`. plan-loads
/// gives them only a few vectors of that kind.
static bool copiesOnlyWeights(hw::ProducerOp op) {
  bool feedsWgmma = false;
  op.walk([&](hw::RingAcquireOp acquire) {
    if (!acquire.getRingOp().getBulk())
      hw::forEachUser(acquire.getRing(), [&](Operation *user) {
        feedsWgmma |= isa<hw::AsyncDotOp>(user);
      });
  });
  bool unpacks = false;
  op->getParentOp()->walk(
      [&](hw::AsyncDotOp dot) { unpacks |= unpacksLhs(dot); });
  return unpacks && !feedsWgmma;
}

static unsigned countProducerRegisters(hw::ProducerOp op) {
  if (tile::getNumWarps(op) > 1)
    return copiesOnlyWeights(op) ? kWeightRegisters : kCopyRegisters;
  WalkResult search =
      op.walk([](tile::MakeDescriptorOp) { return WalkResult::interrupt(); });
  // The last wave's place and a neighbour's messages need as many as a map.
  bool keepsMore = op->hasAttr(hw::kIssuersAttr) &&
                   op->getParentOp()->hasAttr(hw::kProgramPartsAttr);
  return search.wasInterrupted() || keepsMore ? kEncodingRegisters
                                              : kTmaRegisters;
}

RegisterSplit splitRegisters(Operation *kernel, unsigned programs) {
  unsigned kept = kTmaRegisters;
  for (auto producer : kernel->getRegion(0).getOps<hw::ProducerOp>())
    kept = countProducerRegisters(producer);
  unsigned consumers = tile::getNumWarps(kernel);
  unsigned initial =
      getLaunchRegisters(kernel, programs * (consumers + kWarpsPerGroup));
  unsigned handedOver = initial - std::min(initial, kept);
  return {initial, kept,
          roundRegisters(initial + handedOver * kWarpsPerGroup / consumers)};
}

} // namespace tegula
