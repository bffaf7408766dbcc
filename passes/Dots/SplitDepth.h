//===- SplitDepth.h - Warps divide the depth of a small dot -----*- C++ -*-===//

#ifndef TEGULA_PASSES_DOTS_SPLITDEPTH_H
#define TEGULA_PASSES_DOTS_SPLITDEPTH_H

#include "tegula/Dialect/Tile/Tile.h"

namespace tegula {

/// If a loop only accumulates with `dot`, whose operands are staged, and its
/// warps would all read much the same of them, makes it a batch of shallower
/// dots. Their sums are added after the loop.
void splitDepth(tile::DotOp dot);

} // namespace tegula

#endif // TEGULA_PASSES_DOTS_SPLITDEPTH_H
