//===- Trips.cpp - Work that is done in one trip of a loop ----------------===//

#include "Trips.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;

namespace tegula {

using Predicate = arith::CmpIPredicate;

Value isLastTrip(ImplicitLocOpBuilder &b, scf::ForOp loop) {
  Value left =
      arith::SubIOp::create(b, loop.getUpperBound(), loop.getInductionVar());
  return arith::CmpIOp::create(b, Predicate::ule, left, loop.getStep());
}

static Value hasNoTrips(ImplicitLocOpBuilder &b, scf::ForOp loop) {
  return arith::CmpIOp::create(
      b, loop.getUnsignedCmp() ? Predicate::uge : Predicate::sge,
      loop.getLowerBound(), loop.getUpperBound());
}

Value hasFewerTrips(ImplicitLocOpBuilder &b, scf::ForOp loop, size_t count) {
  // A loop with `count` trips spans more than `count` - 1 steps.
  Value span =
      b.createOrFold<arith::SubIOp>(loop.getUpperBound(), loop.getLowerBound());
  Value one = arith::ConstantIntOp::create(b, span.getType(), 1);
  Value steps = b.createOrFold<arith::DivUIOp>(
      b.createOrFold<arith::SubIOp>(span, one), loop.getStep());
  Value least = arith::ConstantIntOp::create(b, span.getType(),
                                             static_cast<int64_t>(count) - 1);
  return arith::OrIOp::create(
      b, hasNoTrips(b, loop),
      arith::CmpIOp::create(b, Predicate::ult, steps, least));
}

SmallVector<Value> createZeros(ImplicitLocOpBuilder &b, ArrayRef<Value> like) {
  return llvm::map_to_vector(like, [&](Value value) -> Value {
    return arith::ConstantOp::create(b, b.getZeroAttr(value.getType()));
  });
}

ValueRange carry(scf::ForOp &loop, ValueRange starts,
                 const NewYieldValuesFn &values) {
  IRRewriter rewriter(loop);
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, starts, /*replaceInitOperandUsesInLoop=*/false, values));
  return loop.getRegionIterArgs().take_back(starts.size());
}

/// The scalars before `host` that are needed only after it.
static SetVector<Operation *> findCoordinates(scf::ForOp host) {
  SetVector<Operation *> ops;
  Block *block = host->getBlock();
  for (Operation *op = host->getPrevNode(); op; op = op->getPrevNode())
    if (op->getNumResults() == 1 && op->getResult(0).getType().isInteger() &&
        op->getNumOperands() && !op->getNumRegions() &&
        isMemoryEffectFree(op) &&
        llvm::all_of(op->getUsers(), [&](Operation *user) {
          return ops.contains(user) ||
                 host->isBeforeInBlock(block->findAncestorOpInBlock(*user));
        }))
      ops.insert(op);
  return ops;
}

void hideCoordinates(scf::ForOp host) {
  SetVector<Operation *> ops = findCoordinates(host);
  if (llvm::none_of(ops, [](Operation *op) {
        return isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp,
                   arith::RemUIOp>(op) &&
               !matchPattern(op->getOperand(1), m_Constant());
      }))
    return;
  SmallVector<Value> needed;
  for (Operation *op : ops)
    if (!llvm::all_of(op->getUsers(),
                      [&](Operation *user) { return ops.contains(user); }))
      needed.push_back(op->getResult(0));
  ImplicitLocOpBuilder b(host.getLoc(), host);
  auto computeIf = [&](Value condition, ValueRange otherwise) {
    auto compute = [&](OpBuilder &nested, Location loc) {
      IRMapping mapping;
      for (Operation *op : llvm::reverse(ops))
        nested.clone(*op, mapping);
      scf::YieldOp::create(nested, loc,
                           llvm::map_to_vector(needed, [&](Value value) {
                             return mapping.lookup(value);
                           }));
    };
    auto keep = [&](OpBuilder &nested, Location loc) {
      scf::YieldOp::create(nested, loc, otherwise);
    };
    return scf::IfOp::create(b, condition, compute, keep).getResults();
  };

  SmallVector<Value> zeros = createZeros(b, needed);
  ValueRange starts = computeIf(hasNoTrips(b, host), zeros);
  ValueRange carried = carry(
      host, starts, [](OpBuilder &, Location, ArrayRef<BlockArgument> own) {
        return SmallVector<Value>(own);
      });
  Operation *yield = host.getBody()->getTerminator();
  b.setInsertionPoint(yield);
  yield->setOperands(yield->getNumOperands() - needed.size(), needed.size(),
                     computeIf(isLastTrip(b, host), carried));
  for (auto [value, result] :
       llvm::zip_equal(needed, host.getResults().take_back(needed.size())))
    value.replaceAllUsesWith(result);
  for (Operation *op : ops)
    op->erase();
}

} // namespace tegula
