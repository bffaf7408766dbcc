//===- ProgramOps.cpp - Assumptions, assertions and printing --------------===//

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;
using namespace tegula::tile;

static LogicalResult eraseIfTrue(Operation *op, Value condition,
                                 PatternRewriter &rewriter) {
  if (!matchPattern(condition, m_One()))
    return failure();
  rewriter.eraseOp(op);
  return success();
}

LogicalResult AssumeOp::canonicalize(AssumeOp op, PatternRewriter &rewriter) {
  return eraseIfTrue(op, op.getCondition(), rewriter);
}

LogicalResult AssertOp::canonicalize(AssertOp op, PatternRewriter &rewriter) {
  return eraseIfTrue(op, op.getCondition(), rewriter);
}

LogicalResult PrintOp::verify() {
  if (getIsSigned().size() != getValues().size())
    return emitOpError("needs one is_signed flag for each value");
  return success();
}

LogicalResult PrintfOp::verify() {
  auto masks = llvm::map_to_vector(getValues().getTypes(), getMaskType);
  if (!llvm::all_equal(masks))
    return emitOpError("needs values of one shape and layout");
  return success();
}
