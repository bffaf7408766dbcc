//===- Loads.h - What passes that move loads share --------------*- C++ -*-===//

#ifndef TEGULA_ANALYSIS_LOADS_H
#define TEGULA_ANALYSIS_LOADS_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Dialect/Tile/Tile.h"

namespace tegula {

/// Two programs of this many warps are resident only if ptxas saves every
/// register, and so only if no load waits in any.
constexpr unsigned kLargestProgram = 32;

/// The registers that a loop may spend on prefetching. Rings serve for more.
constexpr unsigned kMaxPrefetchRegisters = 16;

/// Masks `load` off unless the scalar `condition` holds.
void restrictTo(tile::LoadOp load, mlir::Value condition);

/// Whether `loop` has no dot, and few enough loads to read all into registers
/// an iteration ahead.
bool fitsPrefetch(mlir::scf::ForOp loop);

/// The instructions that each thread takes for `load`, which has its layout.
unsigned countInstructions(tile::LoadOp load);

/// Each instruction writes at least one, however narrow the elements are.
unsigned countWrittenRegisters(tile::LoadOp load);

} // namespace tegula

#endif // TEGULA_ANALYSIS_LOADS_H
