//===- CarryLoads.cpp - Read small tiles an iteration ahead ---------------===//

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Analysis/Slice.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_CARRYLOADS
#include "tegula/Passes/Passes.h.inc"

/// What a loop may carry in each thread, beside its accumulators.
constexpr unsigned kMaxCarriedElements = 2;

/// Whether each thread can compute the next address by itself, from the index
/// and from carried scalars.
static bool hasSimpleAddress(tile::LoadOp load, scf::ForOp loop) {
  Slice slice({load}, loop);
  auto isSimple = [](Operation *op) {
    return isMemoryEffectFree(op) && !op->getNumRegions() &&
           !isa<tile::DotOp>(op) && !getScratch(op).bytes;
  };
  return !slice.needs(load) &&
         llvm::all_of(slice.getDependencies(), isSimple) &&
         llvm::none_of(loop.getRegionIterArgs(), [&](Value carried) {
           return slice.needs(carried) && isTile(carried);
         });
}

/// A load of a fixed place hits the cache, and would not repay its registers.
static bool movesOn(tile::LoadOp load, scf::ForOp loop) {
  if (loop.isDefinedOutsideOfLoop(load.getPtr()))
    return false;
  Operation *source = load.getPtr().getDefiningOp();
  Slice slice({source ? source : load}, loop);
  return llvm::any_of(loop.getBody()->getArguments(),
                      [&](Value changing) { return slice.needs(changing); });
}

/// Whether a dot runs between `load` and its users, which hides its latency.
static bool isHiddenByDot(tile::LoadOp load) {
  for (Operation *op = load->getNextNode(); op; op = op->getNextNode()) {
    if (llvm::any_of(load->getUsers(),
                     [&](Operation *user) { return op->isAncestor(user); }))
      return false;
    if (hasDot(op))
      break;
  }
  return true;
}

static void restrictTo(tile::LoadOp load, Value condition) {
  OpBuilder b(load);
  Location loc = load.getLoc();
  if (auto type = dyn_cast<RankedTensorType>(load.getType()))
    condition =
        tile::SplatOp::create(b, loc, type.clone(b.getI1Type()), condition);
  if (Value mask = load.getMask())
    condition = arith::AndIOp::create(b, loc, mask, condition);
  load.getMaskMutable().assign(condition);
}

static void carry(tile::LoadOp load) {
  auto loop = cast<scf::ForOp>(load->getParentOp());
  Slice slice({load}, loop);
  IRRewriter b(loop);
  Location loc = load.getLoc();
  Value index = loop.getInductionVar(), end = loop.getUpperBound();
  auto copySlice = [&](Value at, ValueRange carried) {
    IRMapping mapping;
    mapping.map(index, at);
    for (auto [from, to] : llvm::zip_equal(loop.getRegionIterArgs(), carried))
      mapping.map(from, to);
    slice.clone(*loop.getBody(), b, mapping);
    return mapping;
  };
  auto readIf = [&](Value exists, Value at, ValueRange carried) {
    Value copy = copySlice(at, carried).lookup(load.getResult());
    restrictTo(copy.getDefiningOp<tile::LoadOp>(), exists);
    return copy;
  };

  Value start = loop.getLowerBound(), step = loop.getStep();
  Value first = readIf(
      arith::CmpIOp::create(b, loc, arith::CmpIPredicate::slt, start, end),
      start, loop.getInitArgs());

  // The body may compute what it carries only later, so that is copied too.
  b.setInsertionPoint(load);
  IRMapping present = copySlice(index, loop.getRegionIterArgs());
  auto carried = llvm::map_to_vector(loop.getYieldedValues(), [&](Value value) {
    return present.lookupOrDefault(value);
  });
  Value left = arith::SubIOp::create(b, loc, end, index);
  Value hasNext =
      arith::CmpIOp::create(b, loc, arith::CmpIPredicate::ugt, left, step);
  Value next =
      readIf(hasNext, arith::AddIOp::create(b, loc, index, step), carried);

  remark(load, "register-prefetch")
      << "load is read one iteration ahead, into registers";
  b.replaceOp(load, first);
  (void)loop.replaceWithAdditionalYields(
      b, first, /*replaceInitOperandUsesInLoop=*/true,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument>) {
        return SmallVector<Value>{next};
      });
}

namespace {
struct CarryLoads : impl::CarryLoadsBase<CarryLoads> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (kernel.getOps<hw::ProducerOp>().empty())
      return;
    MemoryOrder order(kernel);
    SmallVector<tile::LoadOp> loads;
    kernel.walk([&](tile::LoadOp load) {
      auto loop = dyn_cast<scf::ForOp>(load->getParentOp());
      if (loop && !loop->getParentOfType<hw::ProducerOp>() &&
          getLayout(load).getNumLiveRegisters() <= kMaxCarriedElements &&
          movesOn(load, loop) && !isHiddenByDot(load) &&
          order.canPrefetch(load, loop) && hasSimpleAddress(load, loop))
        loads.push_back(load);
    });
    llvm::for_each(loads, carry);
    if (!loads.empty())
      eraseDeadOps(kernel);
  }
};
} // namespace
} // namespace tegula
