//===- Instructions.h - The PTX of the thread ops ---------------*- C++ -*-===//

#ifndef TEGULA_BACKEND_INSTRUCTIONS_H
#define TEGULA_BACKEND_INSTRUCTIONS_H

#include "mlir/IR/BuiltinOps.h"

namespace tegula {

/// Rewrites every thread op to inline assembly, intrinsics or calls of
/// `vprintf` and `__assertfail`.
mlir::LogicalResult lowerInstructionsToPtx(mlir::ModuleOp module);

/// Makes the former available to tegula-opt as `--lower-instructions`.
void registerLowerInstructionsPass();

} // namespace tegula

#endif // TEGULA_BACKEND_INSTRUCTIONS_H
