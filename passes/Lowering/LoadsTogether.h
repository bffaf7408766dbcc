//===- LoadsTogether.h - Keep ptxas from spreading loads out ----*- C++ -*-===//
//
// ptxas does not know the grid, so it schedules for the most resident programs.
// To save registers it spreads the loads of a tile through the arithmetic, and
// each then waits for memory by itself.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PASSES_LOWERING_LOADSTOGETHER_H
#define TEGULA_PASSES_LOWERING_LOADSTOGETHER_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tegula::lowering {

/// In loops without dots, follows each run of loads with an instruction that
/// does nothing, but that ptxas moves no other across.
void fenceLoads(mlir::func::FuncOp kernel);

/// Whether some loads of `kernel` and their results take half of the registers
/// that a thread can have, so that ptxas may as well use them all.
bool loadsFillRegisters(mlir::func::FuncOp kernel);

} // namespace tegula::lowering

#endif // TEGULA_PASSES_LOWERING_LOADSTOGETHER_H
