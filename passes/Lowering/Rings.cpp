//===- Rings.cpp - Rings as cp.async groups, or as mbarriers --------------===//
//
// A signalled ring has two mbarriers for each slot. "Full" completes when the
// slot's copies have landed, and "empty" when each consumer warp has released
// it.
//
//===----------------------------------------------------------------------===//

#include "../Resources/RingPools.h"
#include "../Schedule/LastWave.h"
#include "BulkLoad.h"
#include "Multicast.h"
#include "TileOps.h"

namespace tegula::lowering {

namespace {
enum class Signal : uint8_t { Full, Empty };

/// The slot that some step comes to next, and the parity of its lap.
class Cursor {
public:
  enum Step : uint8_t { Fill, Wait, Release };

  Cursor(Lowering &b, hw::RingOp ring, Step step)
      : b(b), ring(ring), owner(ring), slotId(2 * step), lapId(2 * step + 1) {
    // A pool is filled and read in order, but may be released in any.
    if (hw::RingOp leader = findPoolLeader(ring); leader && step != Release)
      owner = leader;
  }

  void reset() {
    b.storeVariable(owner, slotId, b.i32(0));
    b.storeVariable(owner, lapId, b.i32(0));
  }
  Value getSlot() {
    return ring.getSlots() == 1 ? b.i32(0) : b.loadVariable(owner, slotId);
  }
  Value getLap() { return b.loadVariable(owner, lapId); }

  /// Only where `predicate` holds, if there is one.
  void advance(Value predicate = nullptr) {
    Value slot = getSlot(), next = b.add(slot, b.i32(1)), lap = getLap();
    Value wraps =
        b.compare(LLVM::ICmpPredicate::eq, next, b.i32(ring.getSlots()));
    b.storeVariable(owner, slotId,
                    b.select(predicate, b.select(wraps, b.i32(0), next), slot));
    b.storeVariable(
        owner, lapId,
        b.select(b.both(predicate, wraps), b.bitXor(lap, b.i32(1)), lap));
  }

  void moveTo(Value slot) { b.storeVariable(owner, slotId, slot); }

