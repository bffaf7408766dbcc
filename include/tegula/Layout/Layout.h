//===- Layout.h - Which thread holds which element --------------*- C++ -*-===//
//
// A layout is a bit matrix over GF(2) from the bits of a register number and a
// thread id to the bits of an element's index (see TileShape.h). This is the
// 16x8 accumulator of `mma.sync`, whose index is 8 * row + column:
//
//   input bit   register 0  1 | lane 0  1  2  3   4
//   index bit            1 64 |      2  4  8 16  32
//
// Register 2 of lane 5 holds the index 64 ^ 2 ^ 8 = 74: row 9, column 2.
//
// Two restrictions make a layout canonical, so that equal means "no data has
// to move". Each column of the matrix is one index bit, or zero where threads
// hold copies. And the registers take the index bits that the threads leave,
// in ascending order. So the thread columns alone define a layout.
//
// A register is *dead* if it holds padding in every thread; no code is emitted
// for it. That makes a 384-wide tile cost 384 elements and not 512, provided
// its two high bits select registers.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_LAYOUT_LAYOUT_H
#define TEGULA_LAYOUT_LAYOUT_H

#include "tegula/Layout/TileShape.h"

namespace tegula {

constexpr unsigned kLaneBits = 5;
constexpr unsigned kWarpSize = 1u << kLaneBits;
constexpr unsigned kWarpsPerGroup = 4;

/// The hardware gives each block this many barriers for its warps to meet at.
constexpr unsigned kNumNamedBarriers = 16;

/// The widest access that one thread makes, to any memory.
constexpr unsigned kMaxVectorBytes = 16;

class Layout {
public:
  /// `columns` has the index bit of each bit of the thread id, lanes first.
  Layout(TileShape shape, llvm::ArrayRef<uint32_t> columns);

  /// Every thread holds the whole tile. This is also a scalar's layout.
  static Layout getReplicated(TileShape shape, unsigned numWarps);

  /// Each thread holds runs of `width` elements along `axis`, and neighbouring
  /// threads hold neighbouring runs, so that memory accesses coalesce.
  static Layout getBlocked(TileShape shape, unsigned numWarps, unsigned axis,
                           unsigned width);

  const TileShape &getShape() const { return shape; }
  llvm::ArrayRef<uint32_t> getColumns() const { return columns; }
  llvm::ArrayRef<uint32_t> getLanes() const {
    return getColumns().take_front(kLaneBits);
  }
  llvm::ArrayRef<uint32_t> getWarps() const {
    return getColumns().drop_front(kLaneBits);
  }
  unsigned getNumWarps() const { return 1u << getWarps().size(); }

  /// The index bits that the thread id selects, and those that it leaves.
  uint32_t getThreadMask() const { return threadMask; }
  uint32_t getRegisterMask() const {
    return (shape.getNumIndices() - 1) & ~threadMask;
  }

  /// The number of registers, dead ones included.
  unsigned getNumRegisters() const;
  unsigned getNumLiveRegisters() const;
  /// The index that thread 0 holds in `reg`.
  uint32_t getIndex(unsigned reg) const {
    return depositBits(reg, getRegisterMask());
  }
  /// The register in which its threads hold `index`.
  unsigned getRegister(uint32_t index) const {
    return extractBits(index, getRegisterMask());
  }
  bool isDead(unsigned reg) const { return shape.isPadding(getIndex(reg)); }

  /// The index that `thread` holds in its first register.
  uint32_t getThreadIndex(unsigned thread) const;

  /// Whether some live register holds padding in some thread.
  bool hasRaggedRegisters() const;

  /// The bits of the thread id in which threads that hold copies differ.
  uint32_t getCopyBits() const;

  /// How many consecutive elements along `axis` a thread holds.
  unsigned getRunLength(unsigned axis) const;

  /// The layout of a tile of shape `other` whose threads have the same
  /// coordinates as ours. `dims` is as for TileShape::moveIndex.
  Layout moveTo(const TileShape &other, llvm::ArrayRef<int32_t> dims) const;
  Layout moveTo(const TileShape &other) const;

  bool operator==(const Layout &other) const {
    return shape == other.shape && columns == other.columns;
  }
  bool operator!=(const Layout &other) const { return !(*this == other); }

private:
  TileShape shape;
  llvm::SmallVector<uint32_t, 10> columns;
  uint32_t threadMask = 0;
};

} // namespace tegula

#endif // TEGULA_LAYOUT_LAYOUT_H
