//===- Architecture.cpp - The GPUs that tegula compiles for ---------------===//

#include "tegula/Target/Architecture.h"

namespace tegula {

/// Ordered by preference, the best last.
static constexpr Architecture architectures[] = {
    {"sm_80", 80, false, 82},   {"sm_86", 86, false, 82},
    {"sm_87", 87, false, 82},   {"sm_89", 89, false, 84},
    {"sm_90", 90, false, 84},   {"sm_90a", 90, true, 84},
    {"sm_100", 100, false, 86}, {"sm_103", 103, false, 88},
    {"sm_110", 110, false, 90}, {"sm_120", 120, false, 87},
    {"sm_121", 121, false, 88},
};

const Architecture *findArchitecture(std::string_view name) {
  for (const Architecture &architecture : architectures)
    if (name == architecture.name)
      return &architecture;
  return nullptr;
}

const Architecture *chooseArchitecture(unsigned capability) {
  const Architecture *best = nullptr;
  for (const Architecture &architecture : architectures)
    if (architecture.exclusive ? architecture.capability == capability
                               : architecture.capability <= capability)
      best = &architecture;
  return best;
}

std::string getPtxSymbol(std::string name) {
  for (const char *reserved : {"A7", "WARP_SZ", "function_name", "inlined_at"})
    if (name == reserved)
      return name + "$";
  return name;
}

std::string listArchitectures() {
  std::string names;
  for (const Architecture &architecture : architectures)
    names.append(names.empty() ? "" : ", ").append(architecture.name);
  return names;
}

} // namespace tegula
