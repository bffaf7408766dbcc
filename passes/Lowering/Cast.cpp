//===- Cast.cpp - Conversions to and from floating point ------------------===//
//
// Every conversion goes through f32, but for those between f64 and integers,
// and those of fp8 and small integers to a float that holds them exactly. Where
// that first step is inexact it rounds to odd: it keeps a trace of the lost
// bits in the last place, so that the second step rounds as if it saw them.
//
//===----------------------------------------------------------------------===//

#include "Cast.h"

#include "tegula/Dialect/Thread/Thread.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/IR/ConstantRange.h"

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

/// Converts one or two f16 that were fp8 to bf16. Moved to a bf16's fields,
/// their bits stand for 2^-112 of the value, subnormal or not.
static Value rebiasToBF16(Emitter &b, Value halves, Type format) {
  Type type = halves.getType();
  Type wide = isa<VectorType>(type) ? Type(VectorType::get(2, b.getBF16Type()))
                                    : b.getBF16Type();
  Type word = b.getIntegerType(isa<VectorType>(type) ? 32 : 16);
  // A finite number shrinks to its sign, and any other keeps the three bits
  // that its exponent lacks. Only e5m2 has infinities, which zero would spoil.
  auto scale = [&](Value value, double factor) {
    return b.binary<LLVM::FMulOp>(value, b.floating(type, factor));
  };
  Value top = isa<Float8E5M2Type>(format)
                  ? scale(scale(halves, 0x1p-24), 0x1p-24)
                  : scale(halves, 0);
  Value moved =
      b.bitAnd(b.lshr(b.bitcast(halves, word), 3), b.integer(word, 0x0fff0fff));
  Value fields = b.bitOr(moved, b.bitcast(top, word));
  return b.binary<LLVM::FMulOp>(b.bitcast(fields, wide),
                                b.floating(wide, 0x1p112));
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

/// What the last few ops tell of an integer, such as the `& 15` that unpacks a
/// quantized weight.
static llvm::ConstantRange getRange(Value value, unsigned depth = 5) {
  using llvm::ConstantRange;
  unsigned width = getWidth(value.getType());
  if (auto known =
          dyn_cast_if_present<IntegerAttr>(Emitter::getConstantAttr(value)))
    return known.getValue();
  Operation *op = value.getDefiningOp();
  if (!op || !depth)
    return ConstantRange::getFull(width);
  auto get = [&](unsigned index) {
    return getRange(op->getOperand(index), depth - 1);
  };
  return TypeSwitch<Operation *, ConstantRange>(op)
      .Case([&](LLVM::AndOp) { return get(0).binaryAnd(get(1)); })
      .Case([&](LLVM::AddOp) { return get(0).add(get(1)); })
      .Case([&](LLVM::SubOp) { return get(0).sub(get(1)); })
      .Case([&](LLVM::LShrOp) { return get(0).lshr(get(1)); })
      .Case([&](LLVM::AShrOp) { return get(0).ashr(get(1)); })
      .Case([&](LLVM::ZExtOp) { return get(0).zeroExtend(width); })
      .Case([&](LLVM::SExtOp) { return get(0).signExtend(width); })
      .Case([&](LLVM::TruncOp) { return get(0).truncate(width); })
      .Default([&](Operation *) { return ConstantRange::getFull(width); });
}

/// The low halves of two differences, plus `addend`, in one word. That is free
/// if they take away the same number, as quantized weights do their zero point.
/// Null otherwise.
static Value addToDifferences(Emitter &b, ArrayRef<Value> integers,
                              int64_t addend) {
  auto first = integers.front().getDefiningOp<LLVM::SubOp>();
  auto second = integers.back().getDefiningOp<LLVM::SubOp>();
  if (integers.size() != 2 || !first || !second ||
      first.getRhs() != second.getRhs() || getWidth(first.getType()) < 16)
    return nullptr;
  Value rest = b.sub(b.integer(first.getType(), addend), first.getRhs());
  auto halves =
      llvm::map_to_vector(ArrayRef{first, second}, [&](LLVM::SubOp op) {
        return b.resize(b.add(op.getLhs(), rest), b.getI16Type(),
                        /*isSigned=*/false);
      });
  return b.packWords(halves).front();
}

/// Converts integers by writing them into the fraction of a float whose last
/// place is worth 1, and subtracting the rest. That takes two fast instructions
/// for a word, where the conversion takes a slow one for each element. Null if
/// the integers have too many bits.
static Value convertSmallIntegers(Emitter &b, ArrayRef<Value> integers,
                                  FloatType to, bool isUnsigned) {
  llvm::ConstantRange range =
      getRange(integers.front())
          .unionWith(getRange(integers.back()), llvm::ConstantRange::Signed);
  bool isSigned = !isUnsigned && !range.isAllNonNegative();
  unsigned bits = isSigned ? range.getMinSignedBits() : range.getActiveBits();
  unsigned fraction = to.getFPMantissaWidth() - 1, width = to.getWidth();
  if (range.getBitWidth() == 1 || !bits || bits > std::max(fraction, 8u))
    return nullptr;

  SmallVector<Value, 2> lanes;
  for (Value integer : integers)
    lanes.push_back(
        b.resize(integer, b.getIntegerType(width), /*isSigned=*/false));
  Value word = b.packWords(lanes).front();
  Type type = lanes.size() == 1 ? Type(to) : VectorType::get(2, to);
  int64_t unit = int64_t{1} << fraction, top = int64_t{1} << (bits - 1);
  int64_t exponent =
      cast<FloatAttr>(b.getFloatAttr(to, static_cast<double>(unit)))
          .getValue()
          .bitcastToAPInt()
          .getSExtValue();
  // The float `unit + ((x & mask) ^ flipped)`, in each lane.
  auto embed = [&](int64_t mask, int64_t flipped) {
    auto splat = [&](int64_t lane) {
      return b.integer(word.getType(),
                       lanes.size() == 1 ? lane : lane | lane << width);
    };
    return b.bitcast(
        b.bitXor(b.bitAnd(word, splat(mask)), splat(exponent | flipped)), type);
  };
  auto subtract = [&](Value from, int64_t amount) {
    return b.binary<LLVM::FSubOp>(
        from, b.floating(type, static_cast<double>(amount)));
  };
  if (bits <= fraction) {
    int64_t bias = isSigned ? top : 0;
    if (Value sums = addToDifferences(b, integers, exponent + bias))
      return subtract(b.bitcast(sums, type), unit + bias);
    return subtract(embed(2 * top - 1, bias), unit + bias);
  }
  // bf16 lacks a bit for bytes. The highest goes to the exponent of a second
  // number, which it turns from 128 to 256.
  Value low = embed(top - 1, 0), high = embed(top, 0);
  return isSigned ? b.binary<LLVM::FSubOp>(low, high)
                  : b.binary<LLVM::FAddOp>(subtract(low, 2 * unit), high);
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
    return convertsFp8(target) || to.isBF16();
  return to.isFloat(16);
}

Value Cast::emit(Emitter &b, Value value) const {
  if (from == to)
    return value;
  Values values = b.splitVector(value);
  if (isa<IntegerType>(from) && (to.isFloat(16) || to.isF32()))
    if (Value exact =
            convertSmallIntegers(b, values, cast<FloatType>(to), isUnsigned))
      return exact;
  if (isFp8(from))
    values = widenFp8(b, values, from);
  if (isFp8(from) && to.isF16())
    return b.makeVector(values);
  if (isFp8(from) && to.isBF16())
    return rebiasToBF16(b, b.makeVector(values), from);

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
