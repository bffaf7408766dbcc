//===- LoadPlan.cpp - Which loads go through rings ------------------------===//

#include "LoadPlan.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Registers.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {

/// What optional rings leave of shared memory, for scratch and the store
/// buffer.
constexpr unsigned kReservedBytes = 32 * 1024;

/// Loads that nobody asked to pipeline may take this much, which leaves room
/// for more warps than their registers usually do.
constexpr unsigned kStreamBytesPerWarp = 8 * 1024;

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

bool PlannedLoad::isRedundantStage(Operation *user) const {
  auto stage = dyn_cast<hw::StageOp>(user);
  return stage && stage.getType() == buffer && !getFill();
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

static bool canHaveProducer(func::FuncOp kernel) {
  unsigned warps = tile::getNumWarps(kernel);
  return tile::getTarget(kernel).hasWgmma && warps >= kWarpsPerGroup &&
         warps <= kMaxConsumerWarps &&
         fitsLaunchRegisters(kernel, warps + kWarpsPerGroup);
}

/// Whether a loop around `load` asks for producer warps.
static bool asksForProducer(Operation *load) {
  // Producers run ahead across nested loops, which is all that flattening is
  // for.
  for (Operation *op = load; op; op = op->getParentOp())
    if (op->hasAttr(tile::kWarpSpecializeAttr) ||
        op->hasAttr(tile::kFlattenAttr))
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

/// The slots for `load` when shared memory is short. Only wgmma, which reads a
/// slot while others are filled, keeps them all.
static unsigned getFrugalSlots(const PlannedLoad &load) {
  WalkResult innerLoop = load.op->getBlock()->walk(
      [](LoopLikeOpInterface) { return WalkResult::interrupt(); });
  if (innerLoop.wasInterrupted())
    return 1;
  bool isReadByWgmma = false;
  for (Operation *user : load.op->getUsers())
    if (load.isRedundantStage(user))
      hw::forEachUser(user->getResult(0), [&](Operation *reader) {
        isReadByWgmma |= isa<hw::AsyncDotOp>(reader);
      });
  unsigned stages = getStages(load.op);
  return isReadByWgmma ? stages : std::max(1u, stages - 1);
}

/// The shared memory of all dot operands, if loops share their like buffers.
static int64_t countOperandBytes(func::FuncOp kernel) {
  DenseMap<std::pair<Type, Block *>, int64_t> inBlock;
  DenseMap<std::pair<Type, unsigned>, int64_t> most;
  kernel.walk([&](hw::StageOp stage) {
    bool inLoop = isa<scf::ForOp>(stage->getParentOp());
    int64_t &bytes = inBlock[{stage.getType(), stage->getBlock()}];
    bytes += int64_t{stage.getType().getStorage().getBytes()} *
             (inLoop ? getStages(stage) : 1);
    int64_t &peak = most[{stage.getType(), inLoop}];
    peak = std::max(peak, bytes);
  });
  return llvm::sum_of(llvm::make_second_range(most), int64_t{0});
}

/// Whether producer warps pay unasked. They cost nothing if the block has its
/// multiprocessor to itself anyway. They let two warpgroups drift apart, unless
/// some operand must still be staged by all threads in the loop.
static bool gainsFromProducer(func::FuncOp kernel, int64_t operandBytes) {
  tile::Target target = tile::getTarget(kernel);
  bool stagesInLoop = false;
  kernel.walk([&](hw::StageOp stage) {
    stagesInLoop |= stage->getParentOfType<LoopLikeOpInterface>() &&
                    !stage.getTile().getDefiningOp<tile::DescriptorLoadOp>();
  });
  return target.hasWgmma && tile::getNumWarps(kernel) == 2 * kWarpsPerGroup &&
         !stagesInLoop && 2 * operandBytes > target.sharedBytesPerBlock &&
         operandBytes < target.sharedBytesPerBlock;
}

/// Whether `load` streams through a loop that has no other way to hide it.
static bool isStream(tile::LoadOp load) {
  auto loop = dyn_cast<scf::ForOp>(load->getParentOp());
  int64_t threads = int64_t{tile::getNumWarps(load)} * kWarpSize;
  return loop && !loop.isDefinedOutsideOfLoop(load.getPtr()) &&
         load.getVectorWidth().value_or(1) * getElementBytes(load.getType()) ==
             kMaxVectorBytes &&
         getShape(load).getNumElements() >= *load.getVectorWidth() * threads &&
         llvm::none_of(*loop.getBody(),
                       llvm::IsaPred<tile::DotOp, hw::AsyncDotOp, scf::ForOp>);
}

namespace {
class Planner {
public:
  explicit Planner(func::FuncOp kernel);
  SmallVector<PlannedLoad> run();

private:
  std::optional<PlannedLoad> plan(Operation *load);
  bool wantsProducer(Operation *load) const {
    return mayHaveProducer && asksForProducer(load);
  }
  StringRef findReasonToStay(tile::LoadOp load, Operation *loop);
  StringRef planPrefetch(PlannedLoad &load);
  StringRef claimSlice(Operation *load, Operation *scope);

  func::FuncOp kernel;
  MemoryOrder order;
  /// What planned addresses depend on. These loads must stay as they are.
  DenseSet<Operation *> claimed;
  int64_t spareBytes, streamBytes;
  bool mayHaveProducer, hasProducerUnasked;
};
} // namespace

Planner::Planner(func::FuncOp kernel) : kernel(kernel), order(kernel) {
  int64_t operandBytes = countOperandBytes(kernel);
  spareBytes = tile::isFrugal(kernel)
                   ? 0
                   : tile::getTarget(kernel).sharedBytesPerBlock -
                         kReservedBytes - operandBytes;
  streamBytes = int64_t{kStreamBytesPerWarp} * tile::getNumWarps(kernel);
  mayHaveProducer = canHaveProducer(kernel);
  hasProducerUnasked = gainsFromProducer(kernel, operandBytes);
}

/// Returns why nothing is to be gained by running `load` ahead.
StringRef Planner::findReasonToStay(tile::LoadOp load, Operation *loop) {
  // Other loads would only put barriers between the consumers.
  if (wantsProducer(load))
    return isStaged(load) ? ""
                          : "producer warps load only the operands of dots";
  if (loop->hasAttr(tile::kNumStagesAttr) || feedsDot(load))
    return "";
  int64_t bytes = getShape(load).getNumElements() *
                  getElementBytes(load.getType()) * getStages(load);
  if (!isStream(load) || bytes > streamBytes)
    return "it feeds no dot, and tl.range gives no num_stages";
  streamBytes -= bytes;
  return "";
}

/// Returns why the load and its addresses cannot run ahead within `scope`.
StringRef Planner::claimSlice(Operation *load, Operation *scope) {
  if (!order.canCopyAhead(load, scope))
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
    // Producers may also fall behind, and would then see a later store.
    if (scope == kernel && isa<tile::LoadOp>(op) &&
        llvm::any_of(order.getAliases(*getGlobalAccess(op)),
                     [](const GlobalAccess &other) { return other.writes; }))
      return "its address depends on memory that the kernel writes";
  }
  claimed.insert_range(slice.getDependencies());
  return "";
}

/// Gives `load` its slots, or returns why it has only one.
StringRef Planner::planPrefetch(PlannedLoad &load) {
  unsigned slots =
      tile::isFrugal(kernel) ? getFrugalSlots(load) : getStages(load.op);
  if (auto plain = dyn_cast<tile::LoadOp>(load.op)) {
    if (plain.getVectorWidth().value_or(1) * getElementBytes(plain.getType()) <
        4)
      return "cp.async needs vectors of at least 4 bytes";
    if (claimed.contains(plain))
      return "another load's address depends on it";
  }
  int64_t bytes = int64_t{load.buffer.getStorage().getBytes()} * slots;
  if (!isStaged(load.op) && !load.isBulk() && bytes > spareBytes)
    return "shared memory is too small";

  load.forProducer =
      (wantsProducer(load.op) || (hasProducerUnasked && load.isBulk())) &&
      claimSlice(load.op, kernel).empty();
  if (!load.forProducer) {
    auto loop = dyn_cast<scf::ForOp>(load.op->getParentOp());
    if (!loop)
      return "it does not stand directly in a for loop";
    if (slots == 1)
      return getStages(load.op) == 1 ? "num_stages is 1"
                                     : "shared memory is too small";
    if (StringRef obstacle = claimSlice(load.op, loop); !obstacle.empty())
      return obstacle;
  }
  load.slots = slots;
  if (!isStaged(load.op))
    spareBytes -= bytes;
  return "";
}

static void reportNotPipelined(Operation *load, StringRef reason) {
  remark(load, "not-pipelined")
      << "load is not pipelined: " << field("reason", reason);
}

std::optional<PlannedLoad> Planner::plan(Operation *op) {
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!type || op->use_empty())
    return std::nullopt;
  unsigned axis = type.getRank() - 1;
  Operation *loop = op->getParentOfType<LoopLikeOpInterface>();
  if (auto load = dyn_cast<tile::LoadOp>(op)) {
    if (!loop)
      return std::nullopt;
    if (StringRef reason = findReasonToStay(load, loop); !reason.empty()) {
      reportNotPipelined(op, reason);
      return std::nullopt;
    }
    axis = load.getVectorAxis().value_or(axis);
  } else if (!hw::getTmaTensor(op->getOperand(0))) {
    return std::nullopt;
  }

  PlannedLoad load{op, hw::BufferType::get(type, axis)};
  if (!loop)
    return load;
  StringRef obstacle = planPrefetch(load);
  if (obstacle.empty())
    remark(op, "pipelined").with("by", load.forProducer ? "producers" : "all")
        << "load is pipelined through " << field("buffers", load.slots)
        << (load.slots == 1 ? " buffer" : " buffers")
        << (load.forProducer ? " by producer warps" : "");
  else
    reportNotPipelined(op, obstacle);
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
