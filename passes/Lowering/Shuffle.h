//===- Shuffle.h - Layout conversions within warps --------------*- C++ -*-===//

#ifndef TEGULA_PASSES_LOWERING_SHUFFLE_H
#define TEGULA_PASSES_LOWERING_SHUFFLE_H

#include "Lowering.h"
#include "tegula/Layout/Shuffles.h"

namespace tegula::lowering {

void convertByShuffles(Lowering &b, tile::ConvertLayoutOp op,
                       const Shuffles &plan);

} // namespace tegula::lowering

#endif // TEGULA_PASSES_LOWERING_SHUFFLE_H
