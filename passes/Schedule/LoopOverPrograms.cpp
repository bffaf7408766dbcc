//===- LoopOverPrograms.cpp - One block runs many programs ----------------===//
//
// A program leaves the tensor cores idle while it starts, waits for its first
// operands and stores its result. In a loop over programs, the producers fetch
// the next one's operands meanwhile.
//
//===----------------------------------------------------------------------===//

#include "LoopOverPrograms.h"
#include "PlannedLoad.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"
#include "tegula/Analysis/Assumptions.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Dialect/SchedulingAttrs.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Target/Architecture.h"

using namespace mlir;

namespace tegula {

constexpr unsigned kGridAxes = 3;

/// Whether TMA's producers serve the kernel, and its programs neither wait for
/// each other nor tell which block they run in.
static bool canLoop(func::FuncOp kernel) {
  bool hasProducer = false, isBound = false;
  kernel.walk([&](Operation *op) {
    hasProducer |= op->hasAttr(hw::kForProducerAttr);
    isBound |=
        isFence(op) ||
        (op->hasAttr(hw::kForProducerAttr) && !PlannedLoad(op).isBulk()) ||
        isa<scf::WhileOp, tile::InlineAsmOp, tile::LaunchDependentsOp,
            tile::PrintOp, tile::PrintfOp, tile::ProbeOp, tile::AssertOp>(op);
  });
  return hasProducer && !isBound && !kernel->hasAttr(tile::kCooperativeAttr) &&
         !isRefuted(kernel, kTensorMapGroup);
}

/// Whether all programs start equally many dots. If not, the hardware shares
/// them out better, since it gives each to the first block that ends.
static bool hasEvenWork(func::FuncOp kernel) {
  SmallVector<Value> controls;
  kernel.walk([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op); loop && hasDot(loop))
      controls.append(
          {loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
    else if (auto branch = dyn_cast<scf::IfOp>(op); branch && hasDot(branch))
      controls.push_back(branch.getCondition());
  });
  return !controls.empty() && llvm::none_of(controls, [&](Value control) {
    return llvm::any_of(Slice(control, kernel).getDependencies(),
                        llvm::IsaPred<tile::ProgramIdOp>);
  });
}

/// Whether the kernel is a plain matmul, whose dots only accumulate.
static bool onlyAccumulates(func::FuncOp kernel) {
  WalkResult search = kernel.walk([](hw::AsyncDotOp dot) {
    return dot->hasOneUse() && isa<scf::YieldOp>(*dot->user_begin()) &&
                   isa<BlockArgument>(dot.getAcc())
               ? WalkResult::advance()
               : WalkResult::interrupt();
  });
  return !search.wasInterrupted();
}

/// Has the launch check that an i32 can count the programs, and a wave more.
static void assumeCountFits(func::FuncOp kernel) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &kernel.front());
  Value count = arith::ConstantIntOp::create(b, 1, /*width=*/64);
  for (unsigned axis = 0; axis < kGridAxes; ++axis) {
    Value extent = tile::NumProgramsOp::create(b, b.getI32Type(), axis);
    count = arith::MulIOp::create(
        b, count, arith::ExtSIOp::create(b, b.getI64Type(), extent));
  }
  Assumptions assumptions(kernel);
  assumptions.require(kTensorMapGroup, count, 0, INT32_MAX / 2);
  assumptions.save();
}

