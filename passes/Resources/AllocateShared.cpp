//===- AllocateShared.cpp - Place buffers and scratch in shared memory ----===//

#include "../Schedule/LastWave.h"
#include "../Schedule/PlannedLoad.h"
#include "RingPools.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Layout/BulkStore.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_ALLOCATESHARED
#include "tegula/Passes/Passes.h.inc"

/// Small scratch is not reused, up to this much in all: reuse costs a barrier.
constexpr unsigned kSmallScratchBytes = 1024;
constexpr unsigned kPrivateScratchBytes = 4096;

constexpr unsigned kMaxSwizzleAlignment = 1024;
constexpr unsigned kMaxStoreBufferSlots = 4;

namespace {
/// From one op to another, in the order of a walk, both included.
struct Life {
  unsigned begin, end;
  bool overlaps(Life other) const {
    return begin <= other.end && other.begin <= end;
  }
};

struct Request {
  Operation *op;
  int64_t bytes;
  unsigned alignment;
  Life life;
  /// Where the offset is to be recorded.
  StringRef attribute = hw::kSharedOffsetAttr;
  int64_t offset = 0;
};

class Allocator {
public:
  explicit Allocator(func::FuncOp kernel);
  void run();

private:
  Life getLife(Value memory, Operation *from);
  void guardReuse(const Request &ring);
  void collect(hw::RingOp ring);
  void collect(Operation *op);
  int64_t placeAll();
  int64_t place();
  int64_t placeWithStoreBuffer(hw::StoreBufferOp storeBuffer);

  func::FuncOp kernel;
  DenseMap<Operation *, Life> spans;
  Life always;
  SmallVector<RingPool> pools;
  SmallVector<Request> requests;
  unsigned privateBytes = 0;
};
} // namespace

Allocator::Allocator(func::FuncOp kernel) : kernel(kernel) {
  unsigned clock = 0;
  kernel->walk([&](Operation *op, const WalkStage &stage) {
    if (stage.isBeforeAllRegions())
      spans[op].begin = ++clock;
    spans[op].end = clock;
  });
  always = spans[kernel];
  // Producer warps run beside everything else. A ring that they fill is still
  // done with when its consumers are.
  for (auto producer : kernel.getOps<hw::ProducerOp>()) {
    producer.getRegion().walk([&](Operation *op) { spans[op] = always; });
    spans[producer].begin = always.begin;
  }
}

/// The first and the last op to use `memory`, in the innermost block that holds
/// all its users. Memory that a loop uses lives through all of it, if it
/// outlives an iteration.
static std::pair<Operation *, Operation *> findUses(Value memory,
                                                    Operation *first) {
  Operation *last = first;
  hw::forEachUser(memory, [&](Operation *user) {
    if (!first)
      first = last = user;
    while (!first->getBlock()->findAncestorOpInBlock(*user))
      first = last = first->getParentOp();
    Operation *op = first->getBlock()->findAncestorOpInBlock(*user);
    first = op->isBeforeInBlock(first) ? op : first;
    last = last->isBeforeInBlock(op) ? op : last;
  });
  return {first, last};
}

Life Allocator::getLife(Value memory, Operation *from) {
  auto [first, last] = findUses(memory, from);
  return {spans[first].begin, std::max(spans[first].end, spans[last].end)};
}

/// TMA may write where others have been only after a proxy fence and a barrier.
void Allocator::guardReuse(const Request &ring) {
  Operation *first = findUses(ring.op->getResult(0), nullptr).first;
  bool repeats = first->getParentOfType<LoopLikeOpInterface>();
  bool isReused = llvm::any_of(requests, [&](const Request &other) {
    return &other != &ring && (repeats || other.life.end < ring.life.begin) &&
           other.offset < ring.offset + ring.bytes &&
           ring.offset < other.offset + other.bytes;
  });
  if (!isReused)
    return;
  auto barrier = dyn_cast_if_present<hw::BarrierOp>(first->getPrevNode());
  OpBuilder b(first);
  if (!barrier)
    barrier = hw::BarrierOp::create(b, first->getLoc());
  b.setInsertionPoint(barrier);
  auto fence = dyn_cast_if_present<hw::ProxyFenceOp>(barrier->getPrevNode());
  if (!fence || fence.getGlobal())
    hw::ProxyFenceOp::create(b, first->getLoc());
}

