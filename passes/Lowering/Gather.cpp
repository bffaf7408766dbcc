//===- Gather.cpp - Lowering of tile.gather and tile.histogram ------------===//

#include "Collectives.h"
#include "tegula/Analysis/CollectivePlan.h"
#include "tegula/Dialect/Thread/Thread.h"

namespace tegula::lowering {

//===----------------------------------------------------------------------===//
// Gather
//===----------------------------------------------------------------------===//

static Value readIndex(Emitter &b, Value index) {
  return b.resize(index, b.getI32Type(), /*isSigned=*/false);
}

/// Each lane fetches every register that might hold its element, from the lane
/// that would hold it, and keeps the right one.
static SmallVector<Value> gatherByShuffles(Lowering &b, tile::GatherOp op) {
  Layout source = getLayout(op.getSrc()), result = getLayout(op.getResult());
  const TileShape &from = source.getShape(), &to = result.getShape();
  unsigned axis = op.getAxis();
  uint32_t steps = from.getCoordinate(source.getRegisterMask(), axis);

  SmallVector<uint32_t> toLane(llvm::Log2_32(from.getPaddedExtent(axis)));
  uint32_t axisLanes = 0;
  for (auto [bit, column] : llvm::enumerate(source.getLanes())) {
    if (uint32_t coordinate = from.getCoordinate(column, axis)) {
      toLane[llvm::Log2_32(coordinate)] = 1u << bit;
      axisLanes |= 1u << bit;
    }
  }
  Value firstLane = b.bitAnd(b.getThreadId(), b.i32(kLaneMask & ~axisLanes));

  SmallVector<Value> values = b.read(op.getSrc());
  SmallVector<Value> results = b.read(op.getIndices());
  for (auto [reg, element] : llvm::enumerate(results)) {
    if (!element)
      continue;
    Value index = readIndex(b, std::exchange(element, nullptr));
    Value lane = b.bitOr(firstLane, b.applyMatrix(toLane, index));
    uint32_t row = to.moveIndex(result.getIndex(reg) & ~to.getMask(axis), from);
    for (unsigned step : llvm::seq(1u << llvm::popcount(steps))) {
      uint32_t coordinate = depositBits(step, steps);
      Value candidate =
          values[source.getRegister(row | from.getIndex(axis, coordinate))];
      if (!candidate)
        break;
      if (axisLanes)
        candidate = b.shuffle(NVVM::ShflKind::idx, candidate, lane);
      element = step == 0 ? candidate
                          : b.select(b.compare(LLVM::ICmpPredicate::eq,
                                               b.bitAnd(index, b.i32(steps)),
                                               b.i32(coordinate)),
                                     candidate, element);
    }
  }
  return results;
}

static SmallVector<Value> gatherThroughScratch(Lowering &b, tile::GatherOp op) {
  Layout source = getLayout(op.getSrc()), result = getLayout(op.getResult());
  const TileShape &from = source.getShape();
  unsigned bytes = getElementBytes(op.getType());
  unsigned last = from.getRank() - 1;
  Value scratch = b.getSharedMemory(op);

  // Scratch holds the source in row-major order, without padding.
  SmallVector<int64_t> strides(from.getRank(), bytes);
  for (unsigned dim = last; dim-- > 0;)
    strides[dim] = strides[dim + 1] * from.getExtent(dim + 1);
  auto getThreadOffset = [&](const Layout &layout, ArrayRef<int64_t> steps) {
    Value offset = b.i32(0);
    for (auto [dim, step] : llvm::enumerate(steps))
      offset =
          b.add(offset, b.mul(b.getThreadCoordinate(layout, dim), b.i32(step)));
    return offset;
  };
  auto getOffset = [](const Layout &layout, ArrayRef<int64_t> steps,
                      unsigned reg) {
    int64_t offset = 0;
    for (auto [dim, step] : llvm::enumerate(steps))
      offset +=
          step * layout.getShape().getCoordinate(layout.getIndex(reg), dim);
    return offset;
  };

  SmallVector<Value> values = b.read(op.getSrc());
  unsigned width = std::min({source.getRunLength(last), kMaxVectorBytes / bytes,
                             lowestBit(from.getExtent(last))});
  Value own = b.offsetPointer(scratch, getThreadOffset(source, strides));
  Value writes = b.isFirstOf(source.getCopyBits());
  for (unsigned reg = 0; reg < values.size(); reg += width)
    if (values[reg])
      b.storeShared(b.offsetPointer(own, getOffset(source, strides, reg)),
                    ArrayRef(values).slice(reg, width),
                    b.both(writes, b.isValid(source, reg)));
  b.barrier();

  Value axisStride = b.i32(std::exchange(strides[op.getAxis()], 0));
  Value rowOffset = getThreadOffset(result, strides);
  // Neither a wild index nor padding may lead outside the scratch.
  Value lastOffset = b.i32((from.getNumElements() - 1) * bytes);
  SmallVector<Value> results = b.read(op.getIndices());
  for (auto [reg, element] : llvm::enumerate(results)) {
    if (!element)
      continue;
    Value offset =
        b.add(b.mul(readIndex(b, element), axisStride),
              b.add(rowOffset, b.i32(getOffset(result, strides, reg))));
    offset = b.binary<LLVM::UMinOp>(offset, lastOffset);
    element = b.loadShared(b.offsetPointer(scratch, offset),
                           b.getRegisterType(op.getType()))
                  .front();
  }
  return results;
}

LogicalResult lower(Lowering &b, tile::GatherOp op) {
  b.bind(op.getResult(), gathersByShuffles(op) ? gatherByShuffles(b, op)
                                               : gatherThroughScratch(b, op));
  return success();
}

//===----------------------------------------------------------------------===//
// Histogram
//===----------------------------------------------------------------------===//

LogicalResult lower(Lowering &b, tile::HistogramOp op) {
  constexpr int64_t kBinBytes = 4;
  Layout source = getLayout(op.getSrc()), result = getLayout(op.getResult());
  int64_t numBins = result.getShape().getExtent(0);
  int64_t numPaddedBins = result.getShape().getNumIndices();
  auto getAddress = [&](Value bin) {
    return b.offsetPointer(b.getSharedMemory(op), b.mul(bin, b.i32(kBinBytes)));
  };

  int64_t numThreads = b.getRole().numWarps * kWarpSize;
  Value clears = numPaddedBins < numThreads
                     ? b.compare(LLVM::ICmpPredicate::ult, b.getThreadId(),
                                 b.i32(numPaddedBins))
                     : Value();
  for (int64_t bin = 0; bin < numPaddedBins; bin += numThreads)
    b.storeShared(b.offsetPointer(getAddress(b.getThreadId()), bin * kBinBytes),
                  b.i32(0), clears);
  b.barrier();

  SmallVector<Value> values = b.read(op.getSrc());
  SmallVector<Value> masks =
      op.getMask() ? b.read(op.getMask()) : SmallVector<Value>(values.size());
  Value owns = b.isFirstOf(source.getCopyBits());
  for (auto [reg, value, mask] : llvm::enumerate(values, masks)) {
    if (!value)
      continue;
    Value bin = value.getType().isInteger(64) ? value : readIndex(b, value);
    Value hasBin = b.compare(LLVM::ICmpPredicate::ult, bin,
                             b.integer(bin.getType(), numBins));
    Value counts =
        b.both(b.both(owns, b.isValid(source, reg)), b.both(mask, hasBin));
    thread::AtomicOp::create(b, TypeRange(), getAddress(readIndex(b, bin)),
                             b.i32(1), counts, tile::AtomicKind::Add,
                             tile::Ordering::Relaxed, tile::MemoryScope::Cta);
  }
  b.barrier();

  Value own = getAddress(b.getThreadCoordinate(result, 0));
  unsigned width =
      std::min<unsigned>(result.getRunLength(0), kMaxVectorBytes / kBinBytes);
  SmallVector<Value> bins(result.getNumRegisters());
  for (unsigned first = 0; first < bins.size() && !result.isDead(first);
       first += width) {
    SmallVector<Value> run =
        b.loadShared(b.offsetPointer(own, result.getIndex(first) * kBinBytes),
                     b.getI32Type(), width);
    for (auto [step, count] : llvm::enumerate(run))
      if (!result.isDead(first + step))
        bins[first + step] = count;
  }
  b.bind(op.getResult(), bins);
  return success();
}

} // namespace tegula::lowering
