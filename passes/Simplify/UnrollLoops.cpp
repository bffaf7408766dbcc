//===- UnrollLoops.cpp - Unroll the loops that ask for it -----------------===//

#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Utils/Utils.h"
#include "tegula/Passes/Remarks.h"

namespace tegula {
#define GEN_PASS_DEF_UNROLLLOOPS
#include "tegula/Passes/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

static void unroll(scf::ForOp loop, uint64_t factor) {
  OpBuilder builder(loop);
  if (std::optional<APInt> trips = loop.getStaticTripCount())
    factor = trips->getLimitedValue(factor);
  if (factor <= 1)
    return;

  // Upstream counts the trips as if the bounds were in order.
  loop.setUpperBound(builder.createOrFold<arith::MaxSIOp>(
      loop.getLoc(), loop.getUpperBound(), loop.getLowerBound()));
  Location loc = loop.getLoc();
  FailureOr<UnrolledLoopInfo> unrolled = loopUnrollByFactor(loop, factor);
  if (failed(unrolled)) {
    tegula::remark(loc, "not-unrolled") << "loop not unrolled";
    return;
  }
  // The few trips that are left over would not repay a pipeline.
  if (std::optional<scf::ForOp> rest = unrolled->epilogueLoopOp)
    (*rest)->setAttr(tile::kNumStagesAttr, builder.getI32IntegerAttr(1));
}

namespace {
struct UnrollLoops : tegula::impl::UnrollLoopsBase<UnrollLoops> {
  void runOnOperation() override {
    getOperation().walk([](scf::ForOp loop) {
      if (Attribute factor = loop->removeAttr(tile::kUnrollAttr))
        unroll(loop, cast<IntegerAttr>(factor).getInt());
    });
  }
};
} // namespace
