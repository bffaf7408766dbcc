//===- Numbers.h - Conversions and arithmetic as on the GPU -----*- C++ -*-===//
//
// Narrow floats are their bits. Nothing here traps or is undefined.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_SIMULATOR_RUNTIME_NUMBERS_H
#define TEGULA_SIMULATOR_RUNTIME_NUMBERS_H

#include "llvm/ADT/bit.h"

#include <cmath>
#include <cstdint>

namespace tegula::sim {

inline float extendBF16(uint32_t bits) {
  return llvm::bit_cast<float>(bits << 16);
}

inline float extendF16(uint32_t bits) {
  uint32_t sign = (bits & 0x8000) << 16, magnitude = bits & 0x7fff;
  uint32_t result = (magnitude << 13) + (uint32_t(127 - 15) << 23);
  if (magnitude >= 0x7c00)
    result |= 0x7f800000;
  else if (magnitude < 0x400)
    result = llvm::bit_cast<uint32_t>(float(magnitude) * 0x1p-24f);
  return llvm::bit_cast<float>(sign | result);
}

inline float extendE5M2(uint32_t bits) { return extendF16(bits << 8); }

inline float extendE4M3(uint32_t bits) {
  if ((bits & 0x7f) == 0x7f)
    return NAN;
  return extendF16((bits & 0x80) << 8 | (bits & 0x7f) << 7) * 0x1p8f;
}

/// Tensor cores ignore the low 13 bits; they do not round.
inline float truncateToTF32(uint32_t bits) {
  return llvm::bit_cast<float>(bits & 0xffffe000);
}

inline float flushSubnormal(float x) {
  return std::fabs(x) < 0x1p-126f ? std::copysign(0.0f, x) : x;
}

// To nearest even. Every NaN becomes 0x7fff.
uint32_t roundToBF16(float x);
uint32_t roundToF16(float x);
/// As the former, but saturating.
uint32_t roundToE4M3(float x);
uint32_t roundToE5M2(float x);
/// Rounding the result again, to a narrower float, equals rounding `x` once.
float roundToOdd(double x);

// Toward zero and saturating; NaN becomes 0.
int64_t truncateToSigned(double x, uint32_t bits);
uint64_t truncateToUnsigned(double x, uint32_t bits);

// A divisor of zero gives all ones, and the lowest integer over -1 wraps.
int64_t divideSigned(int64_t a, int64_t b);
uint64_t divideUnsigned(uint64_t a, uint64_t b);
int64_t remainderSigned(int64_t a, int64_t b);
uint64_t remainderUnsigned(uint64_t a, uint64_t b);

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_RUNTIME_NUMBERS_H
