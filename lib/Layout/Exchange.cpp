//===- Exchange.cpp - Moving a tile between layouts -----------------------===//

#include "tegula/Layout/Exchange.h"

#include "llvm/ADT/STLExtras.h"

#include <optional>

using namespace llvm;

namespace tegula {

using Bits = SmallVector<uint32_t, 8>;

/// Each warp set needs a named barrier, and a kernel may have sets of every
/// size at once: 1 + 2 + 4 + 8 of them, beside the barrier of the whole block.
constexpr unsigned kMaxWarpSets = kNumNamedBarriers / 2;

/// An exchange is cut into rounds while it needs more than this for a warp.
constexpr unsigned kBytesPerWarp = 2048;

unsigned roundUpWarpSet(unsigned minimum, unsigned numWarps) {
  return minimum == 1 ? 1 : std::max(minimum, numWarps / kMaxWarpSets);
}

unsigned getWarpsPerSet(const Layout &from, const Layout &to) {
  unsigned bits = from.getWarps().size();
  while (bits && from.getWarps()[bits - 1] == to.getWarps()[bits - 1])
    --bits;
  return roundUpWarpSet(1u << bits, from.getNumWarps());
}

SmallVector<uint32_t> orderRegisterBits(const Layout &layout) {
  const TileShape &shape = layout.getShape();
  ArrayRef<uint32_t> lanes = layout.getLanes();
  SmallVector<uint32_t> order;
  uint32_t left = layout.getRegisterMask();
  auto take = [&](uint32_t mask) {
    append_range(order, splitBits(mask & left));
    left &= ~mask;
  };
  if (lanes[0]) {
    uint32_t along = shape.getMask(shape.getDim(lanes[0]));
    take(along & (lanes[0] - 1));
    // A left operand or an accumulator goes on with the row eight below, and a
    // right operand along its depth.
    if (lanes[4] > along && lanes[4] == 4 * lanes[2])
      take(2 * lanes[4]);
    take(along);
  }
  take(left);
  return order;
}

static uint32_t joinBits(ArrayRef<uint32_t> bits) {
  uint32_t mask = 0;
  for (uint32_t bit : bits)
    mask |= bit;
  return mask;
}

/// The choices of index bits to lie contiguously: those that both sides hold
/// in registers, and those that let either side use a matrix instruction.
static SmallVector<Bits> listVectors(const Layout &from, const Layout &to,
                                     unsigned elementBytes) {
  Bits common(orderRegisterBits(to));
  // A vector cannot be part dead.
  erase_if(common, [&](uint32_t bit) {
    return !(bit & from.getRegisterMask()) || !from.getShape().isWhole(bit);
  });
  size_t vectorBits = Log2_32(kMaxVectorBytes / elementBytes);
  SmallVector<Bits> choices;
  choices.emplace_back(ArrayRef(common).take_front(vectorBits));
  if (elementBytes > 4)
    return choices;
  for (const Layout *side : {&from, &to}) {
    Bits row(ArrayRef(common).take_front(vectorBits - 2));
    append_range(row, side->getLanes().take_front(2));
    if (row.size() == vectorBits && !is_contained(row, 0u))
      choices.push_back(row);
    ArrayRef<uint32_t> column = side->getLanes().take_back(3);
    if (elementBytes == 2 && !is_contained(column, 0u))
      choices.emplace_back(column);
  }
  return choices;
}

/// The index bits in which the accesses that are served together differ.
static Bits getSimultaneousBits(const Layout &layout,
                                const Transfer &transfer) {
  if (transfer.kind != Transfer::Vector)
    return Bits(ArrayRef(transfer.rowBits));
  unsigned lanes = kBankLineBytes / std::max(4u, transfer.bytes);
  return Bits(layout.getLanes().take_front(Log2_32(lanes)));
}

namespace {
/// An exchange whose vector is chosen, with what it costs a thread.
struct Attempt {
  Exchange exchange;
  /// Whether it has bank conflicts, and then its instructions and cycles.
  std::pair<bool, unsigned> cost;
};
} // namespace

static Attempt arrange(Exchange exchange, uint32_t warpSetMask,
                       const Bits &vector, bool hasStoreMatrix) {
  const Layout &from = exchange.from, &to = exchange.to;
  AddressMap &map = exchange.map;
  unsigned elementBytes = map.getElementBytes();
  uint32_t pending = (from.getShape().getNumIndices() - 1) & ~warpSetMask;
  uint32_t next = elementBytes;
  auto place = [&](uint32_t bit, uint32_t swizzle = 0) {
    if (!(pending & bit))
      return;
    map.setOffset(bit, next | swizzle);
    pending &= ~bit;
    next *= 2;
  };

  for (uint32_t bit : vector)
    place(bit);
  bool storeMatrix = hasStoreMatrix && !is_contained(from.getLanes(), 0u);
  Transfer store = Transfer::plan(from, map, storeMatrix);
  Transfer load = Transfer::plan(to, map, /*allowMatrix=*/true);
  Bits writers = getSimultaneousBits(from, store);
  Bits readers = getSimultaneousBits(to, load);

  // Rounds take the highest registers, up to four of which stay together for
  // the sake of the matrix instructions.
  uint32_t spare = pending & from.getRegisterMask() & to.getRegisterMask() &
                   ~joinBits(store.packedBits) & ~joinBits(load.packedBits);
  while (spare &&
         next << popcount(pending) > kBytesPerWarp * exchange.warpsPerSet) {
    uint32_t bit = bit_floor(spare);
    exchange.roundMask |= bit;
    spare &= ~bit;
    pending &= ~bit;
  }

  // Below a word there are no banks to spread over, so any other bit will do.
  uint32_t simultaneous = joinBits(writers) | joinBits(readers);
  while (next < 4 && (pending & ~simultaneous))
    place(lowestBit(pending & ~simultaneous));

  // The writers' bits select the bank. So do the readers', while there is room,
  // and then each by a swizzle with a bank bit that only writers vary.
  Bits unread;
  for (uint32_t bit : writers) {
    if ((pending & bit) && next < kBankLineBytes && !is_contained(readers, bit))
      unread.push_back(next);
    place(bit);
  }
  for (uint32_t bit : readers)
    if (pending & bit)
      place(bit, next >= kBankLineBytes && !unread.empty()
                     ? unread.pop_back_val()
                     : 0);
  while (pending)
    place(lowestBit(pending));
  exchange.bytesPerSet = std::max(next, kBankLineBytes);

  bool hasConflicts = false;
  auto getCost = [&](const Layout &layout, bool allowMatrix) {
    Transfer transfer = Transfer::plan(layout, map, allowMatrix);
    unsigned count =
        divideCeil(layout.getNumLiveRegisters() * elementBytes, transfer.bytes);
    unsigned conflicts = countBankConflicts(layout, map, transfer);
    hasConflicts |= conflicts > 1;
    return count * (1 + divideCeil(transfer.bytes, 4) * conflicts);
  };
  unsigned cost = getCost(from, storeMatrix) + getCost(to, true);
  return {std::move(exchange), {hasConflicts, cost}};
}

Exchange Exchange::plan(const Layout &from, const Layout &to,
                        unsigned elementBytes, bool hasStoreMatrix) {
  Exchange blank{getWarpsPerSet(from, to), from, to, AddressMap(elementBytes)};
  if (from.hasRaggedRegisters() || to.hasRaggedRegisters()) {
    SmallVector<int64_t> extents;
    for (int64_t extent : from.getShape().getExtents())
      extents.push_back(PowerOf2Ceil(extent));
    blank.from = Layout(TileShape(extents), from.getColumns());
    blank.to = Layout(TileShape(extents), to.getColumns());
  }
  uint32_t warpSetMask =
      joinBits(from.getWarps().drop_front(Log2_32(blank.warpsPerSet)));

  std::optional<Attempt> best;
  for (const Bits &vector : listVectors(blank.from, blank.to, elementBytes)) {
    Attempt attempt = arrange(blank, warpSetMask, vector, hasStoreMatrix);
    // A later one uses a matrix instruction, whose registers need no gathering.
    if (!best || attempt.cost <= best->cost)
      best = std::move(attempt);
  }
  return best ? best->exchange : blank;
}

uint32_t getWindowSource(const TileShape &from, const TileShape &to,
                         ArrayRef<int64_t> offsets, uint32_t index) {
  uint32_t source = 0;
  for (auto [dim, offset] : enumerate(offsets))
    source |= from.getIndex(dim, to.getCoordinate(index, dim) + offset);
  return source;
}

bool isLocalWindow(const Layout &from, const Layout &to,
                   ArrayRef<int64_t> offsets) {
  if (to.moveTo(from.getShape()) != from)
    return false;
  // The offsets must not carry into the bits that threads add.
  for (unsigned reg = 0, end = to.getNumRegisters(); reg < end; ++reg)
    if (!to.isDead(reg) && (getWindowSource(from.getShape(), to.getShape(),
                                            offsets, to.getIndex(reg)) &
                            from.getThreadMask()))
      return false;
  return true;
}

} // namespace tegula
