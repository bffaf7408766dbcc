//===- HoistInvariants.cpp - Move invariant code out of loops -------------===//

#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_HOISTINVARIANTS
#include "tegula/Passes/Passes.h.inc"

/// Waiting sooner is always right, and only the first wait does anything.
static void hoistGridWaits(func::FuncOp kernel) {
  SmallVector<tile::GridWaitOp> waits;
  kernel.walk([&](tile::GridWaitOp wait) { waits.push_back(wait); });
  for (tile::GridWaitOp wait : waits)
    while (auto loop = wait->getParentOfType<LoopLikeOpInterface>())
      wait->moveBefore(loop);
}

namespace {
struct HoistInvariants : impl::HoistInvariantsBase<HoistInvariants> {
  void runOnOperation() override {
    hoistGridWaits(getOperation());
    getOperation().walk([](LoopLikeOpInterface loop) {
      if (!loop->hasAttr(tile::kNoLicmAttr))
        moveLoopInvariantCode(loop);
    });
  }
};
} // namespace
} // namespace tegula
