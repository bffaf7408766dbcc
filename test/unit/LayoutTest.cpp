//===- LayoutTest.cpp - Shapes and register layouts, by brute force -------===//

#include "RandomLayouts.h"
#include "tegula/Layout/DotLayouts.h"
#include "tegula/Layout/Exchange.h"

#include <gtest/gtest.h>
#include <set>

using namespace llvm;
using namespace tegula;

namespace {

constexpr unsigned kTrials = 300;

TileShape shapeOf(ArrayRef<int64_t> extents) { return extents; }

SmallVector<uint32_t> listElements(const TileShape &shape) {
  SmallVector<uint32_t> indices;
  for (uint32_t index = 0; index < shape.getNumIndices(); ++index)
    if (isElement(shape, index))
      indices.push_back(index);
  return indices;
}

/// Leaving out the threads that hold copies, each index has one holder.
void expectPartition(const Layout &layout) {
  std::vector<unsigned> holders(layout.getShape().getNumIndices());
  forEachRegister(layout, [&](unsigned thread, unsigned reg, uint32_t index) {
    holders.at(index) += !(thread & layout.getCopyBits());
    ASSERT_EQ(layout.getRegister(index), reg);
  });
  EXPECT_TRUE(all_of(holders, [](unsigned count) { return count == 1; }))
      << describe(layout);
}

Coordinates getHeld(const Layout &layout, unsigned thread, unsigned reg) {
  return getCoordinates(layout.getShape(),
                        layout.getThreadIndex(thread) ^ layout.getIndex(reg));
}

TEST(TileShapeTest, DepositAndExtractAreInverse) {
  EXPECT_EQ(depositBits(0b101, 0b1101000), 0b1001000u);
  for (uint32_t mask = 0; mask < 64; ++mask)
    for (uint32_t value = 0; value < 64; ++value)
      ASSERT_EQ(depositBits(extractBits(value, mask), mask), value & mask);
}

TEST(TileShapeTest, IndicesPackCoordinates) {
  RandomLayouts random;
  for (unsigned trial = 0; trial < kTrials; ++trial) {
    TileShape shape = random.getShape();
    ASSERT_EQ(shape.getNumElements(), int64_t(listElements(shape).size()));
    for (uint32_t index = 0; index < shape.getNumIndices(); ++index) {
      uint32_t packed = 0;
      Coordinates coordinates = getCoordinates(shape, index);
      for (auto [dim, coordinate] : enumerate(coordinates)) {
        ASSERT_EQ(shape.getCoordinate(index, dim), coordinate);
        packed |= shape.getIndex(dim, coordinate);
      }
      ASSERT_EQ(packed, index);
      ASSERT_EQ(shape.isPadding(index), !isElement(shape, index));
    }
  }
}

TEST(TileShapeTest, WholeBitsNeverLeadIntoPadding) {
  RandomLayouts random;
  for (unsigned trial = 0; trial < kTrials; ++trial) {
    TileShape shape = random.getShape();
    SmallVector<uint32_t> elements = listElements(shape);
    for (uint32_t bit : splitBits(shape.getNumIndices() - 1))
      ASSERT_EQ(shape.isWhole(bit), none_of(elements, [&](uint32_t index) {
                  return shape.isPadding(index ^ bit);
                }));
  }
}

TEST(TileShapeTest, ReshapesThatKeepIndicesDoSo) {
  SmallVector<TileShape> shapes;
  for (int64_t a = 1; a <= 72; ++a)
    for (int64_t b = 1; a * b <= 72; ++b)
      if (72 % (a * b) == 0)
        shapes.push_back(shapeOf({a, b, 72 / (a * b)}));
  for (const TileShape &from : shapes)
    for (const TileShape &to : shapes)
      ASSERT_TRUE(!from.hasSameIndices(to) ||
                  listElements(from) == listElements(to));
  EXPECT_TRUE(shapeOf({384}).hasSameIndices(shapeOf({3, 128})));
  EXPECT_TRUE(shapeOf({16, 80}).hasSameIndices(shapeOf({4, 4, 1, 80})));
  EXPECT_FALSE(shapeOf({384}).hasSameIndices(shapeOf({128, 3})));
}

TEST(LayoutTest, EveryElementIsHeld) {
  RandomLayouts random;
  for (unsigned trial = 0; trial < kTrials; ++trial)
    expectPartition(random.getLayout(random.getShape(), random.getWarps()));
  expectPartition(Layout::getReplicated(TileShape(), 4));
}

TEST(LayoutTest, RegistersAreLiveDeadOrRagged) {
  RandomLayouts random;
  for (unsigned trial = 0; trial < kTrials; ++trial) {
    Layout layout = random.getLayout(random.getShape(), random.getWarps());
    SCOPED_TRACE(describe(layout));
    std::set<unsigned> live, padded;
    forEachRegister(layout, [&](unsigned, unsigned reg, uint32_t index) {
      (isElement(layout.getShape(), index) ? live : padded).insert(reg);
    });
    ASSERT_EQ(layout.getNumLiveRegisters(), live.size());
    for (unsigned reg = 0; reg < layout.getNumRegisters(); ++reg)
      ASSERT_EQ(layout.isDead(reg), !live.count(reg));
    ASSERT_EQ(layout.hasRaggedRegisters(),
              any_of(live, [&](unsigned reg) { return padded.count(reg); }));
  }
}

TEST(LayoutTest, RunLengthCountsNeighboursInOneThread) {
  RandomLayouts random;
  for (unsigned trial = 0; trial < kTrials; ++trial) {
    TileShape shape = random.getShape();
    Layout layout = random.getLayout(shape, random.getWarps());
    unsigned axis = random.below(shape.getRank()), run = 0;
    while (run < shape.getPaddedExtent(axis) &&
           layout.getIndex(layout.getRegister(shape.getIndex(axis, run))) ==
               shape.getIndex(axis, run))
      ++run;
    ASSERT_EQ(layout.getRunLength(axis), run) << describe(layout);
  }
}

TEST(LayoutTest, TransposingMovesNoData) {
  RandomLayouts random;
  for (unsigned trial = 0; trial < kTrials; ++trial) {
    TileShape shape = random.getShape();
    Layout layout = random.getLayout(shape, random.getWarps());
    SmallVector<int32_t> dims(reverse(seq<int32_t>(shape.getRank())));
    Layout moved =
        layout.moveTo(shapeOf(Coordinates(reverse(shape.getExtents()))), dims);
    for (unsigned thread = 0; thread < layout.getNumWarps() * 32; ++thread) {
      Coordinates held = getHeld(layout, thread, 0);
      ASSERT_EQ(getHeld(moved, thread, 0), Coordinates(reverse(held)));
    }
    ASSERT_EQ(moved.moveTo(shape, dims), layout);
  }
}

TEST(LayoutTest, BlockedLayoutsHoldVectorsSideBySide) {
  RandomLayouts random;
  for (unsigned trial = 0; trial < kTrials; ++trial) {
    TileShape shape = random.getShape();
    unsigned axis = random.below(shape.getRank()), warps = random.getWarps();
    unsigned width =
        std::min(1u << random.below(5), lowestBit(shape.getExtent(axis)));
    Layout layout = Layout::getBlocked(shape, warps, axis, width);
    SCOPED_TRACE(describe(layout));
    expectPartition(layout);
    ASSERT_EQ(layout.getNumWarps(), warps);
    ASSERT_GE(layout.getRunLength(axis), width);
    // Threads hold copies only if there are more threads than vectors.
    ASSERT_EQ(layout.getNumRegisters(),
              std::max(width, shape.getNumIndices() / (warps * kWarpSize)));
    ASSERT_TRUE(shape.getExtent(axis) == width ||
                getHeld(layout, 1, 0)[axis] == width);
  }
}

TEST(LayoutTest, UsualWidthsCostWhatTheyHold) {
  for (int64_t width : {48, 80, 96, 160, 192, 384, 768}) {
    Layout layout = Layout::getBlocked(shapeOf({64, width}), 4, 1, 8);
    EXPECT_EQ(layout.getNumLiveRegisters(), 64 * width / 128) << width;
    EXPECT_FALSE(layout.hasRaggedRegisters()) << width;
  }
}

// The expected coordinates are those of the PTX manual's m16n8 fragments.
TEST(DotLayoutsTest, FragmentsAreTheHardwares) {
  Layout acc = getAccumulatorLayout(DotEngine::Mma, shapeOf({16, 8}), 1, false);
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    int64_t group = lane / 4, member = lane % 4;
    for (unsigned reg = 0; reg < 4; ++reg)
      ASSERT_EQ(getHeld(acc, lane, reg),
                Coordinates({group + reg / 2 * 8, 2 * member + reg % 2}));
    for (int64_t bytes : {1, 2, 4}) {
      int64_t depth = kMmaDepthBytes / bytes, first = member * 4 / bytes;
      Layout a = getLhsLayout(DotEngine::Mma, acc, shapeOf({16, depth}), bytes);
      Layout b = getRhsLayout(DotEngine::Mma, acc, shapeOf({depth, 8}), bytes);
      ASSERT_EQ(getHeld(a, lane, 0), Coordinates({group, first}));
      ASSERT_EQ(getHeld(b, lane, 0), Coordinates({first, group}));
    }
  }
}

