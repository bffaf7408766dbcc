//===- Dots.cpp - Matrix products by FMA and mma.sync ---------------------===//

#include "DotOperands.h"

namespace tegula::lowering {

void lower(Lowering &b, tile::DotOp op) {
  Layout layout = getLayout(op);
  RegisterOperand lhs(b, op.getA(), op, /*isLhs=*/true);
  RegisterOperand rhs(b, op.getB(), op, /*isLhs=*/false);
  SmallVector<Value> sums = b.read(op.getAcc());
  RankedTensorType a = op.getA().getType();
  unsigned depth = a.getShape().back();

  // K is the outer loop, so that neighbouring instructions are independent.
  if (getEngine(op) == DotEngine::Fma) {
    SmallVector<unsigned> live = getLive(sums);
    for (unsigned k = 0; k < depth; ++k)
      for (unsigned reg : live)
        sums[reg] = LLVM::FMAOp::create(
            b, lhs.getElement(layout.getIndex(reg), k),
            rhs.getElement(layout.getIndex(reg), k), sums[reg]);
    return b.bind(op, sums);
  }

  auto blocks = getAccumulatorBlocks(layout, kMmaColumns);
  for (unsigned k = 0; k < depth; k += kMmaDepthBytes / getElementBytes(a)) {
    for (const auto &[at, regs] : blocks) {
      auto mma = thread::MmaOp::create(
          b, lhs.getFragment(at, k), rhs.getFragment(at, k), gather(sums, regs),
          a.getElementType(), op.getB().getType().getElementType());
      scatter(mma.getResults(), regs, sums);
    }
  }
  b.bind(op, sums);
}

} // namespace tegula::lowering
