//===- Scan.cpp - Lowering of tile.scan -----------------------------------===//
//
// The index bits below a level make *blocks*, and the level's own bits make
// *groups* of blocks. Each level scans the totals of the blocks within their
// groups, hands the groups' totals to the next level, and gets back what
// precedes each group.
//
// Going forward, padding reaches only other padding. In reverse it comes first,
// so there a block counts as a predecessor only if it starts inside the tile.
//
//===----------------------------------------------------------------------===//

#include "Collectives.h"
#include "Combiner.h"

namespace tegula::lowering {
namespace {

/// The combination of some elements, of which there may be none.
struct Prefix {
  /// Empty if there are none in any thread.
  Item item;
  /// Whether there are any in this thread. Null if there always are.
  Value exists;
};

class Scan {
public:
  Scan(Lowering &b, tile::ScanOp op)
      : b(b), op(op), plan(op), layout(getLayout(op.getSrcs().front())),
        reverse(op.getReverse()), combine(b, op) {}

  LogicalResult run();

private:
  using Level = ScanPlan::Level;
  // These are indexed by register. A block is in that of its first element.
  using Totals = SmallVector<Item>;
  using Prefixes = SmallVector<Prefix>;

  Prefix join(const Prefix &earlier, const Prefix &later);
  Value counts(uint32_t threadBits, uint32_t index);

  /// Returns what precedes each block. At level zero, where the blocks are
  /// elements, that includes the block itself.
  Prefixes scan(unsigned level, const Totals &totals);
  Prefixes scanRegisters(unsigned level, const Totals &totals);
  Prefixes scanLanes(unsigned level, const Totals &totals);
  Prefixes scanWarps(unsigned level, const Totals &totals);
  bool isLast(unsigned level) const { return level + 1 == plan.levels.size(); }

