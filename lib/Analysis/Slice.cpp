//===- Slice.cpp - The code that some ops depend on -----------------------===//

#include "tegula/Analysis/Slice.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"
#include "tegula/Dialect/Hw/HwOps.h"

using namespace mlir;

namespace tegula {

/// These are copied in part. Any other op is copied whole.
static bool isSliceable(Operation *op) {
  return isa<scf::ForOp, scf::IfOp>(op);
}

Slice::Slice(ArrayRef<Operation *> roots, Operation *scope, ValueRange given)
    : scope(scope), numRoots(roots.size()), ops(roots.begin(), roots.end()) {
  for (Operation *root : roots)
    addOperands(root);
  close(given);
}

Slice::Slice(Value value, Operation *scope) : scope(scope), numRoots(0) {
  add(value);
  close({});
}

void Slice::close(ValueRange given) {
  while (!worklist.empty())
    if (Value value = worklist.pop_back_val();
        !llvm::is_contained(given, value))
      addSources(value);
}

void Slice::add(Operation *op) {
  if (op != scope && ops.insert(op))
    addOperands(op);
}

void Slice::addOperands(Operation *op) {
  add(op->getParentOp());
  ValueRange operands = op->getOperands();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    operands = operands.take_front(loop.getNumControlOperands());
  for (Value operand : operands)
    add(operand);
  if (!isSliceable(op))
    visitUsedValuesDefinedAbove(op->getRegions(),
                                [&](OpOperand *use) { add(use->get()); });
}

void Slice::add(Value value) {
  if (scope->isAncestor(value.getParentBlock()->getParentOp()) &&
      !isa<hw::RingType>(value.getType()) && values.insert(value).second)
    worklist.push_back(value);
}

void Slice::addSources(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *op =
      argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  add(op);
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    unsigned index = cast<OpResult>(value).getResultNumber();
    add(branch.thenYield().getOperand(index));
    add(branch.elseYield().getOperand(index));
  } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
    if (value == loop.getInductionVar())
      return;
    unsigned index = argument ? argument.getArgNumber() - 1
                              : cast<OpResult>(value).getResultNumber();
    if (op != scope)
      add(loop.getResult(index));
    add(loop.getRegionIterArg(index));
    add(loop.getInitArgs()[index]);
    add(loop.getYieldedValues()[index]);
  } else if (auto whole = dyn_cast<scf::WhileOp>(op); whole && op == scope) {
    unsigned index = argument.getArgNumber();
    add(argument.getOwner() == whole.getAfterBody()
            ? whole.getConditionOp().getArgs()[index]
            : whole.getYieldOp().getOperand(index));
  }
}

void Slice::clone(Block &block, OpBuilder &builder, IRMapping &mapping) const {
  for (Operation &op : block) {
    if (!contains(&op))
      continue;
    if (isSliceable(&op))
      cloneControlFlow(&op, builder, mapping);
    else
      builder.clone(op, mapping);
  }
}

void Slice::cloneControlFlow(Operation *op, OpBuilder &builder,
                             IRMapping &mapping) const {
  auto keep = [&](ValueRange all) {
    SmallVector<Value> kept;
    for (auto [value, result] : llvm::zip_equal(all, op->getResults()))
      if (needs(result))
        kept.push_back(value);
    return kept;
  };
  auto map = [&](ArrayRef<Value> originals) {
    return llvm::map_to_vector(
        originals, [&](Value value) { return mapping.lookupOrDefault(value); });
  };
  auto cloneBody = [&](Block &body, OpBuilder &nested) {
    clone(body, nested, mapping);
    scf::YieldOp::create(nested, op->getLoc(),
                         map(keep(body.getTerminator()->getOperands())));
  };

  SmallVector<Value> results = keep(op->getResults());
  Operation *copy;
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    SmallVector<Value> bounds =
        map({loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
    copy = scf::ForOp::create(
        builder, op->getLoc(), bounds[0], bounds[1], bounds[2],
        map(keep(loop.getInitArgs())),
        [&](OpBuilder &nested, Location, Value index, ValueRange carried) {
          mapping.map(loop.getInductionVar(), index);
          mapping.map(keep(loop.getRegionIterArgs()), carried);
          cloneBody(*loop.getBody(), nested);
        },
        loop.getUnsignedCmp());
  } else {
    copy =
        scf::IfOp::create(builder, op->getLoc(), ValueRange(results).getTypes(),
                          mapping.lookupOrDefault(op->getOperand(0)),
                          /*addThenBlock=*/true,
                          /*addElseBlock=*/!op->getRegion(1).empty());
    copy->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    for (auto [from, to] :
         llvm::zip_equal(op->getRegions(), copy->getRegions())) {
      if (from.empty())
        continue;
      auto nested = OpBuilder::atBlockEnd(&to.front());
      cloneBody(from.front(), nested);
    }
  }
  mapping.map(results, copy->getResults());
}

} // namespace tegula
