//===- AddressMap.h - Where elements lie in shared memory -------*- C++ -*-===//
//
// An address map gives each index bit a byte offset. Within one line of the 32
// banks, offsets combine by XOR, which expresses any swizzle. Above that they
// add, so that a stride need not be a power of two.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_LAYOUT_ADDRESSMAP_H
#define TEGULA_LAYOUT_ADDRESSMAP_H

#include "tegula/Layout/Layout.h"

#include <array>

namespace tegula {

/// The bytes that shared memory serves in one cycle.
constexpr unsigned kBankLineBytes = 128;

class AddressMap {
public:
  explicit AddressMap(unsigned elementBytes) : elementBytes(elementBytes) {}

  unsigned getElementBytes() const { return elementBytes; }
  void setOffset(uint32_t bit, uint32_t offset) {
    offsets[llvm::Log2_32(bit)] = offset;
  }
  uint32_t getOffset(uint32_t index) const;

  /// The index bits that make up the low address bits, lowest first, as far as
  /// no other bit disturbs them and for at most one vector.
  llvm::SmallVector<uint32_t, 4> getContiguousBits() const;

private:
  unsigned elementBytes;
  std::array<uint32_t, 32> offsets = {};
};

/// The instruction with which a warp moves its registers of a tile from or to
/// shared memory.
struct Transfer {
  enum Kind : uint8_t {
    /// Each thread accesses a vector of its own.
    Vector,
    /// `ldmatrix` or `stmatrix`: four lanes share a row of 16 bytes.
    Matrix,
    /// The same, transposed: eight lanes share a row.
    TransposedMatrix
  };
  Kind kind = Vector;
  /// The register index bits that tell apart the elements of a vector, or of a
  /// matrix's 32-bit word, in the order in which they are packed.
  llvm::SmallVector<uint32_t, 4> packedBits;
  /// For a matrix, the index bits that select one of its eight rows.
  std::array<uint32_t, 3> rowBits = {};
  /// The bytes that a thread moves with one instruction, at best.
  unsigned bytes = 0;

  static Transfer plan(const Layout &layout, const AddressMap &map,
                       bool allowMatrix);
};

/// The greatest number of different words that one access of the transfer asks
/// of one bank. One means free of conflicts.
unsigned countBankConflicts(const Layout &layout, const AddressMap &map,
                            const Transfer &transfer);

/// The arrangement that `wgmma` and TMA expect. The tile is a matrix whose
/// columns are its fastest dimension. That is cut into panels as wide as the
/// swizzle, which lie one after the other, and within a panel the 16-byte
/// pieces of each row are permuted by the row's number.
class SwizzledLayout {
public:
  /// `order` lists the dimensions, fastest first. A `swizzleBytes` of 16 means
  /// panels without a permutation, and zero means plain rows.
  SwizzledLayout(TileShape shape, llvm::ArrayRef<int32_t> order,
                 unsigned elementBytes, unsigned swizzleBytes);

  /// The widest swizzle that wastes no memory on such a tile.
  static unsigned chooseSwizzle(const TileShape &shape, unsigned fastestDim,
                                unsigned elementBytes);

  const AddressMap &getMap() const { return map; }
  unsigned getNumPanels() const { return numPanels; }
  /// The elements in one row of a panel.
  unsigned getPanelWidth() const { return panelWidth; }
  unsigned getPanelBytes() const { return panelBytes; }
  unsigned getBytes() const { return numPanels * panelBytes; }
  /// The period of the swizzle, to which the buffer must be aligned.
  unsigned getAlignment() const { return alignment; }

private:
  AddressMap map;
  unsigned numPanels, panelWidth, panelBytes, alignment;
};

} // namespace tegula

#endif // TEGULA_LAYOUT_ADDRESSMAP_H
