//===- FollowAxis.h - Where an axis of a tile goes --------------*- C++ -*-===//

#ifndef TEGULA_ANALYSIS_FOLLOWAXIS_H
#define TEGULA_ANALYSIS_FOLLOWAXIS_H

#include "mlir/IR/Value.h"

#include <optional>

namespace tegula {

/// Follows axis `dim` of a tile through `use`, and calls `reach` with each
/// value and axis that it becomes. Returns false if `reach` does, or if the
/// axis is lost. Returns nothing unless the user is control flow, a reduction
/// or a change of shape.
std::optional<bool>
followAxis(mlir::OpOperand &use, int32_t dim,
           llvm::function_ref<bool(mlir::Value, int32_t)> reach);

} // namespace tegula

#endif // TEGULA_ANALYSIS_FOLLOWAXIS_H
