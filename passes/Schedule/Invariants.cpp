//===- Invariants.cpp - Where the tiles that a loop only reads lie --------===//

#include "Invariants.h"

#include "PlannedLoad.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Resources.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {

/// A quarter of a shorter row may as well stay in each thread's registers.
constexpr unsigned kMinParkedBytes = 128;

/// The model may be off by this many registers.
constexpr int kRegisterTolerance = 28;

/// The registers that `loop` leaves unused, or minus those that it lacks.
static int countSpareRegisters(Operation *loop,
                               const RegisterPressure &pressure) {
  auto kernel = loop->getParentOfType<func::FuncOp>();
  unsigned peak = pressure.getPeak(loop);
  unsigned budget =
      getRegisterBudget(kernel, {tile::getNumWarps(kernel), peak,
                                 estimateSharedBytes(kernel.front())});
  return static_cast<int>(budget) - static_cast<int>(peak);
}

static Value park(OpBuilder &b, Value tile) {
  auto type = cast<RankedTensorType>(tile.getType());
  auto stage = hw::StageOp::create(
      b, tile.getLoc(), hw::BufferType::get(type, type.getRank() - 1), tile);
  remark(stage, "parked")
      << "tile waits in "
      << field("bytes", stage.getType().getStorage().getBytes())
      << " bytes of shared memory, since its loop needs the registers";
  return stage;
}

//===----------------------------------------------------------------------===//
// Rows
//===----------------------------------------------------------------------===//

/// What a broadcast row takes in a tensor-core layout, in which each thread
/// holds a quarter of it. Zero if it is not worth parking. Integers are left
/// alone: they are mostly indices, which share one base.
static int countRowRegisters(tile::BroadcastOp broadcast) {
  constexpr int64_t kThreadsPerRow = 4, kRegisterBytes = 4;
  RankedTensorType type = broadcast.getSrc().getType();
  if (!isa<FloatType>(type.getElementType()) ||
      tile::isSplat(broadcast.getSrc()) ||
      type.getNumElements() != type.getShape().back())
    return 0;
  int64_t bytes = type.getNumElements() * getElementBytes(type);
  return bytes < kMinParkedBytes
             ? 0
             : static_cast<int>(bytes / kThreadsPerRow / kRegisterBytes);
}

/// The uses of rows in each loop of dots that follows their broadcast.
static llvm::MapVector<Operation *, SmallVector<OpOperand *>>
findRowUses(func::FuncOp kernel) {
  llvm::MapVector<Operation *, SmallVector<OpOperand *>> uses;
  kernel.walk([&](tile::BroadcastOp broadcast) {
    if (!countRowRegisters(broadcast))
      return;
    for (OpOperand &use : broadcast->getUses()) {
      Operation *loop =
          broadcast->getBlock()->findAncestorOpInBlock(*use.getOwner());
      if (loop != use.getOwner() && isa<LoopLikeOpInterface>(loop) &&
          hasDot(loop))
        uses[loop].push_back(&use);
    }
  });
  return uses;
}

/// Rows such as a bias are fetched at each use, unless the loop is sure to have
/// the registers for all of them.
static void placeRows(func::FuncOp kernel) {
  auto loops = findRowUses(kernel);
  if (loops.empty())
    return;
  RegisterPressure pressure(kernel);
  loops.remove_if([&](const auto &entry) {
    int spare = countSpareRegisters(entry.first, pressure);
    DenseSet<Value> seen;
    for (OpOperand *use : entry.second)
      if (seen.insert(use->get()).second)
        spare -= countRowRegisters(
            use->get().template getDefiningOp<tile::BroadcastOp>());
    return spare >= 2 * kRegisterTolerance;
  });

  DenseMap<Operation *, Value> buffers;
  for (ArrayRef<OpOperand *> uses : llvm::make_second_range(loops)) {
    for (OpOperand *use : uses) {
      auto broadcast = use->get().getDefiningOp<tile::BroadcastOp>();
      OpBuilder b(broadcast);
      Value &buffer = buffers[broadcast];
      if (!buffer)
        buffer = park(b, broadcast.getSrc());
      b.setInsertionPoint(use->getOwner());
      Value row = hw::FetchOp::create(b, broadcast.getLoc(), buffer);
      use->set(tile::BroadcastOp::create(b, broadcast.getLoc(),
                                         broadcast.getType(), row));
    }
  }
  eraseDeadOps(kernel);
}

