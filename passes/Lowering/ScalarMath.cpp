//===- ScalarMath.cpp - Division and the math functions -------------------===//
//
// An f32 op with `afn` becomes the hardware's approximation. Any other becomes
// an IEEE instruction or a call to libdevice, since LLVM's NVPTX back end
// aborts on most of its own math intrinsics. 16-bit floats are computed in f32.
//
//===----------------------------------------------------------------------===//

#include "ScalarMath.h"

#include "Cast.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "tegula/Analysis/CollectivePlan.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Dialect/Thread/Thread.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tegula::lowering {

using thread::ApproxKind;

static Value approximate(Emitter &b, ApproxKind kind, ValueRange inputs,
                         bool flushes) {
  return thread::ApproxOp::create(b, b.getF32Type(), kind, inputs, flushes);
}

static Value multiply(Emitter &b, Value value, double factor) {
  return b.binary<LLVM::FMulOp>(value, b.floating(value.getType(), factor));
}

static std::optional<double> getFloatConstant(Value value) {
  APFloat known(0.0);
  if (matchPattern(value, m_ConstantFloat(&known)))
    return known.convertToDouble();
  return std::nullopt;
}

/// Whether `op` adds one, so that a subnormal operand cannot show in its
/// result.
static bool addsOne(Operation *op) {
  return isa_and_present<arith::AddFOp>(op) &&
         getFloatConstant(op->getOperand(1)) == 1.0;
}

/// Whether `user` passes an operand's relative error on as it is.
static bool keepsRelativeError(Operation *user) {
  return isa<arith::MulFOp, arith::DivFOp, arith::NegFOp, arith::SelectOp,
             tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp,
             tile::ConvertLayoutOp>(user);
}

/// Whether `use` keeps at most 11 bits of an f32.
static bool roundsCoarsely(OpOperand &use) {
  Operation *user = use.getOwner();
  if (auto cast = dyn_cast<tile::CastOp>(user)) {
    Type type = getElementTypeOrSelf(cast.getType());
    return isa<FloatType>(type) && type.getIntOrFloatBitWidth() <= 16;
  }
  auto dot = dyn_cast<tile::DotOp>(user);
  return (dot ? dot.getTf32() : isa<hw::AsyncDotOp>(user)) &&
         use.getOperandNumber() < 2;
}

/// Whether the result of `op` is rounded to 16 bits or so, like attention's
/// weights, and is otherwise only added up. Its last bit then does not matter.
static bool isRoundedCoarsely(Operation *op) {
  constexpr size_t kMaxValues = 24;
  SmallVector<Value, kMaxValues> reached(op->getResults());
  bool isRounded = false;
  for (size_t next = 0; next < reached.size(); ++next) {
    for (OpOperand &use : reached[next].getUses()) {
      Operation *user = use.getOwner(), *parent = user->getParentOp();
      auto reduce = dyn_cast<tile::ReduceOp>(user);
      if (roundsCoarsely(use))
        isRounded = true;
      else if (keepsRelativeError(user))
        reached.push_back(user->getResult(0));
      else if (isa<scf::YieldOp>(user) && isa<scf::IfOp>(parent))
        reached.push_back(parent->getResult(use.getOperandNumber()));
      else if (!reduce ||
               !isa_and_present<arith::AddFOp>(getSoleOp(reduce.getCombiner())))
        return false;
    }
    if (reached.size() > kMaxValues)
      return false;
  }
  return isRounded;
}

/// `ex2` takes three more instructions to give subnormal results. The square of
/// a root gives them with one, and with twice the error.
static Value exponentiate(Emitter &b, Operation *op, Value x) {
  bool flushes = llvm::all_of(op->getUsers(), addsOne);
  if (flushes || !isRoundedCoarsely(op))
    return approximate(b, ApproxKind::Ex2, multiply(b, x, llvm::numbers::log2e),
                       flushes);
  Value root =
      approximate(b, ApproxKind::Ex2, multiply(b, x, llvm::numbers::log2e / 2),
                  /*flushes=*/true);
  return b.binary<LLVM::FMulOp>(root, root);
}

