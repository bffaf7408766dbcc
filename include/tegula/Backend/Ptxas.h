//===- Ptxas.h - From PTX to a cubin, with NVIDIA's tools -------*- C++ -*-===//

#ifndef TEGULA_BACKEND_PTXAS_H
#define TEGULA_BACKEND_PTXAS_H

#include "tegula/Support/Diagnostics.h"
#include "tegula/Target/Architecture.h"

#include <optional>
#include <string>
#include <string_view>

namespace tegula {

/// What ptxas says of a kernel. The numbers are for one thread.
struct PtxasReport {
  int registers = -1;
  int stackBytes = -1;
  int spillStoreBytes = -1;
  int spillLoadBytes = -1;
  bool wgmmaSerialized = false;
  std::string log;
};

struct Assembly {
  enum class Outcome {
    Assembled,
    /// This ptxas is too old for the GPU. The driver may do better.
    TooOld,
    /// ptxas did not start, or ended with neither a cubin nor a complaint. That
    /// says nothing about the kernel, and may not happen again.
    DidNotRun,
    OutOfRegisters,
    Refused,
  };
  Outcome outcome = Outcome::DidNotRun;
  std::string cubin;
  PtxasReport report;
  /// The source of the first line that ptxas refused.
  std::optional<SourceLocation> culprit;
};

struct PtxasOptions {
  /// Whether a multiplication and an addition may round once.
  bool allowFusion = true;
  /// Whether the PTX itself says how many registers a thread may have.
  bool hasRegisterBudget = false;
};

Assembly runPtxas(const std::string &ptxas, std::string_view ptx,
                  const Architecture &architecture, PtxasOptions options);

} // namespace tegula

#endif // TEGULA_BACKEND_PTXAS_H
