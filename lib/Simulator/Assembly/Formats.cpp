//===- Formats.cpp - Floats of every width, as bits -----------------------===//

#include "Formats.h"

#include "llvm/ADT/bit.h"

#include <algorithm>
#include <cmath>

using namespace tegula::sim::ptx;

uint64_t Format::getLargest() const {
  if (specials == InfinityAndNan)
    return getNan() - (uint64_t(1) << mantissaBits);
  return getNan() - (specials == NanOnly);
}

uint64_t Format::flush(uint64_t bits) const {
  return getField(bits, mantissaBits, exponentBits) ? bits
                                                    : bits & getSignBit();
}

double Format::decode(uint64_t bits) const {
  uint64_t magnitude = bits & (getSignBit() - 1);
  double sign = bits & getSignBit() ? -1 : 1;
  if (magnitude > getLargest()) {
    bool isInfinite =
        specials == InfinityAndNan && magnitude == getLargest() + 1;
    return std::copysign(isInfinite ? INFINITY : NAN, sign);
  }
  uint64_t steps = std::max<uint64_t>(magnitude >> mantissaBits, 1) - 1;
  int exponent = int(steps) + getMinExponent() - int(mantissaBits);
  return sign *
         std::ldexp(double(magnitude - (steps << mantissaBits)), exponent);
}

uint64_t Format::encode(double value, Rounding rounding) const {
  if (std::isnan(value))
    return getNan();
  if (std::isinf(value)) // It overflows when rounded to nearest.
    return encode(value < 0, 1, 1024,
                  {Rounding::Nearest, rounding.staysFinite});
  int exponent = 0;
  double fraction = std::frexp(std::fabs(value), &exponent);
  return encode(std::signbit(value), uint64_t(fraction * 0x1p53), exponent - 53,
                rounding);
}

/// `rest` is what was dropped from `kept`, in 2^-64 of its last place.
static bool roundsAway(bool isNegative, uint64_t kept, uint64_t rest,
                       Rounding rounding) {
  constexpr uint64_t half = uint64_t(1) << 63;
  switch (rounding.mode) {
  case Rounding::Nearest:
    return rest > half || (rest == half && kept % 2 == 1);
  case Rounding::NearestAway:
    return rest >= half;
  case Rounding::Down:
    return rest != 0 && isNegative;
  case Rounding::Up:
    return rest != 0 && !isNegative;
  case Rounding::Stochastic:
    return rest > ~rounding.noise;
  case Rounding::Zero:
    break;
  }
  return false;
}

uint64_t Format::encode(bool isNegative, uint64_t magnitude, int exponent,
                        Rounding rounding) const {
  uint64_t sign = isNegative ? getSignBit() : 0;
  if (magnitude == 0)
    return sign;
  int zeros = llvm::countl_zero(magnitude);
  magnitude <<= zeros;
  int top = exponent + 63 - zeros, scale = std::max(top, getMinExponent());
  unsigned dropped = 63 - mantissaBits + (scale - top);

  uint64_t kept = 0, rest = 1;
  if (dropped < 64) {
    kept = magnitude >> dropped;
    rest = magnitude << (64 - dropped);
  } else if (dropped < 128) {
    rest = magnitude >> (dropped - 64);
    rest |= getField(magnitude, 0, dropped - 64) != 0;
  }
  // The leading bit of a normal number adds one to the exponent's field.
  uint64_t bits = (uint64_t(scale - getMinExponent()) << mantissaBits) + kept +
                  roundsAway(isNegative, kept, rest, rounding);
  if (bits <= getLargest())
    return sign | bits;
  bool isTowardZero =
      rounding.mode == Rounding::Zero ||
      rounding.mode == (isNegative ? Rounding::Up : Rounding::Down);
  bool overflows =
      specials == InfinityAndNan && !rounding.staysFinite && !isTowardZero;
  return sign | (getLargest() + overflows);
}