//===----------------------------------------------------------------------===//
// Left operands
//===----------------------------------------------------------------------===//

/// The left operands that stay in registers throughout `loop`, smallest first.
static SmallVector<Value> findResidentOperands(scf::ForOp loop) {
  SetVector<Value> found;
  loop.walk([&](hw::AsyncDotOp dot) {
    if (isTile(dot.getA()) && loop.isDefinedOutsideOfLoop(dot.getA()))
      found.insert(dot.getA());
  });
  SmallVector<Value> operands = found.takeVector();
  llvm::sort(operands, [](Value a, Value b) {
    return countRegisters(a) < countRegisters(b);
  });
  return operands;
}

/// If a loop's tiles exceed the registers, ptxas spills, and makes each `wgmma`
/// wait for the one before. Reading an operand from shared memory costs less.
static void placeOperands(func::FuncOp kernel) {
  std::optional<RegisterPressure> pressure;
  kernel.walk([&](scf::ForOp loop) {
    SmallVector<Value> operands = findResidentOperands(loop);
    if (operands.empty() || holdsLoop(loop))
      return;
    if (!pressure)
      pressure.emplace(kernel);
    int spare = countSpareRegisters(loop, *pressure) + kRegisterTolerance;
    int64_t bytes = estimateSharedBytes(kernel.front());
    for (Value operand : operands) {
      auto type = cast<RankedTensorType>(operand.getType());
      bytes +=
          hw::BufferType::get(type, type.getRank() - 1).getStorage().getBytes();
      if (spare >= 0 || bytes > tile::getTarget(kernel).sharedBytesPerBlock)
        return;
      OpBuilder b(kernel);
      b.setInsertionPointAfterValue(operand);
      operand.replaceUsesWithIf(park(b, operand), [&](OpOperand &use) {
        return isa<hw::AsyncDotOp>(use.getOwner()) && !use.getOperandNumber() &&
               loop->isAncestor(use.getOwner());
      });
      spare += static_cast<int>(countRegisters(operand));
    }
  });
}

/// With fewer columns, `wgmma` takes longer to read two operands from shared
/// memory than to multiply them.
constexpr int64_t kMinColumnsForSharedOperands = 64;

/// Whether no two warpgroups need the same rows of the left operand.
static bool hasOwnRows(hw::AsyncDotOp dot) {
  return dot.getType().getDimSize(0) / kWgmmaRows >=
         tile::getNumWarps(dot) / kWarpsPerGroup;
}

/// The opposite of parking, for the loaded left operands of narrow dots.
static void fetchOperands(func::FuncOp kernel) {
  std::optional<RegisterPressure> pressure;
  kernel.walk([&](scf::ForOp loop) {
    llvm::MapVector<Value, SmallVector<hw::AsyncDotOp>> readers;
    for (auto dot : loop.getOps<hw::AsyncDotOp>())
      if (auto stage = dot.getA().getDefiningOp<hw::StageOp>();
          stage && stage->getBlock() == loop->getBlock() &&
          isa_and_present<tile::LoadOp>(stage.getTile().getDefiningOp()) &&
          dot.getType().getDimSize(1) < kMinColumnsForSharedOperands &&
          hasOwnRows(dot))
        readers[stage].push_back(dot);
    if (readers.empty() || holdsLoop(loop))
      return;
    if (!pressure)
      pressure.emplace(kernel);
    int spare = countSpareRegisters(loop, *pressure) - kRegisterTolerance / 2;
    for (auto &[buffer, dots] : readers) {
      spare -= static_cast<int>(
          countRegisters(buffer.getDefiningOp<hw::StageOp>().getTile()));
      if (spare < 0)
        return;
      OpBuilder b(loop);
      Value tile = hw::FetchOp::create(b, buffer.getLoc(), buffer);
      remark(dots.front(), "operand-held")
          << "the left operand stays in registers throughout the loop";
      for (hw::AsyncDotOp dot : dots)
        dot.getAMutable().assign(tile);
    }
  });
}

void placeInvariants(func::FuncOp kernel) {
  placeRows(kernel);
  placeOperands(kernel);
  fetchOperands(kernel);
}

} // namespace tegula
