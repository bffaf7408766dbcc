//===- SpecializeWarps.cpp - Fill rings from warps of their own -----------===//

#include "RingFilling.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_SPECIALIZEWARPS
#include "tegula/Passes/Passes.h.inc"

namespace {
struct SpecializeWarps : impl::SpecializeWarpsBase<SpecializeWarps> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    OpBuilder b(kernel);
    SmallVector<Operation *> filling;
    // One thread can drive TMA, but cp.async needs many.
    unsigned warps = 1;
    for (auto ring : kernel.getOps<hw::RingOp>()) {
      if (ring.getSignalled())
        b.setInsertionPointAfter(ring);
      if (!ring->removeAttr(hw::kForProducerAttr))
        continue;
      appendFillingOps(ring, filling);
      if (!ring.getBulk())
        warps = kWarpsPerGroup;
    }
    if (filling.empty())
      return;

    auto producer = hw::ProducerOp::create(b, filling.front()->getLoc());
    producer->setAttr(tile::kNumWarpsAttr, b.getI32IntegerAttr(warps));
    b.createBlock(&producer.getRegion());
    IRMapping mapping;
    Slice(filling, kernel).clone(kernel.front(), b, mapping);
    eraseFillingOps(filling);
    eraseDeadOps(kernel);
  }
};
} // namespace
} // namespace tegula
