//===- TileShape.cpp - A tile's extents and its index bits ----------------===//

#include "tegula/Layout/TileShape.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;

namespace tegula {

TileShape::TileShape(ArrayRef<int64_t> extents)
    : extents(extents), shifts(extents.size()) {
  for (unsigned dim = getRank(); dim-- > 0;) {
    shifts[dim] = Log2_32(numIndices);
    numIndices *= getPaddedExtent(dim);
  }
}

int64_t TileShape::getNumElements() const { return product_of(extents); }

unsigned TileShape::getDim(uint32_t bit) const {
  unsigned dim = 0;
  while (!(getMask(dim) & bit))
    ++dim;
  return dim;
}

bool TileShape::isPadding(uint32_t index) const {
  for (unsigned dim = 0; dim < getRank(); ++dim)
    if (getCoordinate(index, dim) >= getExtent(dim))
      return true;
  return false;
}

bool TileShape::isWhole(uint32_t bit) const {
  unsigned dim = getDim(bit);
  return getCoordinate(bit, dim) < lowestBit(getExtent(dim));
}

/// The sizes of the blocks of dimensions that have no padding inside them.
static SmallVector<int64_t> getDenseBlocks(ArrayRef<int64_t> extents) {
  SmallVector<int64_t> blocks = {1};
  for (int64_t extent : reverse(extents)) {
    blocks.back() *= extent;
    if (!isPowerOf2_64(extent))
      blocks.push_back(1);
  }
  return blocks;
}

bool TileShape::hasSameIndices(const TileShape &other) const {
  return getDenseBlocks(extents) == getDenseBlocks(other.extents);
}

uint32_t TileShape::moveIndex(uint32_t index, const TileShape &other,
                              ArrayRef<int32_t> dims) const {
  uint32_t moved = 0;
  for (auto [to, from] : enumerate(dims))
    if (from >= 0)
      moved |= other.getIndex(to, getCoordinate(index, from));
  return moved;
}

uint32_t TileShape::moveIndex(uint32_t index, const TileShape &other) const {
  uint32_t moved = 0;
  for (unsigned dim = 0; dim < getRank(); ++dim)
    moved |= other.getIndex(dim, getCoordinate(index, dim));
  return moved;
}

SmallVector<uint32_t> splitBits(uint32_t mask) {
  SmallVector<uint32_t> bits;
  for (; mask; mask &= mask - 1)
    bits.push_back(lowestBit(mask));
  return bits;
}

uint32_t depositBits(uint32_t value, uint32_t mask) {
  uint32_t result = 0;
  for (; mask && value; mask &= mask - 1, value >>= 1)
    if (value & 1)
      result |= lowestBit(mask);
  return result;
}

uint32_t extractBits(uint32_t value, uint32_t mask) {
  uint32_t result = 0;
  for (uint32_t bit = 1; mask; mask &= mask - 1, bit <<= 1)
    if (value & lowestBit(mask))
      result |= bit;
  return result;
}

} // namespace tegula
