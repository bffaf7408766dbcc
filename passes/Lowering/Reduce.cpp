//===- Reduce.cpp - Lowering of tile.reduce -------------------------------===//
//
// The left operand always starts at a lower coordinate than the right one. As
// padding comes last, only the right one can be all padding where the result
// matters, and its first coordinate tells: no flag has to travel with it.
//
//===----------------------------------------------------------------------===//

#include "Collectives.h"
#include "Combiner.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tegula::lowering {
namespace {

class Reduction {
public:
  Reduction(Lowering &b, tile::ReduceOp op)
      : b(b), op(op), plan(op), layout(getLayout(op.getSrcs().front())),
        axisBits(layout.getShape().getMask(op.getAxis())), combine(b, op),
        identity(combine.getIdentity()) {}

  LogicalResult run();

private:
  /// An item, and whether it holds more than padding (null if it always does).
  struct Term {
    Item item;
    Value counts;
  };

  Item fold(ArrayRef<Term> terms);
  Item reduceRegisters(ArrayRef<Item> registers, unsigned first);
  Item reduceWarpAtOnce(const Item &row);
  Item combineLanes(const Item &low, const Item &high, uint32_t laneBit);
  void reduceLanes(SmallVector<Item> &rows);
  SmallVector<uint32_t> chooseSharingBits();
  void reduceWarps(SmallVector<Item> &rows);
  Item fetchRow(ArrayRef<Item> rows, unsigned row);

  Lowering &b;
  tile::ReduceOp op;
  ReducePlan plan;
  Layout layout;
  uint32_t axisBits;
  Combiner combine;
  Item identity;
  /// The index bits of the lanes that have been combined so far.
  uint32_t combinedBits = 0;
};

} // namespace

/// A tree, so that its branches overlap, of short chains, whose additions fuse
/// with the products that feed them.
Item Reduction::fold(ArrayRef<Term> terms) {
  constexpr size_t kChainLength = 4;
  if (terms.size() == 1)
    return terms.front().item;
  size_t split = terms.size() <= kChainLength
                     ? terms.size() - 1
                     : llvm::PowerOf2Ceil(terms.size()) / 2;
  Item lhs = fold(terms.take_front(split));
  Item rhs = fold(terms.drop_front(split));
  return selectItem(b, terms[split].counts, combine(lhs, rhs), lhs);
}

Item Reduction::reduceRegisters(ArrayRef<Item> registers, unsigned first) {
  uint32_t steps = layout.getRegister(axisBits);
  SmallVector<Term> terms;
  for (unsigned step : llvm::seq(1u << llvm::popcount(steps))) {
    unsigned reg = first | depositBits(step, steps);
    if (registers[reg].empty())
      break;
    Value counts = isInside(b, layout, op.getAxis(), ~0u, layout.getIndex(reg));
    if (identity.empty())
      terms.push_back({registers[reg], counts});
    else
      terms.push_back({selectItem(b, counts, registers[reg], identity), {}});
  }
  return fold(terms);
}

Item Reduction::reduceWarpAtOnce(const Item &row) {
  using Kind = NVVM::ReduxKind;
  Kind kind = TypeSwitch<Operation *, Kind>(getSoleOp(op.getCombiner()))
                  .Case([](arith::AndIOp) { return Kind::AND; })
                  .Case([](arith::OrIOp) { return Kind::OR; })
                  .Case([](arith::XOrIOp) { return Kind::XOR; })
                  .Case([](arith::MinSIOp) { return Kind::MIN; })
                  .Case([](arith::MaxSIOp) { return Kind::MAX; })
                  .Case([](arith::MinUIOp) { return Kind::UMIN; })
                  .Case([](arith::MaxUIOp) { return Kind::UMAX; })
                  .Default(Kind::ADD);
  Value value = row.front();
  if (kind == Kind::ADD || kind == Kind::XOR)
    value = b.select(b.isFirstOf(layout.getCopyBits() & kLaneMask), value,
                     identity.front());
  bool isSigned = kind == Kind::MIN || kind == Kind::MAX;
  Value word = NVVM::ReduxOp::create(b, b.getI32Type(),
                                     b.resize(value, b.getI32Type(), isSigned),
                                     kind, b.i32(-1));
  return {b.resize(word, value.getType(), isSigned)};
}

