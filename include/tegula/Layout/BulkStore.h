//===- BulkStore.h - Cutting a tile into chunks for TMA ---------*- C++ -*-===//

#ifndef TEGULA_LAYOUT_BULKSTORE_H
#define TEGULA_LAYOUT_BULKSTORE_H

#include "tegula/Layout/AddressMap.h"

namespace tegula {

/// TMA moves boxes of at most this many elements in each dimension.
constexpr unsigned kMaxBoxExtent = 256;

/// A tile leaves through shared memory one chunk at a time. Each team of warps
/// sends the boxes that it holds by itself, so teams never wait for each other.
struct BulkStore {
  TileShape chunk;
  unsigned swizzleBytes;
  SwizzledLayout storage;

  /// The smallest teams that hold whole boxes of an efficient width.
  static unsigned getTeamWarps(const Layout &layout, unsigned elementBytes);

  /// `teamWarps` is at least what getTeamWarps gives.
  static BulkStore plan(const Layout &layout, unsigned elementBytes,
                        unsigned teamWarps);
};

} // namespace tegula

#endif // TEGULA_LAYOUT_BULKSTORE_H
