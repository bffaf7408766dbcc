//===- AxisFacts.cpp - The lattice of facts about one value ---------------===//

#include "tegula/Analysis/AxisFacts.h"

#include "tegula/Dialect/Tile/Tile.h"

using namespace mlir;
using namespace tegula;

AxisFacts::AxisFacts(Type type)
    : type(type), axes(std::max<size_t>(tile::getShape(type).size(), 1)),
      range(tile::getElementBitWidth(type), /*isFullSet=*/true) {}

int64_t AxisFacts::getPowerOfTwoFactor(uint64_t value) {
  return static_cast<int64_t>(llvm::MinAlign(value, kUnbounded));
}

AxisFacts AxisFacts::join(const AxisFacts &a, const AxisFacts &b) {
  AxisFacts result(a.type);
  for (auto [d, axis, left, right] :
       llvm::enumerate(result.axes, a.axes, b.axes)) {
    axis.contiguity = std::min(left.contiguity, right.contiguity);
    axis.divisibility = std::min(a.getDivisibility(d, axis.contiguity),
                                 b.getDivisibility(d, axis.contiguity));
    axis.constancy = std::min(left.constancy, right.constancy);
    axis.looksContiguous = left.looksContiguous || right.looksContiguous;
  }
  result.range = a.range.unionWith(b.range, llvm::ConstantRange::Signed);
  return result;
}

int64_t AxisFacts::getDivisibility(unsigned axis, int64_t run) const {
  const Axis &facts = axes[axis];
  if (run >= facts.contiguity)
    return facts.divisibility;
  return std::min(facts.divisibility, run * getStep());
}

int64_t AxisFacts::getDivisibility() const {
  int64_t best = 1;
  for (auto [d, axis] : llvm::enumerate(axes)) {
    // Contiguity bounds the answer, whatever a loose hint says of other axes.
    if (axis.contiguity > 1)
      return getDivisibility(d, 1);
    best = std::max(best, axis.divisibility);
  }
  return best;
}

int64_t AxisFacts::getAlignedRun(unsigned axis) const {
  return std::min(axes[axis].contiguity, axes[axis].divisibility);
}

int64_t AxisFacts::getExtent(unsigned axis) const {
  ArrayRef<int64_t> shape = tile::getShape(type);
  return shape.empty() ? 1 : shape[axis];
}

int64_t AxisFacts::getStep() const {
  auto pointer = dyn_cast<tile::PointerType>(getElementTypeOrSelf(type));
  return pointer ? tile::getElementBitWidth(pointer.getPointee()) / 8 : 1;
}

void AxisFacts::normalize() {
  unsigned width = range.getBitWidth();
  // No value is left where behaviour is undefined, as after a division by zero.
  if (range.isEmptySet())
    range = llvm::ConstantRange::getFull(width);
  if (const APInt *constant = getConstant())
    llvm::fill(axes, Axis{1, getPowerOfTwoFactor(constant->getZExtValue()),
                          kUnbounded, false});

  // Half the type's range, so that an aligned run never changes its sign.
  int64_t mostDivisible = width > 30 ? kUnbounded : int64_t{1} << (width - 1);
  for (auto [d, axis] : llvm::enumerate(axes)) {
    auto whole = static_cast<int64_t>(llvm::PowerOf2Ceil(getExtent(d)));
    axis.contiguity = std::min(axis.contiguity, whole);
    axis.constancy = std::min(axis.constancy, whole);
    axis.divisibility = std::min(axis.divisibility, mostDivisible);
    axis.looksContiguous =
        axis.contiguity > 1 || (axis.looksContiguous && whole > 1);
  }
  int64_t everywhere = getDivisibility();
  for (Axis &axis : axes)
    if (axis.contiguity == 1)
      axis.divisibility = everywhere;

  // The greatest multiple leaves room for a run above it that does not wrap.
  if (everywhere > 1 && !range.isFullSet() && !range.isSignWrappedSet()) {
    APInt most = range.getSignedMax();
    most.clearLowBits(llvm::Log2_64(everywhere));
    if (most.sge(range.getSignedMin()))
      range = llvm::ConstantRange::getNonEmpty(range.getSignedMin(), most + 1);
  }
}

bool AxisFacts::operator==(const AxisFacts &other) const {
  auto tie = [](const Axis &axis) {
    return std::tie(axis.contiguity, axis.divisibility, axis.constancy,
                    axis.looksContiguous);
  };
  return range == other.range &&
         llvm::equal(axes, other.axes, [&](const Axis &a, const Axis &b) {
           return tie(a) == tie(b);
         });
}
