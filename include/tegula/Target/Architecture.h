//===- Architecture.h - The GPUs that tegula compiles for -------*- C++ -*-===//

#ifndef TEGULA_TARGET_ARCHITECTURE_H
#define TEGULA_TARGET_ARCHITECTURE_H

#include <string>
#include <string_view>

namespace tegula {

constexpr unsigned maxThreadsPerProgram = 1024;

struct Architecture {
  const char *name;
  /// 10 * major + minor.
  unsigned capability;
  /// Whether its code runs on this capability only, as that of sm_90a does.
  bool exclusive;
  /// The oldest PTX with every instruction that we emit, so that old drivers
  /// can compile it. 10 * major + minor.
  unsigned ptxVersion;

  /// Whether code written for `target` can be compiled for this architecture.
  bool implements(const Architecture &target) const {
    return target.exclusive ? this == &target : capability >= target.capability;
  }
};

/// Returns null for an unknown name.
const Architecture *findArchitecture(std::string_view name);

/// The best architecture whose PTX a card can run, or null below 8.0.
const Architecture *chooseArchitecture(unsigned capability);

/// The symbol of a kernel in PTX: its name, unless PTX reserves that.
std::string getPtxSymbol(std::string name);

/// "sm_80, sm_86, ...", for messages.
std::string listArchitectures();

} // namespace tegula

#endif // TEGULA_TARGET_ARCHITECTURE_H
