//===- Expander.cpp - Writing a loop's schedule out -----------------------===//
//
// A step that leads by n runs for the first n iterations in a prologue, and in
// each iteration for the n-th after it. It has its own copies of the values
// that the loop carries for it, its *cursor*. What it loads into registers
// waits in a queue, which the loop carries too.
//
// Steps that lag are left out of a peeled first iteration, and run once more
// after the last. The loop carries their operands.
//
//===----------------------------------------------------------------------===//

#include "LoopSchedule.h"
#include "RingFilling.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "tegula/Analysis/Loads.h"

using namespace mlir;

namespace tegula {

using Predicate = arith::CmpIPredicate;

//===----------------------------------------------------------------------===//
// Steps that lead
//===----------------------------------------------------------------------===//

namespace {
struct Leader {
  const Step &step;
  Slice slice;
  /// Where the cursor's values are among those that the loop carries.
  SmallVector<unsigned> positions;
  SmallVector<Value> cursor;
  /// What it has loaded for this iteration, the next, and so on.
  SmallVector<Value> queue;
  /// Where the loop carries the cursor, which the queue follows.
  unsigned firstCarried = 0;
};

class LeadExpander {
public:
  explicit LeadExpander(const LoopSchedule &schedule);
  /// Returns the loop, which it has rebuilt.
  scf::ForOp run();

private:
  Value emitExists(Value index, Value ahead, Value &reach);
  void emitStep(Leader &leader, Value index, Value ahead, unsigned inQueues);
  void emitPrologue(Leader &leader);
  void carryState();
  Value constant(int64_t value) {
    return arith::ConstantIntOp::create(b, loop.getStep().getType(), value);
  }

