//===- LoadPlan.cpp - Which loads go through rings ------------------------===//

#include "LoadPlan.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Analysis/TileLayout.h"

using namespace mlir;

namespace tegula {

/// What optional rings leave of shared memory, for scratch and the outbox.
constexpr unsigned kReservedBytes = 32 * 1024;

/// A block has at most 32 warps, and the producers need a warpgroup of them.
constexpr unsigned kMaxConsumerWarps = 16;

Value PlannedLoad::getFill() const {
  auto load = dyn_cast<tile::LoadOp>(op);
  Value other = load ? load.getOther() : nullptr;
  if (!other || matchPattern(other, m_Zero()) ||
      matchPattern(other, m_PosZeroFloat()))
    return nullptr;
  return other;
}

static bool isStaged(Operation *load) {
  return llvm::any_of(load->getUsers(), llvm::IsaPred<hw::StageOp>);
}

/// Whether the loaded tile becomes an operand of a dot in the same iteration.
static bool feedsDot(Operation *load) {
  llvm::SetVector<Operation *> reached;
  reached.insert(load);
  for (size_t next = 0; next < reached.size(); ++next) {
    for (OpOperand &use : reached[next]->getUses()) {
      Operation *user = use.getOwner();
      bool isDot = isa<tile::DotOp, hw::AsyncDotOp>(user);
      if (isa<hw::StageOp>(user) || (isDot && use.getOperandNumber() < 2))
        return true;
      if (!isDot && !user->getNumRegions() && isMemoryEffectFree(user))
        reached.insert(user);
    }
  }
  return false;
}

/// Whether a loop around `load` asks for producer warps, and can have them.
static bool wantsProducer(Operation *load) {
  unsigned warps = tile::getNumWarps(load);
  if (!tile::getTarget(load).hasWgmma || warps < kWarpsPerGroup ||
      warps > kMaxConsumerWarps)
    return false;
  if (getenv("X_WS") && isa<tile::DescriptorLoadOp>(load) &&
      (warps == 8 || getenv("X_WS4")))
    return true; // EXPERIMENT
  for (Operation *op = load; op; op = op->getParentOp())
    if (op->hasAttr(tile::kWarpSpecializeAttr))
      return true;
  return false;
}

/// A loop's own number of stages, or else the kernel's.
static unsigned getStages(Operation *load) {
  Operation *loop = load->getParentOfType<scf::ForOp>();
  bool hasOwn = loop && loop->hasAttr(tile::kNumStagesAttr);
  return std::max(1u,
                  tile::getNumStages(
                      hasOwn ? loop : load->getParentOfType<func::FuncOp>()));
}

namespace {
class Planner {
public:
  explicit Planner(func::FuncOp kernel);
  SmallVector<PlannedLoad> run();

private:
  std::optional<PlannedLoad> plan(Operation *load);
  StringRef planPrefetch(PlannedLoad &load);
  StringRef claimSlice(Operation *load, Operation *scope);

