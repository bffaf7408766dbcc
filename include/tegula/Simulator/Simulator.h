//===- Simulator.h - Runs per-thread code on the host -----------*- C++ -*-===//
//
// The simulator compiles the same per-thread code as the PTX back end for the
// host, with each GPU instruction a call into a model of it. docs/debugging.md
// describes what it reports.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_SIMULATOR_SIMULATOR_H
#define TEGULA_SIMULATOR_SIMULATOR_H

#include "tegula/Abi/KernelInfo.h"
#include "tegula/Support/Diagnostics.h"

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace tegula::sim {

/// The bytes that may be reached through a pointer argument. They are unknown
/// if `begin` is null, and then any mapped memory may be.
struct Storage {
  const void *begin = nullptr;
  size_t size = 0;
};

/// What one program hands over at a probe. tegula.h describes the bytes.
struct Probe {
  uint32_t id = 0;
  std::array<uint32_t, 3> programId = {};
  std::vector<std::vector<char>> values;
};

struct RunOptions {
  /// One for each parameter, or null.
  const Storage *storages = nullptr;
  /// Polled on the calling thread, many times a second.
  std::function<bool()> shouldStop;
  /// Reports races on global memory. Each run also reads
  /// TEGULA_CHECK, which can turn on this check and the compiler's.
  bool checkGlobalRaces = false;
  /// Called on the calling thread. Returns whether to go on.
  std::function<bool(const Probe &)> probe;
};

struct Fault {
  /// Such as "out-of-bounds". A string literal.
  const char *kind = "";
  /// Names the program, thread, argument and offset, but not `stack`.
  std::string message;
  std::vector<SourceLocation> stack;
  std::array<uint32_t, 3> programId = {};
  /// The parameter whose storage was missed, or -1.
  int parameter = -1;
  /// The distance in bytes from that parameter's pointer to the access.
  int64_t offset = 0;
};

struct RunResult {
  /// `Refused` means that the arguments or the environment are unusable;
  /// `fault.message` says why.
  enum Status { Finished, Interrupted, Faulted, Refused };
  Status status = Finished;
  Fault fault;
  /// False hints that changed only which elements a load read.
  std::vector<Fault> warnings;
};

/// A kernel compiled for the host. It holds no MLIR object.
class Executable {
public:
  /// Consumes the contents of `module`. Returns null after emitting an error.
  static std::unique_ptr<Executable> compile(mlir::ModuleOp module,
                                             const KernelInfo &info);
  ~Executable();

  /// `arguments[i]` points to the value of parameter i. Thread-safe.
  RunResult run(std::array<uint32_t, 3> grid, void *const *arguments,
                const RunOptions &options) const;

private:
  struct Impl;
  explicit Executable(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl;
};

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_SIMULATOR_H
