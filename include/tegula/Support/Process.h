//===- Process.h - Runs another program -------------------------*- C++ -*-===//
//
// llvm::sys::ExecuteAndWait cannot be interrupted, and takes a lost exit status
// for a failure.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_SUPPORT_PROCESS_H
#define TEGULA_SUPPORT_PROCESS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/ErrorOr.h"

#include <optional>
#include <string>

namespace tegula {

struct ProcessResult {
  /// Its standard output and standard error together.
  std::string output;
  /// As from waitpid(). It is unknown in a host that ignores SIGCHLD, or that
  /// reaps every child itself.
  std::optional<int> status;
};

/// Runs `command` to its end, or kills it after an interruption. Fails if the
/// program could not be started.
llvm::ErrorOr<ProcessResult> runProcess(llvm::ArrayRef<std::string> command);

} // namespace tegula

#endif // TEGULA_SUPPORT_PROCESS_H
