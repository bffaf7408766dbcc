//===- RelaxAtomics.h - Drop orderings that cannot show ---------*- C++ -*-===//

#ifndef TEGULA_PASSES_ACCESS_RELAXATOMICS_H
#define TEGULA_PASSES_ACCESS_RELAXATOMICS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tegula {

/// Takes the acquiring half from each atomic, if no program can learn what it
/// read. The atomic may then always have come before the release that it would
/// have paired with. Acquiring costs a round trip, and empties L1.
void dropBlindAcquires(mlir::func::FuncOp kernel);

} // namespace tegula

#endif // TEGULA_PASSES_ACCESS_RELAXATOMICS_H