  const LoopSchedule &schedule;
  scf::ForOp loop;
  ImplicitLocOpBuilder b;
  SmallVector<Leader, 0> leaders;
};
} // namespace

LeadExpander::LeadExpander(const LoopSchedule &schedule)
    : schedule(schedule), loop(schedule.loop), b(loop.getLoc(), loop) {
  for (const Step &step : schedule.steps) {
    if (step.lead <= 0)
      continue;
    Leader leader{step, schedule.getSlice(step)};
    for (auto [position, carried] : llvm::enumerate(loop.getRegionIterArgs())) {
      if (!leader.slice.needs(carried))
        continue;
      leader.positions.push_back(position);
      leader.cursor.push_back(loop.getInitArgs()[position]);
    }
    leaders.push_back(std::move(leader));
  }
}

/// Whether the loop has an iteration `ahead` after `index`. The distances are
/// unsigned, since an index past the end could wrap back into range.
Value LeadExpander::emitExists(Value index, Value ahead, Value &reach) {
  auto compare = [&](Predicate predicate, Value lhs, Value rhs) {
    return b.createOrFold<arith::CmpIOp>(predicate, lhs, rhs);
  };
  SmallVector<Value, 2> product;
  b.createOrFold<arith::MulUIExtendedOp>(product, loop.getStep(), ahead);
  reach = product[0];
  Value end = loop.getUpperBound();
  Value isShort = compare(Predicate::eq, product[1], constant(0));
  Value exists = b.createOrFold<arith::AndIOp>(
      compare(Predicate::ugt, b.createOrFold<arith::SubIOp>(end, index), reach),
      isShort);
  if (index == loop.getInductionVar())
    return exists;
  return b.createOrFold<arith::AndIOp>(exists,
                                       compare(Predicate::slt, index, end));
}

/// Waits count groups, so every step commits one, even if it is empty. And a
/// barrier for the acquire serves the whole iteration if it is unconditional.
static void hoistCountedRings(scf::IfOp branch) {
  Operation *last = branch;
  branch.walk([&](Operation *op) {
    if (!isa<hw::RingAcquireOp, hw::RingCommitOp>(op) ||
        op->getOperand(0).getDefiningOp<hw::RingOp>().getSignalled())
      return;
    if (isa<hw::RingAcquireOp>(op))
      return op->moveBefore(branch);
    op->moveAfter(std::exchange(last, op));
  });
}

/// Whether a step can do without a branch, which would keep ptxas from mixing
/// it with the loop's other work, and could wait for a load to arrive.
static bool canPredicate(const Leader &leader) {
  return llvm::none_of(leader.slice.getDependencies(),
                       [](Operation *op) { return op->getNumRegions(); }) &&
         llvm::none_of(leader.step.ops, [](Operation *op) {
           auto commit = dyn_cast<hw::RingCommitOp>(op);
           return commit && commit.getRingOp().getSignalled();
         });
}

/// Runs a step for the iteration `ahead` after `index`, whose values are at
/// `inQueues` in the other steps' queues, and moves its cursor on.
void LeadExpander::emitStep(Leader &leader, Value index, Value ahead,
                            unsigned inQueues) {
  Value reach, exists = emitExists(index, ahead, reach);
  IRMapping mapping;
  for (Leader &other : leaders)
    if (other.step.lead > leader.step.lead && inQueues < other.queue.size())
      mapping.map(other.step.getLoaded(), other.queue[inQueues]);
  for (auto [position, value] : llvm::zip(leader.positions, leader.cursor))
    mapping.map(loop.getRegionIterArg(position), value);
  auto copySlice = [&] {
    mapping.map(loop.getInductionVar(),
                b.createOrFold<arith::AddIOp>(index, reach));
    leader.slice.clone(*loop.getBody(), b, mapping);
    return llvm::map_to_vector(leader.positions, [&](unsigned position) {
      return mapping.lookupOrDefault(loop.getYieldedValues()[position]);
    });
  };

  if (canPredicate(leader)) {
    leader.cursor = copySlice();
    for (Operation *op : llvm::concat<Operation *const>(
             leader.slice.getDependencies(), leader.step.ops)) {
      if (isa<tile::LoadOp>(op))
        restrictTo(cast<tile::LoadOp>(mapping.lookup(op)), exists);
      else if (auto copy = dyn_cast<hw::CopyOp>(mapping.lookup(op)))
        copy.getPredMutable().assign(exists);
    }
    if (Value loaded = leader.step.getLoaded())
      leader.queue.push_back(mapping.lookup(loaded));
    return;
  }

  auto branch = scf::IfOp::create(b, ValueRange(leader.cursor).getTypes(),
                                  exists, /*addThenBlock=*/true,
                                  /*addElseBlock=*/true);
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(branch.thenBlock());
    scf::YieldOp::create(b, copySlice());
    b.setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(b, leader.cursor);
  }
  hoistCountedRings(branch);
  leader.cursor = branch.getResults();
}

void LeadExpander::emitPrologue(Leader &leader) {
  Value start = loop.getLowerBound();
  bool usesQueues = leader.step.getLoaded() ||
                    llvm::any_of(leaders, [&](const Leader &other) {
                      return other.step.getLoaded() &&
                             leader.slice.needs(other.step.getLoaded());
                    });
  if (usesQueues) {
    for (int ahead = 0; ahead < leader.step.lead; ++ahead)
      emitStep(leader, start, constant(ahead), ahead);
    return;
  }

  Value zero = constant(0), one = constant(1);
  auto prologue = scf::ForOp::create(
      b, zero, constant(leader.step.lead), one, leader.cursor,
      [&](OpBuilder &, Location, Value ahead, ValueRange cursor) {
        leader.cursor = cursor;
        emitStep(leader, start, ahead, /*inQueues=*/0);
        scf::YieldOp::create(b, leader.cursor);
      });
  leader.cursor = prologue.getResults();
}

/// Has the loop carry each cursor and queue, for now unchanged.
void LeadExpander::carryState() {
  SmallVector<Value> inits;
  for (Leader &leader : leaders) {
    leader.firstCarried = loop.getNumRegionIterArgs() + inits.size();
    inits.append(leader.cursor);
    inits.append(leader.queue);
  }
  if (inits.empty())
    return;
  IRRewriter rewriter(loop);
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, inits, /*replaceInitOperandUsesInLoop=*/false,
      [](OpBuilder &, Location, ArrayRef<BlockArgument> added) {
        return SmallVector<Value>(added);
      }));
  for (Leader &leader : leaders) {
    unsigned next = leader.firstCarried;
    for (Value &value : llvm::concat<Value>(leader.cursor, leader.queue))
      value = loop.getRegionIterArg(next++);
  }
}

