//===- Collectives.h - Lowerings that combine or report values --*- C++ -*-===//

#ifndef TEGULA_PASSES_LOWERING_COLLECTIVES_H
#define TEGULA_PASSES_LOWERING_COLLECTIVES_H

#include "Lowering.h"

namespace tegula::lowering {

/// The results have the sources' layout without the axis (Layout::moveTo).
LogicalResult lower(Lowering &b, tile::ReduceOp op);
/// The sources and results share one layout.
LogicalResult lower(Lowering &b, tile::ScanOp op);
/// The result has the layout of the indices; the source may have any.
LogicalResult lower(Lowering &b, tile::GatherOp op);
/// The result may have any layout.
LogicalResult lower(Lowering &b, tile::HistogramOp op);

/// Gives every thread that holds an element of `op`'s result the value of the
/// first. Copies of what changes between reads must agree, or the threads of
/// a program would take different branches.
void takeFromFirstCopy(Lowering &b, Operation *op,
                       SmallVector<Value> &registers);

/// If `loop` only repeats an atomic that releases, as it does to take a lock,
/// makes that release once for all the attempts.
void releaseBeforeSpinning(Lowering &b, Operation *loop);

LogicalResult lower(Lowering &b, tile::AtomicRMWOp op);
LogicalResult lower(Lowering &b, tile::AtomicCASOp op);

LogicalResult lower(Lowering &b, tile::InlineAsmOp op);
/// Each value may have a shape and a layout of its own.
LogicalResult lower(Lowering &b, tile::PrintOp op);
LogicalResult lower(Lowering &b, tile::ProbeOp op);
LogicalResult lower(Lowering &b, tile::PrintfOp op);
LogicalResult lower(Lowering &b, tile::AssertOp op);

} // namespace tegula::lowering

#endif // TEGULA_PASSES_LOWERING_COLLECTIVES_H
