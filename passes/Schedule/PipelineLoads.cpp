//===- PipelineLoads.cpp - Fill a loop's rings some iterations ahead ------===//
//
// The ops that fill the rings, with all they depend on, are a *step*. A copy of
// the step runs ahead of the loop, with its own copies of the values that the
// loop carries for it, the *cursor*.
//
//===----------------------------------------------------------------------===//

#include "RingFilling.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_PIPELINELOADS
#include "tegula/Passes/Passes.h.inc"

namespace {
class Pipeliner {
public:
  Pipeliner(scf::ForOp loop, ArrayRef<hw::RingOp> rings,
            ArrayRef<Operation *> filling);
  void run();

private:
  SmallVector<Value> selectCursor(ValueRange carried);
  SmallVector<Value> emitStep(OpBuilder &b, Value index, Value ahead,
                              ValueRange cursor);
  void gatherWaits();
  Operation *findPlaceForStep();

  scf::ForOp loop;
  ArrayRef<Operation *> filling;
  Slice slice;
  /// The rings that count cp.async groups, in the order of their commits.
  SmallVector<hw::RingOp> counted;
  /// How many iterations the step runs ahead.
  unsigned distance;
  /// The positions of the cursor among the values that the loop carries.
  SmallVector<unsigned> positions;
};
} // namespace

Pipeliner::Pipeliner(scf::ForOp loop, ArrayRef<hw::RingOp> rings,
                     ArrayRef<Operation *> filling)
    : loop(loop), filling(filling), slice(filling, loop),
      distance(hw::RingOp(rings.front()).getSlots() - 1) {
  for (hw::RingOp ring : rings) {
    distance = std::min(distance, ring.getSlots() - 1);
    if (!ring.getSignalled())
      counted.push_back(ring);
  }
  for (auto [position, carried] : llvm::enumerate(loop.getRegionIterArgs()))
    if (slice.needs(carried))
      positions.push_back(position);
}

SmallVector<Value> Pipeliner::selectCursor(ValueRange carried) {
  return llvm::map_to_vector(
      positions, [&](unsigned position) { return carried[position]; });
}

/// Fills one slot of each ring for the iteration `ahead` after `index`, if the
/// loop has one, and returns the next cursor.
SmallVector<Value> Pipeliner::emitStep(OpBuilder &b, Value index, Value ahead,
                                       ValueRange cursor) {
  Location loc = loop.getLoc();
  // The distances are unsigned, since an index past the end could wrap back
  // into range.
  Value end = loop.getUpperBound();
  SmallVector<Value, 2> reach;
  b.createOrFold<arith::MulUIExtendedOp>(reach, loc, loop.getStep(), ahead);
  auto compare = [&](arith::CmpIPredicate predicate, Value lhs, Value rhs) {
    return b.createOrFold<arith::CmpIOp>(loc, predicate, lhs, rhs);
  };
  Value exists = b.createOrFold<arith::AndIOp>(
      loc,
      compare(arith::CmpIPredicate::ugt,
              b.createOrFold<arith::SubIOp>(loc, end, index), reach[0]),
      compare(arith::CmpIPredicate::eq, reach[1],
              arith::ConstantIntOp::create(b, loc, end.getType(), 0)));
  if (index != loop.getInductionVar())
    exists = b.createOrFold<arith::AndIOp>(
        loc, exists, compare(arith::CmpIPredicate::slt, index, end));

  auto branch = scf::IfOp::create(
      b, loc, exists,
      [&](OpBuilder &nested, Location) {
        OpBuilder::InsertionGuard guard(b);
        b.restoreInsertionPoint(nested.saveInsertionPoint());
        IRMapping mapping;
        mapping.map(loop.getInductionVar(),
                    b.createOrFold<arith::AddIOp>(loc, index, reach[0]));
        mapping.map(selectCursor(loop.getRegionIterArgs()), cursor);
        slice.clone(*loop.getBody(), b, mapping);
        SmallVector<Value> next = selectCursor(loop.getYieldedValues());
        for (Value &value : next)
          value = mapping.lookupOrDefault(value);
        scf::YieldOp::create(b, loc, next);
      },
      [&](OpBuilder &nested, Location) {
        scf::YieldOp::create(nested, loc, cursor);
      });

  // Waits count groups, so every step commits one, even if it is empty. And a
  // barrier for the acquire serves the whole iteration if it is unconditional.
  Operation *after = branch;
  for (Operation &op : llvm::make_early_inc_range(*branch.thenBlock())) {
    if (!isa<hw::RingAcquireOp, hw::RingCommitOp>(op) ||
        !llvm::is_contained(counted,
                            op.getOperand(0).getDefiningOp<hw::RingOp>()))
      continue;
    if (isa<hw::RingAcquireOp>(op)) {
      op.moveBefore(branch);
    } else {
      op.moveAfter(after);
      after = &op;
    }
  }
  return branch.getResults();
}