/// Combines the two lanes that differ in `laneBit`. The one without the bit
/// gets the row `low`, and the other the row `high`, which may be the same.
Item Reduction::combineLanes(const Item &low, const Item &high,
                             uint32_t laneBit) {
  Value isHigh = hasThreadBit(b, laneBit);
  Item other = shuffleItem(b, NVVM::ShflKind::bfly,
                           selectItem(b, isHigh, low, high), b.i32(laneBit));
  if (!identity.empty())
    return combine.combineSymmetrically(selectItem(b, isHigh, high, low),
                                        other);

  Item lhs = selectItem(b, isHigh, other, low);
  Item rhs = selectItem(b, isHigh, high, other);
  uint32_t indexBit = layout.getThreadIndex(laneBit);
  Value counts = isInside(b, layout, op.getAxis(), ~combinedBits, indexBit);
  return selectItem(b, counts, combine(lhs, rhs), lhs);
}

void Reduction::reduceLanes(SmallVector<Item> &rows) {
  if (plan.usesRedux) {
    for (Item &row : rows)
      row = reduceWarpAtOnce(row);
    return;
  }
  for (auto [step, laneBit] : llvm::enumerate(plan.laneBits)) {
    combinedBits |= layout.getThreadIndex(laneBit);
    size_t stride = step < plan.numSplits ? 2 : 1;
    SmallVector<Item> combined;
    for (size_t row = 0; row < rows.size(); row += stride)
      combined.push_back(combineLanes(
          rows[row], rows[std::min(row + stride, rows.size()) - 1], laneBit));
    rows = std::move(combined);
  }
}

/// The lane bits over which the warps' items are shared out. With many warps, a
/// shuffle is cheaper than each thread reading and combining them all.
SmallVector<uint32_t> Reduction::chooseSharingBits() {
  constexpr size_t kShareBits = 2;
  size_t warpBits = plan.exchange->memberBits.size();
  if (warpBits <= kShareBits + 1 ||
      !llvm::has_single_bit(layout.getShape().getExtent(op.getAxis())))
    return {};
  SmallVector<uint32_t> bits = splitBits(plan.exchange->copyBits & kLaneMask);
  bits.truncate(std::min(bits.size(), warpBits - kShareBits));
  return bits;
}

void Reduction::reduceWarps(SmallVector<Item> &rows) {
  const GroupExchange &exchange = *plan.exchange;
  SmallVector<uint32_t> sharingBits = chooseSharingBits();
  auto gathered =
      exchangeItems(b, exchange, b.getSharedMemory(op), rows, sharingBits);
  uint32_t warpBits = 0;
  for (uint32_t bit : exchange.memberBits)
    warpBits |= layout.getThreadIndex(bit);
  for (auto [row, members] : llvm::zip(rows, gathered)) {
    SmallVector<Term> terms;
    for (auto [member, item] : llvm::enumerate(members))
      if (!layout.getShape().isPadding(depositBits(member, warpBits)))
        terms.push_back({item, {}});
    row = fold(terms);
    for (uint32_t laneBit : sharingBits)
      row = combineLanes(row, row, laneBit);
  }
}

/// Gets a row back from the lane that kept it.
Item Reduction::fetchRow(ArrayRef<Item> rows, unsigned row) {
  if (plan.numSplits == 0)
    return rows[row];
  uint32_t splitBits = 0, keeper = 0;
  for (unsigned step = 0; step < plan.numSplits; ++step) {
    splitBits |= plan.laneBits[step];
    keeper |= row >> step & 1 ? plan.laneBits[step] : 0;
  }
  Value lane = b.bitOr(b.bitAnd(b.getThreadId(), b.i32(kLaneMask & ~splitBits)),
                       b.i32(keeper));
  return shuffleItem(b, NVVM::ShflKind::idx, rows[row >> plan.numSplits], lane);
}

LogicalResult Reduction::run() {
  SmallVector<Item> registers = combine.readSources();
  uint32_t rowBits = layout.getRegister(~axisBits);
  SmallVector<Item> results(1u << llvm::popcount(rowBits));

  SmallVector<Item> rows;
  SmallVector<unsigned> destinations;
  for (unsigned reg : llvm::seq<unsigned>(results.size())) {
    unsigned first = depositBits(reg, rowBits);
    if (registers[first].empty())
      continue;
    rows.push_back(reduceRegisters(registers, first));
    destinations.push_back(reg);
  }
  reduceLanes(rows);
  if (plan.exchange)
    reduceWarps(rows);

  for (auto [row, reg] : llvm::enumerate(destinations))
    results[reg] = fetchRow(rows, row);
  return combine.bindResults(results);
}

LogicalResult lower(Lowering &b, tile::ReduceOp op) {
  return Reduction(b, op).run();
}

} // namespace tegula::lowering
