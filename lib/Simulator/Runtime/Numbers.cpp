//===- Numbers.cpp - Conversions and arithmetic as on the GPU -------------===//

#include "Numbers.h"

#include "llvm/Support/MathExtras.h"

#include <algorithm>

using namespace tegula;

/// The bits of |x| in a narrower format, rounded to nearest even, at most
/// `limit`.
template <unsigned MantissaBits, unsigned Bias>
static uint32_t roundMagnitude(float x, uint32_t limit) {
  constexpr unsigned dropped = 23 - MantissaBits;
  constexpr uint32_t rebias = (127 - Bias) << 23;
  uint32_t bits = llvm::bit_cast<uint32_t>(x) & 0x7fffffff;
  if (Bias != 127 && bits < rebias + (1 << 23)) {
    // A subnormal. In a sum with `unit`, its last place is the f32's last.
    constexpr uint32_t unit = rebias + ((dropped + 1) << 23);
    float sum = std::fabs(x) + llvm::bit_cast<float>(unit);
    return llvm::bit_cast<uint32_t>(sum) - unit;
  }
  bits += (1 << (dropped - 1)) - 1 + (bits >> dropped & 1);
  return std::min((bits - rebias) >> dropped, limit);
}

static uint32_t getSign(float x) { return std::signbit(x); }

uint32_t sim::roundToBF16(float x) {
  return std::isnan(x) ? 0x7fff
                       : getSign(x) << 15 | roundMagnitude<7, 127>(x, 0x7f80);
}

uint32_t sim::roundToF16(float x) {
  return std::isnan(x) ? 0x7fff
                       : getSign(x) << 15 | roundMagnitude<10, 15>(x, 0x7c00);
}

uint32_t sim::roundToE4M3(float x) {
  return std::isnan(x) ? 0x7f : getSign(x) << 7 | roundMagnitude<3, 7>(x, 0x7e);
}

uint32_t sim::roundToE5M2(float x) {
  return std::isnan(x) ? 0x7f
                       : getSign(x) << 7 | roundMagnitude<2, 15>(x, 0x7b);
}

float sim::roundToOdd(double x) {
  auto nearest = static_cast<float>(x);
  if (nearest == x || std::isnan(x))
    return nearest;
  uint32_t truncated =
      llvm::bit_cast<uint32_t>(nearest) - (std::fabs(nearest) > std::fabs(x));
  return llvm::bit_cast<float>(truncated | 1);
}

int64_t sim::truncateToSigned(double x, uint32_t bits) {
  auto lowest = static_cast<double>(llvm::minIntN(bits));
  if (std::isnan(x))
    return 0;
  return x >= -lowest ? llvm::maxIntN(bits)
                      : static_cast<int64_t>(std::max(x, lowest));
}

uint64_t sim::truncateToUnsigned(double x, uint32_t bits) {
  if (!(x > 0))
    return 0;
  return x >= static_cast<double>(llvm::maxUIntN(bits))
             ? llvm::maxUIntN(bits)
             : static_cast<uint64_t>(x);
}

int64_t sim::divideSigned(int64_t a, int64_t b) {
  if (b == -1)
    return static_cast<int64_t>(-static_cast<uint64_t>(a));
  return b == 0 ? -1 : a / b;
}

uint64_t sim::divideUnsigned(uint64_t a, uint64_t b) {
  return b == 0 ? UINT64_MAX : a / b;
}

int64_t sim::remainderSigned(int64_t a, int64_t b) {
  if (b == -1)
    return 0;
  return b == 0 ? -1 : a % b;
}

uint64_t sim::remainderUnsigned(uint64_t a, uint64_t b) {
  return b == 0 ? UINT64_MAX : a % b;
}
