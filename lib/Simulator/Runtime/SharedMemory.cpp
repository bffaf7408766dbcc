//===- SharedMemory.cpp - Checked access to shared memory -----------------===//

#include "Cluster.h"
#include "Instructions.h"
#include "Launch.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/bit.h"

using namespace tegula::sim;

/// The first agent of a kind, in the block of rank 0.
static Agent getFirstAgent(const Block &block, Block::AgentKind kind) {
  using Kind = Block::AgentKind;
  // Warpgroups need fewer numbers than threads do, and mbarriers come last.
  size_t first =
      static_cast<size_t>(std::min(kind, Kind::Wgmma)) * block.threads.size();
  if (kind > Kind::Wgmma)
    first += maxThreads / warpgroupSize + (kind > Kind::ClusterBarrier);
  return static_cast<Agent>(first * block.clusterSize);
}

Agent Block::getAgent(AgentKind kind, unsigned index) const {
  return static_cast<Agent>(getFirstAgent(*this, kind) + index * clusterSize +
                            rank);
}

std::pair<Block::AgentKind, unsigned> Block::identify(Agent agent) const {
  for (AgentKind kind :
       {AgentKind::TmaLoad, AgentKind::Wgmma, AgentKind::TmaWrite,
        AgentKind::TmaStore, AgentKind::CpAsync})
    if (Agent first = getFirstAgent(*this, kind); agent >= first)
      return {kind, (agent - first) / clusterSize};
  return {AgentKind::Thread, agent / clusterSize};
}

const Block &Block::getOwner(Agent agent) const {
  return cluster->blocks[agent % clusterSize];
}

std::string Block::describe(const Granule::Access &access) const {
  auto [agent, index] = identify(access.agent);
  std::string text = std::string("the ") + access.site->name;
  if (agent != AgentKind::TmaLoad)
    text += (agent == AgentKind::Wgmma ? " of warpgroup " : " of thread ") +
            std::to_string(index);
  if (agent != AgentKind::TmaLoad && clusterSize > 1)
    text +=
        " of program " + launch->describeProgram(getOwner(access.agent).number);
  return text + " at " + describeLine(*access.site);
}

void Block::failSharedAddress(const Thread &thread, const Site &site,
                              uint32_t address, uint32_t bytes,
                              uint32_t alignment) {
  auto offset = static_cast<int32_t>(address - sharedBase);
  if (address & (alignment - 1))
    fail(thread, site, "misaligned",
         "misaligned %s at offset %d of shared memory: the address is not a "
         "multiple of %u",
         site.name, offset, alignment);
  fail(thread, site, "out-of-bounds",
       "out-of-bounds %s of %u bytes at offset %d of shared memory, which has "
       "%zu bytes",
       site.name, bytes, offset, shared.size());
}

static std::string describeAccess(const Site &site, uint32_t address) {
  return std::string("this ") + site.name + " at offset " +
         std::to_string(address - sharedBase) + " of shared memory";
}

void Block::reportRace(const Thread &thread, const Site &site, uint32_t address,
                       const Granule::Access &earlier) const {
  auto [agent, index] = identify(earlier.agent);
  const std::vector<Thread> &threads = getOwner(earlier.agent).threads;
  bool isRunning = false;
  switch (agent) {
  case AgentKind::Thread:
  case AgentKind::TmaWrite:
  case AgentKind::ClusterBarrier:
    break;
  case AgentKind::CpAsync:
    isRunning = threads[index].copies.finished < earlier.clock;
    break;
  case AgentKind::TmaStore:
    isRunning = threads[index].bulkStores.finished < earlier.clock;
    break;
  case AgentKind::Wgmma:
    isRunning =
        threads[size_t(index) * warpgroupSize].wgmmas.finished < earlier.clock;
    break;
  case AgentKind::TmaLoad:
    isRunning = true;
    break;
  }
  std::string other = describe(earlier);
  if (isRunning)
    report(thread, site,
           {"missing-wait", describeAccess(site, address) +
                                " comes before the wait for " + other});
  else
    report(thread, site,
           {"shared-race",
            describeAccess(site, address) + " races with " + other});
}

void Block::reportUnfenced(const Thread &thread, const Site &site,
                           uint32_t address,
                           const Granule::Access &write) const {
  report(thread, site,
         {"missing-proxy-fence", describeAccess(site, address) +
                                     " needs a fence.proxy.async after the " +
                                     write.site->name + " at " +
                                     describeLine(*write.site)});
}

/// Takes the bytes of `mask` out of `accesses`.
[[gnu::always_inline]] static inline void forget(Granule::Accesses &accesses,
                                                 uint16_t mask) {
  if (mask == Granule::allBytes)
    return accesses.clear();
  llvm::erase_if(accesses, [&](Granule::Access &earlier) {
    return (earlier.bytes &= ~mask) == 0;
  });
}

