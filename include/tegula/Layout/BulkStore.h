//===- BulkStore.h - Cutting a tile into chunks for TMA ---------*- C++ -*-===//

#ifndef TEGULA_LAYOUT_BULKSTORE_H
#define TEGULA_LAYOUT_BULKSTORE_H

#include "tegula/Layout/AddressMap.h"

namespace tegula {

/// TMA moves boxes of at most this many elements in each dimension.
constexpr unsigned kMaxBoxExtent = 256;

/// A tile leaves through shared memory one chunk at a time. Each set of warps
/// sends the boxes that it holds by itself, so warp sets never wait for each
/// other.
struct BulkStore {
  TileShape chunk;
  unsigned swizzleBytes;
  SwizzledLayout storage;

  /// The smallest warp sets that hold whole boxes of an efficient width.
  static unsigned getWarpsPerSet(const Layout &layout, unsigned elementBytes);

  /// `warpsPerSet` is at least what getWarpsPerSet gives.
  static BulkStore plan(const Layout &layout, unsigned elementBytes,
                        unsigned warpsPerSet);
};

} // namespace tegula

#endif // TEGULA_LAYOUT_BULKSTORE_H
