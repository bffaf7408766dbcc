//===- Comparison.h - Masks from one difference -----------------*- C++ -*-===//

#ifndef TEGULA_PASSES_LOWERING_COMPARISON_H
#define TEGULA_PASSES_LOWERING_COMPARISON_H

#include "Lowering.h"

namespace tegula::lowering {

/// Lowers a comparison of indices, such as `rows >= columns`, to comparisons of
/// one 32-bit difference with constants. No index then needs a register, and
/// the elements of a diagonal share their result. Registers whose numbers
/// differ only in `idleBits` share theirs too. Returns false if `op` is of
/// another kind.
bool compareWithConstants(Lowering &b, arith::CmpIOp op, unsigned idleBits);

} // namespace tegula::lowering

#endif // TEGULA_PASSES_LOWERING_COMPARISON_H