void Block::failConflict(const Thread &thread, const Site &site,
                         uint32_t address, const Granule::Access &earlier) {
  if (thread.view.now.covers(earlier.getEpoch()))
    reportUnfenced(thread, site, address, earlier);
  else
    reportRace(thread, site, address, earlier);
  abandon();
}

[[gnu::always_inline]] inline void Block::trackGranule(const Thread &thread,
                                                       uint32_t base,
                                                       AccessKind kind,
                                                       Granule::Access access) {
  const Viewpoint &view = thread.view;
  Granule &granule = granules[(base - sharedBase) / 16];
  bool needsFence = kind == AccessKind::Read && access.agent >= firstAsyncAgent;

  // Returns which bytes the earlier accesses cover.
  auto checkAgainst =
      [&](const Granule::Accesses &accesses) __attribute__((always_inline)) {
        uint16_t covered = 0;
        for (const Granule::Access &earlier : accesses) {
          uint16_t both = earlier.bytes & access.bytes;
          covered |= both;
          if (both && (!view.now.covers(earlier.getEpoch()) ||
                       (needsFence && earlier.agent < firstAsyncAgent &&
                        !view.isFenced(earlier.getEpoch()))))
            failConflict(thread, *access.site, base + llvm::countr_zero(both),
                         earlier);
        }
        return covered;
      };
  uint16_t unwritten = access.bytes & ~checkAgainst(granule.writes);
  if (kind != AccessKind::Read)
    checkAgainst(granule.reads);
  if (kind != AccessKind::Atomic)
    checkAgainst(granule.atomics);

  if (kind == AccessKind::Write) {
    // Whatever is ordered after this write is ordered after those too.
    forget(granule.writes, access.bytes);
    forget(granule.reads, access.bytes);
    forget(granule.atomics, access.bytes);
    granule.writes.push_back(access);
  } else if (unwritten) {
    fail(thread, *access.site, "uninitialized",
         "this %s at offset %u of shared memory reads what was never written",
         access.site->name, base - sharedBase + llvm::countr_zero(unwritten));
  } else if (kind == AccessKind::Read) {
    Granule::append(granule.reads, access);
  } else {
    Granule::append(granule.atomics, access);
  }
}

void Block::trackShared(const Thread &thread, const Site &site,
                        uint32_t address, uint32_t bytes, AccessKind kind,
                        Epoch epoch) {
  // The usual access has a copy of the code to itself, without any masks.
  if (bytes == 16 && address % 16 == 0)
    return trackGranule(thread, address, kind,
                        {&site, epoch.clock, epoch.agent, Granule::allBytes});
  for (uint32_t at = address, end = address + bytes; at < end;) {
    uint32_t base = at / 16 * 16, next = std::min(end, base + 16);
    auto mask = static_cast<uint16_t>(((1u << (next - at)) - 1) << at % 16);
    trackGranule(thread, base, kind, {&site, epoch.clock, epoch.agent, mask});
    at = next;
  }
}

void Block::trackOperand(llvm::ArrayRef<const Thread *> readers,
                         const Site &site, llvm::ArrayRef<uint32_t> chunks,
                         Epoch epoch) {
  for (uint32_t address : chunks)
    prefetchShared(address);
  // One copy has mostly written many chunks, and one check then serves for all.
  Epoch checked = {};
  for (uint32_t address : chunks) {
    getShared(*readers.front(), site, address, 16, 16);
    Granule &granule = granules[(address - sharedBase) / 16];
    bool isWhole = granule.writes.size() == 1 && granule.atomics.empty() &&
                   granule.writes.front().bytes == Granule::allBytes;
    Epoch written = isWhole ? granule.writes.front().getEpoch() : Epoch();
    if (isWhole && written.agent == checked.agent &&
        written.clock == checked.clock) {
      Granule::append(granule.reads,
                      {&site, epoch.clock, epoch.agent, Granule::allBytes});
      continue;
    }
    for (const Thread *reader : readers)
      trackShared(*reader, site, address, 16, AccessKind::Read, epoch);
    checked = written;
  }
}

const void *rt::loadShared(Thread &thread, const AccessSite &site,
                           uint64_t pointer, uint32_t active) {
  if (!active)
    return Block::zeros.data();
  return thread.block->accessShared(thread, site, pointer, site.bytes,
                                    site.alignment, AccessKind::Read);
}

void *rt::storeShared(Thread &thread, const AccessSite &site, uint64_t pointer,
                      uint32_t active) {
  if (!active)
    return thread.block->sink.data();
  return thread.block->accessShared(thread, site, pointer, site.bytes,
                                    site.alignment, AccessKind::Write);
}