  func::FuncOp kernel;
  MemoryOrder order;
  /// What planned addresses depend on. These loads must stay as they are.
  DenseSet<Operation *> claimed;
  int64_t spareBytes;
};
} // namespace

Planner::Planner(func::FuncOp kernel)
    : kernel(kernel), order(kernel),
      spareBytes(tile::getTarget(kernel).sharedBytesPerBlock - kReservedBytes) {
  kernel.walk([&](hw::StageOp stage) {
    bool inLoop = isa<scf::ForOp>(stage->getParentOp());
    spareBytes -= int64_t{stage.getType().getStorage().getBytes()} *
                  (inLoop ? getStages(stage) : 1);
  });
}

/// Returns why the load and its addresses cannot run ahead within `scope`.
StringRef Planner::claimSlice(Operation *load, Operation *scope) {
  if (!order.canPrefetch(load, scope))
    return "a store to its tensor, an atomic or a barrier is in the way";
  Slice slice(load, scope);
  if (slice.needs(load->getResult(0)))
    return "its address or mask depends on what it loaded before";
  for (Operation *op : slice.getDependencies()) {
    bool isRepeatable = isa<tile::LoadOp>(op)
                            ? order.canPrefetch(op, scope)
                            : isa<scf::ForOp, scf::IfOp>(op) ||
                                  (isMemoryEffectFree(op) &&
                                   !isa<tile::DotOp, scf::WhileOp>(op));
    if (!isRepeatable)
      return "its address depends on the loop's other work";
  }
  claimed.insert_range(slice.getDependencies());
  return "";
}

/// Gives `load` its slots, or returns why it has only one.
StringRef Planner::planPrefetch(PlannedLoad &load) {
  unsigned stages = getStages(load.op);
  if (auto plain = dyn_cast<tile::LoadOp>(load.op)) {
    if (plain.getVectorWidth().value_or(1) * getElementBytes(plain.getType()) <
        4)
      return "cp.async needs vectors of at least 4 bytes";
    if (claimed.contains(plain))
      return "another load's address depends on it";
  }
  int64_t bytes = int64_t{load.buffer.getStorage().getBytes()} * stages;
  if (!isStaged(load.op) && !load.isBulk() && bytes > spareBytes)
    return "shared memory is too small";

  load.forProducer =
      wantsProducer(load.op) && claimSlice(load.op, kernel).empty();
  if (!load.forProducer) {
    auto loop = dyn_cast<scf::ForOp>(load.op->getParentOp());
    if (!loop)
      return "it does not stand directly in a for loop";
    if (stages == 1)
      return "num_stages is 1";
    if (StringRef obstacle = claimSlice(load.op, loop); !obstacle.empty())
      return obstacle;
  }
  load.slots = stages;
  if (!isStaged(load.op))
    spareBytes -= bytes;
  return "";
}

std::optional<PlannedLoad> Planner::plan(Operation *op) {
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!type || op->use_empty())
    return std::nullopt;
  unsigned axis = type.getRank() - 1;
  Operation *loop = op->getParentOfType<LoopLikeOpInterface>();
  if (auto load = dyn_cast<tile::LoadOp>(op)) {
    // Producer warps are for the operands of dots. The rest would only put
    // barriers between the consumers.
    bool isWanted =
        loop && (wantsProducer(op)
                     ? isStaged(op)
                     : loop->hasAttr(tile::kNumStagesAttr) || feedsDot(op));
    if (loop && !isWanted)
      emitRemark(op->getLoc())
          << "load is not pipelined: "
          << (wantsProducer(op)
                  ? "producer warps load only the operands of dots"
                  : "it feeds no dot, and tl.range gives no num_stages");
    if (!isWanted)
      return std::nullopt;
    axis = load.getVectorAxis().value_or(axis);
  } else if (!hw::getTensorMap(op->getOperand(0))) {
    return std::nullopt;
  }

  PlannedLoad load{op, hw::BufferType::get(type, axis)};
  if (!loop)
    return load;
  StringRef obstacle = planPrefetch(load);
  InFlightDiagnostic remark = emitRemark(op->getLoc());
  if (obstacle.empty())
    remark << "load is pipelined through " << load.slots << " buffers"
           << (load.forProducer ? " by producer warps" : "");
  else
    remark << "load is not pipelined: " << obstacle;
  if (obstacle.empty() || load.isBulk())
    return load;
  return std::nullopt;
}

SmallVector<PlannedLoad> Planner::run() {
  SmallVector<Operation *> loads;
  kernel.walk([&](Operation *op) {
    if (isa<tile::LoadOp, tile::DescriptorLoadOp>(op))
      loads.push_back(op);
  });
  // Last to first, so that a load of indices is claimed before its own turn.
  SmallVector<PlannedLoad> planned;
  for (Operation *op : llvm::reverse(loads))
    if (std::optional<PlannedLoad> load = plan(op))
      planned.push_back(*load);
  // A loop can also carry indices backwards, to a load that came first.
  llvm::erase_if(planned, [&](const PlannedLoad &load) {
    return claimed.contains(load.op);
  });
  std::reverse(planned.begin(), planned.end());
  return planned;
}

SmallVector<PlannedLoad> planLoads(func::FuncOp kernel) {
  return Planner(kernel).run();
}

} // namespace tegula
