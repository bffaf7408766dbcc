//===- HoistInvariants.cpp - Move invariant code out of loops -------------===//

#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_HOISTINVARIANTS
#include "tegula/Passes/Passes.h.inc"

namespace {
struct HoistInvariants : impl::HoistInvariantsBase<HoistInvariants> {
  void runOnOperation() override {
    getOperation().walk([](LoopLikeOpInterface loop) {
      if (!loop->hasAttr(tile::kNoLicmAttr))
        moveLoopInvariantCode(loop);
    });
  }
};
} // namespace
} // namespace tegula
