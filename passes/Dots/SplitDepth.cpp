//===- SplitDepth.cpp - Warps divide the depth of a small dot -------------===//
//
// Warps that divide a result of 16 x 16 each read all of the left operand, and
// two of four only repeat the others. Shared memory then bounds a loop that
// should only wait for global memory. If they divide the depth, each byte is
// read once.
//
//===----------------------------------------------------------------------===//

#include "SplitDepth.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {

/// Each warp keeps two instructions along the depth.
constexpr int64_t kLeastDepthBytes = int64_t{2} * kMmaDepthBytes;
/// A shallower or shorter loop would not repay the sum across warps.
constexpr int64_t kLeastTripBytes = 256;
constexpr uint64_t kLeastTrips = 4;

/// The argument of the loop that `dot` alone adds to, or null.
static BlockArgument findSums(tile::DotOp dot) {
  auto loop = dyn_cast<scf::ForOp>(dot->getParentOp());
  auto sums = dyn_cast<BlockArgument>(dot.getAcc());
  if (!loop || !sums || sums.getOwner() != loop.getBody() ||
      !sums.hasOneUse() || !dot->hasOneUse() ||
      loop.getTiedLoopYieldedValue(sums)->get() != dot)
    return nullptr;
  std::optional<APInt> trips = loop.getStaticTripCount();
  return trips && trips->ult(kLeastTrips) ? nullptr : sums;
}

static int64_t chooseParts(tile::DotOp dot) {
  RankedTensorType lhs = dot.getA().getType();
  int64_t bytes = lhs.getShape().back() * getElementBytes(lhs);
  if (getEngine(dot) != DotEngine::Mma || lhs.getRank() != 2 ||
      !llvm::isPowerOf2_64(bytes) || bytes < kLeastTripBytes ||
      !dot.getA().getDefiningOp<hw::FetchOp>() ||
      !dot.getB().getDefiningOp<hw::FetchOp>())
    return 1;
  // With more than one fragment for each warp, too few reads are saved.
  int64_t warps = tile::getNumWarps(dot);
  if (dot.getType().getNumElements() > warps * kMmaRows * kMmaColumns)
    return 1;
  return std::min(warps, bytes / kLeastDepthBytes);
}

static Value addUp(ImplicitLocOpBuilder &b, Value batch, Type type) {
  auto sum = tile::ReduceOp::create(b, type, batch, /*axis=*/0);
  OpBuilder::InsertionGuard guard(b);
  Type element = getElementTypeOrSelf(type);
  Block *body = b.createBlock(&sum->getRegion(0), {}, {element, element},
                              {b.getLoc(), b.getLoc()});
  Value lhs = body->getArgument(0), rhs = body->getArgument(1);
  tile::YieldOp::create(b, element.isFloat()
                               ? Value(arith::AddFOp::create(b, lhs, rhs))
                               : Value(arith::AddIOp::create(b, lhs, rhs)));
  return sum.getResult(0);
}

void splitDepth(tile::DotOp dot) {
  BlockArgument sums = findSums(dot);
  int64_t parts = sums ? chooseParts(dot) : 1;
  if (parts == 1)
    return;
  RankedTensorType type = dot.getType();
  int64_t rows = type.getDimSize(0), columns = type.getDimSize(1);
  int64_t depth = dot.getB().getType().getDimSize(0) / parts;
  ImplicitLocOpBuilder b(dot.getLoc(), dot);
  auto reshape = [&](Value tile, ArrayRef<int64_t> shape) {
    return b.createOrFold<tile::ReshapeOp>(
        cast<RankedTensorType>(tile.getType()).clone(shape), tile);
  };
  dot.getAMutable().set(
      tile::PermuteOp::create(b, reshape(dot.getA(), {rows, parts, depth}),
                              ArrayRef<int32_t>{1, 0, 2}));
  dot.getBMutable().set(reshape(dot.getB(), {parts, depth, columns}));

  auto loop = cast<scf::ForOp>(dot->getParentOp());
  OpOperand *start = loop.getTiedLoopInit(sums);
  Value first = start->get(), result = loop.getTiedLoopResult(sums);
  RankedTensorType batch = type.clone({parts, rows, columns});
  b.setInsertionPoint(loop);
  start->set(arith::ConstantOp::create(b, b.getZeroAttr(batch)));
  for (Value value : {Value(sums), Value(dot), result})
    value.setType(batch);

  b.setInsertionPointAfter(loop);
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
  Value total = addUp(b, result, type);
  if (!matchPattern(first, m_Zero()) && !matchPattern(first, m_PosZeroFloat()))
    total = type.getElementType().isFloat()
                ? Value(arith::AddFOp::create(b, first, total))
                : Value(arith::AddIOp::create(b, first, total));
  for (OpOperand *use : uses)
    use->set(total);
  remark(dot, "split-depth")
      << "warps divide the dot's depth into " << field("parts", parts)
      << " parts, and add their sums after the loop";
}

} // namespace tegula
