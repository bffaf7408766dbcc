//===- Comparison.cpp - Masks from one difference -------------------------===//
//
// Let L be the least of a thread's left operands, and R the greatest of its
// right ones. If nothing wraps, then `L + i < R - j` is `i + j < R - L`, and
// `max(L, R) - L` gives the same answers without overflow.
//
//===----------------------------------------------------------------------===//

#include "Comparison.h"

#include "llvm/ADT/DenseSet.h"

namespace tegula::lowering {

/// The difference takes two instructions, and each comparison then saves one.
constexpr unsigned kMinComparisons = 4;

/// No tile is longer, so constants beyond this come from strides.
constexpr int64_t kMaxSpan = tile::kMaxTileElements;

namespace {
/// One side of a comparison, as a base and constants between two bounds.
struct Side {
  SmallVector<Element> elements;
  Value base;
  int64_t least = INT64_MAX, most = INT64_MIN;
};
} // namespace

/// Whether two values that differ by at most kMaxSpan, in wrapping arithmetic,
/// differ by as much as integers.
static bool cannotWrap(const AxisFacts &facts) {
  APInt size = facts.range.getSignedMax() - facts.range.getSignedMin();
  if ((~size).ugt(kMaxSpan))
    return true;
  unsigned runs = 0;
  for (auto [dim, axis] : llvm::enumerate(facts.axes)) {
    if (axis.constancy >= facts.getExtent(dim))
      continue;
    if (facts.getAlignedRun(dim) < facts.getExtent(dim))
      return false;
    ++runs;
  }
  return runs <= 1;
}

static std::optional<Side> readSide(Lowering &b, Value tile) {
  Side side{b.readElements(tile)};
  side.base = side.elements.front().base;
  for (Element element : side.elements) {
    if (!element.base)
      continue;
    if (element.base != side.base)
      return std::nullopt;
    side.least = std::min(side.least, element.offset);
    side.most = std::max(side.most, element.offset);
  }
  if (uint64_t(side.most) - uint64_t(side.least) > kMaxSpan ||
      (side.least != side.most && !cannotWrap(b.getFacts(tile))))
    return std::nullopt;
  return side;
}

bool compareWithConstants(Lowering &b, arith::CmpIOp op, unsigned idleBits) {
  using Predicate = arith::CmpIPredicate;
  Predicate predicate = op.getPredicate();
  bool swaps = predicate == Predicate::sgt || predicate == Predicate::sle;
  bool negates = predicate == Predicate::sge || predicate == Predicate::sle;
  Layout layout = getLayout(op);
  if ((!swaps && !negates && predicate != Predicate::slt) ||
      layout.getNumLiveRegisters() < kMinComparisons ||
      layout.hasRaggedRegisters() ||
      tile::getElementBitWidth(op.getLhs().getType()) < 32)
    return false;
  // LLVM decides many comparisons of plain ranges while it compiles.
  if (llvm::all_of(op.getOperands(), [&](Value operand) {
        return !b.getFacts(operand).range.isSizeLargerThan(kMaxSpan);
      }))
    return false;
  std::optional<Side> left = readSide(b, op.getOperand(swaps ? 1 : 0));
  std::optional<Side> right = readSide(b, op.getOperand(swaps ? 0 : 1));
  if (!left || !right)
    return false;

  auto getConstant = [&](unsigned reg) {
    reg &= ~idleBits;
    return (left->elements[reg].offset - left->least) +
           (right->most - right->elements[reg].offset);
  };
  llvm::SmallDenseSet<int64_t, 16> constants;
  for (unsigned reg : llvm::seq(layout.getNumRegisters()))
    if (!layout.isDead(reg))
      constants.insert(getConstant(reg));
  if (constants.size() < kMinComparisons)
    return false;

  Value least = b.materialize({left->base, left->least});
  Value most = b.materialize({right->base, right->most});
  Value end = b.binary<LLVM::SMaxOp>(least, most);
  auto narrow = [&](Value value) {
    return b.resize(value, b.getI32Type(), /*isSigned=*/false);
  };
  // LLVM would see through a narrowed difference, and compare 64 bits again.
  Value room = b.sub(narrow(end), narrow(least));
  if (least.getType().isInteger(64)) {
    Value isLarge = b.compare(LLVM::ICmpPredicate::ne,
                              narrow(b.lshr(b.sub(end, least), 32)), b.i32(0));
    room = b.bitOr(room, b.resize(isLarge, b.getI32Type(), /*isSigned=*/true));
  }
  SmallVector<Value> results(layout.getNumRegisters());
  for (auto [reg, result] : llvm::enumerate(results))
    if (!layout.isDead(reg))
      result = b.compare(negates ? LLVM::ICmpPredicate::ule
                                 : LLVM::ICmpPredicate::ugt,
                         room, b.i32(getConstant(reg)));
  b.bind(op, results);
  return true;
}

} // namespace tegula::lowering
