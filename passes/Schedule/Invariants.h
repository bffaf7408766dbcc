//===- Invariants.h - Where the tiles that a loop only reads lie -*- C++ -*-==//

#ifndef TEGULA_PASSES_SCHEDULE_INVARIANTS_H
#define TEGULA_PASSES_SCHEDULE_INVARIANTS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tegula {

/// Chooses between registers and shared memory for the tiles that a loop of
/// dots reads and does not change. The kernel's loads already have their rings,
/// so the model knows what is left of both.
void placeInvariants(mlir::func::FuncOp kernel);

} // namespace tegula

#endif // TEGULA_PASSES_SCHEDULE_INVARIANTS_H
