//===- UnrollLoops.cpp - Unroll the loops that ask for it, or that wait ---===//

#include "GatherLoads.h"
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
/// near the ends of the index type. Here every distance is unsigned. Returns
/// the unrolled loop, or null.
static scf::ForOp unroll(scf::ForOp loop, uint64_t factor) {
  using Predicate = arith::CmpIPredicate;
  if (std::optional<APInt> trips = loop.getStaticTripCount())
    factor = trips->getLimitedValue(factor);
  Value start = loop.getLowerBound(), end = loop.getUpperBound();
  Value step = loop.getStep();
  int64_t longestStep = llvm::maxIntN(step.getType().getIntOrFloatBitWidth()) /
                        static_cast<int64_t>(std::max<uint64_t>(factor, 1));
  if (factor <= 1 || !longestStep)
    return nullptr;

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
  return unrolled;
}

namespace {
/// What one trip of a loop asks of each thread.
struct Trip {
  int64_t instructions = 0, loadedWords = 0;
  bool reduces = false;
};
} // namespace

/// None if `loop` does more than load, compute and store.
static std::optional<Trip> measureTrip(scf::ForOp loop) {
  int64_t threads = int64_t{tile::getNumWarps(loop)} * kWarpSize;
  Trip trip;
  WalkResult search = loop.getBody()->walk([&](Operation *op) {
    if (isa<arith::ConstantOp, tile::RangeOp, tile::SplatOp, tile::ReshapeOp,
            tile::BroadcastOp>(op) ||
        op->hasTrait<OpTrait::IsTerminator>())
      return WalkResult::advance();
    if (isa<scf::IfOp, tile::ReduceOp>(op)) {
      trip.reduces |= isa<tile::ReduceOp>(op);
      return WalkResult::advance();
    }
    auto load = dyn_cast<tile::LoadOp>(op);
    bool isMath =
        op->hasTrait<OpTrait::Elementwise>() && isMemoryEffectFree(op);
    if (load ? load.getIsVolatile() : !isMath && !isa<tile::StoreOp>(op))
      return WalkResult::interrupt();
    Type type = op->getNumResults() ? op->getResultTypes()[0]
                                    : op->getOperandTypes()[0];
    int64_t elements = llvm::divideCeilSigned(
        ShapedType::getNumElements(tile::getShape(type)), threads);
    trip.instructions += elements;
    if (load)
      trip.loadedWords +=
          llvm::divideCeilSigned(elements * tile::getElementBitWidth(type), 32);
    return WalkResult::advance();
  });
  return search.wasInterrupted() ? std::nullopt : std::optional(trip);
}

/// A loop that loads a few words in each trip mostly waits for them. Unrolled,
/// it waits once for several trips. On an H100, Inductor's reductions gained up
/// to 80% by that, and the merging of attention's splits 30% to 60%.
static uint64_t chooseFactor(scf::ForOp loop) {
  std::optional<Trip> trip = measureTrip(loop);
  if (!trip || !trip->loadedWords || tile::checksBounds(loop))
    return 1;
  std::optional<APInt> known = loop.getStaticTripCount();
  auto trips = static_cast<int64_t>(known ? known->getLimitedValue(INT32_MAX)
                                          : INT32_MAX);
  constexpr int64_t kMaxTrips = 32, kMaxWords = 48, kMaxInstructions = 1000;
  if (trips <= kMaxTrips && trips * trip->loadedWords <= kMaxWords &&
      trips * trip->instructions <= kMaxInstructions &&
      !loop->hasAttr(tile::kIndependentAttr))
    return trips;

  // Larger loads are for rings. And a loop over large tiles is likely to have
  // too few trips.
  constexpr int64_t kFactor = 4, kMinTrips = 16;
  constexpr int64_t kMaxWordsInTrip = 3, kMaxWordsInTiles = 768;
  int64_t wordsInTiles =
      trip->loadedWords * tile::getNumWarps(loop) * kWarpSize;
  bool isLong = known ? trips >= kMinTrips : wordsInTiles <= kMaxWordsInTiles;
  bool onlyWaits = trip->loadedWords <= kMaxWordsInTrip && !trip->reduces &&
                   kFactor * trip->instructions <= kMaxInstructions;
  return isLong && onlyWaits && !loop->hasAttr(tile::kNumStagesAttr) ? kFactor
                                                                     : 1;
}

/// Marks the loops that were unrolled unasked, while this pass runs.
constexpr StringLiteral kWaitsAttr = "waits";

namespace {
struct UnrollLoops : tegula::impl::UnrollLoopsBase<UnrollLoops> {
  void runOnOperation() override {
    SmallVector<scf::ForOp> waiting;
    getOperation().walk([&](scf::ForOp loop) {
      if (Attribute factor = loop->removeAttr(tile::kUnrollAttr))
        unroll(loop, cast<IntegerAttr>(factor).getInt());
      else if (scf::ForOp unrolled = unroll(loop, chooseFactor(loop)))
        unrolled->setAttr(kWaitsAttr, UnitAttr::get(&getContext()));
    });
    // An outer loop that asks to be unrolled has copied its inner ones.
    getOperation().walk([&](scf::ForOp loop) {
      if (loop->removeAttr(kWaitsAttr))
        waiting.push_back(loop);
    });
    if (waiting.empty())
      return;
    MemoryOrder order(getOperation());
    for (scf::ForOp loop : waiting)
      gatherLoads(loop, order);
  }
};
} // namespace
