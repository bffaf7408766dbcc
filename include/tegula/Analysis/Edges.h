//===- Edges.h - Masks that end within a vector -----------------*- C++ -*-===//
//
// An *edge* is a part `index < bound` of a mask whose index counts up along an
// axis. It keeps the start of any aligned run, and `cp.async` can copy just the
// start of a vector. So a ragged row need not cost a pipelined load its width.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_ANALYSIS_EDGES_H
#define TEGULA_ANALYSIS_EDGES_H

#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "tegula/Analysis/Addresses.h"

namespace tegula {

/// Whether only edges change `mask` within the runs of `width` along `axis`.
bool changesOnlyAtEdges(mlir::Value mask, unsigned axis, int64_t width,
                        AddressAnalysis &addresses);

/// An i32 tile that says, for each element that `mask` keeps, how many its
/// edges keep from there on, up to `width`. Null if it has no edge.
mlir::Value countToEdges(mlir::ImplicitLocOpBuilder &b, mlir::Value mask,
                         unsigned axis, int64_t width);

} // namespace tegula

#endif // TEGULA_ANALYSIS_EDGES_H