/// The first ring of a pool asks for all of them.
void Allocator::collect(hw::RingOp ring) {
  RingPool pool = {{ring}, ring.getSlots()};
  for (const RingPool &each : pools)
    if (llvm::is_contained(each.rings, ring))
      pool = each;
  if (ring != pool.rings.front())
    return;
  // A signalled ring stands at the top of the kernel for its mbarriers' sake.
  unsigned used = pool.rings.size() > 1 ? pool.slots : countUsedSlots(ring);
  Request request = {
      ring, int64_t{used} * ring.getSlotBytes(), 1,
      getLife(ring, ring.getSignalled() ? nullptr : ring.getOperation())};
  for (hw::RingOp member : pool.rings) {
    request.alignment = std::max(request.alignment, member.getAlignment());
    if (member != ring)
      request.life.end =
          std::max(request.life.end, getLife(member, nullptr).end);
  }
  requests.push_back(request);
  if (ring.getSignalled())
    requests.push_back({ring, int64_t{2} * pool.slots * hw::kMBarrierBytes,
                        hw::kMBarrierBytes, always, hw::kSignalOffsetAttr});
}

void Allocator::collect(Operation *op) {
  if (auto stage = dyn_cast<hw::StageOp>(op)) {
    SwizzledLayout storage = stage.getType().getStorage();
    requests.push_back(
        {op, storage.getBytes(), storage.getAlignment(), getLife(stage, op)});
  } else if (auto ring = dyn_cast<hw::RingOp>(op)) {
    collect(ring);
  } else if (unsigned bytes = getScratch(op).bytes) {
    bool isPrivate = bytes <= kSmallScratchBytes &&
                     (privateBytes += bytes) <= kPrivateScratchBytes;
    requests.push_back(
        {op, bytes, kBankLineBytes, isPrivate ? always : spans[op]});
  }
}

/// Whether both are slots that the producer fills, and it is done with the one
/// before it starts on the other.
static bool takeTurns(const Request &a, const Request &b) {
  auto isProducersSlots = [](const Request &request) {
    auto ring = dyn_cast<hw::RingOp>(request.op);
    return ring && request.attribute == hw::kSharedOffsetAttr &&
           isFilledByProducer(ring);
  };
  return isProducersSlots(a) && isProducersSlots(b) &&
         findLastWave(a.op) != findLastWave(b.op);
}

/// First fit, the most aligned and then the largest first. Returns the total.
int64_t Allocator::place() {
  llvm::sort(requests, [](const Request &a, const Request &b) {
    return std::tie(a.alignment, a.bytes, b.life.begin) >
           std::tie(b.alignment, b.bytes, a.life.begin);
  });
  int64_t total = 0;
  for (auto [index, request] : llvm::enumerate(requests)) {
    SmallVector<std::pair<int64_t, int64_t>> taken;
    for (const Request &other : ArrayRef(requests).take_front(index))
      if (other.life.overlaps(request.life) && !takeTurns(other, request))
        taken.emplace_back(other.offset, other.offset + other.bytes);
    llvm::sort(taken);
    request.offset = 0;
    for (auto [begin, end] : taken)
      if (request.offset + request.bytes > begin && request.offset < end)
        request.offset =
            static_cast<int64_t>(llvm::alignTo(end, request.alignment));
    total = std::max(total, request.offset + request.bytes);
  }
  return total;
}

