//===- Persistence.h - Keep the tensor cores busy between tiles -*- C++ -*-===//

#ifndef TEGULA_PASSES_SCHEDULE_PERSISTENCE_H
#define TEGULA_PASSES_SCHEDULE_PERSISTENCE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tegula {

/// Makes each block of a planned kernel run several programs, if that is safe
/// and gains something. Returns whether it did.
bool loopOverPrograms(mlir::func::FuncOp kernel);

/// In each loop over tiles, moves the stores of a tile in among the dots of the
/// next. The kernel's producers must have their region.
void overlapEpilogues(mlir::func::FuncOp kernel);

} // namespace tegula

#endif // TEGULA_PASSES_SCHEDULE_PERSISTENCE_H
