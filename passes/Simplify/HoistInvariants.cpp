//===- HoistInvariants.cpp - Move invariant code out of loops -------------===//

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"
#include "tegula/Analysis/Loads.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Layout/Layout.h"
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

/// Whether nothing in `loop` could change, or make visible, what a load reads.
static bool onlyReads(scf::ForOp loop) {
  WalkResult search = loop.walk([](Operation *op) {
    auto load = dyn_cast<tile::LoadOp>(op);
    bool isHarmless =
        load ? !load.getIsVolatile() && load.getCache() != tile::LoadCache::Cv
             : isa<tile::DescriptorLoadOp>(op) ||
                   op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() ||
                   isMemoryEffectFree(op);
    return isHarmless ? WalkResult::advance() : WalkResult::interrupt();
  });
  return !search.wasInterrupted();
}

/// Moves `load` before its loop, and masks it in case that never runs.
static void hoist(tile::LoadOp load, scf::ForOp loop) {
  load->moveBefore(loop);
  OpBuilder b(load);
  Location loc = load.getLoc();
  Value runs = b.createOrFold<arith::CmpIOp>(
      loc,
      loop.getUnsignedCmp() ? arith::CmpIPredicate::ult
                            : arith::CmpIPredicate::slt,
      loop.getLowerBound(), loop.getUpperBound());
  if (!matchPattern(runs, m_One()))
    restrictTo(load, runs);
}

/// Returns whether there were any.
static bool hoistLoads(scf::ForOp loop) {
  SmallVector<tile::LoadOp> loads;
  for (auto load : loop.getOps<tile::LoadOp>())
    if (llvm::all_of(load->getOperands(), [&](Value operand) {
          return loop.isDefinedOutsideOfLoop(operand);
        }))
      loads.push_back(load);
  if (loads.empty() || !onlyReads(loop))
    return false;
  for (tile::LoadOp load : loads)
    hoist(load, loop);
  return true;
}

/// Moves the reductions just before `store` behind it, unless it needs them.
/// A large tile would else wait in registers for their barriers.
static void storeBeforeReducing(tile::StoreOp store) {
  constexpr int64_t kMinElements = 16;
  auto type = dyn_cast<RankedTensorType>(store.getValue().getType());
  if (!type || type.getNumElements() <
                   kMinElements * kWarpSize * tile::getNumWarps(store))
    return;
  DenseSet<Operation *> needed;
  auto need = [&](Operation *op) {
    op->walk([&](Operation *nested) {
      for (Value operand : nested->getOperands())
        needed.insert(operand.getDefiningOp());
    });
  };
  need(store);
  SmallVector<Operation *> others;
  size_t count = 0;
  for (Operation *op = store->getPrevNode();
       op && isMemoryEffectFree(op) &&
       !isa<scf::SCFDialect>(op->getDialect()) && !isa<tile::DotOp>(op);
       op = op->getPrevNode()) {
    if (needed.contains(op)) {
      need(op);
      continue;
    }
    others.push_back(op);
    if (isa<tile::ReduceOp>(op))
      count = others.size();
  }
  for (Operation *op : ArrayRef(others).take_front(count))
    op->moveAfter(store);
}

namespace {
struct HoistInvariants : impl::HoistInvariantsBase<HoistInvariants> {
  void runOnOperation() override {
    hoistGridWaits(getOperation());
    getOperation().walk([](LoopLikeOpInterface loop) {
      if (loop->hasAttr(tile::kNoLicmAttr))
        return;
      auto counted = dyn_cast<scf::ForOp>(loop.getOperation());
      do
        moveLoopInvariantCode(loop);
      while (counted && hoistLoads(counted));
    });
    SmallVector<tile::StoreOp> stores;
    getOperation().walk([&](tile::StoreOp store) { stores.push_back(store); });
    llvm::for_each(stores, storeBeforeReducing);
  }
};
} // namespace
} // namespace tegula
