//===- OverlapEpilogues.cpp - Store a tile during the next one's dots -----===//
//
// Between two tiles of a persistent loop the tensor cores idle, mostly while
// the result drains to memory. But in the loop of dots, the *host*, the threads
// have nothing to do. So the result waits in registers, and the first trips of
// the next tile's host store it piece by piece:
//
//   for tile, carrying `held`:
//     for k:
//       start the dot
//       if a piece of `held` is due: store it
//     held = the result
//     if no host of enough trips follows: store all pieces
//
//===----------------------------------------------------------------------===//

#include "PlannedLoad.h"
#include "StorePieces.h"
#include "Trips.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "tegula/Analysis/Addresses.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Resources.h"
#include "tegula/Dialect/SchedulingAttrs.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_OVERLAPEPILOGUES
#include "tegula/Passes/Passes.h.inc"

using Predicate = arith::CmpIPredicate;

namespace {
struct Epilogue {
  scf::ForOp tiles, host;
  /// The stores after the last dot, and the waits that keep TMA's in order.
  SmallVector<Operation *> effects;
};

struct Plan {
  SmallVector<StorePiece> pieces;
  /// The first of those that registers suffice for.
  size_t firstHeld;
};
} // namespace

static bool isStore(Operation *op) {
  return isa<tile::StoreOp, hw::BulkStoreOp>(op);
}

static bool ordersBulkStores(Operation *op) {
  auto branch = dyn_cast<scf::IfOp>(op);
  if (branch && !branch.elseBlock())
    return isa<hw::BulkWaitOp>(branch.thenBlock()->front()) &&
           llvm::all_of(branch.thenBlock()->without_terminator(),
                        llvm::IsaPred<hw::BulkWaitOp, hw::BarrierOp>);
  return isa<hw::BulkWaitOp, hw::BarrierOp>(op);
}

/// Other loops of dots keep their threads busy, and overlap by taking turns.
static bool onlyAccumulates(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  if (!loop || holdsLoop(loop))
    return false;
  auto dots = loop.getOps<hw::AsyncDotOp>();
  return !dots.empty() && llvm::all_of(dots, canStayInFlight);
}

static std::optional<Epilogue> findEpilogue(scf::ForOp tiles) {
  Epilogue epilogue = {tiles, nullptr, {}};
  for (Operation &op : *tiles.getBody()) {
    if (isStore(&op) || ordersBulkStores(&op)) {
      epilogue.effects.push_back(&op);
    } else if (hasDot(&op)) {
      if (!onlyAccumulates(&op))
        return std::nullopt;
      epilogue.host = epilogue.host ? epilogue.host : cast<scf::ForOp>(op);
      epilogue.effects.clear();
    }
  }
  while (!epilogue.effects.empty() && !isStore(epilogue.effects.back()))
    epilogue.effects.pop_back();
  if (!epilogue.host || epilogue.effects.empty())
    return std::nullopt;
  return epilogue;
}

/// Whether no one can tell if the stores wait until the next host has ended.
static bool canWait(const Epilogue &epilogue, const MemoryOrder &order) {
  scf::ForOp tiles = epilogue.tiles;
  WalkResult search = tiles.walk([&](Operation *op) {
    if (isFence(op) || isa<tile::ProbeOp>(op))
      return WalkResult::interrupt();
    std::optional<GlobalAccess> access = getGlobalAccess(op);
    if (!access || llvm::is_contained(epilogue.effects, op))
      return WalkResult::advance();
    Operation *top = tiles.getBody()->findAncestorOpInBlock(*op);
    bool isOvertaking = !epilogue.host->isBeforeInBlock(top) &&
                        !tiles->hasAttr(tile::kIndependentAttr);
    bool conflicts = llvm::any_of(epilogue.effects, [&](Operation *effect) {
      return isStore(effect) &&
             (isOvertaking || effect->isBeforeInBlock(top)) &&
             order.mayAlias(getGlobalAccess(effect)->address, access->address);
    });
    return conflicts ? WalkResult::interrupt() : WalkResult::advance();
  });
  return !search.wasInterrupted();
}

/// Nothing if `spare` registers hold no piece.
static std::optional<Plan> makePlan(const Epilogue &epilogue,
                                    const MemoryOrder &order, unsigned spare) {
  StoreCutter cutter(epilogue.tiles, order);
  Plan plan = {{}, 0};
  for (Operation *store : llvm::make_filter_range(epilogue.effects, isStore))
    plan.pieces.append(cutter.split(store));
  unsigned registers = 0;
  plan.firstHeld = plan.pieces.size();
  for (const StorePiece &piece : llvm::reverse(plan.pieces)) {
    std::optional<unsigned> own = cutter.countHeld(piece);
    if (!own)
      return std::nullopt;
    plan.firstHeld -= (registers += *own) <= spare;
  }
  return plan.firstHeld < plan.pieces.size() ? std::optional(plan)
                                             : std::nullopt;
}

