//===- PlanAccesses.cpp - Choose each access's axis and vector width ------===//

#include "RelaxAtomics.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "tegula/Analysis/Addresses.h"
#include "tegula/Analysis/Edges.h"
#include "tegula/Analysis/Provenance.h"
#include "tegula/Dialect/Hw/HwDialect.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

namespace tegula {
#define GEN_PASS_DEF_PLANACCESSES
#include "tegula/Passes/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

static constexpr StringLiteral kContiguity = "contiguity";

namespace {
struct Plan {
  unsigned axis = 0;
  int64_t width = 1;
  /// Why the width is not the hardware's greatest; empty if it is.
  StringRef limit;
};
} // namespace

static Plan planAlong(unsigned axis, const AxisFacts &ptr,
                      const std::optional<AxisFacts> &mask) {
  constexpr int64_t widestBytes = 16;
  int64_t elementBytes = ptr.getStep();
  Plan plan{axis, widestBytes / elementBytes, ""};
  auto limitTo = [&](int64_t width, StringRef reason) {
    if (width < plan.width)
      plan = {axis, width, reason};
  };
  const AxisFacts::Axis &facts = ptr.axes[axis];
  limitTo(AxisFacts::getPowerOfTwoFactor(ptr.getExtent(axis)), "the extent");
  limitTo(facts.contiguity, kContiguity);
  limitTo(std::max<int64_t>(facts.divisibility / elementBytes, 1), "alignment");
  if (mask)
    limitTo(mask->axes[axis].constancy, "the mask");
  return plan;
}

static Plan plan(tile::AccessOpInterface access, AddressAnalysis &addresses) {
  AxisFacts ptr = addresses.getRuns(access.getPtr());
  std::optional<AxisFacts> mask;
  if (access.getMask())
    mask = addresses.getRuns(access.getMask());

  // Where no vector is possible, neighbouring lanes should still share sectors.
  auto rank = [&](const Plan &plan) {
    const AxisFacts::Axis &facts = ptr.axes[plan.axis];
    return std::tuple(plan.width, facts.contiguity,
                      -addresses.getLeastStep(access.getPtr(), plan.axis));
  };
  Plan best = planAlong(0, ptr, mask);
  for (unsigned axis = 1; axis < ptr.axes.size(); ++axis) {
    Plan candidate = planAlong(axis, ptr, mask);
    if (rank(candidate) >= rank(best))
      best = candidate;
  }
  return best;
}

/// Notes if `cp.async` could copy wider vectors than the mask allows a load.
static void markCopyWidth(tile::LoadOp load, const Plan &plan,
                          AddressAnalysis &addresses) {
  if (!load.getMask() || !load->getParentOfType<LoopLikeOpInterface>() ||
      tile::checksBounds(load))
    return;
  int64_t width =
      planAlong(plan.axis, addresses.getRuns(load.getPtr()), std::nullopt)
          .width;
  if (width > plan.width &&
      changesOnlyAtEdges(load.getMask(), plan.axis, width, addresses))
    load->setAttr(hw::kCopyWidthAttr,
                  Builder(load).getI32IntegerAttr(static_cast<int32_t>(width)));
}

/// Whether `ptr` depends on a remainder that lost its runs only because nothing
/// proves the dividend's sign. Users can fix that, but would not guess it.
static bool hingesOnSign(Value ptr, AddressAnalysis &addresses) {
  llvm::SetVector<Value> inputs;
  inputs.insert(ptr);
  for (size_t next = 0; next < inputs.size(); ++next) {
    Operation *op = inputs[next].getDefiningOp();
    if (!op || !isPure(op) || !isa<RankedTensorType>(inputs[next].getType()))
      continue;
    inputs.insert_range(op->getOperands());
    if (!isa<arith::RemSIOp>(op))
      continue;
    AxisFacts dividend = addresses.getRuns(op->getOperand(0));
    auto hasRuns = [&](unsigned d) { return dividend.getAlignedRun(d) > 1; };
    if (!dividend.isNonNegative() &&
        addresses.getRuns(op->getOperand(1)).getDivisibility() > 1 &&
        llvm::any_of(llvm::seq(dividend.axes.size()), hasRuns))
      return true;
  }
  return false;
}

static void report(tile::AccessOpInterface access, const Plan &plan,
                   AddressAnalysis &addresses) {
  Type pointee = tile::getPointeeType(access.getPtr().getType());
  if (!isa<RankedTensorType>(pointee))
    return;
  int64_t bytes = plan.width * tile::getElementBitWidth(pointee) / 8;
  Remark note = tegula::remark(access, "access-width");
  note << field("access", access->getName().stripDialect()) << ": "
       << field("bytes", bytes) << "-byte accesses along axis "
       << field("axis", plan.axis);
  if (!plan.limit.empty())
    note << ", limited by " << field("limit", plan.limit);
  if (plan.limit == kContiguity && hingesOnSign(access.getPtr(), addresses))
    note.with("cause", "sign")
        << " (the left side of a % may be negative; tl.assume can rule that "
           "out)";
}

/// Erases `root`, and the ops that computed nothing but its operands.
static void eraseWithInputs(Operation *root) {
  llvm::SetVector<Operation *> dead;
  dead.insert(root);
  while (!dead.empty()) {
    Operation *op = dead.pop_back_val();
    llvm::SetVector<Operation *> inputs;
    for (Value operand : op->getOperands())
      if (Operation *input = operand.getDefiningOp())
        inputs.insert(input);
    op->erase();
    for (Operation *input : inputs)
      if (isOpTriviallyDead(input))
        dead.insert(input);
  }
}

/// Returns whether there were any.
static bool erasePromises(func::FuncOp kernel) {
  bool found = false;
  kernel.walk([&](tile::HintOp hint) {
    found = true;
    hint.replaceAllUsesWith(hint.getSrc());
    hint.erase();
  });
  kernel.walk([&](tile::AssumeOp assume) {
    found = true;
    eraseWithInputs(assume);
  });
  return found;
}

/// Marks the accesses whose width the simulator must check, because it does not
/// follow without the hints. A false alignment needs no mark: it shows as a
/// misaligned access.
static void markPromisedAccesses(func::FuncOp kernel) {
  AddressAnalysis proven;
  kernel.walk([&](tile::AccessOpInterface access) {
    int64_t width = *access.getVectorWidth();
    auto along = [&](Value tile) {
      return proven.getRuns(tile).axes[*access.getVectorAxis()];
    };
    if (width > 1 &&
        (along(access.getPtr()).contiguity < width ||
         (access.getMask() && along(access.getMask()).constancy < width)))
      access->setAttr(hw::kPromisedAttr, UnitAttr::get(kernel.getContext()));
  });
}

static void markWrittenParameters(func::FuncOp kernel) {
  Provenance provenance(kernel);
  for (unsigned index : llvm::seq(kernel.getNumArguments()))
    if (provenance.mayBeWritten(index))
      kernel.setArgAttr(index, tile::kWrittenAttr,
                        UnitAttr::get(kernel.getContext()));
  if (provenance.mayWriteUntraced())
    kernel->setAttr(tile::kWritesUntracedAttr,
                    UnitAttr::get(kernel.getContext()));
}

namespace {
struct PlanAccesses : tegula::impl::PlanAccessesBase<PlanAccesses> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    AddressAnalysis addresses;
    kernel.walk([&](tile::AccessOpInterface access) {
      Plan chosen = plan(access, addresses);
      access.setVectorAxis(chosen.axis);
      access.setVectorWidth(chosen.width);
      report(access, chosen, addresses);
      if (auto load = dyn_cast<tile::LoadOp>(*access))
        markCopyWidth(load, chosen, addresses);
    });
    if (erasePromises(kernel) &&
        kernel->getParentOp()->hasAttr(hw::kSimulatedAttr))
      markPromisedAccesses(kernel);
    markWrittenParameters(kernel);
    dropBlindAcquires(kernel);
  }
};
} // namespace