/// The commits of one step become one group each, and all must land.
static void setPendingGroups(const Step &step) {
  SmallVector<hw::RingOp> counted;
  for (Operation *op : step.ops)
    if (auto commit = dyn_cast<hw::RingCommitOp>(op))
      if (!commit.getRingOp().getSignalled())
        counted.push_back(commit.getRingOp());
  for (hw::RingOp ring : counted)
    for (Operation *user : ring->getUsers())
      if (auto wait = dyn_cast<hw::RingWaitOp>(user))
        wait.setPending((step.lead - 1) * counted.size());
}

scf::ForOp LeadExpander::run() {
  // A step's queue must be full before the steps that read it begin.
  auto byLead = llvm::to_vector(llvm::make_pointer_range(leaders));
  llvm::sort(byLead, [](const Leader *x, const Leader *y) {
    return std::pair(-x->step.lead, x) < std::pair(-y->step.lead, y);
  });
  for (Leader *leader : byLead)
    emitPrologue(*leader);
  carryState();

  // A place that moves itself stands for the next op that does not.
  DenseSet<Operation *> moving;
  for (const Step &step : schedule.steps)
    if (step.lead <= 0)
      moving.insert_range(step.ops);
  auto places = llvm::map_to_vector(schedule.steps, [&](const Step &step) {
    Operation *place = step.place;
    while (moving.contains(place))
      place = place->getNextNode();
    return place;
  });
  Leader *next = leaders.begin();
  for (auto [step, place] : llvm::zip_equal(schedule.steps, places)) {
    b.setInsertionPoint(place);
    if (step.lead > 0)
      emitStep(*next++, loop.getInductionVar(), constant(step.lead), step.lead);
    else
      for (Operation *op : step.ops)
        op->moveBefore(place);
  }

  Operation *yield = loop.getBody()->getTerminator();
  for (Leader &leader : leaders) {
    setPendingGroups(leader.step);
    if (Value loaded = leader.step.getLoaded()) {
      loaded.replaceAllUsesWith(leader.queue.front());
      llvm::append_range(leader.cursor, llvm::drop_begin(leader.queue));
    }
    yield->setOperands(leader.firstCarried, leader.cursor.size(),
                       leader.cursor);
  }
  for (Leader &leader : leaders)
    eraseFillingOps(leader.step.ops);
  return loop;
}

//===----------------------------------------------------------------------===//
// Steps that lag
//===----------------------------------------------------------------------===//

namespace {
/// The lagging ops already stand at their places, before their operands.
class LagExpander {
public:
  LagExpander(scf::ForOp loop, SetVector<Operation *> lagging);
  void run();

private:
  /// What is carried from one iteration to the next: the loop's own values,
  /// less those that lagging ops have yet to compute, and then `crossing`.
  using State = SmallVector<Value>;

  bool lags(Value value) const {
    return lagging.contains(value.getDefiningOp());
  }
  IRMapping unpack(ValueRange state, IRMapping &present);
  void emitLagging(OpBuilder &b, Operation *op, IRMapping &previous,
                   IRMapping &present);
  State emitIteration(OpBuilder &b, IRMapping &present, IRMapping *previous);
  SmallVector<Value> emitAll(OpBuilder &b);

  scf::ForOp loop;
  SetVector<Operation *> lagging;
  /// The operands that lagging ops take from their own iteration.
  SetVector<Value> crossing;
};
} // namespace

LagExpander::LagExpander(scf::ForOp loop, SetVector<Operation *> ops)
    : loop(loop), lagging(std::move(ops)) {
  for (Operation *op : lagging)
    for (Value operand : op->getOperands())
      if (!lags(operand) && !loop.isDefinedOutsideOfLoop(operand))
        crossing.insert(operand);
}

