//===- Barriers.cpp - Named barriers, warp barriers and mbarriers ---------===//

#include "Block.h"
#include "Instructions.h"

#include "llvm/ADT/STLExtras.h"

#include <cstring>

using namespace tegula::sim;

/// Orders everything that these lanes of these warps did before what they do.
static void synchronize(llvm::ArrayRef<Thread *> warps, uint32_t mask) {
  auto forEachThread = [&](auto action) {
    for (Thread *warp : warps)
      for (unsigned lane = 0; lane < warpSize; ++lane)
        if (mask >> lane & 1)
          action(warp[lane].view);
  };
  Release release;
  forEachThread([&](Viewpoint &view) { release.add(view); });
  KnowledgeRef known = release.publish();
  forEachThread([&](Viewpoint &view) {
    view.now.shared = known;
    view.atFence.shared = nullptr; // Now a part of `known`.
  });
}

void rt::syncWarp(Thread &thread, const Site &site, uint32_t mask) {
  Block &block = *thread.block;
  if (!block.gatherWarp(thread, site, mask))
    return;
  if (block.tracksOrder)
    synchronize(thread.getWarp(), mask);
  block.releaseWarp(thread, mask);
}

/// Counts the warp of `thread`, whose lanes have gathered.
static NamedBarrier &arriveAt(Thread &thread, const Site &site, uint32_t id,
                              uint32_t count) {
  Block &block = *thread.block;
  if (id >= block.barriers.size() || count == 0 || count % warpSize != 0)
    block.fail(thread, site, "illegal-instruction",
               "there is no barrier %u for %u threads", id, count);
  NamedBarrier &barrier = block.barriers[id];
  if (barrier.arrived && barrier.expected != count)
    block.fail(thread, site, "divergent-barrier",
               "barrier %u is to wait for both %u and %u threads", id,
               barrier.expected, count);
  barrier.expected = count;
  barrier.arrived += warpSize;
  return barrier;
}

/// Warps that did not wait are left unordered, which is stricter than a GPU.
static void complete(Block &block, NamedBarrier &barrier) {
  if (block.tracksOrder)
    synchronize(barrier.warps, ~0u);
  for (Thread *warp : llvm::reverse(barrier.warps))
    block.releaseWarp(*warp);
  barrier = {};
}

void rt::barrier(Thread &thread, const Site &site, uint32_t id,
                 uint32_t count) {
  Block &block = *thread.block;
  if (!block.gatherWarp(thread, site))
    return;
  NamedBarrier &barrier = arriveAt(thread, site, id, count);
  barrier.warps.push_back(thread.getWarp());
  if (barrier.arrived == count)
    return complete(block, barrier);
  for (Thread &lane : llvm::MutableArrayRef(thread.getWarp(), warpSize))
    lane.waiting = Waiting::Barrier;
  block.wait(Waiting::Barrier, site);
}

void rt::barrierArrive(Thread &thread, const Site &site, uint32_t id,
                       uint32_t count) {
  Block &block = *thread.block;
  if (!block.gatherWarp(thread, site))
    return;
  NamedBarrier &barrier = arriveAt(thread, site, id, count);
  if (barrier.arrived == count)
    complete(block, barrier);
  block.releaseWarp(thread);
}

void rt::fenceProxy(Thread &thread) { thread.view.fence(); }

//===----------------------------------------------------------------------===//
// mbarriers
//===----------------------------------------------------------------------===//

/// An mbarrier's 8 bytes hold this plus its index, which shows if data has
/// overwritten it.
constexpr uint64_t mbarrierStamp = 0x6d62'6172'0000'0000;
constexpr uint32_t maxPendingBytes = (1 << 20) - 1;

void rt::mbarrierInit(Thread &thread, const Site &site, uint32_t address,
                      uint32_t count) {
  Block &block = *thread.block;
  char *memory =
      block.accessShared(thread, site, address, 8, 8, AccessKind::Write);
  // Reusing the agent of an earlier barrier here bounds the number of agents.
  size_t index = llvm::find_if(block.mbarriers,
                               [&](const MBarrier &barrier) {
                                 return barrier.address == address;
                               }) -
                 block.mbarriers.begin();
  if (index == block.mbarriers.size())
    block.mbarriers.emplace_back();
  MBarrier &barrier = block.mbarriers[index];
  barrier.address = address;
  barrier.count = barrier.pendingArrivals = count;
  barrier.parity = 0;
  barrier.pendingBytes = 0;
  barrier.ended.agent = block.getAgent(Block::AgentKind::TmaLoad, index);
  barrier.published = nullptr;
  uint64_t stamp = mbarrierStamp + index;
  memcpy(memory, &stamp, sizeof(stamp));
}

MBarrier &Block::getMBarrier(const Thread &thread, const Site &site,
                             uint32_t address) {
  uint64_t stamp = 0;
  memcpy(&stamp, accessShared(thread, site, address, 8, 8, AccessKind::Atomic),
         sizeof(stamp));
  if (stamp - mbarrierStamp >= mbarriers.size())
    fail(thread, site, "uninitialized",
         "this %s finds no mbarrier at offset %u of shared memory", site.name,
         address - sharedBase);
  return mbarriers[stamp - mbarrierStamp];
}

void Block::advance(const Thread &thread, const Site &site, MBarrier &barrier,
                    uint32_t arrivals, int64_t bytes) {
  barrier.pendingBytes += bytes;
  if (arrivals > barrier.pendingArrivals ||
      std::abs(barrier.pendingBytes) > maxPendingBytes)
    fail(thread, site, "illegal-instruction",
         "the mbarrier at offset %u of shared memory gets more arrivals or "
         "bytes in one phase than it can count",
         barrier.address - sharedBase);
  barrier.pendingArrivals -= arrivals;
  if (barrier.pendingArrivals != 0 || barrier.pendingBytes != 0)
    return;
  barrier.pendingArrivals = barrier.count;
  barrier.parity ^= 1;
  ++barrier.ended.clock;
  if (tracksOrder)
    barrier.published = barrier.arrivals.publish();
  for (Thread *waiter : barrier.waiters)
    wake(*waiter);
  barrier.waiters.clear();
}

void rt::mbarrierArrive(Thread &thread, const Site &site, uint32_t address,
                        uint32_t expectedBytes) {
  Block &block = *thread.block;
  MBarrier &barrier = block.getMBarrier(thread, site, address);
  if (block.tracksOrder)
    barrier.arrivals.add(thread.view);
  block.advance(thread, site, barrier, 1, expectedBytes);
}

void rt::mbarrierWait(Thread &thread, const Site &site, uint32_t address,
                      uint32_t parity) {
  Block &block = *thread.block;
  MBarrier &barrier = block.getMBarrier(thread, site, address);
  if (parity > 1)
    block.fail(thread, site, "illegal-instruction",
               "an mbarrier's parity cannot be %u", parity);
  while (barrier.parity == parity) {
    barrier.waiters.push_back(&thread);
    block.wait(Waiting::MBarrier, site);
  }
  if (!barrier.published)
    return;
  barrier.awaitedPhase = barrier.ended.clock;
  block.lessons.teach(thread.view, barrier.ended, barrier.published.get());
}
