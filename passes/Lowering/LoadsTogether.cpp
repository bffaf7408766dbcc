//===- LoadsTogether.cpp - Keep ptxas from spreading loads out ------------===//

#include "LoadsTogether.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Loads.h"
#include "tegula/Analysis/Registers.h"
#include "tegula/Analysis/Resources.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Dialect/Hw/HwOps.h"

using namespace mlir;

namespace tegula::lowering {

/// What a thread needs for addresses and arithmetic, beside its tiles.
constexpr unsigned kOtherRegisters = 24;

namespace {
/// Loads with nothing but arithmetic between them.
struct Run {
  SmallVector<tile::LoadOp> loads;
  unsigned instructions = 0, registers = 0;
};
} // namespace

static bool isArithmetic(Operation *op) {
  return isMemoryEffectFree(op) && !op->getNumRegions() &&
         !getScratch(op).bytes;
}

static SmallVector<Run> findRuns(Block &block) {
  SmallVector<Run> runs(1);
  for (Operation &op : block) {
    auto load = dyn_cast<tile::LoadOp>(op);
    if (load && !load.getIsVolatile()) {
      // What is only handed to the next trip is not waited for.
      if (llvm::all_of(load->getUsers(), llvm::IsaPred<scf::YieldOp>))
        continue;
      runs.back().loads.push_back(load);
      runs.back().instructions += countInstructions(load);
      runs.back().registers += countWrittenRegisters(load);
    } else if (!runs.back().loads.empty() && !isArithmetic(&op)) {
      runs.emplace_back();
    }
  }
  if (runs.back().loads.empty())
    runs.pop_back();
  return runs;
}

/// What the loads do not need moves behind the fence, so that it neither waits
/// for one of them nor holds wider values.
static void fence(const Run &run) {
  Operation *first = run.loads.front(), *last = run.loads.back();
  OpBuilder b(last->getNextNode());
  Operation *fence = NVVM::PMEventOp::create(b, last->getLoc(), IntegerAttr(),
                                             b.getI32IntegerAttr(0));
  for (Operation *next = last->getPrevNode(); last != first && next != first;) {
    Operation *op = std::exchange(next, next->getPrevNode());
    if (!isa<tile::LoadOp>(op) &&
        llvm::all_of(op->getUsers(), [&](Operation *user) {
          return fence->isBeforeInBlock(
              fence->getBlock()->findAncestorOpInBlock(*user));
        }))
      op->moveAfter(fence);
  }
}

/// On an H100, loops of normalizations and losses gained 10% to 60%.
void fenceLoads(func::FuncOp kernel) {
  constexpr unsigned kMinInstructions = 3;
  unsigned warps = tile::getNumWarps(kernel);
  unsigned most = getLaunchRegisters(warps) / 2;
  unsigned least = warps == kLargestProgram ? most / 2 + 1 : 0;
  kernel.walk([&](Block *block) {
    auto loop = block->front().getParentOfType<LoopLikeOpInterface>();
    if (!loop || hasDot(loop) || loop->getParentOfType<hw::ProducerOp>())
      return;
    for (const Run &run : findRuns(*block))
      if (run.instructions >= kMinInstructions && run.registers >= least &&
          run.registers <= most)
        fence(run);
  });
}

/// The registers of what is stored right after `run`. ptxas moves no store
/// ahead of a load, so it holds them all, however it spreads the loads.
static unsigned countResults(const Run &run) {
  unsigned registers = 0;
  for (Operation *op = run.loads.back()->getNextNode(); op;
       op = op->getNextNode()) {
    if (auto store = dyn_cast<tile::StoreOp>(op))
      registers += countRegisters(store.getValue());
    else if (!isArithmetic(op))
      break;
  }
  return registers;
}

bool loadsFillRegisters(func::FuncOp kernel) {
  if (hasDot(kernel))
    return false;
  unsigned warps = tile::getNumWarps(kernel);
  unsigned half = getLaunchRegisters(warps) / 2, largest = 0;
  bool fills = false;
  kernel.walk([&](Block *block) {
    for (const Run &run : findRuns(*block)) {
      largest = std::max(largest, run.registers);
      fills |= run.registers + kOtherRegisters > half &&
               2 * countResults(run) >= half;
    }
  });
  // Loads that cannot all be held had better be spread out than spilled.
  return fills && largest <= 2 * half;
}

} // namespace tegula::lowering