/// Gives `present` the carried values. Returns those of the iteration before.
IRMapping LagExpander::unpack(ValueRange state, IRMapping &present) {
  for (auto [carried, yielded] :
       llvm::zip_equal(loop.getRegionIterArgs(), loop.getYieldedValues())) {
    if (lags(yielded))
      continue;
    present.map(carried, state.front());
    state = state.drop_front();
  }
  IRMapping previous;
  previous.map(crossing.getArrayRef(), state);
  return previous;
}

void LagExpander::emitLagging(OpBuilder &b, Operation *op, IRMapping &previous,
                              IRMapping &present) {
  b.clone(*op, previous);
  for (OpOperand &use : op->getUses())
    if (isa<scf::YieldOp>(use.getOwner()))
      present.map(loop.getRegionIterArg(use.getOperandNumber()),
                  previous.lookup(use.get()));
}

LagExpander::State LagExpander::emitIteration(OpBuilder &b, IRMapping &present,
                                              IRMapping *previous) {
  for (Operation &op : loop.getBody()->without_terminator()) {
    if (!lagging.contains(&op))
      b.clone(op, present);
    else if (previous)
      emitLagging(b, &op, *previous, present);
  }
  State next;
  for (Value yielded : loop.getYieldedValues())
    if (!lags(yielded))
      next.push_back(present.lookupOrDefault(yielded));
  for (Value operand : crossing)
    next.push_back(present.lookup(operand));
  return next;
}

/// Emits all the iterations of a loop that has some, and returns its results.
SmallVector<Value> LagExpander::emitAll(OpBuilder &b) {
  Location loc = loop.getLoc();
  Value start = loop.getLowerBound(), end = loop.getUpperBound();
  IRMapping first;
  first.map(loop.getInductionVar(), start);
  first.map(loop.getRegionIterArgs(), loop.getInitArgs());
  State inits = emitIteration(b, first, nullptr);

  // Not start + step, which could wrap.
  Value length = arith::SubIOp::create(b, loc, end, start);
  Value second = arith::AddIOp::create(
      b, loc, start, arith::MinUIOp::create(b, loc, loop.getStep(), length));
  auto rest = scf::ForOp::create(
      b, loc, second, end, loop.getStep(), inits,
      [&](OpBuilder &nested, Location, Value index, ValueRange state) {
        IRMapping present, previous = unpack(state, present);
        present.map(loop.getInductionVar(), index);
        scf::YieldOp::create(nested, loc,
                             emitIteration(nested, present, &previous));
      });

  IRMapping after, last = unpack(rest.getResults(), after);
  for (Operation *op : lagging)
    emitLagging(b, op, last, after);
  return llvm::map_to_vector(loop.getRegionIterArgs(), [&](Value carried) {
    return after.lookup(carried);
  });
}

void LagExpander::run() {
  IRRewriter b(loop);
  Location loc = loop.getLoc();
  Value runs = arith::CmpIOp::create(
      b, loc, Predicate::slt, loop.getLowerBound(), loop.getUpperBound());
  auto branch = scf::IfOp::create(
      b, loc, runs,
      [&](OpBuilder &nested, Location) {
        scf::YieldOp::create(nested, loc, emitAll(nested));
      },
      [&](OpBuilder &nested, Location) {
        scf::YieldOp::create(nested, loc, loop.getInitArgs());
      });
  loop.getBody()->dropAllReferences();
  b.replaceOp(loop, branch);
}

void expand(const LoopSchedule &schedule) {
  SetVector<Operation *> lagging;
  for (const Step &step : schedule.steps)
    if (step.lead < 0)
      lagging.insert_range(step.ops);
  scf::ForOp loop = LeadExpander(schedule).run();
  if (schedule.takesTurns)
    insertTurn(loop);
  if (!lagging.empty())
    LagExpander(loop, std::move(lagging)).run();
}

} // namespace tegula
