//===- AxisFactsElementwise.cpp - Facts through elementwise ops -----------===//
//
// Every rule starts from what holds for any pure elementwise op: its result is
// constant wherever all its operands are.
//
//===----------------------------------------------------------------------===//

#include "AxisFactsRules.h"

#include "tegula/Dialect/Tile/Tile.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using llvm::ConstantRange;
using Axis = AxisFacts::Axis;

/// The run length within which `x` counts up and `y` does not change.
static int64_t getShiftedRun(const AxisFacts &x, const AxisFacts &y,
                             unsigned d) {
  return std::min(x.axes[d].contiguity, y.axes[d].constancy);
}

/// The run length within which `x` counts up without passing a multiple of
/// `bound`, which does not change.
static int64_t getRunWithin(const AxisFacts &x, const AxisFacts &bound,
                            unsigned d) {
  return std::min({x.getAlignedRun(d), bound.axes[d].constancy,
                   bound.getDivisibility(d, 1)});
}

static void atLeast(int64_t &fact, int64_t other) {
  fact = std::max(fact, other);
}

static void keepRuns(AxisFacts &out, const AxisFacts &x) { out.axes = x.axes; }

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

/// Sums, differences and `addptr`. Only a sum may count up in its right side.
static void inferSum(AxisFacts &out, const AxisFacts &a, const AxisFacts &b,
                     bool isCommutative) {
  int64_t step = out.getStep();
  for (auto [d, axis] : llvm::enumerate(out.axes)) {
    int64_t run = std::max(getShiftedRun(a, b, d),
                           isCommutative ? getShiftedRun(b, a, d) : 1);
    axis.contiguity = run;
    axis.divisibility =
        std::min(a.getDivisibility(d, run), b.getDivisibility(d, run) * step);
    axis.looksContiguous =
        a.axes[d].looksContiguous || b.axes[d].looksContiguous;
  }
}

static void inferProduct(AxisFacts &out, const AxisFacts &a,
                         const AxisFacts &b) {
  if (b.getConstant() && b.getConstant()->isOne())
    return keepRuns(out, a);
  if (a.getConstant() && a.getConstant()->isOne())
    return keepRuns(out, b);
  int64_t product = a.getDivisibility() * b.getDivisibility();
  for (Axis &axis : out.axes)
    axis.divisibility = product;
}

// Signed division rounds toward zero, so for negative numbers the quotient
// changes just after a multiple of the divisor, in the middle of an aligned
// run. Hence the next two rules need to know the dividend's sign.

static void inferQuotient(AxisFacts &out, const AxisFacts &x,
                          const AxisFacts &divisor, bool isSigned) {
  out.range =
      isSigned ? x.range.sdiv(divisor.range) : x.range.udiv(divisor.range);
  // ConstantRange leaves out the one quotient that wraps.
  APInt least = APInt::getSignedMinValue(x.range.getBitWidth());
  if (isSigned && x.range.contains(least))
    out.range = out.range.unionWith(least, ConstantRange::Signed);
  const APInt *constant = divisor.getConstant();
  if (isSigned && constant && constant->isOne())
    return keepRuns(out, x);
  int64_t exact = 1;
  if (constant && constant->isPowerOf2() && constant->ule(x.getDivisibility()))
    exact = x.getDivisibility() >> constant->logBase2();
  for (auto [d, axis] : llvm::enumerate(out.axes)) {
    axis.divisibility = exact;
    if (!isSigned || x.isNonNegative())
      atLeast(axis.constancy, getRunWithin(x, divisor, d));
  }
}

static void inferRemainder(AxisFacts &out, const AxisFacts &x,
                           const AxisFacts &divisor, bool isSigned) {
  out.range =
      isSigned ? x.range.srem(divisor.range) : x.range.urem(divisor.range);
  for (auto [d, axis] : llvm::enumerate(out.axes)) {
    if (!isSigned || x.isNonNegative())
      axis.contiguity = getRunWithin(x, divisor, d);
    axis.divisibility = std::min(x.getDivisibility(d, axis.contiguity),
                                 divisor.getDivisibility(d, 1));
    axis.looksContiguous = x.axes[d].looksContiguous;
  }
}

/// Minimum and maximum.
static void inferEither(AxisFacts &out, const AxisFacts &a,
                        const AxisFacts &b) {
  for (auto [d, axis] : llvm::enumerate(out.axes)) {
    axis.divisibility = std::min(a.getDivisibility(), b.getDivisibility());
    axis.looksContiguous =
        a.axes[d].looksContiguous || b.axes[d].looksContiguous;
  }
}

