//===- BulkStore.cpp - Cutting a tile into chunks for TMA -----------------===//

#include "tegula/Layout/BulkStore.h"

#include "tegula/Layout/Exchange.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace llvm;

namespace tegula {

constexpr unsigned kChunkBytesPerWarp = 2048;

/// The extents of the smallest box that spans a warp set's threads, is a line
/// wide if it can be, and divides the tile.
static SmallVector<int64_t> getSmallestChunk(const Layout &layout,
                                             unsigned elementBytes,
                                             unsigned warpsPerSet) {
  const TileShape &shape = layout.getShape();
  uint32_t spanned = layout.getThreadIndex(warpsPerSet * kWarpSize - 1);
  SmallVector<int64_t> extents;
  for (unsigned dim = 0; dim < shape.getRank(); ++dim) {
    uint32_t divisor = lowestBit(shape.getExtent(dim));
    uint32_t extent = NextPowerOf2(shape.getCoordinate(spanned, dim));
    if (dim + 1 == shape.getRank())
      extent =
          std::max(extent, std::min(divisor, kBankLineBytes / elementBytes));
    extents.push_back(extent <= divisor ? extent : shape.getExtent(dim));
  }
  return extents;
}

/// Whether a box of `extents` lies within what one warp set holds.
static bool isWithinSet(const Layout &layout, ArrayRef<int64_t> extents,
                        unsigned warpsPerSet) {
  const TileShape &shape = layout.getShape();
  return all_of(layout.getWarps().drop_front(Log2_32(warpsPerSet)),
                [&](uint32_t bit) {
                  if (!bit || !shape.isWhole(bit))
                    return false;
                  unsigned dim = shape.getDim(bit);
                  return shape.getCoordinate(bit, dim) >= extents[dim];
                });
}

unsigned BulkStore::getWarpsPerSet(const Layout &layout,
                                   unsigned elementBytes) {
  unsigned numWarps = layout.getNumWarps(), smallest = numWarps;
  // Every larger warp set must work too: a kernel's stores all use the same
  // one.
  for (unsigned warpSet = numWarps / 2; warpSet; warpSet /= 2) {
    if (!isWithinSet(layout, getSmallestChunk(layout, elementBytes, warpSet),
                     warpSet))
      break;
    smallest = warpSet;
  }
  return roundUpWarpSet(smallest, numWarps);
}

BulkStore BulkStore::plan(const Layout &layout, unsigned elementBytes,
                          unsigned warpsPerSet) {
  const TileShape &shape = layout.getShape();
  SmallVector<int64_t> extents =
      getSmallestChunk(layout, elementBytes, warpsPerSet);
  // Grow the outer dimensions first: a chunk one panel wide is a single box.
  for (unsigned dim = 0; dim < shape.getRank(); ++dim) {
    while (product_of(extents) * elementBytes <
               kChunkBytesPerWarp * warpsPerSet &&
           extents[dim] < lowestBit(shape.getExtent(dim))) {
      extents[dim] *= 2;
      if (!isWithinSet(layout, extents, warpsPerSet)) {
        extents[dim] /= 2;
        break;
      }
    }
  }

  TileShape chunk(extents);
  unsigned last = shape.getRank() - 1;
  // Chunks of few rows are swizzled too, since plain rows are padded in memory.
  unsigned swizzle =
      std::min(kBankLineBytes, lowestBit(extents[last] * elementBytes));
  SmallVector<int32_t> order(reverse(seq<int32_t>(shape.getRank())));
  return {chunk, swizzle, SwizzledLayout(chunk, order, elementBytes, swizzle)};
}

} // namespace tegula
