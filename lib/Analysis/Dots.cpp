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

bool isQuantized(Type tile) {
  Type element = getElementTypeOrSelf(tile);
  return element.isInteger() ||
         (element.isFloat() && element.getIntOrFloatBitWidth() == 8);
}

bool unpacksLhs(hw::AsyncDotOp dot) {
  if (!isa<LoopLikeOpInterface>(dot->getParentOp()) || !dot.getA().hasOneUse())
    return false;
  SetVector<Operation *> makers;
  auto addMaker = [&](Value value) {
    Operation *maker = value.getDefiningOp();
    if (maker && isa<RankedTensorType>(value.getType()) &&
        maker->getBlock() == dot->getBlock())
      makers.insert(maker);
  };
  addMaker(dot.getA());
  bool computes = false, readsWeights = false;
  for (size_t next = 0; next < makers.size(); ++next) {
    Operation *maker = makers[next];
    if (maker->getNumRegions() ||
        isa<hw::AsyncDotOp, hw::DotWaitOp, tile::DotOp>(maker))
      return false;
    if (isa<hw::FetchOp, tile::LoadOp, tile::DescriptorLoadOp>(maker)) {
      // Weights have two bits or more for each element, unlike a row's mask.
      auto type = cast<RankedTensorType>(maker->getResult(0).getType());
      readsWeights |= isQuantized(type) &&
                      type.getNumElements() * type.getElementTypeBitWidth() >=
                          2 * dot.getLhsTile().getNumElements();
    } else {
      computes |= maker->hasTrait<OpTrait::Elementwise>() ||
                  isa<tile::InlineAsmOp>(maker);
      llvm::for_each(maker->getOperands(), addMaker);
    }
  }
  return computes && readsWeights;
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
