//===- FollowAxis.cpp - Where an axis of a tile goes ----------------------===//

#include "tegula/Analysis/FollowAxis.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/Addresses.h"
#include "tegula/Dialect/Tile/Tile.h"

using namespace mlir;

namespace tegula {

using Reach = function_ref<bool(Value, int32_t)>;

static bool followControlFlow(OpOperand &use, int32_t dim, Reach reach) {
  Operation *user = use.getOwner();
  bool isYield = isa<scf::YieldOp>(user);
  Operation *op = isYield ? user->getParentOp() : user;
  unsigned position = use.getOperandNumber();
  if (isa<scf::IfOp>(op))
    return reach(op->getResult(position), dim);
  auto loop = dyn_cast<scf::ForOp>(op);
  if (!loop)
    return false;
  position -= isYield ? 0 : loop.getNumControlOperands();
  return reach(loop.getRegionIterArg(position), dim) &&
         reach(loop.getResult(position), dim);
}

std::optional<bool> followAxis(OpOperand &use, int32_t dim, Reach reach) {
  Operation *op = use.getOwner();
  auto reachResults = [&](int32_t resultDim) {
    return llvm::all_of(op->getResults(),
                        [&](Value result) { return reach(result, resultDim); });
  };
  if (isa<scf::SCFDialect>(op->getDialect()))
    return followControlFlow(use, dim, reach);
  if (auto reduce = dyn_cast<tile::ReduceOp>(op)) {
    auto axis = static_cast<int32_t>(reduce.getAxis());
    return dim != axis && reachResults(dim - (axis < dim));
  }
  if (std::optional<SmallVector<int32_t>> dims = getSourceDims(op))
    return reachResults(
        static_cast<int32_t>(llvm::find(*dims, dim) - dims->begin()));
  return std::nullopt;
}

} // namespace tegula
