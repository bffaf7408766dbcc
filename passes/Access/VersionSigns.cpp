//===- VersionSigns.cpp - Check at run time a sign that vectors need ------===//

#include "Fallback.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/AxisFacts.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_VERSIONSIGNS
#include "tegula/Passes/Passes.h.inc"

/// Each candidate costs one more analysis of the kernel.
constexpr unsigned kMaxCandidates = 4;

static bool isArithmetic(Operation *op) {
  return isMemoryEffectFree(op) && !op->getNumRegions();
}

/// Whether a branch can take in the rest of the block of `start`.
static bool canBranchAround(Operation *start) {
  return isArithmetic(start) && start->getNumResults() == 1 &&
         !start->getParentOfType<LoopLikeOpInterface>() &&
         !start->getBlock()->getTerminator()->getNumOperands();
}

/// The ops that make a `start` of unknown sign in `(start + tile) % n`.
static SmallVector<Operation *> findStarts(func::FuncOp kernel) {
  SetVector<Operation *> starts;
  kernel.walk([&](arith::RemSIOp remainder) {
    Value dividend = remainder.getLhs();
    while (auto hint = dividend.getDefiningOp<tile::HintOp>())
      dividend = hint.getSrc();
    auto sum = dividend.getDefiningOp<arith::AddIOp>();
    for (Value term : sum ? sum.getOperands() : ValueRange())
      if (auto splat = term.getDefiningOp<tile::SplatOp>())
        if (Operation *start = splat.getSrc().getDefiningOp();
            start && canBranchAround(start) && starts.size() < kMaxCandidates)
          starts.insert(start);
  });
  return starts.takeVector();
}

static Value isNonNegative(OpBuilder &b, Value value) {
  Value zero =
      arith::ConstantIntOp::create(b, value.getLoc(), value.getType(), 0);
  return arith::CmpIOp::create(b, value.getLoc(), arith::CmpIPredicate::sge,
                               value, zero);
}

static Operation *assumeNonNegative(Operation *start) {
  OpBuilder b(start->getNextNode());
  return tile::AssumeOp::create(b, start->getLoc(),
                                isNonNegative(b, start->getResult(0)));
}

/// How many loads in loops have no run of addresses along any axis.
static unsigned countScatteredLoads(func::FuncOp kernel) {
  AxisAnalysis analysis(kernel);
  unsigned count = 0;
  kernel.walk([&](tile::LoadOp load) {
    count +=
        load->getParentOfType<scf::ForOp>() &&
        llvm::all_of(analysis.lookUp(load.getPtr()).axes,
                     [](AxisFacts::Axis axis) { return axis.contiguity == 1; });
  });
  return count;
}

/// Versions the rest of a block, from the last load that `starts` depend on.
static void version(func::FuncOp kernel, SmallVector<Operation *> starts) {
  Block &block = *starts.back()->getBlock();
  Slice slice(starts, kernel);
  SmallVector<Operation *> original;
  for (Operation &op : block.without_terminator()) {
    original.push_back(&op);
    if (slice.contains(&op) && !isArithmetic(&op))
      original.clear();
  }
  llvm::erase_if(starts, [&](Operation *start) {
    return !llvm::is_contained(original, start);
  });
  if (starts.empty())
    return;
  OpBuilder b(block.getTerminator());
  Location loc = starts.front()->getLoc();

  IRMapping early;
  for (Operation *op : original)
    if (slice.contains(op))
      b.clone(*op, early);
  Value holds = arith::ConstantIntOp::create(b, loc, 1, /*width=*/1);
  for (Operation *start : starts)
    holds = b.createOrFold<arith::AndIOp>(
        loc, isNonNegative(b, early.lookup(start->getResult(0))), holds);
  addFallback(b, holds, original);
  llvm::for_each(starts, assumeNonNegative);
  remark(loc, "versioned")
      << "the kernel has a second, slow version for when this is "
         "negative; tl.assume can rule that out";
}

namespace {
struct VersionSigns : impl::VersionSignsBase<VersionSigns> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    SmallVector<Operation *> starts = findStarts(kernel);
    if (starts.empty() || !canHaveFallback(kernel))
      return;
    unsigned scattered = countScatteredLoads(kernel);
    if (!scattered)
      return;
    llvm::erase_if(starts, [&](Operation *start) {
      Operation *trial = assumeNonNegative(start);
      bool helps = countScatteredLoads(kernel) < scattered;
      trial->erase();
      return !helps;
    });
    if (!starts.empty())
      version(kernel, starts);
    eraseDeadOps(kernel);
  }
};
} // namespace
} // namespace tegula