/// Waits for all counted rings at the top of the body, behind one barrier.
void Pipeliner::gatherWaits() {
  for (hw::RingOp ring : counted) {
    for (Operation *user : ring->getUsers()) {
      if (auto wait = dyn_cast<hw::RingWaitOp>(user)) {
        // The commits of one step become one group each, and all must land.
        wait.setPending((distance - 1) * counted.size());
        wait->moveBefore(&loop.getBody()->front());
      }
    }
  }
}

/// The op that the step goes before. The slot that it fills must have been
/// released, and it had best run while the tensor cores are busy.
Operation *Pipeliner::findPlaceForStep() {
  Operation *place = &*std::next(loop.getBody()->begin(), counted.size());
  bool isBehindDot = false;
  for (Operation &op : *loop.getBody()) {
    auto release = dyn_cast<hw::RingReleaseOp>(op);
    if ((release && release.getLagging()) ||
        (isa<hw::AsyncDotOp>(op) && !std::exchange(isBehindDot, true)))
      place = op.getNextNode();
  }
  return place;
}

void Pipeliner::run() {
  IRRewriter b(loop);
  Location loc = loop.getLoc();
  Type indexType = loop.getInductionVar().getType();
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(b, loc, indexType, value);
  };
  Value ahead = constant(distance), zero = constant(0), one = constant(1);
  auto prologue = scf::ForOp::create(
      b, loc, zero, ahead, one, selectCursor(loop.getInitArgs()),
      [&](OpBuilder &nested, Location, Value count, ValueRange cursor) {
        scf::YieldOp::create(
            nested, loc, emitStep(nested, loop.getLowerBound(), count, cursor));
      });

  gatherWaits();
  Operation *place = findPlaceForStep();
  // The body's copy of the step is made before the loop is rebuilt, from the
  // cursor's first values. Those are then swapped for the carried ones.
  b.setInsertionPoint(place);
  SmallVector<Value> next =
      emitStep(b, loop.getInductionVar(), ahead, prologue.getResults());
  eraseFillingOps(filling);
  if (!next.empty())
    (void)loop.replaceWithAdditionalYields(
        b, prologue.getResults(), /*replaceInitOperandUsesInLoop=*/true,
        [&](OpBuilder &, Location, ArrayRef<BlockArgument>) { return next; });
}

namespace {
struct PipelineLoads : impl::PipelineLoadsBase<PipelineLoads> {
  void runOnOperation() override {
    llvm::MapVector<scf::ForOp, SmallVector<hw::RingOp>> loops;
    getOperation().walk([&](hw::RingCommitOp commit) {
      auto loop = dyn_cast<scf::ForOp>(commit->getParentOp());
      if (loop && commit.getRingOp().getSlots() > 1 &&
          !loop->getParentOfType<hw::ProducerOp>())
        loops[loop].push_back(commit.getRingOp());
    });
    for (auto &[loop, rings] : loops) {
      SmallVector<Operation *> filling;
      for (hw::RingOp ring : rings)
        appendFillingOps(ring, filling);
      Pipeliner(loop, rings, filling).run();
    }
    if (!loops.empty())
      eraseDeadOps(getOperation());
  }
};
} // namespace
} // namespace tegula
