//===- RandomLayouts.h - Inputs for the layout algebra's tests --*- C++ -*-===//

#ifndef TEGULA_TEST_UNIT_RANDOMLAYOUTS_H
#define TEGULA_TEST_UNIT_RANDOMLAYOUTS_H

#include "tegula/Layout/Layout.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/FormatVariadic.h"

#include <random>

namespace tegula {

using Coordinates = llvm::SmallVector<int64_t, 4>;

/// A fixed sequence, so that a failure repeats.
class RandomLayouts {
public:
  unsigned below(unsigned limit) { return engine() % limit; }
  unsigned getWarps() { return 1u << below(5); }
  unsigned getElementBytes() { return 1u << below(4); }

  /// Rank 1 to 3, and few enough indices to visit them all.
  TileShape getShape() {
    constexpr int64_t kExtents[] = {1,  2,  3,  4,  5,  7,  8,   12,  16,
                                    17, 24, 32, 48, 64, 80, 100, 128, 384};
    for (;;) {
      Coordinates extents(1 + below(3));
      for (int64_t &extent : extents)
        extent = kExtents[below(std::size(kExtents))];
      if (TileShape shape(extents); shape.getNumIndices() <= 1 << 13)
        return shape;
    }
  }

  /// Any legal layout, with copies now and then.
  Layout getLayout(const TileShape &shape, unsigned numWarps) {
    llvm::SmallVector<uint32_t> unused = splitBits(shape.getNumIndices() - 1);
    llvm::SmallVector<uint32_t> columns(kLaneBits + llvm::Log2_32(numWarps));
    for (uint32_t &column : columns) {
      if (unused.empty() || !below(8))
        continue;
      std::swap(unused[below(unused.size())], unused.back());
      column = unused.pop_back_val();
    }
    return {shape, columns};
  }

private:
  std::mt19937 engine;
};

inline std::string describe(const Layout &layout) {
  return llvm::formatv("{0:$[x]} with columns {1}",
                       llvm::iterator_range(layout.getShape().getExtents()),
                       llvm::iterator_range(layout.getColumns()));
}

/// Computed from the definition of an index, without TileShape's masks.
inline Coordinates getCoordinates(const TileShape &shape, uint32_t index) {
  Coordinates coordinates(shape.getRank());
  for (unsigned dim = shape.getRank(); dim-- > 0;) {
    uint64_t padded = llvm::PowerOf2Ceil(shape.getExtents()[dim]);
    coordinates[dim] = index % padded;
    index /= padded;
  }
  return coordinates;
}

inline bool isElement(const TileShape &shape, uint32_t index) {
  return llvm::all_of_zip(getCoordinates(shape, index), shape.getExtents(),
                          std::less<>());
}

/// Calls `visit(thread, reg, index)` for every register of every thread.
template <typename Visitor>
void forEachRegister(const Layout &layout, Visitor visit) {
  for (unsigned thread = 0; thread < layout.getNumWarps() * kWarpSize; ++thread)
    for (unsigned reg = 0; reg < layout.getNumRegisters(); ++reg)
      visit(thread, reg, layout.getThreadIndex(thread) ^ layout.getIndex(reg));
}

} // namespace tegula

#endif // TEGULA_TEST_UNIT_RANDOMLAYOUTS_H
