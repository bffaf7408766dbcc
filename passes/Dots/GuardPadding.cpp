//===- GuardPadding.cpp - Pad dots to whole instructions ------------------===//

#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_GUARDPADDING
#include "tegula/Passes/Passes.h.inc"

/// `matrix` with its last two extents changed, cut off or filled with zeros.
static Value resize(OpBuilder &b, Location loc, Value matrix, int64_t rows,
                    int64_t columns) {
  auto type = cast<RankedTensorType>(matrix.getType());
  SmallVector<int64_t> shape(type.getShape().drop_back(2));
  shape.append({rows, columns});
  if (type.getShape() == ArrayRef(shape))
    return matrix;
  return b.createOrFold<tile::WindowOp>(loc, type.clone(shape), matrix,
                                        SmallVector<int64_t>(shape.size(), 0));
}

static void pad(tile::DotOp dot) {
  RankedTensorType a = dot.getA().getType();
  int64_t m = a.getShape().end()[-2], k = a.getShape().back();
  int64_t n = dot.getType().getShape().back();
  // Integer wgmma skips most odd multiples of 8.
  bool isCoarse =
      getEngine(dot) == DotEngine::Wgmma && a.getElementType().isInteger();
  int64_t paddedM = llvm::alignTo(m, kMmaRows);
  int64_t paddedN = llvm::alignTo(n, isCoarse ? 2 * kMmaColumns : kMmaColumns);
  int64_t paddedK = llvm::alignTo(k, kMmaDepthBytes / getElementBytes(a));
  if (paddedM == m && paddedN == n && paddedK == k)
    return;

  // An operand is padded where it is defined, which may be outside the loop.
  OpBuilder b(dot);
  Location loc = dot.getLoc();
  b.setInsertionPointAfterValue(dot.getA());
  Value lhs = resize(b, loc, dot.getA(), paddedM, paddedK);
  b.setInsertionPointAfterValue(dot.getB());
  Value rhs = resize(b, loc, dot.getB(), paddedK, paddedN);
  b.setInsertionPoint(dot);
  auto padded = tile::DotOp::create(
      b, loc, lhs, rhs, resize(b, loc, dot.getAcc(), paddedM, paddedN));
  padded.getProperties() = dot.getProperties();
  dot.replaceAllUsesWith(resize(b, loc, padded, m, n));
  dot.erase();
}

namespace {
struct GuardPadding : impl::GuardPaddingBase<GuardPadding> {
  void runOnOperation() override {
    if (failed(verifyEnginesChosen(getOperation())))
      return signalPassFailure();
    getOperation().walk([](tile::DotOp dot) {
      if (getEngine(dot) != DotEngine::Fma)
        pad(dot);
    });
  }
};
} // namespace
} // namespace tegula
