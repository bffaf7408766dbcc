//===- SkipMasks.cpp - Branch around a mask that keeps everything ---------===//

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/AffineTiles.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_SKIPMASKS
#include "tegula/Passes/Passes.h.inc"

/// With fewer elements in a thread, the test costs about what it saves.
constexpr int64_t kMinElements = 16;

static bool isCandidate(arith::SelectOp select) {
  auto loop = select->getParentOfType<scf::ForOp>();
  return loop && isTile(select.getCondition()) &&
         !tile::isSplat(select.getCondition()) &&
         !loop.isDefinedOutsideOfLoop(select.getCondition()) &&
         isa<FloatType>(getElementTypeOrSelf(select.getType())) &&
         !tile::isSplat(select.getTrueValue()) &&
         getShape(select).getNumElements() >=
             kMinElements * kWarpSize * tile::getNumWarps(select) &&
         hasDot(loop);
}

/// Computes the tiles that `mask` is made from in this block once more.
static Value copyMask(OpBuilder &b, Value mask, Block *block,
                      IRMapping &mapping) {
  Operation *op = mask.getDefiningOp();
  if (mapping.contains(mask) || !op || op->getBlock() != block || !isTile(mask))
    return mapping.lookupOrDefault(mask);
  for (Value operand : op->getOperands())
    copyMask(b, operand, block, mapping);
  return b.clone(*op, mapping)->getResult(0);
}

static void skip(arith::SelectOp select, Assumptions &assumptions) {
  ImplicitLocOpBuilder b(select.getLoc(), select);
  AffineTiles affine(b, tile::getShape(select.getType()), assumptions);
  Value keepsAll = affine.keepsAll(select.getCondition());
  if (!keepsAll)
    return;

  remark(select, "mask-skipped")
      << "the mask is skipped in iterations in which it keeps everything";
  auto branch =
      scf::IfOp::create(b, select.getType(), keepsAll, /*withElseRegion=*/true);
  b.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(b, select.getTrueValue());
  b.setInsertionPointToEnd(branch.elseBlock());
  IRMapping mapping;
  copyMask(b, select.getCondition(), select->getBlock(), mapping);
  scf::YieldOp::create(b, b.clone(*select, mapping)->getResults());
  select.replaceAllUsesWith(branch.getResult(0));
}

namespace {
struct SkipMasks : impl::SkipMasksBase<SkipMasks> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    SmallVector<arith::SelectOp> selects;
    kernel.walk([&](arith::SelectOp select) {
      if (isCandidate(select))
        selects.push_back(select);
    });
    if (selects.empty())
      return;
    Assumptions assumptions(kernel);
    for (arith::SelectOp select : selects)
      skip(select, assumptions);
    eraseDeadOps(kernel);
  }
};
} // namespace
} // namespace tegula
