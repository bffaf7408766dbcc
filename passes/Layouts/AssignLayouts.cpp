//===- AssignLayouts.cpp - Give every tile a layout -----------------------===//

#include "LayoutRules.h"
#include "LayoutSolver.h"
#include "PartialSums.h"
#include "Remake.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_ASSIGNLAYOUTS
#include "tegula/Passes/Passes.h.inc"

namespace {
class Rewriter {
public:
  explicit Rewriter(func::FuncOp kernel)
      : kernel(kernel), solution(solveLayouts(kernel)) {}
  void run();

private:
  Value get(Value tile, const Layout &layout);
  Value lookUp(Value tile, const Layout &layout);
  void rebuild(Operation *op, const Layout &layout);

  func::FuncOp kernel;
  LayoutSolution solution;
  /// Each tile in each type that it is wanted in.
  DenseMap<std::pair<Value, Type>, Value> versions;
};
} // namespace

/// `tile` in `layout`, or null if it is virtual and has yet to be rebuilt so.
Value Rewriter::lookUp(Value tile, const Layout &layout) {
  Type type = withLayout(tile.getType(), layout);
  if (tile.getType() == type)
    return tile;
  Value &version = versions[{tile, type}];
  if (version || solution.virtualTiles.contains(tile))
    return version;
  // Where the tile is made, one conversion serves all uses, and outside loops.
  OpBuilder b(tile.getContext());
  b.setInsertionPointAfterValue(tile);
  return version = tile::ConvertLayoutOp::create(b, tile.getLoc(), type, tile);
}

void Rewriter::rebuild(Operation *op, const Layout &layout) {
  IRMapping operands;
  for (Value operand : llvm::make_filter_range(op->getOperands(), isTile))
    operands.map(operand, lookUp(operand, *inferSourceLayout(op, layout)));
  for (auto [original, result] : llvm::zip(
           op->getResults(), copyInto(op, layout, operands)->getResults()))
    versions[{original, result.getType()}] = result;
}

/// Without recursion: unrolled code makes chains of virtual tiles of any
/// length.
Value Rewriter::get(Value tile, const Layout &layout) {
  SmallVector<std::pair<Value, Layout>, 4> stack = {{tile, layout}};
  while (!stack.empty()) {
    auto [next, wanted] = stack.back();
    if (lookUp(next, wanted)) {
      stack.pop_back();
      continue;
    }
    Operation *op = next.getDefiningOp();
    size_t depth = stack.size();
    for (Value operand : llvm::make_filter_range(op->getOperands(), isTile)) {
      Layout source = *inferSourceLayout(op, wanted);
      if (!lookUp(operand, source))
        stack.emplace_back(operand, source);
    }
    if (stack.size() == depth)
      rebuild(op, wanted);
  }
  return lookUp(tile, layout);
}

void Rewriter::run() {
  SmallVector<Operation *> ops, virtualOps;
  kernel.walk([&](Operation *op) {
    bool isVirtual =
        op->getNumResults() && solution.virtualTiles.contains(op->getResult(0));
    (isVirtual ? virtualOps : ops).push_back(op);
  });
  for (auto &[tile, layout] : solution.results)
    tile.setType(withLayout(tile.getType(), layout));
  for (Operation *op : ops)
    for (OpOperand &use : op->getOpOperands())
      if (auto found = solution.operands.find(&use);
          found != solution.operands.end())
        use.set(get(use.get(), found->second));
  for (Operation *op : llvm::reverse(virtualOps))
    op->erase();
}

/// Moves a conversion into the arm of a branch, if only that uses it.
static void sinkIntoBranch(tile::ConvertLayoutOp convert) {
  while (!convert->use_empty()) {
    Operation *user = *convert->user_begin();
    auto branch =
        dyn_cast<scf::IfOp>(convert->getBlock()->findAncestorOpInBlock(*user));
    if (!branch)
      return;
    Region &arm = branch.getThenRegion().findAncestorOpInRegion(*user)
                      ? branch.getThenRegion()
                      : branch.getElseRegion();
    if (!llvm::all_of(convert->getUsers(), [&](Operation *other) {
          return arm.findAncestorOpInRegion(*other);
        }))
      return;
    convert->moveBefore(&arm.front().front());
  }
}

namespace {
struct AssignLayouts : impl::AssignLayoutsBase<AssignLayouts> {
  void runOnOperation() override {
    if (failed(verifyEnginesChosen(getOperation())))
      return signalPassFailure();
    Rewriter(getOperation()).run();
    remakeInsteadOfConverting(getOperation());
    carryPartialSums(getOperation());
    SmallVector<tile::ConvertLayoutOp> converts;
    getOperation().walk(
        [&](tile::ConvertLayoutOp convert) { converts.push_back(convert); });
    for (tile::ConvertLayoutOp convert : converts) {
      sinkIntoBranch(convert);
      if (unsigned bytes = getScratch(convert).bytes)
        remark(convert, "layout-conversion")
            << "layout is converted through " << field("bytes", bytes)
            << " bytes of shared memory";
    }
  }
};
} // namespace
} // namespace tegula
