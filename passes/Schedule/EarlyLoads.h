//===- EarlyLoads.h - Loads into registers start early ----------*- C++ -*-===//

#ifndef TEGULA_PASSES_SCHEDULE_EARLYLOADS_H
#define TEGULA_PASSES_SCHEDULE_EARLYLOADS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tegula {

/// Moves small loads ahead of the loops, stores, reductions and dots before
/// them, within their own iteration. ptxas moves no load past a barrier or a
/// store, so each would wait for memory by itself. The tiles must have their
/// layouts.
void startLoadsEarly(mlir::func::FuncOp kernel);

} // namespace tegula

#endif // TEGULA_PASSES_SCHEDULE_EARLYLOADS_H
