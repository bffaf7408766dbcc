//===- SelectMma.cpp - Choose the instruction for each dot ----------------===//

#include "tegula/Analysis/Dots.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_SELECTMMA
#include "tegula/Passes/Passes.h.inc"

/// The engine for `dot`, and why no faster one that the target has will do.
static std::pair<DotEngine, StringRef> choose(tile::DotOp dot) {
  Type element = dot.getA().getType().getElementType();
  if (element.isF32() && !dot.getTf32())
    return {DotEngine::Fma, "tensor cores lack the precision"};
  if (!tile::getTarget(dot).hasWgmma)
    return {DotEngine::Mma, ""};
  if (element.isF64())
    return {DotEngine::Mma, "wgmma has no fp64"};
  if (dot.getType().getRank() != 2)
    return {DotEngine::Mma, "wgmma has no batches"};
  if (tile::getNumWarps(dot) < kWarpsPerGroup)
    return {DotEngine::Mma, "wgmma needs 4 warps"};
  if (dot.getType().getDimSize(0) % kWgmmaRows)
    return {DotEngine::Mma, "wgmma needs rows in multiples of 64"};
  return {DotEngine::Wgmma, ""};
}

static void report(tile::DotOp dot, DotEngine engine, StringRef reason) {
  StringRef instruction = engine == DotEngine::Wgmma ? "wgmma"
                          : engine == DotEngine::Mma ? "mma.sync"
                                                     : "FMA";
  Remark note = remark(dot, "dot");
  note << "dot uses " << field("instruction", instruction);
  if (!reason.empty())
    note << ": " << field("reason", reason);
}

/// Every fp8 value is also an f16 value, so this is exact.
static void widenFp8(tile::DotOp dot) {
  OpBuilder b(dot);
  for (OpOperand *operand : {&dot.getAMutable(), &dot.getBMutable()}) {
    Type type = tile::withElementType(operand->get().getType(), b.getF16Type());
    operand->set(tile::CastOp::create(b, dot.getLoc(), type, operand->get()));
  }
}

namespace {
struct SelectMma : impl::SelectMmaBase<SelectMma> {
  void runOnOperation() override {
    getOperation().walk([](tile::DotOp dot) {
      auto [engine, reason] = choose(dot);
      dot.setEngine(engine);
      report(dot, engine, reason);
      if (tile::isFp8(dot.getA().getType().getElementType()) &&
          tile::getTarget(dot).computeCapability < 89)
        widenFp8(dot);
    });
  }
};
} // namespace
} // namespace tegula