static scf::IfOp createBranch(ImplicitLocOpBuilder &b, Value condition) {
  return scf::IfOp::create(b, condition, /*withElseRegion=*/false);
}

namespace {
class Overlapper {
public:
  Overlapper(const Epilogue &epilogue, int32_t &numStores)
      : tiles(epilogue.tiles), host(epilogue.host), effects(epilogue.effects),
        numStores(numStores),
        b(effects.back()->getLoc(), tiles.getBody()->getTerminator()) {}
  void run(const Plan &plan, const MemoryOrder &order);

private:
  Value constant(size_t value) {
    return arith::ConstantIntOp::create(b, static_cast<int64_t>(value), 32);
  }
  Value exceeds(Value count, size_t limit) {
    return arith::CmpIOp::create(b, Predicate::ugt, count, constant(limit));
  }
  void replaceStores(const Plan &plan, const MemoryOrder &order);
  Value holdForNextTile();
  void copyPiece(size_t index, Block *block) const;
  void storeInHost(Value count);
  void storeRest();

  scf::ForOp tiles, host;
  ArrayRef<Operation *> effects;
  /// Those of the whole kernel that have been cut so far.
  int32_t &numStores;
  ImplicitLocOpBuilder b;
  /// The branch that stores the held pieces at once, and the ops of each.
  scf::IfOp atOnce;
  SmallVector<SmallVector<Operation *>> pieces;
  /// With two, half of the warpgroups keep the tensor cores busy in each.
  size_t tripsPerPiece = 1;
  /// From what the pieces use to what the tile before has left of it.
  IRMapping held;
};
} // namespace

void Overlapper::replaceStores(const Plan &plan, const MemoryOrder &order) {
  StoreCutter cutter(tiles, order);
  OpBuilder outside(atOnce), inside = atOnce.getThenBodyBuilder();
  // No barrier will part the pieces of a store, so one must part the tiles.
  if (llvm::any_of(effects, llvm::IsaPred<tile::StoreOp>) &&
      (!tiles->hasAttr(tile::kIndependentAttr) ||
       tiles->getParentOfType<LoopLikeOpInterface>()))
    hw::BarrierOp::create(outside, atOnce.getLoc());

  ArrayRef<Operation *> ahead = effects;
  for (auto [index, piece] : llvm::enumerate(plan.pieces)) {
    OpBuilder &own = index < plan.firstHeld ? outside : inside;
    Operation *before = atOnce.thenYield()->getPrevNode();
    // The waits before the first store are for earlier tiles, and need not lag.
    OpBuilder &waiting = index == 0 ? outside : own;
    for (; ahead.front() != piece.store; ahead = ahead.drop_front()) {
      if (!isStore(ahead.front()))
        waiting.clone(*ahead.front());
      // The two copies of a piece may give an element to different warps.
      if (isa<hw::BulkWaitOp>(ahead[0]) && !isa<hw::BarrierOp>(ahead[1]))
        hw::BarrierOp::create(waiting, ahead.front()->getLoc());
    }
    if (!piece.start)
      piece.store->setAttr(hw::kPieceOfAttr, b.getI32IntegerAttr(numStores++));
    cutter.build(piece, outside, own);
    if (index < plan.firstHeld)
      continue;
    pieces.push_back(llvm::to_vector(llvm::make_pointer_range(llvm::make_range(
        before ? ++before->getIterator() : atOnce.thenBlock()->begin(),
        atOnce.thenYield()->getIterator()))));
  }
  for (Operation *effect : effects)
    effect->erase();
}

/// Returns the number of trips that the pieces of the tile before will take.
Value Overlapper::holdForNextTile() {
  SetVector<Value> used;
  getUsedValuesDefinedAbove(atOnce.getThenRegion(), used);
  auto values = llvm::filter_to_vector(
      used, [&](Value value) { return variesIn(value, tiles); });
  values.push_back(
      arith::SelectOp::create(b, atOnce.getCondition(), constant(0),
                              constant(pieces.size() * tripsPerPiece)));

  // The index and the carried values are replaced along with the loop.
  SmallVector<std::optional<unsigned>> positions;
  for (Value value : values) {
    auto argument = dyn_cast<BlockArgument>(value);
    positions.push_back(argument ? std::optional(argument.getArgNumber())
                                 : std::nullopt);
  }
  b.setInsertionPoint(tiles);
  SmallVector<Value> zeros = createZeros(b, values);
  ValueRange carried =
      carry(tiles, zeros, [&](OpBuilder &, Location, ArrayRef<BlockArgument>) {
        return SmallVector<Value>(values);
      });
  for (auto [value, position, old] : llvm::zip(values, positions, carried))
    held.map(position ? tiles.getBody()->getArgument(*position) : value, old);
  return carried.back();
}

void Overlapper::copyPiece(size_t index, Block *block) const {
  OpBuilder builder(block->getTerminator());
  IRMapping mapping = held;
  for (Operation *op : pieces[index])
    builder.clone(*op, mapping);
}

