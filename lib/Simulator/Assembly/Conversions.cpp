//===- Conversions.cpp - PTX's cvt ----------------------------------------===//

#include "Forms.h"

#include <cmath>

using namespace tegula::sim;
using namespace tegula::sim::ptx;

/// In a conversion, `.ftz` applies to f32 alone. Despite the ISA, the hardware
/// ignores it on the way to f16, which shows when rounding up or down.
static double getSource(const Step &step, unsigned input) {
  const Format *format = step.getSourceType().format;
  bool mayFlush = format == &f32 && step.getType().format != &f16;
  return mayFlush ? step.getReal(input) : format->decode(step.in[input]);
}

static double roundToInteger(const Step &step, double x) {
  return step.has(Word::Rni)   ? std::nearbyint(x)
         : step.has(Word::Rzi) ? std::trunc(x)
         : step.has(Word::Rmi) ? std::floor(x)
         : step.has(Word::Rpi) ? std::ceil(x)
                               : x;
}

static uint64_t integerToInteger(Step &step) {
  const Type &type = step.getType();
  if (step.has(Word::Sat))
    return type.saturate(step.getInteger(0));
  return type.getInteger(getField(step.getInteger(0), 0, type.laneBits));
}

static uint64_t floatToInteger(Step &step) {
  const Type &type = step.getType();
  double x = roundToInteger(step, getSource(step, 0));
  if (!std::isnan(x))
    return type.saturate(__int128(std::clamp(x, -0x1p64, 0x1p64)));
  bool isLong = type.laneBits == 64 || step.getSourceType().laneBits == 64;
  return isLong ? type.getInteger(uint64_t(1) << (type.laneBits - 1)) : 0;
}

static uint64_t integerToFloat(Step &step) {
  __int128 a = step.getInteger(0);
  if (step.has(Word::Sat))
    return step.makeReal(a > 0);
  return step.getType().format->encode(a < 0, a < 0 ? -a : a, 0,
                                       step.getRounding());
}

static uint64_t floatToFloat(Step &step) {
  double x = roundToInteger(step, getSource(step, 0));
  if (step.getType().format == &f32 || !step.has(Word::Ftz))
    return step.makeReal(x);
  if (step.has(Word::Sat))
    x = x > 0 ? std::min(x, 1.0) : 0;
  return step.getType().format->encode(x, step.getRounding());
}

/// With nothing to flush, round or clamp, this is a move, which keeps the bits
/// of a NaN.
static uint64_t extendToF32(Step &step) {
  if (step.has(Word::Ftz, Word::Sat, Word::Rni, Word::Rzi, Word::Rmi,
               Word::Rpi))
    return floatToFloat(step);
  return step.in[0] << (32 - step.getSourceType().laneBits);
}

static uint64_t roundToTF32(Step &step) {
  double x = step.getReal(0);
  // ptxas makes `.rna` of integer instructions, which cut a NaN short.
  if (std::isnan(x) && step.has(Word::Rna))
    return ((step.in[0] >> 13) - step.has(Word::SatFinite)) << 13;
  return step.makeReal(x) << 13;
}

/// The first input goes to the upper lane.
template <uint64_t (*convert)(Step &)> static uint64_t packPair(Step &step) {
  uint64_t lower = step.in[1], noise = step.in[2];
  step.in[2] = noise >> 16;
  uint64_t result = convert(step) << step.getType().laneBits;
  step.in = {lower, 0, noise};
  return result | convert(step);
}

/// There is a random bit for each bit that a normal number drops.
static uint64_t roundStochastically(Step &step) {
  Rounding rounding = step.getRounding();
  unsigned dropped = f32.mantissaBits - step.getType().format->mantissaBits;
  rounding.noise = step.in[2] << (64 - dropped);
  return step.makeReal(step.getReal(0), rounding);
}

// The format ue8m0 holds 2^-127 to 2^127 and a NaN, and has no sign or zero.

static uint64_t roundToPowerOfTwo(Step &step) {
  double x = std::fabs(step.getReal(0));
  if (std::isnan(x))
    return 0xff;
  int exponent = 0;
  double fraction = std::frexp(std::clamp(x, 0x1p-127, 0x1p128), &exponent);
  int code = exponent + 126 + (step.has(Word::Rp) && fraction != 0.5);
  return std::min(code, step.has(Word::SatFinite) ? 0xfe : 0xff);
}

static uint64_t extendPowerOfTwo(Step &step) {
  int code = int(step.in[0]);
  return step.makeReal(code == 0xff ? NAN : std::ldexp(1.0, code - 127));
}

