//===- PlaceWaits.cpp - Wait for asynchronous dots as late as possible ----===//

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_PLACEWAITS
#include "tegula/Passes/Passes.h.inc"

/// A dot in flight keeps its buffers alive. Before another buffer is
/// filled, all but this many such dots end; those keep the tensor cores busy.
constexpr unsigned kMaxHoldingBuffers = 2;

namespace {
/// A dot that has been started and not waited for.
struct InFlight {
  /// Null once a later dot has taken it as its accumulator.
  Value result;
  /// The staged buffers that it reads, which must live until it ends.
  SmallVector<Value, 2> buffers;
  /// The rings whose newest slot it reads, and those of which it reads an
  /// older.
  SmallVector<Value, 2> newestOf, olderOf;
  /// Whether it may run on into the next iteration of its loop.
  bool mayStay = false;

  bool blocks(hw::RingReleaseOp release) const {
    return llvm::is_contained(olderOf, release.getRing()) ||
           (!release.getLagging() &&
            llvm::is_contained(newestOf, release.getRing()));
  }
};

/// Places the waits of one block. Dots end in the order in which they start.
class WaitPlacer {
public:
  /// Returns the dots that are still in flight at the end.
  SmallVector<InFlight> run(Block &block);

private:
  void visit(Operation *op);
  void visitDot(hw::AsyncDotOp dot);
  void visitRegions(Operation *op);
  void visitTerminator(Operation *op);
  void waitFor(Operation *before,
               function_ref<bool(const InFlight &)> isNeeded);
  void waitForRelease(Operation *before, hw::RingReleaseOp release);

  /// Oldest first.
  SmallVector<InFlight> queue;
  /// Releases that are to follow the wait for their slot's readers.
  SmallVector<hw::RingReleaseOp> deferred;
  DenseSet<Operation *> staying;
};
} // namespace

static InFlight describe(hw::AsyncDotOp dot, Value result) {
  InFlight entry{result};
  for (Value operand : {dot.getA(), Value(dot.getB())}) {
    if (!isa<hw::BufferType>(operand.getType()))
      continue;
    Operation *owner = hw::getOwner(operand);
    (isa<hw::RingOp>(owner) ? entry.newestOf : entry.buffers)
        .push_back(owner->getResult(0));
  }
  return entry;
}

static bool isUsedIn(Value value, Operation *op) {
  return value && llvm::any_of(value.getUsers(), [&](Operation *user) {
           return op->isAncestor(user);
         });
}

/// Waits for the youngest dot that `isNeeded`, and so for all older ones.
void WaitPlacer::waitFor(Operation *before,
                         function_ref<bool(const InFlight &)> isNeeded) {
  size_t count = queue.rend() - llvm::find_if(llvm::reverse(queue), isNeeded);
  if (!count)
    return;
  SmallVector<Value> tiles;
  SetVector<Value> buffers;
  for (InFlight &entry : MutableArrayRef(queue).take_front(count)) {
    if (entry.result)
      tiles.push_back(entry.result);
    buffers.insert_range(entry.buffers);
  }
  queue.erase(queue.begin(), queue.begin() + count);

  OpBuilder b(before);
  auto wait =
      hw::DotWaitOp::create(b, before->getLoc(), ValueRange(tiles).getTypes(),
                            tiles, buffers.getArrayRef(), queue.size());
  for (auto [tile, ready] : llvm::zip_equal(tiles, wait.getResults()))
    tile.replaceAllUsesExcept(ready, wait);

  llvm::erase_if(deferred, [&](hw::RingReleaseOp release) {
    if (llvm::any_of(queue,
                     [&](InFlight &entry) { return entry.blocks(release); }))
      return false;
    release->moveBefore(before);
    return true;
  });
}

void WaitPlacer::waitForRelease(Operation *before, hw::RingReleaseOp release) {
  waitFor(before, [&](const InFlight &entry) { return entry.blocks(release); });
}

void WaitPlacer::visitDot(hw::AsyncDotOp dot) {
  bool canChain = dot.getAcc().hasOneUse();
  waitFor(dot, [&](const InFlight &entry) {
    return entry.result == dot.getA() ||
           (!canChain && entry.result == dot.getAcc());
  });
  for (InFlight &entry : queue)
    if (entry.result == dot.getAcc())
      entry.result = nullptr;
  queue.push_back(describe(dot, dot));
  queue.back().mayStay = staying.contains(dot);
}

void WaitPlacer::visitRegions(Operation *op) {
  // A branch that starts no dot and waits for no slot, such as a step of the
  // pipeline, can run beside the dots.
  bool isQuiet = isa<scf::IfOp, tile::ReduceOp, tile::ScanOp>(op) &&
                 !op->walk([](Operation *nested) {
                      return isa<hw::AsyncDotOp, hw::RingWaitOp>(nested)
                                 ? WalkResult::interrupt()
                                 : WalkResult::advance();
                    }).wasInterrupted();
  waitFor(op, [&](const InFlight &entry) {
    return !isQuiet || isUsedIn(entry.result, op);
  });
  if (isQuiet)
    return;

  for (Region &region : op->getRegions()) {
    for (Block &block : region) {
      for (InFlight &entry : WaitPlacer().run(block)) {
        if (entry.result)
          entry.result =
              op->getResult(entry.result.use_begin()->getOperandNumber());
        entry.mayStay = false;
        queue.push_back(entry);
      }
    }
  }
}

void WaitPlacer::visitTerminator(Operation *op) {
  while (!deferred.empty())
    waitForRelease(op, deferred.back());
  waitFor(op, [](const InFlight &entry) { return !entry.mayStay; });
}

void WaitPlacer::visit(Operation *op) {
  if (auto dot = dyn_cast<hw::AsyncDotOp>(op))
    return visitDot(dot);
  if (op->getNumRegions())
    return visitRegions(op);
  if (op->hasTrait<OpTrait::IsTerminator>())
    return visitTerminator(op);

  if (auto release = dyn_cast<hw::RingReleaseOp>(op)) {
    // A conditional release is timed for the step that follows it.
    if (release.getPred())
      waitForRelease(op, release);
    else if (llvm::any_of(
                 queue, [&](InFlight &entry) { return entry.blocks(release); }))
      deferred.push_back(release);
  } else if (isa<hw::RingWaitOp>(op)) {
    for (InFlight &entry : queue)
      if (llvm::is_contained(entry.newestOf, op->getOperand(0)))
        entry.olderOf.push_back(op->getOperand(0));
  } else {
    unsigned holding = 0;
    waitFor(op, [&](const InFlight &entry) {
      holding += !entry.buffers.empty() ||
                 llvm::any_of(deferred, [&](hw::RingReleaseOp release) {
                   return entry.blocks(release);
                 });
      return llvm::is_contained(op->getOperands(), entry.result) ||
             (isa<hw::StageOp, hw::RingAcquireOp>(op) &&
              holding > kMaxHoldingBuffers);
    });
  }
}

SmallVector<InFlight> WaitPlacer::run(Block &block) {
  // The previous iteration's dots may still be running.
  for (auto dot : block.getOps<hw::AsyncDotOp>()) {
    if (!canStayInFlight(dot))
      continue;
    staying.insert(dot);
    queue.push_back(describe(dot, nullptr));
    queue.back().mayStay = true;
  }
  for (Operation &op : llvm::make_early_inc_range(block))
    visit(&op);
  return queue;
}

namespace {
struct PlaceWaits : impl::PlaceWaitsBase<PlaceWaits> {
  void runOnOperation() override { WaitPlacer().run(getOperation().front()); }
};
} // namespace
} // namespace tegula
