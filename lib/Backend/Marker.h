//===- Marker.h - Finding an instruction again in LLVM IR -------*- C++ -*-===//
//
// The workarounds for ptxas's faults run on optimized LLVM IR, where most
// instructions are inline assembly. Those that they need to find are marked.
// A marker is an attribute of the call, since LLVM drops metadata that it does
// not know when it merges two equal calls.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_LIB_BACKEND_MARKER_H
#define TEGULA_LIB_BACKEND_MARKER_H

#include "llvm/ADT/StringRef.h"

namespace tegula::marker {

/// The name of the attribute, in MLIR and in LLVM IR.
inline constexpr llvm::StringLiteral kAttr = "thread.marker";

inline constexpr llvm::StringLiteral kWgmma = "wgmma";
inline constexpr llvm::StringLiteral kWgmmaFence = "wgmma-fence";
inline constexpr llvm::StringLiteral kWgmmaWait = "wgmma-wait";
/// An `mma.sync` with fp8 operands.
inline constexpr llvm::StringLiteral kFp8Mma = "fp8-mma";
/// A loop that waits on an mbarrier, and that no thread skips.
inline constexpr llvm::StringLiteral kWaitLoop = "wait-loop";

} // namespace tegula::marker

#endif // TEGULA_LIB_BACKEND_MARKER_H
