//===- GatherLoads.cpp - The loads of unrolled trips go first -------------===//

#include "GatherLoads.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "tegula/Analysis/Loads.h"

using namespace mlir;

namespace tegula {

/// The conditions under which `load` runs in a trip of `loop`. None if it
/// stands in an `else`.
static std::optional<SmallVector<Value>> findConditions(Operation *load,
                                                        scf::ForOp loop) {
  SmallVector<Value> conditions;
  for (Operation *op = load; op->getParentOp() != loop;
       op = op->getParentOp()) {
    auto branch = dyn_cast<scf::IfOp>(op->getParentOp());
    if (!branch || op->getBlock() != branch.thenBlock())
      return std::nullopt;
    conditions.push_back(branch.getCondition());
  }
  return conditions;
}

/// The ops of `loop` that compute `values` and have not `moved`. None if one of
/// them must stay.
static std::optional<SetVector<Operation *>>
findSources(SmallVector<Value> values, scf::ForOp loop,
            const DenseSet<Operation *> &moved) {
  SetVector<Operation *> sources;
  while (!values.empty()) {
    Operation *op = values.pop_back_val().getDefiningOp();
    if (!op || !loop->isProperAncestor(op) || moved.contains(op) ||
        !sources.insert(op))
      continue;
    // A hint may hold only where its branch is taken.
    if (!isMemoryEffectFree(op) || op->getNumRegions() ||
        (isa<tile::HintOp, tile::InlineAsmOp>(op) && op->getParentOp() != loop))
      return std::nullopt;
    llvm::append_range(values, op->getOperands());
  }
  return topologicalSort(sources);
}

void gatherLoads(scf::ForOp loop, const MemoryOrder &order) {
  SmallVector<tile::LoadOp> loads;
  loop.walk([&](tile::LoadOp load) {
    if (order.canPrefetch(load, loop))
      loads.push_back(load);
  });

  DenseSet<Operation *> moved;
  Operation *last = nullptr;
  auto append = [&](Operation *op) {
    if (last)
      op->moveAfter(last);
    else if (op != &loop.getBody()->front())
      op->moveBefore(&loop.getBody()->front());
    last = op;
  };
  // Each round takes the loads whose addresses need only the rounds before.
  SmallVector<Operation *> round;
  do {
    round.clear();
    llvm::erase_if(loads, [&](tile::LoadOp load) {
      std::optional<SmallVector<Value>> conditions = findConditions(load, loop);
      if (!conditions)
        return true;
      SmallVector<Value> operands = *conditions;
      llvm::append_range(operands, load->getOperands());
      auto sources = findSources(operands, loop, moved);
      if (!sources)
        return false;
      llvm::for_each(*sources, append);
      moved.insert_range(*sources);
      append(load);
      for (Value condition : *conditions)
        restrictTo(load, condition);
      round.push_back(load);
      return true;
    });
    moved.insert_range(round);
  } while (!round.empty());
}

} // namespace tegula
