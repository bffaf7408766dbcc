//===- ScalarOps.cpp - One element of an elementwise op -------------------===//
//
// Padding and masked-off elements hold arbitrary bits, so no operand may give
// poison or undefined behaviour.
//
//===----------------------------------------------------------------------===//

#include "ScalarOps.h"

#include "Cast.h"
#include "ScalarMath.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tegula::lowering {

using IntegerTest = LLVM::ICmpPredicate;

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

/// `divisor`, or one in place of zero.
static Value guardUnsigned(Emitter &b, Value divisor) {
  Type type = divisor.getType();
  return b.select(b.compare(IntegerTest::eq, divisor, b.zero(type)),
                  b.integer(type, 1), divisor);
}

/// `divisor`, or one in place of zero and of minus one, which may overflow. The
/// test ignores the dividend, so that elements can share a reciprocal.
static Value guardSigned(Emitter &b, Value divisor) {
  Value one = b.integer(divisor.getType(), 1);
  return b.select(b.compare(IntegerTest::ule, b.add(divisor, one), one), one,
                  divisor);
}

static Value divideSigned(Emitter &b, Value dividend, Value divisor) {
  Type type = dividend.getType();
  if (type.isInteger(1))
    return dividend;
  Value quotient = b.binary<LLVM::SDivOp>(dividend, guardSigned(b, divisor));
  Value negates = b.compare(IntegerTest::eq, divisor, b.integer(type, -1));
  if (Emitter::getConstant(negates) == 0)
    return quotient;
  return b.select(negates, b.sub(b.zero(type), dividend), quotient);
}

static Value getSignedRemainder(Emitter &b, Value dividend, Value divisor) {
  if (dividend.getType().isInteger(1))
    return b.zero(dividend.getType());
  return b.binary<LLVM::SRemOp>(dividend, guardSigned(b, divisor));
}

/// A shift by the width or more moves every bit out, as it does in PTX.
template <typename ShiftOpT>
static Value shift(Emitter &b, Value value, Value amount) {
  Type type = value.getType();
  Value last = b.integer(type, type.getIntOrFloatBitWidth() - 1);
  Value inRange = b.compare(IntegerTest::ule, amount, last);
  if constexpr (std::is_same_v<ShiftOpT, LLVM::AShrOp>)
    return b.binary<ShiftOpT>(value, b.select(inRange, amount, last));
  // LLVM makes this one clamping shift, whose amount has only 32 bits.
  if (type.isInteger(64))
    amount = b.bitAnd(amount, last);
  return b.select(inRange, b.binary<ShiftOpT>(value, amount), b.zero(type));
}

static SmallVector<Value, 1> multiplyExtended(Emitter &b, Value lhs, Value rhs,
                                              bool isSigned) {
  Type type = lhs.getType();
  unsigned width = type.getIntOrFloatBitWidth();
  Type wide = b.getIntegerType(2 * width);
  Value product =
      b.binary<LLVM::MulOp>(isSigned ? b.convert<LLVM::SExtOp>(lhs, wide)
                                     : b.convert<LLVM::ZExtOp>(lhs, wide),
                            isSigned ? b.convert<LLVM::SExtOp>(rhs, wide)
                                     : b.convert<LLVM::ZExtOp>(rhs, wide));
  return {b.resize(product, type, /*isSigned=*/false),
          b.resize(b.lshr(product, width), type, /*isSigned=*/false)};
}

/// Null if `op` is not an integer op with one result.
static Value emitIntegerOp(Emitter &b, Operation *op, Value x, Value y) {
  auto resize = [&](bool isSigned) {
    return b.resize(x, getElementTypeOrSelf(op->getResult(0)), isSigned);
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::AddIOp) { return b.add(x, y); })
      .Case([&](arith::SubIOp) { return b.sub(x, y); })
      .Case([&](arith::MulIOp) { return b.mul(x, y); })
      .Case([&](arith::AndIOp) { return b.bitAnd(x, y); })
      .Case([&](arith::OrIOp) { return b.bitOr(x, y); })
      .Case([&](arith::XOrIOp) { return b.bitXor(x, y); })
      .Case([&](arith::CmpIOp compare) {
        // The two dialects number their predicates alike.
        return b.compare(static_cast<IntegerTest>(compare.getPredicate()), x,
                         y);
      })
      .Case([&](arith::ExtSIOp) { return resize(/*isSigned=*/true); })
      .Case<arith::ExtUIOp, arith::TruncIOp>(
          [&](auto) { return resize(/*isSigned=*/false); })
      .Case([&](arith::DivSIOp) { return divideSigned(b, x, y); })
      .Case([&](arith::RemSIOp) { return getSignedRemainder(b, x, y); })
      .Case([&](arith::DivUIOp) { return b.udiv(x, guardUnsigned(b, y)); })
      .Case([&](arith::RemUIOp) { return b.urem(x, guardUnsigned(b, y)); })
      .Case([&](arith::ShLIOp) { return shift<LLVM::ShlOp>(b, x, y); })
      .Case([&](arith::ShRUIOp) { return shift<LLVM::LShrOp>(b, x, y); })
      .Case([&](arith::ShRSIOp) { return shift<LLVM::AShrOp>(b, x, y); })
      .Case([&](arith::MinSIOp) { return b.binary<LLVM::SMinOp>(x, y); })
      .Case([&](arith::MinUIOp) { return b.binary<LLVM::UMinOp>(x, y); })
      .Case([&](arith::MaxSIOp) { return b.binary<LLVM::SMaxOp>(x, y); })
      .Case([&](arith::MaxUIOp) { return b.binary<LLVM::UMaxOp>(x, y); })
      .Case([&](math::AbsIOp) {
        return LLVM::AbsOp::create(b, x.getType(), x,
                                   /*is_int_min_poison=*/false);
      })
      .Default(Value());
}

