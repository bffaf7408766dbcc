//===- LastWave.h - Blocks share the programs of a thin wave ----*- C++ -*-===//

#ifndef TEGULA_PASSES_SCHEDULE_LASTWAVE_H
#define TEGULA_PASSES_SCHEDULE_LASTWAVE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tegula {

/// If a planned kernel loops over its programs, has several blocks share each
/// program of a last wave that would leave half of them idle.
void splitLastWave(mlir::func::FuncOp kernel);

/// The branch around `op` that runs a part of such a program, or null. For a
/// ring, that around the consumers' steps.
mlir::Operation *findLastWave(mlir::Operation *op);

} // namespace tegula

#endif // TEGULA_PASSES_SCHEDULE_LASTWAVE_H
