//===- Formats.h - Floats of every width, as bits ---------------*- C++ -*-===//

#ifndef TEGULA_SIMULATOR_ASSEMBLY_FORMATS_H
#define TEGULA_SIMULATOR_ASSEMBLY_FORMATS_H

#include "llvm/Support/MathExtras.h"

namespace tegula::sim::ptx {

/// `count` bits of `value`, from bit `first`, which is less than 64.
inline uint64_t getField(uint64_t value, unsigned first, unsigned count) {
  return value >> first & llvm::maskTrailingOnes<uint64_t>(count);
}

struct Rounding {
  enum Mode : uint8_t { Nearest, Zero, Down, Up, NearestAway, Stochastic };

  Mode mode = Nearest;
  /// Whether what would be infinite becomes the largest finite number.
  bool staysFinite = false;
  /// What `Stochastic` adds to the dropped bits, in 2^-64 of the last place.
  uint64_t noise = 0;
};

/// A sign, an exponent and a mantissa, with subnormals.
struct Format {
  enum Specials : uint8_t { InfinityAndNan, NanOnly, None };

  unsigned exponentBits, mantissaBits;
  Specials specials = InfinityAndNan;

  uint64_t getSignBit() const {
    return uint64_t(1) << (exponentBits + mantissaBits);
  }
  /// The canonical NaN. In a format without one, it is the largest number.
  uint64_t getNan() const { return getSignBit() - 1; }
  uint64_t getLargest() const;
  /// The exponent of the smallest normal number.
  int getMinExponent() const { return 2 - (1 << (exponentBits - 1)); }

  /// Makes a subnormal number a zero of the same sign.
  uint64_t flush(uint64_t bits) const;
  double decode(uint64_t bits) const;
  uint64_t encode(double value, Rounding rounding = {}) const;
  /// Rounds `magnitude` times 2 to the `exponent`.
  uint64_t encode(bool isNegative, uint64_t magnitude, int exponent,
                  Rounding rounding) const;
};

inline constexpr Format f64{11, 52}, f32{8, 23}, tf32{8, 10};
inline constexpr Format f16{5, 10}, bf16{8, 7};
inline constexpr Format e5m2{5, 2}, e4m3{4, 3, Format::NanOnly};
inline constexpr Format e3m2{3, 2, Format::None}, e2m3{2, 3, Format::None};
inline constexpr Format e2m1{2, 1, Format::None};

} // namespace tegula::sim::ptx

#endif // TEGULA_SIMULATOR_ASSEMBLY_FORMATS_H
