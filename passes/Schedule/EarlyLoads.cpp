//===- EarlyLoads.cpp - Loads into registers start early ------------------===//

#include "EarlyLoads.h"

#include "PlannedLoad.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/Loads.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Resources.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {

/// The registers that one load, and all of them, may hold while they wait.
/// Twice as many gained no more on an H100.
constexpr unsigned kMaxEach = 16, kMaxInAll = 32;

/// By the model, a kernel that needs more registers than this may spill.
constexpr unsigned kMaxPeak = 200;

/// Beside producers the registers are fixed, and this many must stay free.
constexpr unsigned kMargin = 16;

/// The share of the resident programs that must remain.
constexpr double kKeptOccupancy = 0.85;

/// Each trial costs one more analysis of the kernel.
constexpr unsigned kMaxTrials = 24;

namespace {
/// Where a load can start, and what must come with it.
struct Move {
  Operation *place = nullptr;
  /// The load and the ops that compute its operands, last first.
  SmallVector<Operation *> ops;
  /// Those of the branches that it leaves.
  SmallVector<Value> conditions;
};
} // namespace

/// Whether threads wait in `op`, for memory or for each other.
static bool takesLong(Operation *op) {
  return isa<scf::ForOp, tile::StoreOp, tile::AtomicRMWOp, tile::ReduceOp,
             tile::ScanOp, tile::DotOp, hw::AsyncDotOp, hw::StageOp,
             hw::TakeTurnOp>(op);
}

/// Whether `op` may be there to come before the load, as an assertion is.
static bool holdsLoadsBack(Operation *op) {
  WalkResult search = op->walk([](Operation *nested) {
    return isa<tile::GridWaitOp, tile::AssertOp, tile::PrintOp, tile::PrintfOp,
               tile::ProbeOp, tile::TimerOp, scf::WhileOp>(nested)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  return search.wasInterrupted();
}

static bool canComeAlong(Operation *op) {
  return isPure(op) && !op->getNumRegions() &&
         (op->hasTrait<OpTrait::Elementwise>() ||
          isa<arith::ConstantOp, tile::ProgramIdOp, tile::NumProgramsOp,
              tile::RangeOp, tile::SplatOp, tile::BroadcastOp, tile::PermuteOp>(
              op) ||
          (isa<tile::ReshapeOp>(op) && !getScratch(op).bytes));
}

/// The branch that a load at the top of `block` may leave, under a mask.
static scf::IfOp findBranchToLeave(Block *block) {
  auto branch = dyn_cast<scf::IfOp>(block->getParentOp());
  return branch && block == branch.thenBlock() &&
                 !branch->hasAttr(tile::kFallbackAttr) &&
                 !branch->getParentOfType<LoopLikeOpInterface>()
             ? branch
             : nullptr;
}

static Move findMove(tile::LoadOp load) {
  // Unrolled code would otherwise take quadratic time.
  constexpr unsigned kMaxDistance = 2048;
  Move best, current{nullptr, {load}};
  DenseSet<Operation *> needed;
  auto need = [&](ValueRange values) {
    for (Value value : values)
      needed.insert(value.getDefiningOp());
  };
  need(load->getOperands());
  Operation *op = load;
  for (unsigned distance = 0; distance < kMaxDistance; ++distance) {
    if (!op->getPrevNode()) {
      scf::IfOp branch = findBranchToLeave(op->getBlock());
      if (!branch)
        break;
      current.conditions.push_back(branch.getCondition());
      need(branch.getCondition());
      op = branch;
      continue;
    }
    op = op->getPrevNode();
    if (needed.contains(op) ? !canComeAlong(op) : holdsLoadsBack(op))
      break;
    if (needed.contains(op)) {
      current.ops.push_back(op);
      need(op->getOperands());
    } else if (takesLong(op)) {
      current.place = op;
      best = current;
    }
  }
  return best;
}

/// Makes the move, and takes it back unless the kernel then `fits`.
static bool tryMove(const Move &move, function_ref<bool()> fits) {
  auto followers = llvm::map_to_vector(
      move.ops, [](Operation *op) { return op->getNextNode(); });
  for (Operation *op : llvm::reverse(move.ops))
    op->moveBefore(move.place);
  if (fits())
    return true;
  for (auto [op, follower] : llvm::zip_equal(move.ops, followers))
    op->moveBefore(follower);
  return false;
}

/// Whether the load is for this iteration. The schedule has placed the others.
static bool isUsedAtOnce(tile::LoadOp load) {
  return llvm::none_of(load->getUsers(), [](Operation *user) {
    return isa<scf::YieldOp>(user) && isa<scf::ForOp>(user->getParentOp());
  });
}

void startLoadsEarly(func::FuncOp kernel) {
  if (tile::checksBounds(kernel))
    return;
  SmallVector<tile::LoadOp> loads;
  bool hasLongOp = false;
  kernel.walk([&](Operation *op) {
    hasLongOp |= takesLong(op);
    if (auto load = dyn_cast<tile::LoadOp>(op);
        load && hasLongOp && countRegisters(load) <= kMaxEach &&
        !load->getParentOfType<hw::ProducerOp>() && isUsedAtOnce(load))
      loads.push_back(load);
  });
  if (loads.empty())
    return;
  Footprint before = {tile::getNumWarps(kernel),
                      RegisterPressure(kernel).getPeak(kernel),
                      estimateSharedBytes(kernel.front())};
  if (before.registers > kMaxPeak)
    return;
  auto fits = [&] {
    Footprint after = before;
    after.registers = RegisterPressure(kernel).getPeak(kernel);
    if (!kernel.getOps<hw::ProducerOp>().empty())
      return after.registers <= before.registers ||
             after.registers + kMargin <= getRegisterBudget(kernel, before);
    return after.countResident(kernel) >=
           kKeptOccupancy * before.countResident(kernel);
  };

  MemoryOrder order(kernel);
  unsigned held = 0, trials = 0;
  for (tile::LoadOp load : loads) {
    if (held + countRegisters(load) > kMaxInAll || trials == kMaxTrials ||
        !order.canPrefetch(load, kernel))
      continue;
    Move move = findMove(load);
    trials += move.place != nullptr;
    if (!move.place || !tryMove(move, fits))
      continue;
    held += countRegisters(load);
    for (Value condition : move.conditions)
      restrictTo(load, condition);
    remark(load, "started-early")
        << "load starts before the work that precedes it";
  }
}

} // namespace tegula
