//===- VersionAlignments.cpp - Test the alignment of loaded pointers ------===//

#include "Fallback.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/Addresses.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Layout/Layout.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_VERSIONALIGNMENTS
#include "tegula/Passes/Passes.h.inc"

/// Each candidate costs one more analysis of the kernel.
constexpr unsigned kMaxCandidates = 4;

/// How many loads in loops could take whole vectors.
static unsigned countWideLoads(func::FuncOp kernel) {
  AddressAnalysis addresses;
  unsigned count = 0;
  kernel.walk([&](tile::LoadOp load) {
    if (!load->getParentOfType<scf::ForOp>())
      return;
    AxisFacts runs = addresses.getRuns(load.getPtr());
    count += llvm::any_of(runs.axes, [&](AxisFacts::Axis axis) {
      return std::min(axis.contiguity * runs.getStep(), axis.divisibility) >=
             kMaxVectorBytes;
    });
  });
  return count;
}

static tile::HintOp promiseAlignment(Value pointer) {
  OpBuilder b(pointer.getContext());
  b.setInsertionPointAfterValue(pointer);
  auto hint = tile::HintOp::create(b, pointer.getLoc(), pointer,
                                   b.getDenseI64ArrayAttr({kMaxVectorBytes}),
                                   nullptr, nullptr);
  pointer.replaceAllUsesExcept(hint, hint);
  return hint;
}

/// The scalar pointers that are made from integers outside all loops, in one
/// block that hands nothing on.
static SmallVector<tile::IntToPtrOp> findCandidates(func::FuncOp kernel) {
  SmallVector<tile::IntToPtrOp> found;
  kernel.walk([&](tile::IntToPtrOp op) {
    if (isa<tile::PointerType>(op.getType()) &&
        !op->getParentOfType<LoopLikeOpInterface>() &&
        op->getBlock()->getTerminator()->getNumOperands() == 0 &&
        (found.empty() || found.front()->getBlock() == op->getBlock()) &&
        found.size() < kMaxCandidates)
      found.push_back(op);
  });
  return found;
}

/// The ops that must have two versions: those from the first pointer on, but
/// for the ones before the last pointer that can stay ahead of them all.
static SmallVector<Operation *> findRest(ArrayRef<tile::IntToPtrOp> pointers) {
  SetVector<Operation *> rest;
  bool onlyComputes = true;
  for (Operation *op = pointers.front(); op->getNextNode();
       op = op->getNextNode()) {
    bool isNeeded =
        llvm::is_contained(pointers, dyn_cast<tile::IntToPtrOp>(op)) ||
        op->getNumRegions() ||
        llvm::any_of(op->getOperands(), [&](Value operand) {
          return rest.contains(operand.getDefiningOp());
        });
    if (isNeeded || !onlyComputes || !op->isBeforeInBlock(pointers.back())) {
      rest.insert(op);
      onlyComputes &= isMemoryEffectFree(op);
    }
  }
  return rest.takeVector();
}

static void version(SmallVector<tile::IntToPtrOp> pointers) {
  Operation *first = pointers.front();
  Block *block = first->getBlock();
  SmallVector<Operation *> rest = findRest(pointers);
  // The test takes the integers that stay ahead of it.
  llvm::erase_if(pointers, [&](tile::IntToPtrOp pointer) {
    return llvm::is_contained(rest, pointer.getSrc().getDefiningOp());
  });
  ImplicitLocOpBuilder b(first->getLoc(), block->getTerminator());
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(b, value, /*width=*/64);
  };
  Value bits = constant(0);
  for (tile::IntToPtrOp pointer : pointers)
    bits = b.createOrFold<arith::OrIOp>(pointer.getSrc(), bits);
  Value low = arith::AndIOp::create(b, bits, constant(kMaxVectorBytes - 1));
  addFallback(
      b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, low, constant(0)),
      rest);
  for (tile::IntToPtrOp pointer : pointers)
    promiseAlignment(pointer);
  remark(first, "versioned")
      << "the kernel has a second, slow version for when this is no multiple "
         "of 16; tl.multiple_of can rule that out";
}

namespace {
struct VersionAlignments : impl::VersionAlignmentsBase<VersionAlignments> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    SmallVector<tile::IntToPtrOp> pointers = findCandidates(kernel);
    if (pointers.empty() || !canHaveFallback(kernel))
      return;
    unsigned wide = countWideLoads(kernel);
    llvm::erase_if(pointers, [&](tile::IntToPtrOp pointer) {
      tile::HintOp trial = promiseAlignment(pointer);
      bool helps = countWideLoads(kernel) > wide;
      trial.replaceAllUsesWith(pointer.getResult());
      trial.erase();
      return !helps;
    });
    if (pointers.empty())
      return;
    version(pointers);
  }
};
} // namespace
} // namespace tegula
