//===- Remake.h - Computing a tile again in place of moving it --*- C++ -*-===//

#ifndef TEGULA_PASSES_LAYOUTS_REMAKE_H
#define TEGULA_PASSES_LAYOUTS_REMAKE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tegula {

/// Replaces each layout conversion by a second computation of its tile, where
/// that costs less. A few loaded indices, such as a page's number, are the
/// usual case: each user then loads them in its own layout, and none waits at
/// a barrier.
void remakeInsteadOfConverting(mlir::func::FuncOp kernel);

} // namespace tegula

#endif // TEGULA_PASSES_LAYOUTS_REMAKE_H