TEST(DotLayoutsTest, WarpgroupsHoldSixtyFourRows) {
  Layout acc =
      getAccumulatorLayout(DotEngine::Wgmma, shapeOf({128, 80}), 8, false);
  for (unsigned warp = 0; warp < 8; ++warp)
    EXPECT_EQ(getHeld(acc, warp * kWarpSize, 0), Coordinates({16 * warp, 0}));
  EXPECT_EQ(acc.getNumLiveRegisters(), 40u);
  // So a dot's result feeds the next dot from where it is.
  EXPECT_EQ(getLhsLayout(DotEngine::Wgmma, acc, acc.getShape(), 2), acc);
}

TEST(DotLayoutsTest, WarpsHoldTheOperandsOfTheirAccumulators) {
  RandomLayouts random;
  for (unsigned trial = 0; trial < kTrials / 3; ++trial) {
    auto engine = static_cast<DotEngine>(random.below(3));
    bool isWgmma = engine == DotEngine::Wgmma;
    unsigned warps = std::max(random.getWarps(), isWgmma ? 4u : 1u);
    int64_t m = (isWgmma ? kWgmmaRows : kMmaRows) * (1 + random.below(3));
    int64_t n = kMmaColumns * (1 + random.below(10));
    Layout acc =
        getAccumulatorLayout(engine, shapeOf({m, n}), warps, random.below(2));
    SCOPED_TRACE(describe(acc));
    expectPartition(acc);
    ASSERT_TRUE(engine == DotEngine::Fma || !acc.hasRaggedRegisters());
    Layout a = getLhsLayout(engine, acc, shapeOf({m, 48}), 2);
    Layout b = getRhsLayout(engine, acc, shapeOf({48, n}), 2);
    for (unsigned thread = 0; thread < warps * kWarpSize; thread += kWarpSize) {
      ASSERT_EQ(getHeld(a, thread, 0)[0], getHeld(acc, thread, 0)[0]);
      ASSERT_EQ(getHeld(b, thread, 0)[1], getHeld(acc, thread, 0)[1]);
    }
  }
}

