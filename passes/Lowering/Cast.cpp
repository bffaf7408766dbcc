//===- Cast.cpp - Conversions to and from floating point ------------------===//
//
// Every conversion goes through f32, but for those between f64 and integers.
// Where that first step is inexact it rounds to odd: it keeps a trace of the
// lost bits in the last place, so that the second step rounds as if it saw
// them.
//
//===----------------------------------------------------------------------===//

#include "Cast.h"

#include "tegula/Dialect/Thread/Thread.h"

#include <cmath>

namespace tegula::lowering {

using tile::isFp8;
using Values = SmallVector<Value, 2>;
using FloatTest = LLVM::FCmpPredicate;
using IntegerTest = LLVM::ICmpPredicate;

static unsigned getWidth(Type type) { return type.getIntOrFloatBitWidth(); }
static bool convertsFp8(const tile::Target &target) {
  return target.computeCapability >= 89;
}

static Value getBits(Emitter &b, Value value) {
  return b.bitcast(value, b.getIntegerType(getWidth(value.getType())));
}

static Value getMagnitude(Emitter &b, Value value) {
  return b.convert<LLVM::FAbsOp>(value, value.getType());
}

//===----------------------------------------------------------------------===//
// Widening
//===----------------------------------------------------------------------===//

static Value decodeFp8(Emitter &b, Value byte, Type format) {
  Type i16 = b.getI16Type(), f16 = b.getF16Type();
  if (isa<Float8E5M2Type>(format))
    return b.bitcast(b.shl(b.resize(byte, i16, /*isSigned=*/false), 8), f16);

  // In an f16's fields, the bits stand for 1/256 of the value, subnormal or
  // not.
  Value wide = b.resize(byte, i16, /*isSigned=*/true);
  Value fields = b.bitAnd(b.shl(wide, 7), b.integer(i16, 0xbf80));
  Value value =
      b.binary<LLVM::FMulOp>(b.bitcast(fields, f16), b.floating(f16, 256));
  Value nan = b.integer(i16, 0x7f);
  return b.select(b.compare(IntegerTest::eq, b.bitAnd(wide, nan), nan),
                  b.floating(f16, NAN), value);
}

/// Converts one or two fp8 values to f16, which holds them exactly.
static Values widenFp8(Emitter &b, ArrayRef<Value> bytes, Type format) {
  if (!convertsFp8(b.getTarget()))
    return llvm::map_to_vector<2>(
        bytes, [&](Value byte) { return decodeFp8(b, byte, format); });
  Value word =
      b.resize(b.packWords(bytes).front(), b.getI16Type(), /*isSigned=*/false);
  return thread::CvtFp8Op::create(b, word, format)
      .getOutputs()
      .take_front(bytes.size());
}

static Value widenToF32(Emitter &b, Value value) {
  Type f32 = b.getF32Type();
  if (value.getType() == f32)
    return value;
  // One instruction takes either half of a word, where ptxas would spend two on
  // the upper one.
  auto half = value.getDefiningOp<LLVM::ExtractElementOp>();
  if (half && value.getType().isBF16() &&
      half.getVector().getType().getNumElements() == 2) {
    Value word = b.bitcast(half.getVector(), b.getI32Type());
    bool isLow = Emitter::getConstant(half.getPosition()) == 0;
    return b.bitcast(
        isLow ? b.shl(word, 16) : b.bitAnd(word, b.i32(0xffff0000)), f32);
  }
  return b.convert<LLVM::FPExtOp>(value, f32);
}

//===----------------------------------------------------------------------===//
// Narrowing
//===----------------------------------------------------------------------===//

/// Turns `nearest`, the rounding of `exact`, into its rounding toward zero.
/// `widened` is `nearest` in the type of `exact`.
static Value undoRoundingUp(Emitter &b, Value nearest, Value widened,
                            Value exact) {
  Value grew = b.compare(FloatTest::ogt, getMagnitude(b, widened),
                         getMagnitude(b, exact));
  Value bits = getBits(b, nearest);
  return b.bitcast(
      b.sub(bits, b.resize(grew, bits.getType(), /*isSigned=*/false)),
      nearest.getType());
}

namespace {
enum class Rounding { Nearest, TowardZero, Odd };
} // namespace

static Value narrowF64(Emitter &b, Value value, Rounding rounding) {
  Value nearest = b.convert<LLVM::FPTruncOp>(value, b.getF32Type());
  if (rounding == Rounding::Nearest)
    return nearest;
  Value widened = b.convert<LLVM::FPExtOp>(nearest, b.getF64Type());
  Value truncated = undoRoundingUp(b, nearest, widened, value);
  if (rounding == Rounding::TowardZero)
    return truncated;
  Value inexact = b.resize(b.compare(FloatTest::one, widened, value),
                           b.getI32Type(), /*isSigned=*/false);
  return b.bitcast(b.bitOr(getBits(b, truncated), inexact), b.getF32Type());
}

/// What `cvt.rn.satfinite` makes of an f32.
static Value encodeFp8(Emitter &b, Value value, FloatType format) {
  constexpr int kF32Fraction = 23, kF32MinExponent = -126;
  const llvm::fltSemantics &semantics = format.getFloatSemantics();
  int fraction = static_cast<int>(format.getFPMantissaWidth()) - 1;
  int minExponent = APFloat::semanticsMinExponent(semantics);
  int dropped = kF32Fraction - fraction;
  Type f32 = b.getF32Type();

  Value largest =
      b.floating(f32, APFloat::getLargest(semantics).convertToDouble());
  Value bits = b.binary<LLVM::UMinOp>(getBits(b, getMagnitude(b, value)),
                                      getBits(b, largest));
  Value magnitude = b.bitcast(bits, f32);

  // Adding just under half a unit, and the unit's own bit, rounds to even.
  int64_t rebias = int64_t(minExponent - kF32MinExponent) << kF32Fraction;
  Value odd = b.bitAnd(b.lshr(bits, dropped), b.i32(1));
  Value normal =
      b.lshr(b.add(b.add(bits, b.i32((1 << (dropped - 1)) - 1 - rebias)), odd),
             dropped);
  // The adder does the rounding, beside a number whose unit is the subnormals'.
  Value subnormal =
      getBits(b, b.binary<LLVM::FAddOp>(
                     magnitude,
                     b.floating(f32, std::ldexp(1.0, minExponent + dropped))));
  Value isSubnormal = b.compare(FloatTest::olt, magnitude,
                                b.floating(f32, std::ldexp(1.0, minExponent)));

  Value sign = b.bitAnd(b.lshr(getBits(b, value), 24), b.i32(0x80));
  Value code = b.bitOr(b.select(isSubnormal, subnormal, normal), sign);
  code = b.select(b.compare(FloatTest::uno, value, value), b.i32(0x7f), code);
  return b.resize(code, b.getI8Type(), /*isSigned=*/false);
}

/// Rounds one or two f32 to the nearest of a narrower type.
static Values narrowF32(Emitter &b, ArrayRef<Value> values, Type to) {
  if (!isFp8(to)) {
    Type type = values.size() == 1 ? to : VectorType::get(2, to);
    return b.splitVector(
        b.convert<LLVM::FPTruncOp>(b.makeVector(values), type));
  }
  if (!convertsFp8(b.getTarget()))
    return llvm::map_to_vector<2>(values, [&](Value value) {
      return encodeFp8(b, value, cast<FloatType>(to));
    });
  auto pair = thread::CvtFp8Op::create(
      b, ValueRange{values.front(), values.back()}, to);
  Values bytes = b.unpackWords(pair.getOutputs(), to);
  bytes.truncate(values.size());
  return bytes;
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

/// Rounds an integer to odd, so that `precision` significant bits hold it.
static Value roundToOdd(Emitter &b, Value value, unsigned precision,
                        bool isUnsigned) {
  Type type = value.getType();
  int64_t limit = int64_t(1) << precision;
  int64_t lowBits = (int64_t(1) << (getWidth(type) - precision)) - 1;
  Value low = b.integer(type, lowBits);
  Value carry = b.add(b.bitAnd(value, low), low);
  Value rounded = b.bitAnd(b.bitOr(value, carry), b.integer(type, ~lowBits));
  Value fits = b.compare(IntegerTest::ult,
                         b.add(value, b.integer(type, isUnsigned ? 0 : limit)),
                         b.integer(type, isUnsigned ? limit : 2 * limit));
  return b.select(fits, value, rounded);
}

/// Converts to f64 or f32, such that a further rounding to `to` is correct.
static Value convertFromInteger(Emitter &b, Value value, Type to,
                                bool isUnsigned) {
  auto convert = [&](Value integer, Type type) {
    return isUnsigned ? b.convert<LLVM::UIToFPOp>(integer, type)
                      : b.convert<LLVM::SIToFPOp>(integer, type);
  };
  // An integer that f32 rounds is beyond the range of f16 and fp8 either way.
  unsigned width = getWidth(value.getType());
  if (!to.isBF16() || width < 32)
    return convert(value, to.isF64() ? to : b.getF32Type());
  if (width == 32)
    return convert(roundToOdd(b, value, 24, isUnsigned), b.getF32Type());
  Value wide = convert(roundToOdd(b, value, 53, isUnsigned), b.getF64Type());
  return narrowF64(b, wide, Rounding::Odd);
}

static Value convertToInteger(Emitter &b, Value value, Type to,
                              bool isUnsigned) {
  unsigned width = getWidth(to);
  if (value.getType().isF64() || width == 64)
    return b.callIntrinsic(isUnsigned ? "llvm.fptoui.sat" : "llvm.fptosi.sat",
                           to, value);
  Value word = thread::CvtIntOp::create(b, b.getI32Type(), value, isUnsigned);
  if (width == 32)
    return word;
  if (isUnsigned) {
    word = b.binary<LLVM::UMinOp>(word, b.i32(llvm::maxUIntN(width)));
  } else {
    word = b.binary<LLVM::SMinOp>(word, b.i32(llvm::maxIntN(width)));
    word = b.binary<LLVM::SMaxOp>(word, b.i32(llvm::minIntN(width)));
  }
  return b.resize(word, to, /*isSigned=*/false);
}

//===----------------------------------------------------------------------===//
// Cast
//===----------------------------------------------------------------------===//

bool Cast::prefersPairs(const tile::Target &target) const {
  if (isFp8(from) || isFp8(to))
    return convertsFp8(target);
  return to.isFloat(16);
}

Value Cast::emit(Emitter &b, Value value) const {
  if (from == to)
    return value;
  Values values = b.splitVector(value);
  if (isFp8(from))
    values = widenFp8(b, values, from);
  if (isFp8(from) && to.isF16())
    return b.makeVector(values);

  for (Value &element : values) {
    if (isa<IntegerType>(from))
      element = convertFromInteger(b, element, to, isUnsigned);
    else if (!from.isF64())
      element = widenToF32(b, element);

    if (isa<IntegerType>(to))
      element = convertToInteger(b, element, to, isUnsigned);
    else if (to.isF64() && !element.getType().isF64())
      element = b.convert<LLVM::FPExtOp>(element, to);
    else if (from.isF64())
      element = narrowF64(b, element,
                          towardZero   ? Rounding::TowardZero
                          : to.isF32() ? Rounding::Nearest
                                       : Rounding::Odd);
  }
  if (isa<IntegerType>(to) || getWidth(to) >= 32)
    return b.makeVector(values);

  Values narrow = narrowF32(b, values, to);
  if (towardZero) {
    Values halves = isFp8(to) ? widenFp8(b, narrow, to) : narrow;
    for (auto [element, half, exact] : llvm::zip(narrow, halves, values))
      element = undoRoundingUp(b, element, widenToF32(b, half), exact);
  }
  return b.makeVector(narrow);
}

} // namespace tegula::lowering
