//===- CountLoops.cpp - Count a while loop's trips before it runs ---------===//

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_COUNTLOOPS
#include "tegula/Passes/Passes.h.inc"

/// Whether scalars that the loop does not change in memory decide its exit.
static bool isCountable(scf::WhileOp loop, const Slice &exit) {
  // A loop that never ends must still do its work.
  if (matchPattern(loop.getConditionOp().getCondition(), m_Constant()) ||
      loop.walk([](Operation *op) {
            return isFence(op) ? WalkResult::interrupt()
                               : WalkResult::advance();
          })
          .wasInterrupted())
    return false;
  MemoryOrder order(loop->getParentOfType<func::FuncOp>());
  return llvm::all_of(exit.getDependencies(), [&](Operation *op) {
    return order.canRepeatAhead(op, loop) &&
           llvm::none_of(op->getResults(), [&](Value result) {
             return exit.needs(result) && isTile(result);
           });
  });
}

/// Emits a loop that makes the same trips, and does nothing but count them.
static Value countTrips(OpBuilder &b, scf::WhileOp loop, const Slice &exit,
                        Value zero, Value one) {
  IRMapping mapping;
  auto keep = [&](ValueRange values, ValueRange arguments, Value count) {
    SmallVector<Value> kept;
    for (auto [value, argument] : llvm::zip_equal(values, arguments))
      if (exit.needs(argument))
        kept.push_back(mapping.lookupOrDefault(value));
    kept.push_back(count);
    return kept;
  };
  auto copy = [&](Block &block, OpBuilder &nested, ValueRange arguments) {
    for (Value argument : block.getArguments()) {
      if (!exit.needs(argument))
        continue;
      mapping.map(argument, arguments.front());
      arguments = arguments.drop_front();
    }
    exit.clone(block, nested, mapping);
  };

  scf::ConditionOp condition = loop.getConditionOp();
  ValueRange before = loop.getBeforeArguments();
  ValueRange after = loop.getAfterArguments();
  SmallVector<Value> passed = keep(after, after, zero);
  auto counting = scf::WhileOp::create(
      b, loop.getLoc(), ValueRange(passed).getTypes(),
      keep(loop.getInits(), before, zero),
      [&](OpBuilder &nested, Location loc, ValueRange arguments) {
        copy(*loop.getBeforeBody(), nested, arguments);
        scf::ConditionOp::create(
            nested, loc, mapping.lookupOrDefault(condition.getCondition()),
            keep(condition.getArgs(), after, arguments.back()));
      },
      [&](OpBuilder &nested, Location loc, ValueRange arguments) {
        copy(*loop.getAfterBody(), nested, arguments);
        Value count = arith::AddIOp::create(nested, loc, arguments.back(), one);
        scf::YieldOp::create(
            nested, loc, keep(loop.getYieldOp().getResults(), before, count));
      });
  return counting.getResults().back();
}

/// Copies a block of the loop, and returns the values that it passes on.
static SmallVector<Value> copyBlock(OpBuilder &b, Block &block,
                                    ValueRange arguments) {
  IRMapping mapping;
  mapping.map(block.getArguments(), arguments);
  for (Operation &op : block.without_terminator())
    b.clone(op, mapping);
  Operation *end = block.getTerminator();
  return llvm::map_to_vector(
      end->getOperands().drop_front(isa<scf::ConditionOp>(end)),
      [&](Value value) { return mapping.lookupOrDefault(value); });
}

/// Whether some load in `loop` gives each thread a whole vector.
static bool loadsVectors(scf::WhileOp loop) {
  int64_t least =
      int64_t{kMaxVectorBytes} * kWarpSize * tile::getNumWarps(loop);
  WalkResult search = loop.walk([&](Operation *op) {
    if (!isa<tile::LoadOp, tile::DescriptorLoadOp>(op))
      return WalkResult::advance();
    auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
    return type && type.getNumElements() * getElementBytes(type) >= least
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  return search.wasInterrupted();
}

/// Whether running loads ahead repays a second pass over the exit's conditions.
/// If those wait for memory themselves, only a dot's time does.
static bool gainsFromCounting(scf::WhileOp loop, const Slice &exit) {
  return hasDot(loop) ||
         (loadsVectors(loop) &&
          llvm::none_of(exit.getDependencies(), llvm::IsaPred<tile::LoadOp>));
}

static void count(scf::WhileOp loop) {
  Slice exit(loop.getConditionOp().getCondition(), loop);
  if (!gainsFromCounting(loop, exit) || !isCountable(loop, exit))
    return;

  IRRewriter b(loop);
  Location loc = loop.getLoc();
  Value zero = arith::ConstantIntOp::create(b, loc, 0, /*width=*/64);
  Value one = arith::ConstantIntOp::create(b, loc, 1, /*width=*/64);
  auto counted = scf::ForOp::create(
      b, loc, zero, countTrips(b, loop, exit, zero, one), one, loop.getInits(),
      [&](OpBuilder &nested, Location, Value, ValueRange carried) {
        SmallVector<Value> passed =
            copyBlock(nested, *loop.getBeforeBody(), carried);
        scf::YieldOp::create(nested, loc,
                             copyBlock(nested, *loop.getAfterBody(), passed));
      });
  b.replaceOp(loop, copyBlock(b, *loop.getBeforeBody(), counted.getResults()));
}

namespace {
struct CountLoops : impl::CountLoopsBase<CountLoops> {
  void runOnOperation() override { getOperation().walk(count); }
};
} // namespace
} // namespace tegula