/// The store buffer gets as many slots as cost no resident block.
int64_t Allocator::placeWithStoreBuffer(hw::StoreBufferOp storeBuffer) {
  SmallVector<Value> tiles;
  for (Operation *user : storeBuffer->getUsers())
    if (auto store = dyn_cast<hw::BulkStoreOp>(user))
      tiles.push_back(store.getValue());
  unsigned warpsPerSet = 1, chunkBytes = 0;
  for (Value tile : tiles)
    warpsPerSet = std::max(
        warpsPerSet, BulkStore::getWarpsPerSet(
                         getLayout(tile), getElementBytes(tile.getType())));
  for (Value tile : tiles)
    chunkBytes =
        std::max(chunkBytes,
                 BulkStore::plan(getLayout(tile),
                                 getElementBytes(tile.getType()), warpsPerSet)
                     .storage.getBytes());
  chunkBytes = llvm::alignTo(chunkBytes, kMaxSwizzleAlignment);
  storeBuffer.setWarpsPerSet(warpsPerSet);
  storeBuffer.setChunkBytes(chunkBytes);
  requests.push_back(
      {storeBuffer, 0, kMaxSwizzleAlignment, getLife(storeBuffer, nullptr)});

  auto placeWith = [&](unsigned slots) {
    storeBuffer.setSlots(slots);
    llvm::find_if(
        requests,
        [&](const Request &request) { return request.op == storeBuffer; })
        ->bytes =
        int64_t{slots} * chunkBytes * (tile::getNumWarps(kernel) / warpsPerSet);
    return place();
  };
  int64_t limit = tile::getTarget(kernel).sharedBytesPerBlock;
  int64_t blocks =
      std::clamp<int64_t>(limit / std::max<int64_t>(1, placeWith(2)), 1, 4);
  for (unsigned slots = kMaxStoreBufferSlots;; --slots)
    if (int64_t total = placeWith(slots); total * blocks <= limit || slots == 1)
      return total;
}

int64_t Allocator::placeAll() {
  requests.clear();
  privateBytes = 0;
  kernel.walk([&](Operation *op) { collect(op); });
  auto storeBuffers = kernel.getOps<hw::StoreBufferOp>();
  return storeBuffers.empty() ? place()
                              : placeWithStoreBuffer(*storeBuffers.begin());
}

void Allocator::run() {
  SmallVector<RingPool> possible = findRingPools(kernel);
  pools = llvm::filter_to_vector(possible, std::mem_fn(&RingPool::isUneven));
  int64_t total = placeAll(),
          limit = tile::getTarget(kernel).sharedBytesPerBlock;
  if (total > limit)
    pools = possible;
  for (RingPool &pool : pools)
    for (; total > limit && pool.slots > pool.leastSlots; total = placeAll())
      --pool.slots;

  Builder b(kernel);
  kernel->setAttr(hw::kSharedBytesAttr, b.getI64IntegerAttr(total));
  for (const Request &request : requests) {
    request.op->setAttr(request.attribute, b.getI64IntegerAttr(request.offset));
    if (request.attribute != hw::kSharedOffsetAttr)
      continue;
    request.op->setAttr(hw::kSharedBytesAttr,
                        b.getI64IntegerAttr(request.bytes));
    if (auto ring = dyn_cast<hw::RingOp>(request.op); ring && ring.getBulk())
      guardReuse(request);
  }
  for (RingPool &pool : pools) {
    for (hw::RingOp ring : pool.rings) {
      ring.setSlots(pool.slots);
      for (StringRef name :
           {hw::kSharedOffsetAttr, hw::kSharedBytesAttr, hw::kSignalOffsetAttr})
        ring->setAttr(name, pool.rings.front()->getAttr(name));
      if (!findLastWave(ring))
        remark(ring, "pooled")
            << "load shares a queue of " << field("buffers", pool.slots)
            << " buffers with other loads of its size";
    }
  }
}

namespace {
struct AllocateShared : impl::AllocateSharedBase<AllocateShared> {
  void runOnOperation() override { Allocator(getOperation()).run(); }
};
} // namespace
} // namespace tegula