void Overlapper::storeInHost(Value count) {
  // The host's results are replaced along with it, and pieces may use them.
  auto heldResults = llvm::map_to_vector(host.getResults(), [&](Value result) {
    Value old = held.lookupOrNull(result);
    held.erase(result);
    return old;
  });
  Value left =
      carry(host, count,
            [&](OpBuilder &nested, Location, ArrayRef<BlockArgument> own) {
              b.restoreInsertionPoint(nested.saveInsertionPoint());
              return SmallVector<Value>{arith::SubIOp::create(
                  b, own[0], arith::MinUIOp::create(b, own[0], constant(1)))};
            })[0];
  for (auto [result, old] : llvm::zip(host.getResults(), heldResults))
    if (old)
      held.map(result, old);
  b.setInsertionPoint(host.getBody()->getTerminator());
  b.setInsertionPointToStart(createBranch(b, exceeds(left, 0)).thenBlock());
  for (size_t index = 0; index < pieces.size(); ++index) {
    scf::IfOp branch =
        createBranch(b, arith::CmpIOp::create(
                            b, Predicate::eq, left,
                            constant((pieces.size() - index) * tripsPerPiece)));
    branch->setAttr(hw::kHiddenAttr, b.getUnitAttr());
    if (tripsPerPiece > 1)
      branch->setAttr(hw::kStaggeredAttr, b.getUnitAttr());
    copyPiece(index, branch.thenBlock());
  }
}

/// Stores the pieces for which the host has had too few trips.
void Overlapper::storeRest() {
  b.setInsertionPointAfter(host);
  Value left = host.getResults().back();
  for (size_t index = 0; index < pieces.size(); ++index)
    copyPiece(
        index,
        createBranch(b, exceeds(left, pieces.size() - 1 - index)).thenBlock());
}

void Overlapper::run(const Plan &plan, const MemoryOrder &order) {
  bool hasEqualHosts = llvm::none_of(
      ValueRange{host.getLowerBound(), host.getUpperBound(), host.getStep()},
      [&](Value bound) { return variesIn(bound, tiles); });
  if (hasEqualHosts && tile::getNumWarps(tiles) > kWarpsPerGroup)
    tripsPerPiece = 2;
  Value hasNoHost = isLastTrip(b, tiles);
  if (hasEqualHosts)
    hasNoHost = arith::OrIOp::create(
        b, hasNoHost,
        hasFewerTrips(b, host,
                      (plan.pieces.size() - plan.firstHeld) * tripsPerPiece));
  atOnce = createBranch(b, hasNoHost);
  replaceStores(plan, order);
  Value count = holdForNextTile();
  storeInHost(count);
  if (!hasEqualHosts)
    storeRest();
  eraseDeadOps(tiles);
  hideCoordinates(host);
  // A tile's accesses now stand in two iterations.
  tiles->removeAttr(tile::kIndependentAttr);
}

/// Of two resident programs, one has its dots run during the other's epilogue.
static void overlapEpilogues(func::FuncOp kernel) {
  if (kernel.getOps<hw::ProducerOp>().empty() || !isAloneWithProducers(kernel))
    return;
  // Such a loop has only innermost ones in it, so none lies in another.
  SmallVector<Epilogue> epilogues;
  kernel.walk([&](scf::ForOp loop) {
    if (std::optional<Epilogue> epilogue = findEpilogue(loop))
      epilogues.push_back(*epilogue);
  });
  int32_t numStores = 0;
  for (const Epilogue &epilogue : epilogues) {
    MemoryOrder order(kernel);
    RegisterPressure pressure(kernel);
    unsigned peak = pressure.getPeak(epilogue.host);
    unsigned budget =
        getRegisterBudget(kernel, {tile::getNumWarps(kernel), peak,
                                   estimateSharedBytes(kernel.front())});
    bool isSafe = canWait(epilogue, order);
    std::optional<Plan> plan =
        isSafe ? makePlan(epilogue, order, budget - std::min(budget, peak))
               : std::nullopt;
    Operation *store = epilogue.effects.back();
    if (!plan) {
      remark(store, "no-overlap")
          << "store does not overlap the next tile's dots: "
          << field("reason",
                   isSafe ? "registers cannot hold its operands"
                          : "an access to its tensor, an atomic or a barrier "
                            "is in the way");
      continue;
    }
    remark(store, "overlap")
        << "tile is stored during the next tile's dots, in "
        << field("pieces",
                 static_cast<int64_t>(plan->pieces.size() - plan->firstHeld))
        << " of " << field("of", static_cast<int64_t>(plan->pieces.size()))
        << " pieces";
    Overlapper(epilogue, numStores).run(*plan, order);
  }
}

namespace {
struct OverlapEpilogues : impl::OverlapEpiloguesBase<OverlapEpilogues> {
  void runOnOperation() override { overlapEpilogues(getOperation()); }
};
} // namespace
} // namespace tegula