/// The value of which `value` holds copies, or else `value`.
static Value skipCopies(Value value) {
  while (isa_and_present<tile::SplatOp, tile::BroadcastOp, tile::ReshapeOp,
                         tile::ConvertLayoutOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// `div.full` multiplies by a reciprocal, with two more multiplications and two
/// tests for divisors whose reciprocal is not a normal number. What is known of
/// the divisor saves some of them, and keeps the range.
static Value divideApproximately(Emitter &b, arith::DivFOp op, Value dividend,
                                 Value divisor) {
  constexpr double kSmallest = 0x1p-126, kLargest = 0x1p126;
  Type f32 = b.getF32Type();
  auto reciprocal = [&](Value value) {
    return b.reuse(Emitter::getKey<thread::ApproxOp>(value), [&] {
      return approximate(b, ApproxKind::Rcp, value, /*flushes=*/true);
    });
  };

  if (std::optional<double> known = getFloatConstant(divisor);
      known && std::abs(*known) >= kSmallest && std::abs(*known) <= kLargest)
    return multiply(b, dividend, 1 / *known);

  // These are zero, infinite or far from the ends of the range.
  Value original = skipCopies(op.getRhs());
  Operation *source = original.getDefiningOp();
  auto cast = dyn_cast_if_present<tile::CastOp>(source);
  if (isa_and_present<math::SqrtOp>(source) ||
      (cast && isa<IntegerType>(getElementTypeOrSelf(cast.getSrc()))))
    return b.binary<LLVM::FMulOp>(dividend, reciprocal(divisor));

  // The divisor of a sigmoid can only be too large.
  if (addsOne(source) && isa_and_present<math::ExpOp, math::Exp2Op>(
                             source->getOperand(0).getDefiningOp()))
    return b.binary<LLVM::FMulOp>(
        dividend, multiply(b, reciprocal(multiply(b, divisor, 0.25)), 0.25));

  if (original == op.getRhs())
    return approximate(b, ApproxKind::Div, {dividend, divisor},
                       /*flushes=*/false);

  // Elements that share a divisor share its tests and its reciprocal.
  Value size = b.convert<LLVM::FAbsOp>(divisor, f32);
  Value scale = b.select(
      b.compare(LLVM::FCmpPredicate::ogt, size, b.floating(f32, kLargest)),
      b.floating(f32, 0.25), b.floating(f32, 1));
  scale = b.select(
      b.compare(LLVM::FCmpPredicate::olt, size, b.floating(f32, kSmallest)),
      b.floating(f32, 0x1p24), scale);
  return b.binary<LLVM::FMulOp>(
      b.binary<LLVM::FMulOp>(dividend, scale),
      reciprocal(b.binary<LLVM::FMulOp>(divisor, scale)));
}

/// Null if the hardware has no approximation. Subnormals are flushed by the
/// same functions as in Triton.
static Value emitApproximation(Emitter &b, Operation *op, ArrayRef<Value> x) {
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::DivFOp div) {
        return divideApproximately(b, div, x[0], x[1]);
      })
      .Case([&](math::ExpOp) { return exponentiate(b, op, x[0]); })
      .Case([&](math::Exp2Op) {
        return approximate(b, ApproxKind::Ex2, x, true);
      })
      .Case([&](math::LogOp) {
        return multiply(b, approximate(b, ApproxKind::Lg2, x, false),
                        llvm::numbers::ln2);
      })
      .Case([&](math::Log2Op) {
        return approximate(b, ApproxKind::Lg2, x, false);
      })
      .Case([&](math::SqrtOp) {
        return approximate(b, ApproxKind::Sqrt, x, true);
      })
      .Case([&](math::RsqrtOp) {
        return approximate(b, ApproxKind::Rsqrt, x, true);
      })
      .Case([&](math::TanhOp) {
        return approximate(b, ApproxKind::Tanh, x, false);
      })
      .Default(Value());
}

static Value emitPrecisely(Emitter &b, Operation *op, ArrayRef<Value> x) {
  Type type = x[0].getType();
  auto call = [&](StringRef name) {
    return b.callExternal(("__nv_" + name + (type.isF32() ? "f" : "")).str(),
                          type, x);
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::DivFOp) { return b.binary<LLVM::FDivOp>(x[0], x[1]); })
      .Case([&](math::SqrtOp) { return b.convert<LLVM::SqrtOp>(x[0], type); })
      .Case([&](math::CeilOp) { return b.convert<LLVM::FCeilOp>(x[0], type); })
      .Case(
          [&](math::FloorOp) { return b.convert<LLVM::FFloorOp>(x[0], type); })
      // The back end's own remainder is inexact.
      .Case([&](arith::RemFOp) { return call("fmod"); })
      .Case<math::ExpOp, math::Exp2Op, math::LogOp, math::Log2Op, math::SinOp,
            math::CosOp, math::RsqrtOp, math::ErfOp, math::TanhOp>(
          [&](auto) { return call(op->getName().stripDialect()); })
      .Default(Value());
}

Value emitMathFunction(Emitter &b, Operation *op, ValueRange operands) {
  auto flags = dyn_cast<arith::ArithFastMathInterface>(op);
  if (!flags || !isa<FloatType>(operands.front().getType()))
    return nullptr;
  Type type = operands.front().getType();
  Type wide = type.isF64() ? type : b.getF32Type();
  SmallVector<Value, 2> inputs;
  for (Value operand : operands)
    inputs.push_back(Cast{type, wide}.emit(b, operand));

  Value result;
  if (wide.isF32() &&
      bitEnumContainsAll(flags.getFastMathFlagsAttr().getValue(),
                         arith::FastMathFlags::afn))
    result = emitApproximation(b, op, inputs);
  if (!result)
    result = emitPrecisely(b, op, inputs);
  return result ? Cast{wide, type}.emit(b, result) : nullptr;
}

} // namespace tegula::lowering