//===----------------------------------------------------------------------===//
// Floats
//===----------------------------------------------------------------------===//

/// Builds an op that may become part of a fused multiply-add.
template <typename OpT>
static Value emitFusable(Emitter &b, Operation *op, Value lhs, Value rhs) {
  return OpT::create(b, lhs.getType(), lhs, rhs,
                     tile::allowsFpFusion(op) ? LLVM::FastmathFlags::contract
                                              : LLVM::FastmathFlags::none);
}

/// Null if `op` is not a float op that has an instruction for every width.
static Value emitFloatOp(Emitter &b, Operation *op, ValueRange operands) {
  Value x = operands.front(), y = operands.back();
  Type type = x.getType();
  return TypeSwitch<Operation *, Value>(op)
      .Case(
          [&](arith::AddFOp) { return emitFusable<LLVM::FAddOp>(b, op, x, y); })
      .Case(
          [&](arith::SubFOp) { return emitFusable<LLVM::FSubOp>(b, op, x, y); })
      .Case(
          [&](arith::MulFOp) { return emitFusable<LLVM::FMulOp>(b, op, x, y); })
      .Case([&](math::FmaOp) {
        return LLVM::FMAOp::create(b, type, x, operands[1], y);
      })
      .Case([&](arith::NegFOp) { return b.convert<LLVM::FNegOp>(x, type); })
      .Case([&](math::AbsFOp) { return b.convert<LLVM::FAbsOp>(x, type); })
      .Case([&](arith::CmpFOp compare) {
        return b.compare(
            static_cast<LLVM::FCmpPredicate>(compare.getPredicate()), x, y);
      })
      // Unlike minnum and maxnum, these order the two zeros as the GPU does.
      .Case([&](arith::MinNumFOp) {
        return b.callIntrinsic("llvm.minimumnum", type, operands);
      })
      .Case([&](arith::MaxNumFOp) {
        return b.callIntrinsic("llvm.maximumnum", type, operands);
      })
      .Case([&](arith::MinimumFOp) { return b.binary<LLVM::MinimumOp>(x, y); })
      .Case([&](arith::MaximumFOp) { return b.binary<LLVM::MaximumOp>(x, y); })
      .Default(Value());
}

//===----------------------------------------------------------------------===//
// Dispatch
//===----------------------------------------------------------------------===//

static Cast getCast(tile::CastOp op) {
  return {getElementTypeOrSelf(op.getSrc()), getElementTypeOrSelf(op.getType()),
          op.getIsUnsigned(), op.getTowardZero()};
}

static FailureOr<Value> emitCall(Emitter &b, tile::ExternOp op,
                                 ValueRange operands) {
  Type type = b.getRegisterType(op.getType());
  auto declared = op->getParentOfType<ModuleOp>().lookupSymbol(op.getSymbol());
  auto function = dyn_cast_if_present<LLVM::LLVMFuncOp>(declared);
  if (declared &&
      (!function || !function.isExternal() ||
       function.getFunctionType().getReturnType() != type ||
       !llvm::equal(function.getArgumentTypes(), operands.getTypes())))
    return op.emitError("'")
           << op.getSymbol() << "' is also used with other types";
  return b.callExternal(op.getSymbol(), type, operands);
}

bool prefersPairs(Operation *op, const tile::Target &target) {
  if (auto cast = dyn_cast<tile::CastOp>(op))
    return getCast(cast).prefersPairs(target);
  return isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::NegFOp,
             arith::MinNumFOp, arith::MaxNumFOp, arith::MinimumFOp,
             arith::MaximumFOp, math::AbsFOp, math::FmaOp>(op) &&
         getElementTypeOrSelf(op->getResult(0)).isFloat(16);
}

FailureOr<SmallVector<Value, 1>> emitScalarOp(Emitter &b, Operation *op,
                                              ValueRange operands) {
  using Results = SmallVector<Value, 1>;
  if (auto call = dyn_cast<tile::ExternOp>(op)) {
    FailureOr<Value> result = emitCall(b, call, operands);
    if (failed(result))
      return failure();
    return Results{*result};
  }
  if (operands.empty())
    return op->emitOpError("has no lowering");

  Value x = operands.front(), y = operands.back();
  if (auto cast = dyn_cast<tile::CastOp>(op))
    return Results{getCast(cast).emit(b, x)};
  if (isa<arith::SelectOp>(op))
    return Results{b.select(x, operands[1], y)};
  if (isa<arith::BitcastOp>(op))
    return Results{b.bitcast(x, b.getRegisterType(op->getResult(0).getType()))};
  if (isa<arith::MulSIExtendedOp, arith::MulUIExtendedOp>(op))
    return multiplyExtended(b, x, y, isa<arith::MulSIExtendedOp>(op));

  Type type = getElementTypeOrSelf(op->getOperand(0));
  if (tile::isFp8(type))
    return op->emitError("8-bit floats have no arithmetic; cast them first");
  Value result = isa<FloatType>(type) ? emitFloatOp(b, op, operands)
                                      : emitIntegerOp(b, op, x, y);
  if (!result)
    result = emitMathFunction(b, op, operands);
  if (!result)
    return op->emitOpError("has no lowering for ") << type;
  return Results{result};
}

} // namespace tegula::lowering
