//===- InFlight.cpp - Registers that a wgmma may be writing ---------------===//

#include "InFlight.h"

#include "tegula/Dialect/Thread/Thread.h"

using namespace mlir;
using namespace tegula;

/// The value that stands for the same register after `use`, if it only passes
/// the register on.
static Value getContinuation(OpOperand &use) {
  Operation *user = use.getOwner();
  if (isa<thread::WgmmaFenceOp, thread::WgmmaWaitOp>(user))
    return user->getResult(use.getOperandNumber());
  if (auto branch = dyn_cast<BranchOpInterface>(user))
    if (auto argument =
            branch.getSuccessorBlockArgument(use.getOperandNumber()))
      return *argument;
  return nullptr;
}

static bool isHarmless(OpOperand &use) {
  if (auto wait = dyn_cast<thread::WgmmaWaitOp>(use.getOwner()))
    return wait.getPending() == 0;
  // The accumulators follow a and b.
  auto wgmma = dyn_cast<thread::WgmmaOp>(use.getOwner());
  return wgmma && use.getOperandNumber() > wgmma.getA().size();
}

sim::InFlight::InFlight(Region &body) {
  SmallVector<Value> reached, needed;
  for (auto wgmma : body.getOps<thread::WgmmaOp>())
    llvm::append_range(reached, wgmma.getResults());

  DenseMap<Value, SmallVector<Value, 2>> sources;
  while (!reached.empty()) {
    Value value = reached.pop_back_val();
    for (OpOperand &use : value.getUses()) {
      if (isHarmless(use))
        continue;
      if (Value next = getContinuation(use)) {
        auto [entry, isNew] = sources.try_emplace(next);
        entry->second.push_back(value);
        if (isNew)
          reached.push_back(next);
      } else {
        doubtful.insert(&use);
        needed.push_back(value);
      }
    }
  }
  while (!needed.empty()) {
    Value value = needed.pop_back_val();
    if (watched.insert(value).second)
      llvm::append_range(needed, sources.lookup(value));
  }
}
