//===- Fallback.cpp - A second version for a test that fails --------------===//

#include "Fallback.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "tegula/Dialect/Tile/Tile.h"

using namespace mlir;

namespace tegula {

bool canHaveFallback(func::FuncOp kernel) {
  WalkResult search = kernel.walk([](Operation *op) {
    return isa<tile::MakeDescriptorOp>(op) || op->hasAttr(tile::kFallbackAttr)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  return !search.wasInterrupted();
}

void addFallback(OpBuilder &b, Value holds, ArrayRef<Operation *> ops) {
  auto branch =
      scf::IfOp::create(b, holds.getLoc(), holds, /*withElseRegion=*/true);
  branch->setAttr(tile::kFallbackAttr, b.getUnitAttr());

  IRMapping slow;
  b.setInsertionPoint(branch.elseYield());
  for (Operation *op : ops) {
    // The slow branch is not meant to run, so it is kept small.
    b.clone(*op, slow)->walk([&](scf::ForOp loop) {
      loop->setAttr(tile::kNumStagesAttr, b.getI32IntegerAttr(1));
      loop->removeAttr(tile::kWarpSpecializeAttr);
    });
    op->moveBefore(branch.thenYield());
  }
}

} // namespace tegula
