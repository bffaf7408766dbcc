//===- Dots.cpp - Questions about dots that several passes ask ------------===//

#include "tegula/Analysis/Dots.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace tegula {

LogicalResult verifyEnginesChosen(func::FuncOp kernel) {
  WalkResult search = kernel.walk([](tile::DotOp dot) -> WalkResult {
    if (!dot.getEngine())
      return dot.emitOpError("has no engine; select-mma must run first");
    return WalkResult::advance();
  });
  return failure(search.wasInterrupted());
}

DotEngine getEngine(tile::DotOp dot) { return dot.getEngineAttr().getValue(); }

bool feedsDot(Operation *op) {
  SetVector<Value> reached;
  reached.insert_range(op->getResults());
  for (size_t next = 0; next < reached.size(); ++next) {
    for (OpOperand &use : reached[next].getUses()) {
      Operation *user = use.getOwner(), *parent = user->getParentOp();
      bool isDot = isa<tile::DotOp, hw::AsyncDotOp>(user);
      if (isa<hw::StageOp>(user) || (isDot && use.getOperandNumber() < 2))
        return true;
      if (isa<scf::YieldOp>(user) && isa<scf::IfOp>(parent))
        reached.insert(parent->getResult(use.getOperandNumber()));
      else if (isDot || isa<hw::DotWaitOp>(user) ||
               (!user->getNumRegions() && isMemoryEffectFree(user)))
        reached.insert_range(user->getResults());
    }
  }
  return false;
}

bool hasDot(Operation *op) {
  return op
      ->walk([](Operation *nested) {
        return isa<tile::DotOp, hw::AsyncDotOp>(nested)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

bool splitsInTwo(hw::AsyncDotOp dot) {
  return dot.getType().getDimSize(0) % (int64_t{2} * kWgmmaRows) == 0;
}

bool hasTwoConsumers(func::FuncOp kernel) {
  return !kernel.getOps<hw::ProducerOp>().empty() &&
         tile::getNumWarps(kernel) == 2 * kWarpsPerGroup;
}

/// Rule 2 of canStayInFlight.
static bool readsStableOperands(hw::AsyncDotOp dot, scf::ForOp loop) {
  return llvm::all_of(ValueRange{dot.getA(), dot.getB()}, [&](Value operand) {
    if (!isa<hw::BufferType>(operand.getType()))
      return loop.isDefinedOutsideOfLoop(operand);
    Operation *owner = hw::getOwner(operand);
    return isa<hw::RingOp>(owner) || !loop->isAncestor(owner);
  });
}

bool canStayInFlight(hw::AsyncDotOp dot) {
  auto loop = dyn_cast<scf::ForOp>(dot->getParentOp());
  if (!loop)
    return false;
  // Follow the accumulator once around the loop.
  Value value = dot;
  for (bool wrapped = false; value.hasOneUse();) {
    OpOperand &use = *value.use_begin();
    if (use.getOwner()->getBlock() != loop.getBody())
      return false;
    if (isa<scf::YieldOp>(use.getOwner()) && !std::exchange(wrapped, true)) {
      value = loop.getRegionIterArg(use.getOperandNumber());
      continue;
    }
    auto next = dyn_cast<hw::AsyncDotOp>(use.getOwner());
    if (!next || &use != &next.getAccMutable() ||
        !readsStableOperands(next, loop))
      return false;
    if (next == dot)
      return true;
    value = next;
  }
  return false;
}

} // namespace tegula
