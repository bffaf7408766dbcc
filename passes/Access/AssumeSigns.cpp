//===- AssumeSigns.cpp - Divide without signs where the launch allows -----===//

#include "Divisions.h"
#include "tegula/Analysis/Assumptions.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_ASSUMESIGNS
#include "tegula/Passes/Passes.h.inc"

/// A step of the check takes the launch a few nanoseconds.
constexpr size_t kMaxCost = 192;

static bool hasRuns(const AxisFacts &facts) {
  return llvm::any_of(llvm::seq(facts.axes.size()), [&](unsigned axis) {
    return facts.getAlignedRun(axis) > 1;
  });
}

/// Returns whether the operands of `division` can be taken as not negative.
static bool assumeOperands(Operation *division, unsigned group,
                           Assumptions &assumptions) {
  SmallVector<Value, 2> unproved;
  for (Value operand : division->getOperands())
    if (!assumptions.getFacts().lookUp(operand).isNonNegative())
      unproved.push_back(operand);
  if (unproved.empty())
    return true;

  // A wrong guess costs a second compilation, which only vectors are worth.
  bool keepsRuns =
      hasRuns(assumptions.getFacts().lookUp(division->getOperand(0)));
  auto isWorthAssuming = [&](Value operand) {
    return assumptions.canCheck(operand) &&
           (keepsRuns || !assumptions.involvesNegatives(operand));
  };
  if (isRefuted(division, group) || assumptions.getCost() > kMaxCost ||
      !llvm::all_of(unproved, isWorthAssuming))
    return false;
  for (Value operand : unproved)
    assumptions.require(group, operand, 0);
  return true;
}

namespace {
struct AssumeSigns : impl::AssumeSignsBase<AssumeSigns> {
  void runOnOperation() override {
    SmallVector<Operation *> divisions;
    getOperation().walk([&](Operation *op) {
      if (isa<arith::DivSIOp, arith::RemSIOp>(op) &&
          isa<RankedTensorType>(op->getResult(0).getType()))
        divisions.push_back(op);
    });
    if (divisions.empty())
      return;

    Assumptions assumptions(getOperation());
    SmallVector<Operation *> unsignedOnes;
    for (auto [number, division] : llvm::enumerate(divisions)) {
      unsigned group =
          kFirstSignGroup + number % (kIntervalGroups - kFirstSignGroup);
      if (assumeOperands(division, group, assumptions))
        unsignedOnes.push_back(division);
    }
    assumptions.save();

    llvm::for_each(unsignedOnes, makeUnsigned);
  }
};
} // namespace
} // namespace tegula
