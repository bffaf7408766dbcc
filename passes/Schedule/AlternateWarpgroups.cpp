//===- AlternateWarpgroups.cpp - Consumers take turns at the tensor cores -===//

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_ALTERNATEWARPGROUPS
#include "tegula/Passes/Passes.h.inc"

/// Whether the tensor cores would idle while `loop` works on a dot's result,
/// and nothing in it brings the warpgroups back into step. Chains of dots drift
/// apart by themselves, and turns only slow them.
static bool gainsFromTurns(scf::ForOp loop) {
  WalkResult meeting = loop.walk([](Operation *op) {
    auto barrier = dyn_cast<hw::BarrierOp>(op);
    return isa<tile::BarrierOp>(op) || (barrier && !barrier.getWithinWarp())
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  auto dots = loop.getOps<hw::AsyncDotOp>();
  return !meeting.wasInterrupted() && !llvm::all_of(dots, canStayInFlight) &&
         llvm::none_of(dots, [](Operation *dot) { return feedsDot(dot); });
}

/// The last of the dots that start one right after another. Nothing between
/// them can block, so a warpgroup that has the turn is sure to pass it on.
static Operation *findEndOfTurn(hw::AsyncDotOp first) {
  Operation *last = first;
  for (Operation *op = first->getNextNode(); op; op = op->getNextNode()) {
    if (isa<hw::AsyncDotOp>(op))
      last = op;
    else if (!isa<hw::ViewOp, arith::ConstantOp>(op))
      break;
  }
  return last;
}

/// One turn in each iteration is enough to keep the warpgroups apart.
static void insertTurn(scf::ForOp loop) {
  hw::AsyncDotOp first = *loop.getOps<hw::AsyncDotOp>().begin();
  OpBuilder b(first);
  hw::TakeTurnOp::create(b, first.getLoc(), IntegerAttr());
  b.setInsertionPointAfter(findEndOfTurn(first));
  hw::PassTurnOp::create(b, first.getLoc(), IntegerAttr());
  remark(loop, "ping-pong") << "two warpgroups take turns at the dots";
}

namespace {
struct AlternateWarpgroups
    : impl::AlternateWarpgroupsBase<AlternateWarpgroups> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (!hasTwoConsumers(kernel))
      return;
    SmallVector<scf::ForOp> loops;
    kernel.walk([&](scf::ForOp loop) {
      if (gainsFromTurns(loop))
        loops.push_back(loop);
    });
    if (loops.empty())
      return;
    llvm::for_each(loops, insertTurn);

    // The first warpgroup gets the first turn, and takes up the last one's end.
    OpBuilder b(kernel);
    b.setInsertionPointAfter(*kernel.getOps<hw::ProducerOp>().begin());
    hw::PassTurnOp::create(b, kernel.getLoc(), b.getI32IntegerAttr(1));
    b.setInsertionPoint(kernel.front().getTerminator());
    hw::TakeTurnOp::create(b, kernel.getLoc(), b.getI32IntegerAttr(0));
  }
};
} // namespace
} // namespace tegula
