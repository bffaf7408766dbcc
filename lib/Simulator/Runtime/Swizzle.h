//===- Swizzle.h - The hardware's shared-memory swizzles --------*- C++ -*-===//

#ifndef TEGULA_SIMULATOR_RUNTIME_SWIZZLE_H
#define TEGULA_SIMULATOR_RUNTIME_SWIZZLE_H

#include <cstdint>

namespace tegula::sim {

/// TMA and wgmma swizzle the address itself, not an offset into the buffer: a
/// swizzle of 32, 64 or 128 bytes XORs 1, 2 or 3 bits from bit 7 on into those
/// from bit 4 on. A `span` of 0 or 16 is no swizzle.
constexpr uint32_t swizzle(uint32_t address, uint32_t span) {
  return span == 0 ? address : address ^ (address >> 3 & (span - 16));
}

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_RUNTIME_SWIZZLE_H
