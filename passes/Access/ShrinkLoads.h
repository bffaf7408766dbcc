//===- ShrinkLoads.h - Load each address once -------------------*- C++ -*-===//

#ifndef TEGULA_PASSES_ACCESS_SHRINKLOADS_H
#define TEGULA_PASSES_ACCESS_SHRINKLOADS_H

#include "tegula/Analysis/AxisFacts.h"

namespace tegula {

/// The work of shrink-loads, which leaves the old addresses behind unused.
/// Returns whether any load has changed.
bool shrinkLoads(mlir::func::FuncOp kernel, const AxisAnalysis &analysis);

} // namespace tegula

#endif // TEGULA_PASSES_ACCESS_SHRINKLOADS_H
