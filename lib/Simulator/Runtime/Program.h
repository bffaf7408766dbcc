//===- Program.h - What compiling leaves for running ------------*- C++ -*-===//

#ifndef TEGULA_SIMULATOR_RUNTIME_PROGRAM_H
#define TEGULA_SIMULATOR_RUNTIME_PROGRAM_H

#include "tegula/Simulator/Simulator.h"

namespace tegula::sim {

struct Thread;

constexpr unsigned warpSize = 32;
constexpr unsigned warpgroupSize = 128;
constexpr unsigned maxThreads = 1024;

/// The address of `@shared`. The hardware too keeps what is below for itself.
constexpr uint32_t sharedBase = 1024;

using CallStack = std::vector<SourceLocation>;

/// One instruction of the kernel.
struct Site {
  const CallStack *stack;
  /// What reports call it, such as "load".
  const char *name;
};

struct AccessSite : Site {
  uint32_t bytes;
  uint32_t alignment;
};

/// An instruction that encodes a tensor map.
struct TensorMapSite : Site {
  /// Its polynomials are empty.
  const TensorMapInfo *info;
  /// Follows the numbers of the launch's own maps.
  uint32_t number;
};

enum class Element : uint8_t {
  I8,
  I16,
  I32,
  I64,
  E4M3,
  E5M2,
  F16,
  BF16,
  F32,
  F64,
};

constexpr unsigned getBytes(Element element) {
  constexpr unsigned bytes[] = {1, 2, 4, 8, 1, 1, 2, 2, 4, 8};
  return bytes[static_cast<unsigned>(element)];
}

enum class Combiner : uint8_t {
  Add,
  FloatAdd,
  And,
  Or,
  Xor,
  Max,
  Min,
  UnsignedMax,
  UnsignedMin,
  Exchange,
  CompareAndSwap,
};

struct StoreSite : AccessSite {
  /// Whether it is a further instruction of the tile store before it.
  bool continues;
};

struct AtomicSite : AccessSite {
  Combiner combiner;
  Element element;
  bool shared, acquires, releases;
  /// Whether its scope holds other programs, as "gpu" and "sys" do.
  bool spansPrograms;
};

struct ProductSite : Site {
  Element a, b;
  unsigned n;
  bool accumulates, registerA, transposeA, transposeB;
};

struct TextSite : Site {
  const char *text;
};

struct HintSite : TextSite {
  /// Whether the access that relies on the hint is a load.
  bool onlyReads;
};

struct Program {
  /// The kernel for one thread. Each argument is widened to 64 bits.
  void (*entry)(Thread *thread, const uint64_t *arguments) = nullptr;
  /// An upper bound on the stack frame of `entry`.
  size_t frameBytes = 0;
  KernelInfo info;
};

RunResult runGrid(const Program &program, std::array<uint32_t, 3> grid,
                  void *const *arguments, const RunOptions &options);

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_RUNTIME_PROGRAM_H
