//===- Dots.h - Questions about dots that several passes ask ----*- C++ -*-===//

#ifndef TEGULA_ANALYSIS_DOTS_H
#define TEGULA_ANALYSIS_DOTS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Layout/DotLayouts.h"

namespace tegula {

/// Emits an error unless select-mma has chosen an engine for each dot.
mlir::LogicalResult verifyEnginesChosen(mlir::func::FuncOp kernel);

/// What select-mma chose. A pass that asks this first calls the function above.
DotEngine getEngine(tile::DotOp dot);

/// Whether `dot` may still be running when its loop starts the next iteration:
///  1. Its result is only accumulated into, by asynchronous dots of this loop,
///     until it comes back to it as its accumulator.
///  2. The next iteration overwrites nothing that it reads: each operand is in
///     a ring, or does not change in the loop.
bool canStayInFlight(hw::AsyncDotOp dot);

/// Whether a result of `op` goes into a factor of a dot in the same iteration.
bool feedsDot(mlir::Operation *op);

/// Whether the elements are integers or 8-bit floats, as packed weights are.
bool isQuantized(mlir::Type tile);

/// Whether a loop makes the left operand of `dot`, element by element, from
/// quantized values that it has read.
bool unpacksLhs(hw::AsyncDotOp dot);

/// Whether `op` is a dot or holds one.
bool hasDot(mlir::Operation *op);

/// Whether two warpgroups can each take half of the rows of `dot`.
bool splitsInTwo(hw::AsyncDotOp dot);

/// Whether producer warps serve exactly two warpgroups in `kernel`.
bool hasTwoConsumers(mlir::func::FuncOp kernel);

} // namespace tegula

#endif // TEGULA_ANALYSIS_DOTS_H