/// The two results go below the bits of the third input, if there is one.
static uint64_t packIntegers(Step &step) {
  const Type &type = step.getType();
  uint64_t result = step.op->inputs.size() == 3 ? step.in[2] : 0;
  for (unsigned i = 0; i < 2; ++i) {
    uint64_t part = type.saturate(llvm::SignExtend64(step.in[i], 32));
    result = result << type.laneBits | getField(part, 0, type.laneBits);
  }
  return result;
}

#define INTEGERS "u8|u16|u32|u64|s8|s16|s32|s64"
#define ROUND "rn|rz|rm|rp"
#define ROUND_TO_INTEGER "rni|rzi|rmi|rpi"
#define NARROW "e4m3x2|e5m2x2|e2m3x2|e3m2x2|e2m1x2"

llvm::ArrayRef<Form> ptx::getConversionForms() {
  static constexpr Form forms[] = {
      {"cvt sat?", INTEGERS " " INTEGERS, "=T S", integerToInteger},
      {"cvt " ROUND_TO_INTEGER " ftz? sat?", INTEGERS " f32", "=T S",
       floatToInteger},
      {"cvt " ROUND_TO_INTEGER " sat?", INTEGERS " f16|f64", "=T S",
       floatToInteger},
      {"cvt " ROUND_TO_INTEGER, "u16|u32|u64|s16|s32|s64 bf16", "=T S",
       floatToInteger},
      {"cvt " ROUND " ftz? sat?", "f32 " INTEGERS, "=T S", integerToFloat},
      {"cvt " ROUND " sat?", "f16|f64 " INTEGERS, "=T S", integerToFloat},
      {"cvt " ROUND, "bf16 " INTEGERS, "=T S", integerToFloat},

      {"cvt " ROUND_TO_INTEGER "? sat?", "f16 f16", "=T S", floatToFloat},
      {"cvt " ROUND_TO_INTEGER "?", "bf16 bf16", "=T S", floatToFloat},
      {"cvt " ROUND_TO_INTEGER "? ftz? sat?", "f32 f32", "=T S", extendToF32},
      {"cvt " ROUND_TO_INTEGER "? sat?", "f64 f64", "=T S", floatToFloat},
      {"cvt ftz? sat?", "f32 f16", "=T S", floatToFloat},
      {"cvt " ROUND "? ftz?", "f32 bf16", "=T S", extendToF32},
      {"cvt sat?", "f64 f16", "=T S", floatToFloat},
      {"cvt ftz? sat?", "f64 f32", "=T S", floatToFloat},
      {"cvt " ROUND "?", "f16|f64 bf16", "=T S", floatToFloat},
      {"cvt " ROUND "?", "bf16 f16", "=T S", floatToFloat},
      {"cvt " ROUND " ftz? sat?", "f16 f32", "=T S", floatToFloat},
      {"cvt " ROUND " ftz?", "bf16 f32", "=T S", floatToFloat},
      {"cvt " ROUND " ftz? sat?", "f32 f64", "=T S", floatToFloat},
      {"cvt " ROUND " sat?", "f16 f64", "=T S", floatToFloat},
      {"cvt " ROUND, "bf16 f64", "=T S", floatToFloat},
      {"cvt rn|rz relu? satfinite?", "f16|bf16 f32", "=T S", floatToFloat},
      {"cvt rna satfinite?", "tf32 f32", "=T S", roundToTF32},
      {"cvt rn|rz relu? satfinite?", "tf32 f32", "=T S", roundToTF32},

      {"cvt rn|rz relu? satfinite?", "f16x2|bf16x2 f32", "=T S S",
       packPair<floatToFloat>},
      {"cvt rs relu? satfinite?", "f16x2|bf16x2 f32", "=T S S b32",
       packPair<roundStochastically>},
      {"cvt rn satfinite relu?", NARROW " f32", "=T S S",
       packPair<floatToFloat>},
      {"cvt rn satfinite relu?", NARROW " f16x2|bf16x2", "=T S",
       eachLane<floatToFloat>},
      {"cvt rn relu?", "f16x2|bf16x2 " NARROW, "=T S", eachLane<floatToFloat>},
      {"cvt rz|rp satfinite?", "ue8m0x2 f32", "=T S S",
       packPair<roundToPowerOfTwo>},
      {"cvt rz|rp satfinite?", "ue8m0x2 bf16x2", "=T S",
       eachLane<roundToPowerOfTwo>},
      {"cvt rn", "bf16x2 ue8m0x2", "=T S", eachLane<extendPowerOfTwo>},
      {"cvt pack sat", "u16|s16 s32", "=u32 U U", packIntegers},
      {"cvt pack sat", "u2|s2|u4|s4|u8|s8 s32 b32", "=u32 U U S", packIntegers},
  };
  return forms;
}
