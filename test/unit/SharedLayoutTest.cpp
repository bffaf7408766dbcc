//===- SharedLayoutTest.cpp - Shared-memory addresses, by brute force -----===//

#include "RandomLayouts.h"
#include "tegula/Layout/BulkStore.h"
#include "tegula/Layout/DotLayouts.h"
#include "tegula/Layout/Exchange.h"
#include "tegula/Layout/Shuffles.h"

#include <gtest/gtest.h>
#include <map>
#include <set>

using namespace llvm;
using namespace tegula;

namespace {

constexpr unsigned kTrials = 300;

TileShape shapeOf(ArrayRef<int64_t> extents) { return extents; }

/// What the hardware does to an address under a swizzle of `bytes`.
uint32_t swizzle(uint32_t address, unsigned bytes) {
  return address ^ (address / 128 % (bytes / 16) * 16);
}

/// The cycles beyond the least that the first access of a warp takes, as a
/// factor: lanes are served in groups that ask for 128 bytes.
unsigned countConflicts(const Layout &layout, const AddressMap &map,
                        const Transfer &transfer) {
  bool isVector = transfer.kind == Transfer::Vector;
  std::map<unsigned, std::set<uint32_t>> banks;
  for (unsigned lane = 0; lane < std::min(32u, 128 / transfer.bytes); ++lane) {
    uint32_t index = isVector ? layout.getThreadIndex(lane) : 0;
    for (auto [position, bit] : enumerate(transfer.rowBits))
      index |= !isVector && (lane >> position & 1) ? bit : 0;
    for (unsigned byte = 0; byte < transfer.bytes; ++byte) {
      uint32_t word = (map.getOffset(index) + byte) / 4;
      banks[word % 32].insert(word);
    }
  }
  size_t worst = 0;
  for (const auto &[bank, words] : banks)
    worst = std::max(worst, words.size());
  return worst;
}

void expectFast(const Layout &layout, const AddressMap &map, unsigned bytes) {
  Transfer transfer = Transfer::plan(layout, map, /*allowMatrix=*/true);
  EXPECT_GE(transfer.bytes, bytes) << describe(layout);
  EXPECT_EQ(countConflicts(layout, map, transfer), 1u) << describe(layout);
}

TEST(SwizzleTest, MatricesLieAsTheHardwareExpects) {
  for (unsigned bytes : {1, 2, 4, 8}) {
    for (unsigned width : {16, 32, 64, 128}) {
      for (int32_t fastest : {0, 1}) {
        TileShape shape = shapeOf({24, 80});
        SwizzledLayout storage(shape, {fastest, 1 - fastest}, bytes, width);
        ASSERT_EQ(storage.getPanelBytes() % (8 * width), 0u);
        for (uint32_t index = 0; index < shape.getNumIndices(); ++index) {
          Coordinates at = getCoordinates(shape, index);
          uint32_t column = at[fastest] * bytes, row = at[1 - fastest];
          ASSERT_TRUE(!isElement(shape, index) ||
                      storage.getMap().getOffset(index) ==
                          swizzle(column / width * storage.getPanelBytes() +
                                      row * width + column % width,
                                  width));
        }
      }
    }
  }
}

TEST(SwizzleTest, ElementsHavePlacesOfTheirOwn) {
  RandomLayouts random;
  for (unsigned trial = 0; trial < kTrials; ++trial) {
    TileShape shape = random.getShape();
    auto order = to_vector(seq<int32_t>(shape.getRank()));
    std::swap(order.front(), order[random.below(order.size())]);
    unsigned bytes = random.getElementBytes();
    SwizzledLayout storage(
        shape, order, bytes,
        SwizzledLayout::chooseSwizzle(shape, order.front(), bytes));
    std::set<uint32_t> taken;
    for (uint32_t index = 0; index < shape.getNumIndices(); ++index) {
      if (!isElement(shape, index))
        continue;
      uint32_t offset = storage.getMap().getOffset(index);
      ASSERT_EQ(offset % bytes, 0u);
      ASSERT_LT(offset, storage.getBytes());
      ASSERT_TRUE(taken.insert(offset).second);
    }
  }
}

TEST(SwizzleTest, OperandsWasteNothingAndHaveNoConflicts) {
  for (int64_t depth : {16, 32, 64, 80, 96, 128, 384}) {
    TileShape shape = shapeOf({64, depth});
    unsigned width = SwizzledLayout::chooseSwizzle(shape, 1, 2);
    SwizzledLayout rows(shape, {1, 0}, 2, width);
    SwizzledLayout columns(shape, {0, 1}, 2, 128);
    EXPECT_EQ(rows.getBytes(), 64 * depth * 2);
    EXPECT_EQ(columns.getBytes(), 64 * depth * 2);
    expectFast(Layout::getBlocked(shape, 4, 1, 8), rows.getMap(), 16);

    Layout acc =
        getAccumulatorLayout(DotEngine::Mma, shapeOf({64, 64}), 4, false);
    Layout lhs = getLhsLayout(DotEngine::Mma, acc, shape, 2);
    expectFast(lhs, rows.getMap(), 16);
    expectFast(lhs, columns.getMap(), 16);
    EXPECT_EQ(Transfer::plan(lhs, rows.getMap(), true).kind, Transfer::Matrix);
    EXPECT_EQ(Transfer::plan(lhs, columns.getMap(), true).kind,
              Transfer::TransposedMatrix);
    EXPECT_EQ(Transfer::plan(lhs, rows.getMap(), false).bytes, 4u);
  }
}

TEST(TransferTest, VectorsAreContiguousAndConflictsAreCounted) {
  RandomLayouts random;
  for (unsigned trial = 0; trial < kTrials; ++trial) {
    TileShape shape = random.getShape();
    unsigned bytes = random.getElementBytes(), last = shape.getRank() - 1;
    SmallVector<int32_t> order(reverse(seq<int32_t>(shape.getRank())));
    AddressMap map =
        SwizzledLayout(shape, order, bytes,
                       SwizzledLayout::chooseSwizzle(shape, last, bytes))
            .getMap();
    Layout layout = random.getLayout(shape, random.getWarps());
    SCOPED_TRACE(describe(layout));
    Transfer transfer = Transfer::plan(layout, map, /*allowMatrix=*/false);
    ASSERT_EQ(countBankConflicts(layout, map, transfer),
              countConflicts(layout, map, transfer));
    for (auto [position, bit] : enumerate(transfer.packedBits)) {
      ASSERT_TRUE(bit & layout.getRegisterMask());
      for (uint32_t index = 0; index < shape.getNumIndices(); ++index)
        ASSERT_EQ(map.getOffset(index) & bytes << position,
                  index & bit ? bytes << position : 0);
    }
  }
}

/// Runs the exchange on memory that holds indices.
void expectDelivery(const Layout &from, const Layout &to, unsigned bytes,
                    bool hasStoreMatrix) {
  SCOPED_TRACE(describe(from) + " to " + describe(to));
  Exchange exchange = Exchange::plan(from, to, bytes, hasStoreMatrix);
  ASSERT_EQ(exchange.roundMask & (from.getThreadMask() | to.getThreadMask()),
            0u);
  auto locate = [&](unsigned thread, uint32_t index) {
    uint32_t offset = exchange.map.getOffset(index);
    EXPECT_LE(offset + bytes, exchange.bytesPerSet);
    EXPECT_EQ(offset % bytes, 0u);
    unsigned warpSet = thread / kWarpSize / exchange.warpsPerSet;
    return std::pair(index & exchange.roundMask,
                     warpSet * exchange.bytesPerSet + offset);
  };
  DenseMap<std::pair<uint32_t, uint32_t>, uint32_t> memory;
  forEachRegister(from, [&](unsigned thread, unsigned reg, uint32_t index) {
    if (exchange.from.isDead(reg))
      return;
    ASSERT_EQ(memory.try_emplace(locate(thread, index), index).first->second,
              index);
  });
  forEachRegister(to, [&](unsigned thread, unsigned reg, uint32_t index) {
    if (exchange.to.isDead(reg))
      return;
    ASSERT_EQ(memory.lookup_or(locate(thread, index), ~0u), index);
  });
}

TEST(ExchangeTest, EveryRegisterGetsItsElement) {
  RandomLayouts random;
  for (unsigned trial = 0; trial < kTrials && !HasFailure(); ++trial) {
    Layout from = random.getLayout(random.getShape(), random.getWarps());
    Layout to = random.getLayout(from.getShape(), from.getNumWarps());
    if (random.below(2)) {
      // Other lanes in the same warps, which makes small warp sets.
      auto columns = to_vector(from.getColumns());
      std::swap(columns[0], columns[random.below(kLaneBits)]);
      columns[random.below(kLaneBits)] = lowestBit(from.getRegisterMask());
      to = Layout(from.getShape(), columns);
    }
    unsigned bytes = random.getElementBytes();
    expectDelivery(from, to, bytes, random.below(2));
  }
}

TEST(ExchangeTest, TransposesAndEpiloguesHaveNoConflicts) {
  for (unsigned bytes : {2, 4}) {
    for (unsigned warps : {4, 8}) {
      for (int64_t n : {64, 96, 128, 256}) {
        TileShape shape = shapeOf({128, n});
        unsigned width = kMaxVectorBytes / bytes;
        Layout rows = Layout::getBlocked(shape, warps, 1, width);
        Layout columns = Layout::getBlocked(shape, warps, 0, width);
        Layout acc = getAccumulatorLayout(DotEngine::Wgmma, shape, warps, true);
        for (const auto &[from, to] :
             {std::pair(rows, columns), std::pair(acc, rows),
              std::pair(acc, columns), std::pair(rows, acc)}) {
          Exchange exchange = Exchange::plan(from, to, bytes, true);
          expectFast(from, exchange.map, from == acc && bytes == 2 ? 16 : 4);
          expectFast(to, exchange.map, 4);
          expectDelivery(from, to, bytes, true);
        }
      }
    }
  }
}

TEST(ExchangeTest, NoWidthHasConflicts) {
  RandomLayouts random;
  TileShape shape = shapeOf({64, 64});
  for (unsigned trial = 0; trial < 4 * kTrials && !HasFailure(); ++trial) {
    Layout from = random.getLayout(shape, random.getWarps());
    Layout to = random.getLayout(shape, from.getNumWarps());
    unsigned bytes = random.getElementBytes();
    SCOPED_TRACE(describe(from) + " to " + describe(to) + " of " +
                 std::to_string(bytes));
    AddressMap map = Exchange::plan(from, to, bytes, false).map;
    EXPECT_EQ(countConflicts(from, map, Transfer::plan(from, map, false)), 1u);
    expectFast(to, map, bytes);
  }
}

/// The index that `thread` receives for the register that holds `index` in
/// thread 0, by following the plan backwards.
uint32_t trace(const Shuffles &plan, const Layout &from, unsigned thread,
               uint32_t index) {
  for (const Shuffles::Trade &trade : plan.trades)
    index ^= thread & trade.receiverBit ? trade.taken : 0;
  unsigned sender = thread;
  if (!plan.sourceLane.empty()) {
    sender = thread / kWarpSize * kWarpSize | getLaneBits(from, index);
    for (auto [bit, column] : enumerate(plan.sourceLane))
      sender ^= thread >> bit & 1 ? column : 0;
  }
  uint32_t held = index & from.getRegisterMask();
  for (const Shuffles::Trade &trade : plan.trades)
    if (bool(index & trade.taken) != bool(sender & trade.senderBit))
      held |= trade.given;
  for (const Shuffles::Pick &pick : plan.picks)
    held |= sender & pick.threadBit ? pick.indexBit : 0;
  return held | from.getThreadIndex(sender);
}

TEST(ShufflesTest, EveryRegisterGetsItsElement) {
  RandomLayouts random;
  unsigned picks = 0, trades = 0;
  for (unsigned trial = 0; trial < 4 * kTrials && !HasFailure(); ++trial) {
    TileShape shape = shapeOf({1 << random.below(5), 8});
    Layout from = random.getLayout(shape, 1 << random.below(2));
    Layout to = random.getLayout(shape, from.getNumWarps());
    std::optional<Shuffles> plan = Shuffles::plan(from, to, 4);
    if (!plan)
      continue;
    SCOPED_TRACE(describe(from) + " to " + describe(to));
    picks += plan->picks.size();
    trades += plan->trades.size();
    forEachRegister(to, [&](unsigned thread, unsigned reg, uint32_t index) {
      ASSERT_EQ(trace(*plan, from, thread, to.getIndex(reg)), index);
    });
  }
  EXPECT_GT(std::min(picks, trades), 10u);
}

TEST(ExchangeTest, WarpSetsAreAsSmallAsTheWarpsAllow) {
  TileShape shape = shapeOf({64, 64});
  Layout layout(shape, {1, 2, 4, 8, 16, 256, 512, 1024});
  EXPECT_EQ(getWarpsPerSet(layout, {shape, {2, 1, 4, 8, 32, 256, 512, 1024}}),
            1u);
  EXPECT_EQ(getWarpsPerSet(layout, {shape, {1, 2, 4, 8, 16, 512, 256, 1024}}),
            4u);
  EXPECT_EQ(getWarpsPerSet(layout, {shape, {1, 2, 4, 8, 16, 256, 512, 2048}}),
            8u);
  // Sixteen pairs would need more named barriers than there are.
  EXPECT_EQ(roundUpWarpSet(2, 32), 4u);
}

TEST(BulkStoreTest, ChunksTileTheTileAndEachLiesInOneWarpSet) {
  RandomLayouts random;
  for (unsigned trial = 0; trial < 2 * kTrials && !HasFailure(); ++trial) {
    TileShape shape = random.getShape();
    unsigned bytes = random.getElementBytes(), last = shape.getRank() - 1;
    if (shape.getExtent(last) * bytes % kMaxVectorBytes)
      continue;
    unsigned warps = random.getWarps();
    Layout layout =
        random.below(2)
            ? random.getLayout(shape, warps)
            : Layout::getBlocked(shape, warps, last, kMaxVectorBytes / bytes);
    SCOPED_TRACE(describe(layout));
    for (unsigned warpSet = BulkStore::getWarpsPerSet(layout, bytes);
         warpSet <= warps; warpSet *= 2) {
      BulkStore plan = BulkStore::plan(layout, bytes, warpSet);
      for (unsigned dim = 0; dim <= last; ++dim)
        ASSERT_EQ(shape.getExtent(dim) % plan.chunk.getExtent(dim), 0u);
      ASSERT_EQ(plan.chunk.getExtent(last) * bytes % plan.swizzleBytes, 0u);
      ASSERT_GE(plan.swizzleBytes, kMaxVectorBytes);

      std::map<Coordinates, unsigned> owners;
      forEachRegister(layout, [&](unsigned thread, unsigned, uint32_t index) {
        if (!isElement(shape, index))
          return;
        Coordinates chunk = getCoordinates(shape, index);
        for (auto [dim, coordinate] : enumerate(chunk))
          coordinate /= plan.chunk.getExtent(dim);
        unsigned owner = thread / kWarpSize / warpSet;
        ASSERT_EQ(owners.emplace(chunk, owner).first->second, owner);
      });
    }
  }
}

TEST(BulkStoreTest, EachWarpSendsItsOwnRowsOfAnAccumulator) {
  Layout acc =
      getAccumulatorLayout(DotEngine::Wgmma, shapeOf({128, 256}), 8, true);
  ASSERT_EQ(BulkStore::getWarpsPerSet(acc, 2), 1u);
  BulkStore plan = BulkStore::plan(acc, 2, 1);
  EXPECT_EQ(plan.chunk, shapeOf({16, 64}));
  EXPECT_EQ(plan.swizzleBytes, 128u);
  expectFast(acc.moveTo(plan.chunk), plan.storage.getMap(), 16);
}

} // namespace