  Lowering &b;
  tile::ScanOp op;
  ScanPlan plan;
  Layout layout;
  bool reverse;
  Combiner combine;
};

} // namespace

/// The index bits from those of `level` up.
static uint32_t getBitsFrom(const ScanPlan::Level &level) {
  return -lowestBit(level.indexBits);
}

Prefix Scan::join(const Prefix &earlier, const Prefix &later) {
  if (earlier.item.empty() || later.item.empty())
    return earlier.item.empty() ? later : earlier;
  Item item = combine(earlier.item, later.item);
  item = selectItem(b, later.exists, item, earlier.item);
  item = selectItem(b, earlier.exists, item, later.item);
  bool maybeNone = earlier.exists && later.exists;
  return {item, maybeNone ? b.bitOr(earlier.exists, later.exists) : Value()};
}

/// Whether the block at an index, given as for isInside, can be a predecessor.
Value Scan::counts(uint32_t threadBits, uint32_t index) {
  return reverse ? isInside(b, layout, op.getAxis(), threadBits, index)
                 : Value();
}

Scan::Prefixes Scan::scan(unsigned level, const Totals &totals) {
  if (level == plan.levels.size())
    return Prefixes(totals.size());
  if (plan.levels[level].exchange)
    return scanWarps(level, totals);
  return plan.levels[level].threadBits ? scanLanes(level, totals)
                                       : scanRegisters(level, totals);
}

Scan::Prefixes Scan::scanRegisters(unsigned level, const Totals &totals) {
  const Level &bits = plan.levels[level];
  uint32_t steps = layout.getRegister(bits.indexBits);
  auto isFirst = [&](unsigned reg) {
    return !(reg & steps) && !totals[reg].empty();
  };
  // Visits a group's blocks in order, and returns the combination of them all.
  auto sweep = [&](unsigned first, Prefix running, Prefixes *results) {
    unsigned count = 1u << llvm::popcount(steps);
    for (unsigned step = 0; step < count; ++step) {
      unsigned reg = first | depositBits(reverse ? ~step : step, steps);
      if (totals[reg].empty())
        continue;
      if (results && level != 0)
        (*results)[reg] = running;
      // What follows padding is garbage or does not count, so it needs no test.
      running = join(running, {totals[reg], {}});
      if (results && level == 0)
        (*results)[reg] = running;
      running.exists = counts(getBitsFrom(bits), layout.getIndex(reg));
    }
    return running.item;
  };

  Totals groups(totals.size());
  for (unsigned reg : llvm::seq<unsigned>(totals.size()))
    if (isFirst(reg) && !isLast(level))
      groups[reg] = sweep(reg, {}, nullptr);
  Prefixes before = scan(level + 1, groups), results(totals.size());
  for (unsigned reg : llvm::seq<unsigned>(totals.size()))
    if (isFirst(reg))
      sweep(reg, before[reg], &results);
  return results;
}

Scan::Prefixes Scan::scanLanes(unsigned level, const Totals &totals) {
  const Level &bits = plan.levels[level];
  uint32_t laneStep = lowestBit(bits.threadBits);
  uint32_t indexStep = lowestBit(bits.indexBits);
  unsigned count = bits.threadBits / laneStep + 1;
  Value lane = b.bitAnd(b.getThreadId(), b.i32(bits.threadBits));
  // The item of the block `distance` earlier in the group.
  auto fetch = [&](const Item &item, unsigned reg, unsigned distance) {
    Value lanes = b.i32(distance * laneStep);
    if (!reverse)
      return Prefix{shuffleItem(b, NVVM::ShflKind::up, item, lanes),
                    b.compare(LLVM::ICmpPredicate::uge, lane, lanes)};
    Value inGroup = b.compare(LLVM::ICmpPredicate::ult, lane,
                              b.i32((count - distance) * laneStep));
    return Prefix{
        shuffleItem(b, NVVM::ShflKind::down, item, lanes),
        b.both(inGroup, counts(getBitsFrom(bits),
                               layout.getIndex(reg) | distance * indexStep))};
  };

  Totals groups(totals.size());
  Prefixes within(totals.size());
  for (auto [reg, total] : llvm::enumerate(totals)) {
    if (total.empty())
      continue;
    Item running = total;
    for (unsigned distance = 1; distance < count; distance *= 2)
      running = join(fetch(running, reg, distance), {running, {}}).item;
    within[reg] = level == 0 ? Prefix{running, {}} : fetch(running, reg, 1);
    if (isLast(level))
      continue;
    Value first =
        b.bitAnd(b.getThreadId(), b.i32(kLaneMask & ~bits.threadBits));
    groups[reg] =
        shuffleItem(b, NVVM::ShflKind::idx, running,
                    reverse ? first : b.bitOr(first, b.i32(bits.threadBits)));
  }
  Prefixes results = scan(level + 1, groups);
  for (auto [result, inner] : llvm::zip(results, within))
    result = join(result, inner);
  return results;
}

Scan::Prefixes Scan::scanWarps(unsigned level, const Totals &totals) {
  const Level &bits = plan.levels[level];
  const GroupExchange &exchange = *bits.exchange;
  SmallVector<unsigned> live;
  SmallVector<Item> items;
  for (auto [reg, total] : llvm::enumerate(totals)) {
    if (total.empty())
      continue;
    live.push_back(reg);
    items.push_back(total);
  }
  auto gathered = exchangeItems(
      b, exchange, b.offsetPointer(b.getSharedMemory(op), bits.scratchOffset),
      items);

  unsigned count = exchange.getNumMembers();
  Value own = gatherThreadBits(b, exchange.memberBits);
  uint32_t groupBits = getBitsFrom(bits) & ~bits.indexBits;
  Totals groups(totals.size());
  Prefixes within(totals.size());
  for (auto [reg, members] : llvm::zip(live, gathered)) {
    // Every thread scans the whole group, and keeps the step before its own.
    Prefix running;
    Item &before = within[reg].item;
    for (unsigned step = 0; step < count; ++step) {
      unsigned member = reverse ? count - 1 - step : step;
      uint32_t index =
          layout.getIndex(reg) | depositBits(member, bits.indexBits);
      if (layout.getShape().isPadding(index))
        continue;
      before = before.empty() ? running.item
                              : selectItem(b,
                                           b.compare(LLVM::ICmpPredicate::eq,
                                                     own, b.i32(member)),
                                           running.item, before);
      running = {join(running, {members[member], {}}).item,
                 counts(groupBits, index)};
    }
    groups[reg] = running.item;
    within[reg].exists = b.both(
        b.compare(LLVM::ICmpPredicate::ne, own, b.i32(reverse ? count - 1 : 0)),
        counts(getBitsFrom(bits),
               layout.getIndex(reg) | lowestBit(bits.indexBits)));
    if (level == 0)
      within[reg] = join(within[reg], {totals[reg], {}});
  }
  Prefixes results = scan(level + 1, groups);
  for (auto [result, inner] : llvm::zip(results, within))
    result = join(result, inner);
  return results;
}

LogicalResult Scan::run() {
  SmallVector<Item> items = combine.readSources();
  if (!plan.levels.empty())
    items = llvm::map_to_vector(scan(0, items),
                                [](const Prefix &all) { return all.item; });
  return combine.bindResults(items);
}

LogicalResult lower(Lowering &b, tile::ScanOp op) { return Scan(b, op).run(); }

} // namespace tegula::lowering
