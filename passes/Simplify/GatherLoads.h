//===- GatherLoads.h - The loads of unrolled trips go first -----*- C++ -*-===//

#ifndef TEGULA_PASSES_SIMPLIFY_GATHERLOADS_H
#define TEGULA_PASSES_SIMPLIFY_GATHERLOADS_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/MemoryOrder.h"

namespace tegula {

/// Moves the loads of `loop` to the top of its body, as far as `order` and
/// their addresses allow. One that leaves a branch is masked by its condition.
/// ptxas moves no load past a branch, a barrier or a store, so each would else
/// wait for memory by itself.
void gatherLoads(mlir::scf::ForOp loop, const MemoryOrder &order);

} // namespace tegula

#endif // TEGULA_PASSES_SIMPLIFY_GATHERLOADS_H
