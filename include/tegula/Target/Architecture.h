//===- Architecture.h - The GPUs that tegula compiles for -------*- C++ -*-===//

#ifndef TEGULA_TARGET_ARCHITECTURE_H
#define TEGULA_TARGET_ARCHITECTURE_H

#include "llvm/ADT/ArrayRef.h"

#include <cstdint>
#include <string>
#include <string_view>

namespace tegula {

// These hold on every architecture.
constexpr unsigned maxThreadsPerProgram = 1024;
constexpr unsigned registersPerMultiprocessor = 64 * 1024;
/// The driver takes this much of a multiprocessor's shared memory for each
/// resident program.
constexpr unsigned reservedSharedBytes = 1024;

/// A row of the one table of GPUs. Versions are written as 10 * major + minor.
struct Architecture {
  enum Feature : uint8_t { Tma = 1, Wgmma = 2 };

  /// What can be resident on one multiprocessor.
  struct Limits {
    unsigned sharedKiB, threads, programs;
  };

  /// The well-known card of this architecture that the simulator stands for.
  struct Card {
    const char *name;
    unsigned multiprocessors, clockMhz, memoryClockMhz, memoryBusBits;
  };

  const char *name;
  unsigned capability;
  /// The architecture whose instructions the compiler selects for this one.
  const char *target;
  /// The oldest PTX with every instruction that we emit, so that old drivers
  /// can compile it.
  unsigned ptxVersion;
  /// The features that the compiler uses here.
  unsigned features;
  Limits limits;
  Card card;

  bool has(Feature feature) const { return features & feature; }

  /// Whether a module may name this as its `tile.target`.
  bool isTarget() const { return std::string_view(name) == target; }

  /// Whether its code runs on this capability only, as that of sm_90a does.
  bool isExclusive() const { return std::string_view(name).back() == 'a'; }

  /// Whether code written for `other` can be compiled for this architecture.
  bool implements(const Architecture &other) const {
    return other.isExclusive() ? this == &other
                               : capability >= other.capability;
  }

  unsigned getSharedBytesPerMultiprocessor() const {
    return limits.sharedKiB * 1024;
  }
  unsigned getSharedBytesPerProgram() const {
    return getSharedBytesPerMultiprocessor() - reservedSharedBytes;
  }

  /// How many programs one multiprocessor holds, if each has so many threads,
  /// bytes of shared memory, and registers for each thread.
  unsigned countResident(unsigned threads, int64_t sharedBytes,
                         unsigned registers = 1) const;
};

/// The table, oldest first.
llvm::ArrayRef<Architecture> getArchitectures();

/// Returns null for an unknown name.
const Architecture *findArchitecture(std::string_view name);

/// The best architecture whose PTX a card can run, or null below 8.0.
const Architecture *chooseArchitecture(unsigned capability);

/// "sm_80, sm_86, ...", for messages.
std::string listArchitectures(bool onlyTargets = false);

} // namespace tegula

#endif // TEGULA_TARGET_ARCHITECTURE_H