/// Two resident blocks do not advance equally fast, so with equal shares one
/// would run alone at the end. The programs are therefore counted in *rounds*,
/// of one for each block along axis 0. Each row of blocks after the first takes
/// one of the last rounds, and the hardware starts them as others end.
static void leaveLastRounds(scf::ForOp loop) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto constant = [&](int32_t value) -> Value {
    return arith::ConstantIntOp::create(b, value, /*width=*/32);
  };
  Value blocks = loop.getStep(), count = loop.getUpperBound();
  Value row = tile::ProgramIdOp::create(b, b.getI32Type(), 1);
  Value rows = tile::NumProgramsOp::create(b, b.getI32Type(), 1);
  Value finalRound = arith::DivUIOp::create(
      b, arith::SubIOp::create(b, count, constant(1)), blocks);
  Value endRound =
      arith::AddIOp::create(b, arith::SubIOp::create(b, finalRound, rows),
                            arith::AddIOp::create(b, row, constant(2)));
  Value end = arith::MulIOp::create(b, endRound, blocks);
  Value start = arith::SelectOp::create(
      b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, row, constant(0)),
      constant(0), arith::SubIOp::create(b, end, blocks));
  start = arith::AddIOp::create(b, start, loop.getLowerBound());
  // The last round may have fewer programs than blocks.
  loop.setLowerBound(arith::MinUIOp::create(b, start, count));
  loop.setUpperBound(arith::MinUIOp::create(b, end, count));
  loop->getParentOp()->setAttr(hw::kLeavesRoundsAttr, b.getUnitAttr());
}

static scf::ForOp wrapInLoop(func::FuncOp kernel) {
  Block &body = kernel.front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &body);
  SmallVector<Value, kGridAxes> grid;
  for (unsigned axis = 0; axis < kGridAxes; ++axis) {
    (void)kernel.insertArgument(kernel.getNumArguments(), b.getI32Type(),
                                DictionaryAttr(), kernel.getLoc());
    grid.push_back(kernel.getArguments().back());
  }
  kernel->setAttr(hw::kTakesGridAttr, b.getUnitAttr());

  // Programs share the store buffer, whose chunks may still be on their way.
  auto work = llvm::filter_to_vector(
      llvm::make_pointer_range(body.without_terminator()), [](Operation *op) {
        return !isa<hw::StoreBufferOp, hw::StoreBufferFlushOp>(op);
      });
  b.setInsertionPointAfter(work.back());
  Value block = tile::ProgramIdOp::create(b, b.getI32Type(), 0);
  Value blocks = tile::NumProgramsOp::create(b, b.getI32Type(), 0);
  Value plane = arith::MulIOp::create(b, grid[0], grid[1]);
  Value count = arith::MulIOp::create(b, plane, grid[2]);
  auto loop = scf::ForOp::create(b, block, count, blocks);
  loop->setAttr(tile::kIndependentAttr, b.getUnitAttr());

  b.setInsertionPointToStart(loop.getBody());
  Value number = loop.getInductionVar();
  Value row = arith::DivUIOp::create(b, number, grid[0]);
  Value ids[] = {arith::RemUIOp::create(b, number, grid[0]),
                 arith::RemUIOp::create(b, row, grid[1]),
                 arith::DivUIOp::create(b, number, plane)};
  for (Operation *op : work)
    op->moveBefore(loop.getBody()->getTerminator());
  loop.walk([&](Operation *op) {
    if (auto id = dyn_cast<tile::ProgramIdOp>(op))
      id.replaceAllUsesWith(ids[id.getAxis()]);
    else if (auto extent = dyn_cast<tile::NumProgramsOp>(op))
      extent.replaceAllUsesWith(grid[extent.getAxis()]);
  });
  eraseDeadOps(kernel);
  moveLoopInvariantCode(loop);
  return loop;
}

std::optional<int64_t> loopOverPrograms(func::FuncOp kernel) {
  auto wish = kernel->getAttrOfType<BoolAttr>(tile::kPersistentAttr);
  if (!canLoop(kernel) || !(wish ? wish.getValue() : hasEvenWork(kernel)))
    return std::nullopt;
  bool isAlone = isAloneWithProducers(kernel);
  bool driftsApart = !isAlone && !onlyAccumulates(kernel);
  int64_t bytes = tile::getTarget(kernel).sharedBytesPerBlock;
  if (!wish && !isAlone)
    bytes = (bytes - reservedSharedBytes) / 2;
  assumeCountFits(kernel);
  scf::ForOp loop = wrapInLoop(kernel);
  if (driftsApart)
    leaveLastRounds(loop);
  return bytes;
}

} // namespace tegula
