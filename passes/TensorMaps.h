//===- TensorMaps.h - Descriptors that the launch can encode ----*- C++ -*-===//

#ifndef TEGULA_PASSES_TENSORMAPS_H
#define TEGULA_PASSES_TENSORMAPS_H

#include "tegula/Dialect/Tile/Tile.h"

namespace tegula {

/// The descriptor's base, shape and strides as polynomials over the kernel's
/// parameters. Null unless they all are such.
mlir::DictionaryAttr describeTensor(tile::MakeDescriptorOp descriptor);

/// Whether only the base keeps the descriptor from being described, as when
/// each program has its own.
bool canRebase(tile::MakeDescriptorOp descriptor);

/// The dimensions that `rebase` adds.
constexpr unsigned kRebaseRank = 2;

/// Replaces a descriptor's load or store by one whose descriptor starts at a
/// parameter, and whose first coordinates hold the distance to the old base.
mlir::Operation *rebase(mlir::Operation *access);

} // namespace tegula

#endif // TEGULA_PASSES_TENSORMAPS_H
