//===- FatalErrors.h - Survives LLVM's fatal errors -------------*- C++ -*-===//

#ifndef TEGULA_SUPPORT_FATALERRORS_H
#define TEGULA_SUPPORT_FATALERRORS_H

#include "llvm/ADT/STLFunctionalExtras.h"

#include <optional>
#include <string>

namespace tegula {

/// Runs `body`, and returns the message of the fatal error that cut it short,
/// if any. That is how LLVM refuses an instruction which the target lacks.
///
/// No destructor runs in the frames that are left, so the caller must leak the
/// objects that `body` was changing, and `body` must hold no lock.
std::optional<std::string> catchFatalError(llvm::function_ref<void()> body);

} // namespace tegula

#endif // TEGULA_SUPPORT_FATALERRORS_H
