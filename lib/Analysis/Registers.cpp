//===- Registers.cpp - How warps share the register file ------------------===//

#include "tegula/Analysis/Registers.h"

#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/Hw/HwOps.h"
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

} // namespace tegula
