//===- UnrollLoops.cpp - Unroll the loops that ask for it -----------------===//

#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Layout/Layout.h"
#include "tegula/Passes/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace tegula {
#define GEN_PASS_DEF_UNROLLLOOPS
#include "tegula/Passes/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

/// Upstream's unrolling counts the trips in signed arithmetic, which overflows
/// near the ends of the index type. Here every distance is unsigned.
static void unroll(scf::ForOp loop, uint64_t factor) {
  using Predicate = arith::CmpIPredicate;
  if (std::optional<APInt> trips = loop.getStaticTripCount())
    factor = trips->getLimitedValue(factor);
  Value start = loop.getLowerBound(), end = loop.getUpperBound();
  Value step = loop.getStep();
  int64_t longestStep = llvm::maxIntN(step.getType().getIntOrFloatBitWidth()) /
                        static_cast<int64_t>(std::max<uint64_t>(factor, 1));
  if (factor <= 1 || !longestStep)
    return;

  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto constant = [&](uint64_t value) -> Value {
    return arith::ConstantIntOp::create(b, step.getType(),
                                        static_cast<int64_t>(value));
  };
  auto add = [&](Value lhs, Value rhs) {
    return b.createOrFold<arith::AddIOp>(lhs, rhs);
  };
  auto multiply = [&](Value lhs, Value rhs) {
    return b.createOrFold<arith::MulIOp>(lhs, rhs);
  };
  auto choose = [&](Predicate predicate, Value lhs, Value rhs, Value onTrue,
                    Value onFalse) {
    return b.createOrFold<arith::SelectOp>(
        b.createOrFold<arith::CmpIOp>(predicate, lhs, rhs), onTrue, onFalse);
  };
  Value zero = constant(0), one = constant(1), width = constant(factor);
  Value last = b.createOrFold<arith::SubIOp>(
      b.createOrFold<arith::SubIOp>(end, start), one);
  Value trips =
      choose(Predicate::slt, start, end,
             add(b.createOrFold<arith::DivUIOp>(last, step), one), zero);
  // If the unrolled step would overflow, the second loop makes all the trips.
  Value groups = choose(Predicate::sle, step, constant(longestStep),
                        b.createOrFold<arith::DivUIOp>(trips, width), zero);
  Value groupStep = choose(Predicate::sle, step, constant(longestStep),
                           multiply(step, width), step);
  Value restStart = add(start, multiply(groups, groupStep));
  Value groupsEnd = choose(
      Predicate::eq, groups, zero, start,
      b.createOrFold<arith::SubIOp>(end, multiply(step, constant(factor - 1))));
  Value restEnd =
      choose(Predicate::eq, multiply(groups, width), trips, restStart, end);

  auto unrolled = scf::ForOp::create(
      b, start, groupsEnd, groupStep, loop.getInitArgs(),
      [&](OpBuilder &, Location, Value index, ValueRange arguments) {
        SmallVector<Value> carried(arguments);
        for (uint64_t trip = 0; trip < factor; ++trip) {
          IRMapping mapping;
          mapping.map(loop.getInductionVar(),
                      add(index, multiply(step, constant(trip))));
          mapping.map(loop.getRegionIterArgs(), carried);
          for (Operation &op : loop.getBody()->without_terminator())
            b.clone(op, mapping);
          for (auto [value, yielded] :
               llvm::zip_equal(carried, loop.getYieldedValues()))
            value = mapping.lookupOrDefault(yielded);
        }
        scf::YieldOp::create(b, carried);
      });
  unrolled->setDiscardableAttrs(loop->getDiscardableAttrDictionary());

  loop.setLowerBound(restStart);
  loop.setUpperBound(restEnd);
  loop.getInitArgsMutable().assign(unrolled.getResults());
  // The few trips that are left over would not repay a pipeline.
  loop->setAttr(tile::kNumStagesAttr, b.getI32IntegerAttr(1));
}

/// Whether `loop` does so little with so few bytes that it only waits for its
/// loads. Reading one trip ahead hides too little of that.
static bool onlyWaits(scf::ForOp loop) {
  constexpr int64_t kMaxInstructions = 40, kMaxLoadedWords = 3, kMinTrips = 16;
  std::optional<APInt> trips = loop.getStaticTripCount();
  if (loop->hasAttr(tile::kNumStagesAttr) || tile::getNumStages(loop) == 1 ||
      tile::checksBounds(loop) || (trips && trips->ult(kMinTrips)))
    return false;
  int64_t threads = int64_t{tile::getNumWarps(loop)} * kWarpSize;
  int64_t instructions = 0, words = 0;
  for (Operation &op : loop.getBody()->without_terminator()) {
    auto load = dyn_cast<tile::LoadOp>(op);
    bool isMath =
        op.hasTrait<OpTrait::Elementwise>() && isMemoryEffectFree(&op);
    if (isa<arith::ConstantOp, tile::RangeOp, tile::SplatOp, tile::ReshapeOp,
            tile::BroadcastOp>(op))
      continue;
    if (load ? load.getIsVolatile() : !isMath && !isa<tile::StoreOp>(op))
      return false;
    Type type =
        op.getNumResults() ? op.getResultTypes()[0] : op.getOperandTypes()[0];
    int64_t elements = llvm::divideCeilSigned(
        ShapedType::getNumElements(tile::getShape(type)), threads);
    instructions += isa<RankedTensorType>(type) ? elements : 0;
    words += load ? elements : 0;
  }
  return words > 0 && words <= kMaxLoadedWords &&
         instructions <= kMaxInstructions;
}

namespace {
struct UnrollLoops : tegula::impl::UnrollLoopsBase<UnrollLoops> {
  void runOnOperation() override {
    getOperation().walk([](scf::ForOp loop) {
      if (Attribute factor = loop->removeAttr(tile::kUnrollAttr))
        unroll(loop, cast<IntegerAttr>(factor).getInt());
      else if (onlyWaits(loop))
        unroll(loop, 4);
    });
  }
};
} // namespace
