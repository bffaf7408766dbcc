//===- Division.h - Quotients and remainders of integers --------*- C++ -*-===//

#ifndef TEGULA_PASSES_LOWERING_DIVISION_H
#define TEGULA_PASSES_LOWERING_DIVISION_H

#include "Lowering.h"

namespace tegula::lowering {

/// Lowers a 32-bit division or remainder whose divisor serves many dividends,
/// by way of its reciprocal. Returns false if `op` is none. Registers whose
/// numbers differ only in `idleBits` get one result.
bool divideByReciprocal(Lowering &b, Operation *op, unsigned idleBits);

} // namespace tegula::lowering

#endif // TEGULA_PASSES_LOWERING_DIVISION_H
