//===- Floats.cpp - PTX's floating-point arithmetic -----------------------===//
//
// Everything is computed in f64, and then rounded to its type. Rounding twice
// is harmless if both go the same direction, and to nearest if f64 has more
// than twice the bits, except in a fused multiply-add.
//
//===----------------------------------------------------------------------===//

#include "Forms.h"

#include "llvm/ADT/bit.h"

#include <cfenv>
#include <cmath>

using namespace tegula::sim;
using namespace tegula::sim::ptx;

double Step::getReal(unsigned input) const {
  const Format &format = *getSourceType().format;
  return format.decode(has(Word::Ftz) ? format.flush(in[input]) : in[input]);
}

Rounding Step::getRounding() const {
  return {has(Word::Rz, Word::Rzi)   ? Rounding::Zero
          : has(Word::Rm, Word::Rmi) ? Rounding::Down
          : has(Word::Rp, Word::Rpi) ? Rounding::Up
          : has(Word::Rna)           ? Rounding::NearestAway
          : has(Word::Rs)            ? Rounding::Stochastic
                                     : Rounding::Nearest,
          has(Word::SatFinite)};
}

uint64_t Step::makeReal(double value, Rounding rounding) const {
  if (has(Word::Sat))
    value = value > 0 ? std::min(value, 1.0) : 0;
  if (has(Word::Relu) && value <= 0)
    value = 0;
  const Format &format = *getType().format;
  uint64_t bits = format.encode(value, rounding);
  if (!has(Word::Ftz))
    return bits;
  // The hardware flushes what is below the smallest normal number when rounded
  // to a full mantissa. Twice such a number has room for the extra bit.
  uint64_t doubledExponent = getField(format.encode(2 * value, rounding),
                                      format.mantissaBits, format.exponentBits);
  return doubledExponent < 2 ? bits & format.getSignBit() : bits;
}

/// Computes `function(a, b, c)` in the instruction's direction of rounding.
template <typename Function>
static uint64_t computeRounded(const Step &step, Function function) {
  // Being volatile keeps the arithmetic between the two changes of mode.
  volatile double in[3] = {};
  for (unsigned i = 0; i < step.op->inputs.size(); ++i)
    in[i] = step.getReal(i);
  Rounding::Mode mode = step.getRounding().mode;
  if (mode == Rounding::Nearest)
    return step.makeReal(function(in[0], in[1], in[2]));
  int outer = std::fegetround();
  std::fesetround(mode == Rounding::Zero   ? FE_TOWARDZERO
                  : mode == Rounding::Down ? FE_DOWNWARD
                                           : FE_UPWARD);
  volatile double result = function(in[0], in[1], in[2]);
  std::fesetround(outer);
  return step.makeReal(result);
}

static uint64_t add(Step &step) {
  return computeRounded(step, [&](double a, double b, double) {
    return step.has(Word::Sub) ? a - b : a + b;
  });
}

static uint64_t multiply(Step &step) {
  return computeRounded(step, [](double a, double b, double) { return a * b; });
}

/// An inexact sum gets an odd last bit, so that rounding it again to fewer bits
/// is like rounding the exact sum.
static double addRoundingToOdd(double a, double b) {
  double sum = a + b, part = sum - a;
  double error = (a - (sum - part)) + (b - part);
  if (!std::isfinite(sum) || error == 0 || llvm::bit_cast<uint64_t>(sum) % 2)
    return sum;
  return std::nextafter(sum, std::copysign(INFINITY, error));
}

static uint64_t multiplyAdd(Step &step) {
  if (step.getType().format != &f64 &&
      step.getRounding().mode == Rounding::Nearest)
    return step.makeReal(
        addRoundingToOdd(step.getReal(0) * step.getReal(1), step.getReal(2)));
  return computeRounded(
      step, [](double a, double b, double c) { return std::fma(a, b, c); });
}

static uint64_t divide(Step &step) {
  return computeRounded(step, [](double a, double b, double) { return a / b; });
}

/// It multiplies by a reciprocal, which is zero where it would be subnormal.
static uint64_t divideApproximately(Step &step) {
  double a = step.getReal(0), b = step.getReal(1);
  return step.makeReal(std::fabs(b) > 0x1p126 ? a * std::copysign(0.0, b)
                                              : a / b);
}

static uint64_t invert(Step &step) {
  return computeRounded(step, [](double a, double, double) { return 1 / a; });
}

static uint64_t takeRoot(Step &step) {
  return computeRounded(step,
                        [](double a, double, double) { return std::sqrt(a); });
}

static double invertRoot(double x) { return 1 / std::sqrt(x); }

/// The hardware's tables are not published, so its last bits differ from these.
template <double (*function)(double)> static uint64_t approximate(Step &step) {
  return step.makeReal(function(step.getReal(0)));
}

/// The approximations of f64 that read and write only its upper half.
template <uint64_t (*compute)(Step &)> static uint64_t onUpperHalf(Step &step) {
  constexpr uint64_t upper = ~uint64_t(0) << 32;
  step.in[0] &= upper;
  return compute(step) & upper;
}

