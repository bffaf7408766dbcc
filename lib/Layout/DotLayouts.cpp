//===- DotLayouts.cpp - The layouts that a dot's engine dictates ----------===//

#include "tegula/Layout/DotLayouts.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

using namespace llvm;

namespace tegula {

/// All tensor-core fragments have one form: four lanes hold `run` elements
/// each along one dimension, and eight such quads lie along the other.
static SmallVector<uint32_t> getFragmentLanes(const TileShape &shape,
                                              unsigned along, unsigned run,
                                              unsigned across) {
  return {shape.getIndex(along, run), shape.getIndex(along, 2 * run),
          shape.getIndex(across, 1), shape.getIndex(across, 2),
          shape.getIndex(across, 4)};
}

Layout getAccumulatorLayout(DotEngine engine, const TileShape &shape,
                            unsigned numWarps, bool wholeRows) {
  unsigned n = shape.getRank() - 1, m = n - 1;
  if (engine == DotEngine::Fma) {
    unsigned share =
        std::max(1u, shape.getNumIndices() / (numWarps * kWarpSize));
    unsigned run = std::min({4u, share, lowestBit(shape.getExtent(n))});
    Layout rows = Layout::getBlocked(shape, numWarps, n, run);
    // With neighbouring rows too, a thread reads either operand in vectors,
    // whichever way that lies in shared memory.
    uint32_t held = shape.getCoordinate(rows.getRegisterMask(), m);
    unsigned height = llvm::has_single_bit(shape.getExtent(m))
                          ? std::min(4u, 1u << popcount(held))
                          : 1;
    auto columns = to_vector(rows.getColumns());
    for (uint32_t &column : columns)
      if (column & shape.getMask(m))
        column *= height;
    // Shared memory serves wide reads twice as fast if neighbouring lanes, or
    // every other lane, want the same bytes. That must hold for both operands.
    auto isRow = [&](uint32_t column) { return column & shape.getMask(m); };
    auto *row = find_if(columns, isRow);
    if (row > columns.begin() + 1 &&
        row < (wholeRows ? columns.begin() + kLaneBits : columns.end()))
      std::rotate(columns.begin() + 1, row, row + 1);
    return {shape, columns};
  }

  SmallVector<uint32_t> columns = getFragmentLanes(shape, n, 2, m);
  SmallVector<uint32_t> atom(shape.getRank(), 1);
  atom[m] = kMmaRows;
  atom[n] = kMmaColumns;
  if (engine == DotEngine::Wgmma) {
    columns.append(
        {shape.getIndex(m, kMmaRows), shape.getIndex(m, 2 * kMmaRows)});
    atom[m] = kWgmmaRows;
    // Warpgroups that share a row would each read all of A.
    wholeRows = true;
  }

  // Each further warp bit halves a warp's part, as long as that is exact.
  SmallVector<uint32_t> part;
  for (int64_t extent : shape.getExtents())
    part.push_back(lowestBit(extent));
  SmallVector<uint32_t> size(shape.getExtents());
  unsigned numFixed = columns.size(),
           numColumns = kLaneBits + Log2_32(numWarps);
  while (columns.size() < numColumns) {
    auto order = to_vector(seq(m));
    if (wholeRows || size[m] >= size[n])
      order.append({m, n});
    else
      order.append({n, m});
    auto *dim = find_if(order, [&](unsigned d) { return part[d] > atom[d]; });
    if (dim == order.end())
      break;
    part[*dim] /= 2;
    size[*dim] /= 2;
    columns.push_back(shape.getIndex(*dim, part[*dim]));
  }
  std::sort(columns.begin() + numFixed, columns.end());
  columns.resize(numColumns, 0);
  return {shape, columns};
}

unsigned getWarpColumns(const Layout &accumulator) {
  const TileShape &shape = accumulator.getShape();
  unsigned last = shape.getRank() - 1, run = shape.getExtent(last);
  for (uint32_t column : accumulator.getWarps())
    if (uint32_t step = shape.getCoordinate(column, last))
      run = std::min(run, step);
  return run;
}

/// `depth` is the operand's K dimension, and `other` the one it shares with the
/// accumulator.
static Layout getOperandLayout(DotEngine engine, const Layout &accumulator,
                               const TileShape &shape, unsigned elementBytes,
                               unsigned depth, unsigned other) {
  auto dims = to_vector(seq<int32_t>(shape.getRank()));
  dims[depth] = -1;
  Layout moved = accumulator.moveTo(shape, dims);
  if (engine == DotEngine::Fma)
    return moved;
  SmallVector<uint32_t> columns =
      getFragmentLanes(shape, depth, std::max(1u, 4 / elementBytes), other);
  append_range(columns, moved.getWarps());
  return {shape, columns};
}

Layout getLhsLayout(DotEngine engine, const Layout &accumulator,
                    const TileShape &shape, unsigned elementBytes) {
  unsigned last = shape.getRank() - 1;
  return getOperandLayout(engine, accumulator, shape, elementBytes, last,
                          last - 1);
}

Layout getRhsLayout(DotEngine engine, const Layout &accumulator,
                    const TileShape &shape, unsigned elementBytes) {
  unsigned last = shape.getRank() - 1;
  return getOperandLayout(engine, accumulator, shape, elementBytes, last - 1,
                          last);
}

} // namespace tegula
