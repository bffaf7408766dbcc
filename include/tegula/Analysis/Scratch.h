//===- Scratch.h - Shared memory that an op uses internally -----*- C++ -*-===//
//
// An op with scratch writes it, synchronizes, and reads it, as often as it
// likes. Ordering that against other ops is left to insert-barriers.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_ANALYSIS_SCRATCH_H
#define TEGULA_ANALYSIS_SCRATCH_H

#include "mlir/IR/Operation.h"
#include "tegula/Layout/Exchange.h"

namespace tegula {

struct Scratch {
  unsigned bytes = 0;
  /// Sets of this many consecutive warps each use an equal part of the bytes
  /// and synchronize among themselves. Zero means all warps.
  unsigned warpsPerSet = 0;
};

/// What `op` needs, given the layouts of its operands and results.
Scratch getScratch(mlir::Operation *op);

/// Whether a reshape, window or layout conversion only renames registers.
bool isLocalRearrangement(mlir::Operation *op);

/// How a tile.convert_layout that is not local moves its tile.
Exchange planExchange(mlir::Operation *convert);

/// The part of getScratch that knows reductions, scans, gathers, histograms
/// and atomics. They synchronize all warps. Zero for any other op.
unsigned getCollectiveScratchBytes(mlir::Operation *op);

} // namespace tegula

#endif // TEGULA_ANALYSIS_SCRATCH_H
