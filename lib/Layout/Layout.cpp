//===- Layout.cpp - Which thread holds which element ----------------------===//

#include "tegula/Layout/Layout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace llvm;

namespace tegula {

Layout::Layout(TileShape shape, ArrayRef<uint32_t> columns)
    : shape(std::move(shape)), columns(columns) {
  for (uint32_t column : columns)
    threadMask |= column;
}

Layout Layout::getReplicated(TileShape shape, unsigned numWarps) {
  return {std::move(shape),
          SmallVector<uint32_t>(kLaneBits + Log2_32(numWarps), 0)};
}

/// The largest power of two of which whole repeats cover `extent` with at most
/// an eighth to spare. Threads span that much, and registers the repeats.
static uint32_t getBaseExtent(uint32_t extent) {
  uint32_t base = PowerOf2Ceil(extent);
  while (alignTo(extent, base) - extent > extent / 8)
    base /= 2;
  return base;
}

Layout Layout::getBlocked(TileShape shape, unsigned numWarps, unsigned axis,
                          unsigned width) {
  unsigned numColumns = kLaneBits + Log2_32(numWarps);
  SmallVector<unsigned> order = {axis};
  for (unsigned dim = shape.getRank(); dim-- > 0;)
    if (dim != axis)
      order.push_back(dim);

  SmallVector<uint32_t> columns, repeats;
  for (unsigned dim : order) {
    uint32_t base = getBaseExtent(shape.getExtent(dim));
    // Neighbouring lanes must share sectors, even at the price of padding.
    if (dim == axis)
      base = std::max(base, width == 1 ? 8 : 2 * width);
    for (uint32_t step = dim == axis ? width : 1;
         step < shape.getPaddedExtent(dim); step *= 2)
      (step < base ? columns : repeats).push_back(shape.getIndex(dim, step));
  }

  // Warps prefer the other dimensions, which keeps reductions along the axis
  // within a warp.
  if (columns.size() > kLaneBits)
    std::rotate(
        columns.begin() + kLaneBits,
        std::find_if(columns.begin() + kLaneBits, columns.end(),
                     [&](uint32_t bit) { return shape.getDim(bit) != axis; }),
        columns.end());
  append_range(columns, repeats);
  columns.resize(numColumns, 0);
  return {std::move(shape), columns};
}

unsigned Layout::getNumRegisters() const {
  return 1u << popcount(getRegisterMask());
}

unsigned Layout::getNumLiveRegisters() const {
  unsigned count = 1;
  for (unsigned dim = 0; dim < shape.getRank(); ++dim) {
    uint32_t steps = shape.getCoordinate(getRegisterMask(), dim);
    unsigned live = 1u << popcount(steps);
    while (depositBits(live - 1, steps) >= shape.getExtent(dim))
      --live;
    count *= live;
  }
  return count;
}

uint32_t Layout::getThreadIndex(unsigned thread) const {
  uint32_t index = 0;
  for (auto [bit, column] : enumerate(columns))
    if (thread >> bit & 1)
      index |= column;
  return index;
}

bool Layout::hasRaggedRegisters() const {
  for (unsigned dim = 0; dim < shape.getRank(); ++dim)
    if (shape.getCoordinate(threadMask, dim) >= lowestBit(shape.getExtent(dim)))
      return true;
  return false;
}

uint32_t Layout::getCopyBits() const {
  uint32_t bits = 0;
  for (auto [bit, column] : enumerate(columns))
    if (!column)
      bits |= 1u << bit;
  return bits;
}

unsigned Layout::getRunLength(unsigned axis) const {
  return lowestBit(shape.getCoordinate(threadMask, axis) |
                   shape.getPaddedExtent(axis));
}

Layout Layout::moveTo(const TileShape &other, ArrayRef<int32_t> dims) const {
  SmallVector<uint32_t> moved;
  for (uint32_t column : columns)
    moved.push_back(shape.moveIndex(column, other, dims));
  return {other, moved};
}

Layout Layout::moveTo(const TileShape &other) const {
  return moveTo(other, to_vector(seq<int32_t>(shape.getRank())));
}

} // namespace tegula
