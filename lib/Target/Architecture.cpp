//===- Architecture.cpp - The GPUs that tegula compiles for ---------------===//

#include "tegula/Target/Architecture.h"

#include <algorithm>

namespace tegula {

constexpr unsigned tma = Architecture::Tma, wgmma = Architecture::Wgmma;

// The limits are NVIDIA's for each compute capability. GPUs after Hopper lack
// its wgmma, and so run the code for sm_90: TMA beside mma.sync.
// clang-format off
static constexpr Architecture architectures[] = {
  //                                         on a multiprocessor:   the simulator's card:
  // name          target   PTX features      KiB  threads programs  name        SMs  MHz   memory bus
  {"sm_80",   80, "sm_80",  82, 0,           {164, 2048, 32},       {"A100",     108, 1410,  1593, 5120}},
  {"sm_86",   86, "sm_86",  82, 0,           {100, 1536, 16},       {"A10",       72, 1695,  6251,  384}},
  {"sm_87",   87, "sm_87",  82, 0,           {164, 1536, 16},       {"AGX Orin",  16, 1300,  3200,  256}},
  {"sm_89",   89, "sm_89",  84, 0,           {100, 1536, 24},       {"L40S",     142, 2520,  9001,  384}},
  {"sm_90",   90, "sm_90",  84, tma,         {228, 2048, 32},       {"H100",     132, 1980,  2619, 5120}},
  {"sm_90a",  90, "sm_90a", 84, tma | wgmma, {228, 2048, 32},       {"H100",     132, 1980,  2619, 5120}},
  {"sm_100", 100, "sm_90",  86, tma,         {228, 2048, 32},       {"B200",     148, 1965,  3996, 7680}},
  {"sm_103", 103, "sm_90",  88, tma,         {228, 2048, 32},       {"B300",     148, 2032,  3996, 7680}},
  {"sm_110", 110, "sm_90",  90, tma,         {228, 1536, 24},       {"AGX Thor",  20, 1575,  4266,  256}},
  {"sm_120", 120, "sm_90",  87, tma,         {100, 1536, 24},       {"RTX 5090", 170, 2407, 14001,  512}},
  {"sm_121", 121, "sm_90",  88, tma,         {100, 1536, 24},       {"GB10",      48, 2418,  4266,  256}},
};
// clang-format on

unsigned Architecture::countResident(unsigned threads, int64_t sharedBytes,
                                     unsigned registers) const {
  int64_t byShared =
      getSharedBytesPerMultiprocessor() / (sharedBytes + reservedSharedBytes);
  return std::min({limits.programs, limits.threads / threads,
                   registersPerMultiprocessor / (registers * threads),
                   static_cast<unsigned>(byShared)});
}

llvm::ArrayRef<Architecture> getArchitectures() { return architectures; }

const Architecture *findArchitecture(std::string_view name) {
  for (const Architecture &architecture : architectures)
    if (name == architecture.name)
      return &architecture;
  return nullptr;
}

const Architecture *chooseArchitecture(unsigned capability) {
  const Architecture *best = nullptr;
  for (const Architecture &architecture : architectures)
    if (architecture.isExclusive() ? architecture.capability == capability
                                   : architecture.capability <= capability)
      best = &architecture;
  return best;
}

std::string listArchitectures(bool onlyTargets) {
  std::string names;
  for (const Architecture &architecture : architectures)
    if (architecture.isTarget() || !onlyTargets)
      names.append(names.empty() ? "" : ", ").append(architecture.name);
  return names;
}

} // namespace tegula