  void bindBuffers(ValueRange buffers) {
    Value slot = b.offsetPointer(b.getSharedMemory(ring),
                                 b.mul(getSlot(), b.i32(ring.getSlotBytes())));
    for (auto [index, buffer] : llvm::enumerate(buffers))
      b.bind(buffer,
             b.offsetPointer(slot, int64_t{ring.getBufferOffset(index)}));
  }

private:
  Lowering &b;
  hw::RingOp ring, owner;
  unsigned slotId, lapId;
};
} // namespace

static Value getSignal(Lowering &b, hw::RingOp ring, Signal signal,
                       Value slot) {
  Value pair =
      b.offsetPointer(b.getSharedMemory(ring, hw::kSignalOffsetAttr),
                      b.mul(slot, b.i32(int64_t{2} * hw::kMBarrierBytes)));
  return b.offsetPointer(
      pair, int64_t{signal == Signal::Full ? 0 : hw::kMBarrierBytes});
}

Value getFillingSignal(Lowering &b, hw::RingOp ring) {
  return getSignal(b, ring, Signal::Full,
                   Cursor(b, ring, Cursor::Fill).getSlot());
}

/// The warps of the role in which the ring has an `OpT`.
template <typename OpT> static unsigned getWarpsAt(hw::RingOp ring) {
  auto users = ring->getUsers();
  auto user = llvm::find_if(users, llvm::IsaPred<OpT>);
  return tile::getNumWarps(user == users.end() ? ring.getOperation() : *user);
}

static void initializeSignals(Lowering &b, hw::RingOp ring) {
  if (hw::RingOp leader = findPoolLeader(ring); leader && leader != ring)
    return;
  unsigned fillers =
      ring.getBulk() ? 1 : getWarpsAt<hw::RingCommitOp>(ring) * kWarpSize;
  for (unsigned slot = 0; slot < ring.getSlots(); ++slot) {
    NVVM::MBarrierInitOp::create(b,
                                 getSignal(b, ring, Signal::Full, b.i32(slot)),
                                 b.i32(fillers), Value());
    NVVM::MBarrierInitOp::create(
        b, getSignal(b, ring, Signal::Empty, b.i32(slot)),
        b.i32(getWarpsAt<hw::RingReleaseOp>(ring)), Value());
  }
}

static bool isSignalledRing(Operation *op) {
  auto ring = dyn_cast_if_present<hw::RingOp>(op);
  return ring && ring.getSignalled();
}

void lower(Lowering &b, hw::RingOp op) {
  for (Cursor::Step step : {Cursor::Fill, Cursor::Wait, Cursor::Release})
    Cursor(b, op, step).reset();
  if (!op.getSignalled() || isSignalledRing(op->getNextNode()))
    return;

  // One branch serves all the rings. ptxas makes a branch and a fence of each
  // predicate, which took 70 cycles for every mbarrier.
  b.emitIf(b.compare(LLVM::ICmpPredicate::eq, b.getThreadId(), b.i32(0)), [&] {
    for (Operation *ring = op; isSignalledRing(ring);
         ring = ring->getPrevNode())
      initializeSignals(b, cast<hw::RingOp>(ring));
  });
  // The roles have not parted yet, so the whole block is here.
  NVVM::FenceMbarrierInitOp::create(b);
  emitProxyFence(b);
  NVVM::BarrierOp::create(b);
}

/// A new mbarrier counts as having ended a lap of parity 1: all slots are
/// empty.
static void waitUntilEmpty(Lowering &b, hw::RingOp ring, Cursor cursor) {
  thread::MBarrierWaitOp::create(
      b, getSignal(b, ring, Signal::Empty, cursor.getSlot()),
      b.bitXor(cursor.getLap(), b.i32(1)));
}

void lower(Lowering &b, hw::RingAcquireOp op) {
  hw::RingOp ring = op.getRingOp();
  Cursor cursor(b, ring, Cursor::Fill);
  cursor.bindBuffers(op.getBuffers());
  if (!ring.getSignalled())
    return;

  if (!ring.getBulk())
    return waitUntilEmpty(b, ring, cursor);

  int64_t bytes = 0;
  for (Value buffer : op.getBuffers()) {
    RankedTensorType tile = cast<hw::BufferType>(buffer.getType()).getTile();
    bytes += tile.getNumElements() * getElementBytes(tile);
  }
  unsigned issuers = countIssuers(op);
  SmallVector<hw::BulkLoadOp> loads;
  for (Operation *next = op->getNextNode();
       issuers > 1 && isa_and_present<hw::BulkLoadOp>(next);
       next = next->getNextNode())
    loads.push_back(cast<hw::BulkLoadOp>(next));
  Value isOwn;
  if (issuers > 1 || b.getRole().numWarps > 1)
    isOwn = b.compare(LLVM::ICmpPredicate::eq, b.getWarpId(),
                      b.bitAnd(cursor.getSlot(), b.i32(issuers - 1)));
  b.emitIf(isOwn, [&] {
    std::optional<Neighbour> neighbour = Neighbour::find(b, op);
    if (neighbour)
      neighbour->announce(op, cursor.getSlot());
    waitUntilEmpty(b, ring, cursor);
    Value copied = b.i32(bytes);
    for (hw::BulkLoadOp load : loads)
      copied = b.sub(copied, clearOuterBoxes(b, load, cursor.getSlot()));
    // No lane may fall a whole lap behind the one that issues the copies.
    b.barrier(/*warpsPerSet=*/1);
    NVVM::MBarrierArriveExpectTxOp::create(
        b, /*res=*/Type(), getFillingSignal(b, ring), copied,
        NVVM::MemScopeKind::CTA, /*relaxed=*/false, b.isLeader(1));
    if (neighbour)
      neighbour->compare();
    // In one branch, into which LLVM sinks the arithmetic of the coordinates.
    for (hw::BulkLoadOp load : loads) {
      b.setLoc(load.getLoc());
      emitBulkLoad(b, load);
    }
  });
}

void drainRings(Lowering &b, hw::ProducerOp producer) {
  SetVector<hw::RingOp> rings;
  producer.walk([&](hw::RingAcquireOp acquire) {
    // The rings of a pool have one cursor.
    hw::RingOp leader = findPoolLeader(acquire.getRingOp());
    if (!findLastWave(acquire))
      rings.insert(leader ? leader : acquire.getRingOp());
  });
  for (hw::RingOp ring : rings) {
    // The oldest comes first, so that no wait is a whole lap early.
    Cursor cursor(b, ring, Cursor::Fill);
    for (unsigned slot = 0; slot < ring.getSlots(); ++slot) {
      waitUntilEmpty(b, ring, cursor);
      cursor.advance();
    }
  }
}

void lower(Lowering &b, hw::RingCommitOp op) {
  hw::RingOp ring = op.getRingOp();
  if (!ring.getSignalled())
    NVVM::CpAsyncCommitGroupOp::create(b);
  else if (!ring.getBulk())
    NVVM::CpAsyncMBarrierArriveOp::create(b, getFillingSignal(b, ring),
                                          /*noinc=*/true);
  Cursor(b, ring, Cursor::Fill).advance();
}

/// Whether the consumers release each slot before they wait for the next. The
/// releases then need no count of their own.
static bool holdsOneSlot(hw::RingOp ring) {
  DenseMap<Block *, SmallVector<Operation *, 2>> blocks;
  for (Operation *user : ring->getUsers())
    if (isa<hw::RingWaitOp, hw::RingReleaseOp>(user))
      blocks[user->getBlock()].push_back(user);
  return llvm::all_of(llvm::make_second_range(blocks), [&](auto &steps) {
    if (steps.size() != 2)
      return false;
    bool isOrdered = steps[0]->isBeforeInBlock(steps[1]);
    Operation *wait = steps[!isOrdered];
    auto release = dyn_cast<hw::RingReleaseOp>(steps[isOrdered]);
    return isa<hw::RingWaitOp>(wait) && release && !release.getPred() &&
           llvm::none_of(ring->getUsers(), [&](Operation *user) {
             Operation *around = wait->getBlock()->findAncestorOpInBlock(*user);
             return around && around != user && wait->isBeforeInBlock(around) &&
                    around->isBeforeInBlock(release);
           });
  });
}

void lower(Lowering &b, hw::RingWaitOp op) {
  hw::RingOp ring = op.getRingOp();
  Cursor cursor(b, ring, Cursor::Wait);
  if (ring.getSignalled())
    thread::MBarrierWaitOp::create(
        b, getSignal(b, ring, Signal::Full, cursor.getSlot()), cursor.getLap());
  else
    NVVM::CpAsyncWaitGroupOp::create(b, op.getPending());
  cursor.bindBuffers(op.getBuffers());
  if (holdsOneSlot(ring) || findPoolLeader(ring))
    Cursor(b, ring, Cursor::Release).moveTo(cursor.getSlot());
  cursor.advance();
}

void lower(Lowering &b, hw::RingReleaseOp op) {
  hw::RingOp ring = op.getRingOp();
  if (!ring.getSignalled())
    return;
  // A wait for a dot speaks for its whole warp. Reads by threads do not, and
  // TMA must not overtake them.
  bool isFetched = false;
  hw::forEachUser(
      ring, [&](Operation *user) { isFetched |= isa<hw::FetchOp>(user); });
  if (isFetched && ring.getBulk())
    emitProxyFence(b);
  if (isFetched)
    b.barrier(/*warpsPerSet=*/1);

  Cursor cursor(b, ring, Cursor::Release);
  Value predicate = op.getPred() ? b.readScalar(op.getPred()) : nullptr;
  thread::MBarrierArriveOp::create(
      b, getSignal(b, ring, Signal::Empty, cursor.getSlot()),
      b.both(predicate, b.isFirstOf(kWarpSize - 1)));
  if (!holdsOneSlot(ring))
    cursor.advance(predicate);
}

} // namespace tegula::lowering
