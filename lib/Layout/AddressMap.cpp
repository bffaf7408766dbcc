//===- AddressMap.cpp - Where elements lie in shared memory ---------------===//

#include "tegula/Layout/AddressMap.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallSet.h"

using namespace llvm;

namespace tegula {

uint32_t AddressMap::getOffset(uint32_t index) const {
  uint32_t inLine = 0, lines = 0;
  for (; index; index &= index - 1) {
    uint32_t offset = offsets[countr_zero(index)];
    inLine ^= offset % kBankLineBytes;
    lines += offset / kBankLineBytes;
  }
  return lines * kBankLineBytes + inLine;
}

SmallVector<uint32_t, 4> AddressMap::getContiguousBits() const {
  SmallVector<uint32_t, 4> bits;
  for (uint32_t step = elementBytes; step < kMaxVectorBytes; step *= 2) {
    const uint32_t *found = find(offsets, step);
    if (found == offsets.end() ||
        count_if(offsets, [&](uint32_t offset) { return offset & step; }) != 1)
      break;
    bits.push_back(1u << (found - offsets.begin()));
  }
  return bits;
}

Transfer Transfer::plan(const Layout &layout, const AddressMap &map,
                        bool allowMatrix) {
  unsigned elementBytes = map.getElementBytes();
  SmallVector<uint32_t, 4> storage = map.getContiguousBits();
  ArrayRef<uint32_t> contiguous = storage, lanes = layout.getLanes();
  uint32_t registers = layout.getRegisterMask();

  Transfer vector;
  append_range(vector.packedBits, contiguous.take_while([&](uint32_t bit) {
    return (bit & registers) && layout.getShape().isWhole(bit);
  }));
  vector.bytes = elementBytes << vector.packedBits.size();

  // All lanes take part in a matrix instruction, so none may hold padding.
  if (!allowMatrix || layout.hasRaggedRegisters() ||
      elementBytes << contiguous.size() != kMaxVectorBytes)
    return vector;

  if (vector.bytes == 4 && contiguous.take_back(2) == lanes.take_front(2))
    return {Matrix,
            vector.packedBits,
            {lanes[2], lanes[3], lanes[4]},
            kMaxVectorBytes};

  if (elementBytes == 2 && contiguous == lanes.take_back(3) && registers) {
    // Tensor cores pair the elements that lie just below the first lane bit.
    uint32_t pair = lanes[0] >> 1;
    if (!(pair & registers))
      pair = lowestBit(registers);
    if (layout.getShape().isWhole(pair))
      return {TransposedMatrix,
              {pair},
              {pair, lanes[0], lanes[1]},
              kMaxVectorBytes};
  }
  return vector;
}

unsigned countBankConflicts(const Layout &layout, const AddressMap &map,
                            const Transfer &transfer) {
  // Wide accesses are served a line's worth of lanes at a time.
  unsigned bytes = std::max(4u, transfer.bytes);
  ArrayRef<uint32_t> bits =
      transfer.kind == Transfer::Vector
          ? layout.getLanes().take_front(Log2_32(kBankLineBytes / bytes))
          : ArrayRef(transfer.rowBits);
  SmallSet<uint32_t, 32> seen;
  std::array<unsigned, kWarpSize> hits = {};
  for (unsigned lane = 0; lane < 1u << bits.size(); ++lane) {
    uint32_t index = 0;
    for (auto [position, bit] : enumerate(bits))
      if (lane >> position & 1)
        index |= bit;
    uint32_t piece = map.getOffset(index) / bytes;
    if (seen.insert(piece).second)
      ++hits[piece % (kBankLineBytes / bytes)];
  }
  return *max_element(hits);
}

/// The rows in one period of any swizzle.
constexpr unsigned kAtomRows = 8;

unsigned SwizzledLayout::chooseSwizzle(const TileShape &shape,
                                       unsigned fastestDim,
                                       unsigned elementBytes) {
  unsigned columns = shape.getExtent(fastestDim);
  unsigned rowBytes = columns * elementBytes;
  if (shape.getNumElements() / columns < kAtomRows ||
      rowBytes < kMaxVectorBytes)
    return 0;
  return std::min(kBankLineBytes,
                  lowestBit(alignTo(rowBytes, kMaxVectorBytes)));
}

SwizzledLayout::SwizzledLayout(TileShape shape, ArrayRef<int32_t> order,
                               unsigned elementBytes, unsigned swizzleBytes)
    : map(elementBytes) {
  unsigned fastest = order.front();
  unsigned rowBytes = swizzleBytes
                          ? swizzleBytes
                          : shape.getPaddedExtent(fastest) * elementBytes;
  panelWidth = rowBytes / elementBytes;
  numPanels = divideCeil(shape.getExtent(fastest), panelWidth);
  alignment = std::max(kBankLineBytes, kAtomRows * swizzleBytes);

  // The hardware XORs address bits 7, 8 and 9 into bits 4, 5 and 6.
  uint32_t permuted = swizzleBytes ? swizzleBytes - kMaxVectorBytes : 0;
  uint32_t rowStep = 1, lastRow = 0;
  for (int32_t dim : order.drop_front()) {
    lastRow += (shape.getExtent(dim) - 1) * rowStep;
    for (uint32_t bit : splitBits(shape.getMask(dim))) {
      uint32_t offset = rowStep * rowBytes;
      map.setOffset(bit, offset ^ (offset >> 3 & permuted));
      rowStep *= 2;
    }
  }
  panelBytes = alignTo((lastRow + 1) * rowBytes, alignment);

  for (uint32_t bit : splitBits(shape.getMask(fastest))) {
    uint32_t column = shape.getCoordinate(bit, fastest);
    map.setOffset(bit, column < panelWidth ? column * elementBytes
                                           : column / panelWidth * panelBytes);
  }
}

} // namespace tegula
