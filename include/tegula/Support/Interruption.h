//===- Interruption.h - Stops long work at once -----------------*- C++ -*-===//
//
// One pass of LLVM can take many seconds, and cannot be stopped. So the caller
// only stops waiting, and the work gives up by itself after that pass.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_SUPPORT_INTERRUPTION_H
#define TEGULA_SUPPORT_INTERRUPTION_H

#include "llvm/ADT/FunctionExtras.h"
#include "llvm/ADT/STLFunctionalExtras.h"

namespace tegula {

/// Runs `work` on a thread of its own, and polls `shouldStop` on this one.
/// Returns false if that stopped the wait. `work` may then still be running, so
/// it must own all that it uses.
bool runInterruptibly(llvm::unique_function<void()> work,
                      llvm::function_ref<bool()> shouldStop);

/// Returns whether nobody waits for this thread's work any more, and lets a
/// waiting fork() proceed. Call it between steps, with no lock held.
bool pollInterruption();

} // namespace tegula

#endif // TEGULA_SUPPORT_INTERRUPTION_H
