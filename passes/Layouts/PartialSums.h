//===- PartialSums.h - Threads add up their sums after a loop ---*- C++ -*-===//

#ifndef TEGULA_PASSES_LAYOUTS_PARTIALSUMS_H
#define TEGULA_PASSES_LAYOUTS_PARTIALSUMS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tegula {

/// Where a loop only adds a reduction to a total, as for a softmax's divisor,
/// each thread keeps a total of its own, and they meet once, after the loop.
/// The tiles must have their layouts.
void carryPartialSums(mlir::func::FuncOp kernel);

} // namespace tegula

#endif // TEGULA_PASSES_LAYOUTS_PARTIALSUMS_H
