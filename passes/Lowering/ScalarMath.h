//===- ScalarMath.h - Division and the math functions -----------*- C++ -*-===//

#ifndef TEGULA_PASSES_LOWERING_SCALARMATH_H
#define TEGULA_PASSES_LOWERING_SCALARMATH_H

#include "Emitter.h"

namespace tegula::lowering {

/// Computes one element of arith.divf, arith.remf or a math function of floats.
/// Null if `op` is none of those.
Value emitMathFunction(Emitter &b, Operation *op, ValueRange operands);

} // namespace tegula::lowering

#endif // TEGULA_PASSES_LOWERING_SCALARMATH_H
