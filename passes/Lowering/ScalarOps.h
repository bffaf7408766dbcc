//===- ScalarOps.h - One element of an elementwise op -----------*- C++ -*-===//

#ifndef TEGULA_PASSES_LOWERING_SCALAROPS_H
#define TEGULA_PASSES_LOWERING_SCALAROPS_H

#include "Emitter.h"

namespace tegula::lowering {

/// Whether the target does two elements of `op` in one instruction.
bool prefersPairs(Operation *op, const tile::Target &target);

/// Computes one element of each result of an arith or math op, a tile.cast or
/// a tile.extern. Where prefersPairs holds, the operands may instead be vectors
/// of two elements, and the results then are too. Reports what it cannot do.
FailureOr<SmallVector<Value, 1>> emitScalarOp(Emitter &b, Operation *op,
                                              ValueRange operands);

} // namespace tegula::lowering

#endif // TEGULA_PASSES_LOWERING_SCALAROPS_H