//===----------------------------------------------------------------------===//
// Bits
//===----------------------------------------------------------------------===//

static bool isValidShift(const AxisFacts &amount) {
  return amount.range.getUnsignedMax().ult(amount.range.getBitWidth());
}

/// Two to the least amount, up to kUnbounded.
static int64_t getLeastScale(const AxisFacts &amount) {
  return int64_t{1} << amount.range.getUnsignedMin().getLimitedValue(30);
}

static void inferShiftLeft(AxisFacts &out, const AxisFacts &x,
                           const AxisFacts &amount) {
  if (!isValidShift(amount))
    return;
  out.range = x.range.shl(amount.range);
  for (Axis &axis : out.axes)
    axis.divisibility = x.getDivisibility() * getLeastScale(amount);
}

static void inferShiftRight(AxisFacts &out, const AxisFacts &x,
                            const AxisFacts &amount, bool isSigned) {
  if (!isValidShift(amount))
    return;
  out.range =
      isSigned ? x.range.ashr(amount.range) : x.range.lshr(amount.range);
  uint64_t most = amount.range.getUnsignedMax().getZExtValue();
  for (auto [d, axis] : llvm::enumerate(out.axes)) {
    axis.divisibility = std::max<int64_t>(x.getDivisibility() >> most, 1);
    atLeast(axis.constancy, std::min({x.getAlignedRun(d), getLeastScale(amount),
                                      amount.axes[d].constancy}));
  }
}

static void inferAnd(AxisFacts &out, const AxisFacts &x,
                     const AxisFacts &mask) {
  out.range = x.range.binaryAnd(mask.range);
  const APInt *bits = mask.getConstant();
  int64_t kept =
      bits ? AxisFacts::getPowerOfTwoFactor(bits->getZExtValue() + 1) : 1;
  for (auto [d, axis] : llvm::enumerate(out.axes)) {
    axis.contiguity = std::min(x.getAlignedRun(d), kept);
    axis.divisibility = std::max(x.getDivisibility(d, axis.contiguity),
                                 mask.getDivisibility(d, 1));
    axis.looksContiguous = x.axes[d].looksContiguous && kept > 1;
    atLeast(axis.constancy, getRunWithin(x, mask, d));
  }
}

/// `or` and `xor` add their operands where these share no bits.
static void inferDisjointSum(AxisFacts &out, const AxisFacts &a,
                             const AxisFacts &b) {
  for (auto [d, axis] : llvm::enumerate(out.axes)) {
    int64_t run = std::max(getRunWithin(a, b, d), getRunWithin(b, a, d));
    axis.contiguity = run;
    axis.divisibility =
        std::min(a.getDivisibility(d, run), b.getDivisibility(d, run));
  }
}

//===----------------------------------------------------------------------===//
// Comparisons, selections and conversions
//===----------------------------------------------------------------------===//

static void inferComparison(AxisFacts &out, arith::CmpIPredicate predicate,
                            const AxisFacts &a, const AxisFacts &b) {
  using Predicate = arith::CmpIPredicate;
  if (predicate == Predicate::eq || predicate == Predicate::ne)
    return;
  // `x < n` and `x >= n` flip where x reaches n, which is the start of a run.
  // The other predicates flip one element later, unless the sides are swapped.
  bool flipsAtRight = llvm::is_contained(
      {Predicate::slt, Predicate::ult, Predicate::sge, Predicate::uge},
      predicate);
  for (auto [d, axis] : llvm::enumerate(out.axes))
    atLeast(axis.constancy,
            flipsAtRight ? getRunWithin(a, b, d) : getRunWithin(b, a, d));
}

static void inferSelection(AxisFacts &out, const AxisFacts &condition,
                           const AxisFacts &a, const AxisFacts &b) {
  out = AxisFacts::join(a, b);
  if (!isa<RankedTensorType>(condition.type))
    return;
  for (auto [d, axis] : llvm::enumerate(out.axes)) {
    int64_t run = condition.axes[d].constancy;
    axis.divisibility = out.getDivisibility(d, run);
    axis.contiguity = std::min(axis.contiguity, run);
    axis.constancy = std::min(axis.constancy, run);
  }
}

