//===- BulkLoad.h - The boxes in which TMA loads a block --------*- C++ -*-===//

#ifndef TEGULA_PASSES_LOWERING_BULKLOAD_H
#define TEGULA_PASSES_LOWERING_BULKLOAD_H

#include "Lowering.h"

namespace tegula::lowering {

/// TMA is slower over a box that lies outside its tensor than over any other,
/// and holds up the neighbouring multiprocessors too. So an issuer writes the
/// zeros of such boxes itself, once `slot` is free, unless they are still there
/// from the last lap. Returns their bytes.
Value clearOuterBoxes(Lowering &b, hw::BulkLoadOp op, Value slot);

/// Each issuer starts with this.
void forgetClearedBoxes(Lowering &b, hw::ProducerOp producer);

/// Starts the copies of `op`. An issuer does that along with the acquire, and
/// leaves out what it has cleared.
void emitBulkLoad(Lowering &b, hw::BulkLoadOp op);

} // namespace tegula::lowering

#endif // TEGULA_PASSES_LOWERING_BULKLOAD_H