TEST(WindowTest, LocalWindowsFindTheirElementsInTheSameThread) {
  RandomLayouts random;
  unsigned numLocal = 0;
  for (unsigned trial = 0; trial < 4 * kTrials; ++trial) {
    TileShape source = random.getShape();
    Coordinates extents(source.getExtents()), offsets(source.getRank());
    unsigned dim = random.below(source.getRank());
    extents[dim] = 1 + random.below(2 * extents[dim]);
    offsets[dim] = (int64_t{random.below(7)} - 3) * (1 << random.below(7));
    TileShape window(extents);
    Layout to = random.getLayout(window, random.getWarps());
    Layout from = to.moveTo(source);
    if (!isLocalWindow(from, to, offsets))
      continue;
    ++numLocal;
    forEachRegister(to, [&](unsigned thread, unsigned reg, uint32_t index) {
      Coordinates wanted = getCoordinates(window, index);
      wanted[dim] += offsets[dim];
      if (!isElement(window, index) || wanted[dim] < 0 ||
          wanted[dim] >= source.getExtent(dim))
        return;
      uint32_t first =
          getWindowSource(source, window, offsets, to.getIndex(reg));
      ASSERT_EQ(getHeld(from, thread, from.getRegister(first)), wanted)
          << describe(to) << " at " << offsets[dim];
    });
  }
  EXPECT_GT(numLocal, kTrials);
}

TEST(WindowTest, ColumnsOfAnAccumulatorAreLocal) {
  Layout acc =
      getAccumulatorLayout(DotEngine::Wgmma, shapeOf({64, 128}), 4, true);
  Layout part = acc.moveTo(shapeOf({64, 48}));
  EXPECT_TRUE(isLocalWindow(acc, part, {0, 72}));
  EXPECT_FALSE(isLocalWindow(acc, part, {0, 2}));
}

} // namespace