static void inferExtension(AxisFacts &out, const AxisFacts &x, bool isSigned) {
  unsigned from = x.range.getBitWidth();
  unsigned to = out.range.getBitWidth();
  out.range = isSigned ? x.range.signExtend(to) : x.range.zeroExtend(to);
  keepRuns(out, x);

  // A run that wraps in the narrow type is broken in the wide one.
  APInt last =
      isSigned ? APInt::getSignedMaxValue(from) : APInt::getMaxValue(from);
  bool mayWrap = x.range.contains(last) && x.range.contains(last + 1);
  if (!mayWrap || from >= 32)
    return;
  for (auto [d, axis] : llvm::enumerate(out.axes))
    axis.contiguity = x.getAlignedRun(d);
}

static void inferTruncation(AxisFacts &out, const AxisFacts &x) {
  unsigned width = out.range.getBitWidth();
  out.range = x.range.truncate(width);
  keepRuns(out, x);
}

/// Conversions among pointers and addresses.
static void inferReinterpretation(AxisFacts &out, const AxisFacts &x) {
  if (out.getStep() == x.getStep())
    return keepRuns(out, x);
  for (Axis &axis : out.axes)
    axis.divisibility = x.getDivisibility();
}

AxisFacts tegula::inferElementwise(OpResult result, ArrayRef<AxisFacts> in) {
  Operation *op = result.getOwner();
  AxisFacts out(result.getType());
  for (auto [d, axis] : llvm::enumerate(out.axes)) {
    axis.constancy = AxisFacts::kUnbounded;
    for (const AxisFacts &operand : in)
      if (isa<RankedTensorType>(operand.type))
        axis.constancy = std::min(axis.constancy, operand.axes[d].constancy);
  }
  if (in.empty() || isa<FloatType>(getElementTypeOrSelf(result)))
    return out;

  const AxisFacts &a = in.front();
  const AxisFacts &b = in.back();
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](arith::AddIOp) {
        out.range = a.range.add(b.range);
        inferSum(out, a, b, /*isCommutative=*/true);
      })
      .Case([&](arith::SubIOp) {
        out.range = a.range.sub(b.range);
        inferSum(out, a, b, /*isCommutative=*/false);
      })
      .Case([&](arith::MulIOp) {
        out.range = a.range.multiply(b.range);
        inferProduct(out, a, b);
      })
      .Case(
          [&](tile::AddPtrOp) { inferSum(out, a, b, /*isCommutative=*/true); })
      .Case(
          [&](arith::DivSIOp) { inferQuotient(out, a, b, /*isSigned=*/true); })
      .Case(
          [&](arith::DivUIOp) { inferQuotient(out, a, b, /*isSigned=*/false); })
      .Case(
          [&](arith::RemSIOp) { inferRemainder(out, a, b, /*isSigned=*/true); })
      .Case([&](arith::RemUIOp) {
        inferRemainder(out, a, b, /*isSigned=*/false);
      })
      .Case([&](arith::MinSIOp) {
        out.range = a.range.smin(b.range);
        inferEither(out, a, b);
      })
      .Case([&](arith::MaxSIOp) {
        out.range = a.range.smax(b.range);
        inferEither(out, a, b);
      })
      .Case<arith::MinUIOp, arith::MaxUIOp>([&](auto) {
        out.range = a.range.unionWith(b.range, ConstantRange::Signed);
        inferEither(out, a, b);
      })
      .Case([&](arith::ShLIOp) { inferShiftLeft(out, a, b); })
      .Case([&](arith::ShRSIOp) {
        inferShiftRight(out, a, b, /*isSigned=*/true);
      })
      .Case([&](arith::ShRUIOp) {
        inferShiftRight(out, a, b, /*isSigned=*/false);
      })
      .Case([&](arith::AndIOp) { inferAnd(out, a, b); })
      .Case([&](arith::OrIOp) {
        out.range = a.range.binaryOr(b.range);
        inferDisjointSum(out, a, b);
      })
      .Case([&](arith::XOrIOp) {
        out.range = a.range.binaryXor(b.range);
        inferDisjointSum(out, a, b);
      })
      .Case([&](arith::CmpIOp compare) {
        inferComparison(out, compare.getPredicate(), a, b);
      })
      .Case([&](arith::SelectOp) { inferSelection(out, a, in[1], b); })
      .Case([&](arith::ExtSIOp) { inferExtension(out, a, /*isSigned=*/true); })
      .Case([&](arith::ExtUIOp) { inferExtension(out, a, /*isSigned=*/false); })
      .Case([&](arith::TruncIOp) { inferTruncation(out, a); })
      .Case<tile::PtrCastOp, tile::PtrToIntOp, tile::IntToPtrOp>(
          [&](auto) { inferReinterpretation(out, a); });
  return out;
}
