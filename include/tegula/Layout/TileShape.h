//===- TileShape.h - A tile's extents and its index bits --------*- C++ -*-===//
//
// An element's *index* packs its coordinates side by side, row-major, with
// every extent rounded up to a power of two. In a 3x80 tile, (2, 5) has the
// index 2 * 128 + 5. Indices with a coordinate past its extent are *padding*.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_LAYOUT_TILESHAPE_H
#define TEGULA_LAYOUT_TILESHAPE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/MathExtras.h"

#include <cstdint>

namespace tegula {

class TileShape {
public:
  /// The shape of a scalar.
  TileShape() = default;
  TileShape(llvm::ArrayRef<int64_t> extents);

  unsigned getRank() const { return extents.size(); }
  llvm::ArrayRef<int64_t> getExtents() const { return extents; }
  uint32_t getExtent(unsigned dim) const { return extents[dim]; }
  uint32_t getPaddedExtent(unsigned dim) const {
    return llvm::PowerOf2Ceil(extents[dim]);
  }
  int64_t getNumElements() const;

  /// The number of indices, padding included.
  uint32_t getNumIndices() const { return numIndices; }

  /// The index bits that hold the coordinate along `dim`.
  uint32_t getMask(unsigned dim) const {
    return (getPaddedExtent(dim) - 1) << shifts[dim];
  }
  uint32_t getCoordinate(uint32_t index, unsigned dim) const {
    return (index & getMask(dim)) >> shifts[dim];
  }
  /// The index of the element `coordinate` steps along `dim` from the first.
  /// The coordinate wraps at the padded extent.
  uint32_t getIndex(unsigned dim, uint32_t coordinate) const {
    return (coordinate << shifts[dim]) & getMask(dim);
  }
  /// The dimension that the single index bit `bit` belongs to.
  unsigned getDim(uint32_t bit) const;

  bool isPadding(uint32_t index) const;
  /// Whether the single index bit `bit` never tells padding from elements.
  bool isWhole(uint32_t bit) const;

  /// Whether reshaping to `other` leaves every element's index as it is.
  bool hasSameIndices(const TileShape &other) const;

  /// Rewrites `index` for `other`, whose dimension i is our `dims[i]`, or is
  /// new where `dims[i]` is negative. Bits without a place there are dropped.
  uint32_t moveIndex(uint32_t index, const TileShape &other,
                     llvm::ArrayRef<int32_t> dims) const;
  /// The same, dimension by dimension, between shapes of one rank.
  uint32_t moveIndex(uint32_t index, const TileShape &other) const;

  bool operator==(const TileShape &other) const {
    return extents == other.extents;
  }

private:
  llvm::SmallVector<int64_t, 4> extents;
  llvm::SmallVector<uint8_t, 4> shifts;
  uint32_t numIndices = 1;
};

/// The set bits of `mask`, each alone, lowest first.
llvm::SmallVector<uint32_t> splitBits(uint32_t mask);

/// Spreads the low bits of `value` over the set bits of `mask`.
uint32_t depositBits(uint32_t value, uint32_t mask);

/// Gathers the bits of `value` under `mask` into the low bits.
uint32_t extractBits(uint32_t value, uint32_t mask);

inline uint32_t lowestBit(uint32_t mask) { return mask & -mask; }

} // namespace tegula

#endif // TEGULA_LAYOUT_TILESHAPE_H
