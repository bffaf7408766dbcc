//===- LayoutRules.h - How layouts pass through shape ops -------*- C++ -*-===//

#ifndef TEGULA_PASSES_LAYOUTS_LAYOUTRULES_H
#define TEGULA_PASSES_LAYOUTS_LAYOUTRULES_H

#include "mlir/IR/IRMapping.h"
#include "tegula/Analysis/TileLayout.h"

namespace tegula {

/// The layout that the result of a shape op or a reduction has for free if its
/// source has `source`. None if every layout costs an exchange.
std::optional<Layout> inferResultLayout(mlir::Operation *op,
                                        const Layout &source);

/// The layout that the source must have for `result` to be free.
std::optional<Layout> inferSourceLayout(mlir::Operation *op,
                                        const Layout &result);

/// Whether `op` can be copied into any layout at no cost but its own work,
/// given tiles in the layouts of inferSourceLayout.
bool isRebuildable(mlir::Operation *op);

/// Whether `op` works on what pairs of elements were reduced to, as each step
/// of a sorting network does. To rebuild it in a second layout would convert
/// half a tile for every step before it.
bool comparesPairs(mlir::Operation *op);

/// Whether `op` takes one half of a `tl.split`.
bool isSplit(mlir::Operation *op);

/// Whether `op` is a `tl.join` whose result is split again, as in a butterfly.
/// One conversion then serves both halves, if the result is not virtual.
bool joinsForSplit(mlir::Operation *op);

/// Puts before `op` a copy of it that makes its results in `layout`.
mlir::Operation *copyInto(mlir::Operation *op, const Layout &layout,
                          mlir::IRMapping &operands);

} // namespace tegula

#endif // TEGULA_PASSES_LAYOUTS_LAYOUTRULES_H
