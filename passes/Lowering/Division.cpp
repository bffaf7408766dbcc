//===- Division.cpp - Quotients and remainders of integers ----------------===//
//
// The GPU has no division. ptxas spends some twenty instructions on one, and
// seldom takes the half that depends only on the divisor out of a loop. With
// m = (2^32 - 1) / d, the high word of n * m is n / d or one less, so four
// instructions remain for each dividend that is not negative.
//
//===----------------------------------------------------------------------===//

#include "Division.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace tegula::lowering {

using Predicate = LLVM::ICmpPredicate;

/// Fewer dividends do not repay the division that finds the reciprocal.
constexpr unsigned kMinDividends = 4;

namespace {
struct Divisor {
  /// As everywhere, one stands in for zero. `sign` is 1 or -1.
  Value size, reciprocal, sign;
};
} // namespace

/// Builds the parts in the block that defines `divisor`, and so outside the
/// loops that do not change it.
static Divisor prepare(Lowering &b, Value divisor, bool isSigned) {
  ImplicitLocOpBuilder there(b.getLoc(), b);
  if (Block *home = divisor.getParentBlock(); home != b.getInsertionBlock())
    there.setInsertionPoint(home, home->mightHaveTerminator()
                                      ? std::prev(home->end())
                                      : home->end());
  Type type = b.getI32Type();
  auto once = [&](int64_t part, function_ref<Value()> build) {
    return b.reuse(
        Emitter::getKey<LLVM::UDivOp>(divisor, nullptr, 2 * part + isSigned),
        build);
  };
  Divisor parts;
  parts.sign = once(0, [&]() -> Value {
    if (!isSigned)
      return b.i32(1);
    return LLVM::OrOp::create(
        there, LLVM::AShrOp::create(there, divisor, b.i32(31)), b.i32(1));
  });
  parts.size = once(1, [&]() -> Value {
    Value size = LLVM::MulOp::create(there, type, divisor, parts.sign);
    return LLVM::UMaxOp::create(there, type, size, b.i32(1));
  });
  parts.reciprocal = once(2, [&]() -> Value {
    return LLVM::UDivOp::create(there, type, b.i32(-1), parts.size);
  });
  return parts;
}

static Value divide(Lowering &b, Value dividend, const Divisor &divisor,
                    bool mayBeNegative, bool wantsQuotient) {
  Type wide = b.getI64Type();
  Value isNegative = mayBeNegative
                         ? b.compare(Predicate::slt, dividend, b.i32(0))
                         : b.integer(b.getI1Type(), 0);
  auto withSign = [&](Value value) {
    return b.select(isNegative, b.sub(b.i32(0), value), value);
  };
  Value size = withSign(dividend);
  Value product = b.mul(b.resize(size, wide, /*isSigned=*/false),
                        b.resize(divisor.reciprocal, wide, /*isSigned=*/false));
  Value quotient =
      b.resize(b.lshr(product, 32), b.getI32Type(), /*isSigned=*/false);
  Value rest = b.sub(size, b.mul(quotient, divisor.size));
  if (!wantsQuotient)
    return withSign(b.binary<LLVM::UMinOp>(rest, b.sub(rest, divisor.size)));
  quotient = b.select(b.compare(Predicate::uge, rest, divisor.size),
                      b.add(quotient, b.i32(1)), quotient);
  return withSign(b.mul(quotient, divisor.sign));
}

bool divideByReciprocal(Lowering &b, Operation *op, unsigned idleBits) {
  bool isSigned = isa<arith::DivSIOp, arith::RemSIOp>(op);
  if ((!isSigned && !isa<arith::DivUIOp, arith::RemUIOp>(op)) ||
      !getElementTypeOrSelf(op->getResult(0)).isInteger(32))
    return false;
  SmallVector<Value> divisors = b.read(op->getOperand(1));
  Value divisor = divisors.front();
  if (Lowering::getConstant(divisor) ||
      llvm::any_of(divisors,
                   [&](Value other) { return other && other != divisor; }))
    return false;

  SmallVector<Value> registers = b.read(op->getOperand(0));
  auto loop = op->getParentOfType<LoopLikeOpInterface>();
  if (!(loop && loop.isDefinedOutsideOfLoop(op->getOperand(1))) &&
      DenseSet<Value>(llvm::from_range, registers).size() < kMinDividends)
    return false;

  auto mayBeNegative = [&](unsigned operand) {
    return isSigned && !b.getFacts(op->getOperand(operand)).isNonNegative();
  };
  Divisor parts = prepare(b, divisor, mayBeNegative(1));
  bool hasSigns = mayBeNegative(0);
  for (auto [reg, value] : llvm::enumerate(registers))
    if (value)
      value = reg & idleBits ? registers[reg & ~idleBits]
                             : divide(b, value, parts, hasSigns,
                                      isa<arith::DivSIOp, arith::DivUIOp>(op));
  b.bind(op->getResult(0), registers);
  return true;
}

} // namespace tegula::lowering
