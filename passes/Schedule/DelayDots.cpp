//===- DelayDots.cpp - Start a chain's second dot an iteration late -------===//
//
//   for i:                            s = first(0); p = between(s)
//     s = first(i)                    for i from 1:
//     p = between(s)          =>        s = first(i); acc = second(p, i - 1)
//     acc = second(p, i)                p = between(s)
//                                     acc = second(p, last)
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_DELAYDOTS
#include "tegula/Passes/Passes.h.inc"

constexpr unsigned kConsumerWarps = 2 * kWarpsPerGroup;

/// Of a consumer's 240 registers, those that tiles may take without spills.
constexpr unsigned kMaxTileRegisters = 184;

/// Beyond this many ops on tiles of scores, as with dropout, the dots are a
/// small part of the time, and the ops' temporaries need the registers.
constexpr unsigned kMaxOpsOnScores = 32;

namespace {
/// A loop with two dots, of which the first feeds the second.
struct Chain {
  scf::ForOp loop;
  hw::AsyncDotOp first, second;
  /// The wait for the slot that `second` reads, and the views of it.
  SmallVector<Operation *> opening;
  hw::RingReleaseOp release;
  /// Where the loop carries the result of `second`.
  unsigned position = 0;
};
} // namespace

/// Finds the ring's ops around the second dot, if they serve it alone.
static bool findSlot(Chain &chain) {
  Value buffer = chain.second.getB();
  while (auto view = buffer.getDefiningOp<hw::ViewOp>()) {
    chain.opening.insert(chain.opening.begin(), view);
    buffer = view->getOperand(0);
  }
  auto wait = buffer.getDefiningOp<hw::RingWaitOp>();
  if (!wait || wait->getParentOp() != chain.loop)
    return false;
  chain.opening.insert(chain.opening.begin(), wait);

  for (Operation *user : wait.getRing().getUsers()) {
    if (user == wait || !chain.loop->isAncestor(user))
      continue;
    if (chain.release || !(chain.release = dyn_cast<hw::RingReleaseOp>(user)))
      return false;
  }
  // The producer may need a second slot before it comes to the first dot's.
  return chain.release && !chain.release.getPred() &&
         wait.getRingOp().getSlots() > 1 &&
         llvm::all_of(chain.opening,
                      [](Operation *op) { return op->hasOneUse(); });
}

/// Both dots are now in flight at once, beside what the loop carries and loads.
static bool fitsInRegisters(Chain &chain) {
  // Warpgroups that cannot share the rows each hold all of a left operand.
  if (!splitsInTwo(chain.first))
    return false;

  RankedTensorType scores = chain.first.getType();
  SmallVector<Value> live(chain.loop.getRegionIterArgs());
  live.append({chain.first, chain.first.getA(), chain.second.getA()});
  unsigned opsOnScores = 0;
  chain.loop.getBody()->walk([&](Operation *op) {
    if (isa<tile::LoadOp, hw::FetchOp>(op))
      live.push_back(op->getResult(0));
    opsOnScores +=
        op->hasTrait<OpTrait::Elementwise>() &&
        getShape(op->getResult(0)).getNumElements() >= scores.getNumElements();
  });
  int64_t bytes = 0;
  for (Value tile : llvm::make_filter_range(live, isTile))
    bytes += getShape(tile).getNumElements() * getElementBytes(tile.getType());
  return opsOnScores <= kMaxOpsOnScores &&
         bytes <= int64_t{4} * kMaxTileRegisters * kConsumerWarps * kWarpSize;
}

static std::optional<Chain> findChain(scf::ForOp loop) {
  SmallVector<hw::AsyncDotOp> dots;
  loop.walk([&](hw::AsyncDotOp dot) { dots.push_back(dot); });
  if (dots.size() != 2 || llvm::any_of(dots, [&](hw::AsyncDotOp dot) {
        return dot->getParentOp() != loop;
      }))
    return std::nullopt;

  // In an independent loop a store may overwrite what the late wait is for.
  if (loop->hasAttr(tile::kIndependentAttr) && disturbsLoads(loop))
    return std::nullopt;

  Chain chain = {loop, dots.front(), dots.back()};
  if (!feedsDot(chain.first) || !isTile(chain.second.getA()) ||
      !chain.second->hasOneUse() || !findSlot(chain) || !fitsInRegisters(chain))
    return std::nullopt;
  OpOperand &use = *chain.second->use_begin();
  if (use.getOwner() != loop.getBody()->getTerminator())
    return std::nullopt;
  chain.position = use.getOperandNumber();

  // The previous iteration's result will exist only after the first dot.
  for (Operation *user : loop.getRegionIterArg(chain.position).getUsers())
    if (!chain.first->isBeforeInBlock(
            loop.getBody()->findAncestorOpInBlock(*user)))
      return std::nullopt;
  return chain;
}

