//===- DotLayouts.h - The layouts that a dot's engine dictates --*- C++ -*-===//

#ifndef TEGULA_LAYOUT_DOTLAYOUTS_H
#define TEGULA_LAYOUT_DOTLAYOUTS_H

#include "tegula/Layout/DotEngine.h"
#include "tegula/Layout/Layout.h"

#include <optional>

namespace tegula {

/// One tensor-core instruction covers this many rows for each warp, a multiple
/// of this many columns, and this many bytes along K.
constexpr unsigned kMmaRows = 16;
constexpr unsigned kMmaColumns = 8;
constexpr unsigned kMmaDepthBytes = 32;
constexpr unsigned kWgmmaRows = kMmaRows * kWarpsPerGroup;
constexpr unsigned kMaxWgmmaColumns = 256;

/// The layout of an accumulator of `shape`, which is [batch,] M, N and fits the
/// engine's instruction. With `wholeRows`, warps share a row only if they must.
Layout getAccumulatorLayout(DotEngine engine, const TileShape &shape,
                            unsigned numWarps, bool wholeRows);

/// How many adjacent columns of `accumulator` a warp holds.
unsigned getWarpColumns(const Layout &accumulator);

/// The layouts of register operands that go with `accumulator`.
Layout getLhsLayout(DotEngine engine, const Layout &accumulator,
                    const TileShape &shape, unsigned elementBytes);
Layout getRhsLayout(DotEngine engine, const Layout &accumulator,
                    const TileShape &shape, unsigned elementBytes);

} // namespace tegula

#endif // TEGULA_LAYOUT_DOTLAYOUTS_H