static uint64_t changeSign(Step &step) {
  double a = step.getReal(0);
  return step.makeReal(step.has(Word::Neg) ? -a : std::fabs(a));
}

static uint64_t copySign(Step &step) {
  uint64_t sign = step.getType().format->getSignBit();
  return (step.in[0] & sign) | (step.in[1] & ~sign);
}

static uint64_t takeExtreme(Step &step) {
  double extreme = NAN;
  for (unsigned i = 0; i < step.op->inputs.size(); ++i) {
    double x =
        step.has(Word::Abs) ? std::fabs(step.getReal(i)) : step.getReal(i);
    if (std::isnan(x) && step.has(Word::NaN))
      return step.makeReal(x);
    // Of two zeros, the negative one is the smaller.
    bool isSmaller = x == extreme ? std::signbit(x) : x < extreme;
    if (std::isnan(extreme) ||
        (!std::isnan(x) && isSmaller == step.has(Word::Min)))
      extreme = x;
  }
  bool differ = (step.in[0] ^ step.in[1]) & step.getType().format->getSignBit();
  return step.makeReal(step.has(Word::XorSign) && differ ? -extreme : extreme);
}

#define ROUND "rn|rz|rm|rp"
#define F16 "f16|f16x2"
#define BF16 "bf16|bf16x2"

llvm::ArrayRef<Form> ptx::getFloatForms() {
  static constexpr Form forms[] = {
      {"add|sub " ROUND "? ftz? sat?", "f32", "=T T T", add},
      {"add|sub " ROUND "? ftz?", "f32x2", "=T T T", eachLane<add>},
      {"add|sub " ROUND "?", "f64", "=T T T", add},
      {"add|sub rn? ftz? sat?", F16, "=T T T", eachLane<add>},
      {"add|sub rn?", BF16, "=T T T", eachLane<add>},
      {"mul " ROUND "? ftz? sat?", "f32", "=T T T", multiply},
      {"mul " ROUND "? ftz?", "f32x2", "=T T T", eachLane<multiply>},
      {"mul " ROUND "?", "f64", "=T T T", multiply},
      {"mul rn? ftz? sat?", F16, "=T T T", eachLane<multiply>},
      {"mul rn?", BF16, "=T T T", eachLane<multiply>},
      {"fma|mad " ROUND " ftz? sat?", "f32", "=T T T T", multiplyAdd},
      {"fma " ROUND " ftz?", "f32x2", "=T T T T", eachLane<multiplyAdd>},
      {"fma|mad " ROUND, "f64", "=T T T T", multiplyAdd},
      {"fma rn ftz? sat|relu?", F16, "=T T T T", eachLane<multiplyAdd>},
      {"fma rn relu?", BF16, "=T T T T", eachLane<multiplyAdd>},
      {"div full|" ROUND " ftz?", "f32", "=T T T", divide},
      {"div approx ftz?", "f32", "=T T T", divideApproximately},
      {"div " ROUND, "f64", "=T T T", divide},
      {"rcp approx|" ROUND " ftz?", "f32", "=T T", invert},
      {"rcp " ROUND, "f64", "=T T", invert},
      {"rcp approx ftz", "f64", "=T T", onUpperHalf<invert>},
      {"sqrt approx|" ROUND " ftz?", "f32", "=T T", takeRoot},
      {"sqrt " ROUND, "f64", "=T T", takeRoot},
      {"rsqrt approx ftz?", "f32", "=T T", approximate<invertRoot>},
      {"rsqrt approx", "f64", "=T T", approximate<invertRoot>},
      {"rsqrt approx ftz", "f64", "=T T", onUpperHalf<approximate<invertRoot>>},
      {"sin approx ftz?", "f32", "=T T", approximate<std::sin>},
      {"cos approx ftz?", "f32", "=T T", approximate<std::cos>},
      {"lg2 approx ftz?", "f32", "=T T", approximate<std::log2>},
      {"ex2 approx", "f32|" F16, "=T T", eachLane<approximate<std::exp2>>},
      {"ex2 approx ftz", "f32|" BF16, "=T T", eachLane<approximate<std::exp2>>},
      {"tanh approx", "f32|" F16 "|" BF16, "=T T",
       eachLane<approximate<std::tanh>>},
      {"abs|neg ftz?", "f32|" F16, "=T T", eachLane<changeSign>},
      {"abs|neg", "f64|" BF16, "=T T", eachLane<changeSign>},
      {"copysign", "f32|f64", "=T T T", copySign},
      {"min|max", "f64", "=T T T", takeExtreme},
      {"min|max ftz? NaN?", "f32|" F16, "=T T T", eachLane<takeExtreme>},
      {"min|max ftz? NaN? xorsign abs", "f32|" F16, "=T T T",
       eachLane<takeExtreme>},
      {"min|max NaN?", BF16, "=T T T", eachLane<takeExtreme>},
      {"min|max NaN? xorsign abs", BF16, "=T T T", eachLane<takeExtreme>},
      {"min|max ftz? NaN? abs?", "f32", "=T T T T", takeExtreme},
  };
  return forms;
}