// The new loop carries what the old one did, but for the second dot: in place
// of its result, its accumulator, and at the end, its left operand.

/// Emits the dot that `carried` describes, after `before`, and returns it.
static Value emitSecond(OpBuilder &b, Chain &chain, ValueRange carried,
                        function_ref<void()> before) {
  IRMapping mapping;
  for (Operation *op : chain.opening)
    b.clone(*op, mapping);
  before();
  auto dot = cast<hw::AsyncDotOp>(b.clone(*chain.second, mapping));
  dot.getAMutable().assign(carried.back());
  dot.getAccMutable().assign(carried[chain.position]);
  b.clone(*chain.release);
  return dot;
}

/// Emits one iteration, with the second dot of the one before if `carried` has
/// its operand. Returns what to carry on.
static SmallVector<Value> emitIteration(OpBuilder &b, Chain &chain, Value index,
                                        ValueRange carried) {
  auto arguments = chain.loop.getRegionIterArgs();
  IRMapping mapping;
  mapping.map(chain.loop.getInductionVar(), index);
  mapping.map(arguments, carried);
  for (Operation &op : chain.loop.getBody()->without_terminator()) {
    auto copy = [&] { b.clone(op, mapping); };
    if (&op == chain.first && carried.size() > arguments.size())
      mapping.map(arguments[chain.position],
                  emitSecond(b, chain, carried, copy));
    else if (&op != chain.second && &op != chain.release &&
             !llvm::is_contained(chain.opening, &op))
      copy();
  }

  SmallVector<Value> next(chain.loop.getYieldedValues());
  next[chain.position] = chain.second.getAcc();
  next.push_back(chain.second.getA());
  for (Value &value : next)
    value = mapping.lookupOrDefault(value);
  return next;
}

/// Emits all the iterations of a loop that has some, and returns its results.
static SmallVector<Value> emitRotated(OpBuilder &b, Chain &chain) {
  scf::ForOp loop = chain.loop;
  Location loc = loop.getLoc();
  Value start = loop.getLowerBound(), end = loop.getUpperBound();
  Value step = loop.getStep();
  SmallVector<Value> inits = emitIteration(b, chain, start, loop.getInitArgs());

  // Not start + step, which could wrap.
  Value length = arith::SubIOp::create(b, loc, end, start);
  Value second = arith::AddIOp::create(
      b, loc, start, arith::MinUIOp::create(b, loc, step, length));
  auto rest = scf::ForOp::create(
      b, loc, second, end, step, inits,
      [&](OpBuilder &nested, Location, Value index, ValueRange carried) {
        scf::YieldOp::create(nested, loc,
                             emitIteration(nested, chain, index, carried));
      });

  SmallVector<Value> results(rest.getResults().drop_back());
  results[chain.position] = emitSecond(b, chain, rest.getResults(), [] {});
  return results;
}

static void delay(Chain &chain) {
  scf::ForOp loop = chain.loop;
  IRRewriter b(loop);
  Location loc = loop.getLoc();
  remark(chain.second, "dot-delayed")
      << "dot starts one iteration late, together with the next first dot";
  Value runs =
      arith::CmpIOp::create(b, loc, arith::CmpIPredicate::slt,
                            loop.getLowerBound(), loop.getUpperBound());
  auto branch = scf::IfOp::create(
      b, loc, runs,
      [&](OpBuilder &nested, Location) {
        scf::YieldOp::create(nested, loc, emitRotated(nested, chain));
      },
      [&](OpBuilder &nested, Location) {
        scf::YieldOp::create(nested, loc, loop.getInitArgs());
      });
  b.replaceOp(loop, branch);
}

namespace {
struct DelayDots : impl::DelayDotsBase<DelayDots> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (!hasTwoConsumers(kernel))
      return;
    kernel.walk([](scf::ForOp loop) {
      if (std::optional<Chain> chain = findChain(loop))
        delay(*chain);
    });
  }
};
} // namespace
} // namespace tegula
