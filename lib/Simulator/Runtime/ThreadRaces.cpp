//===- ThreadRaces.cpp - Races within a program on global memory ----------===//

#include "ThreadRaces.h"

#include "GlobalMemory.h"
#include "Instructions.h"

#include "llvm/ADT/STLExtras.h"

using namespace tegula::sim;

ThreadRaces::History &ThreadRaces::getHistory(uint64_t granule) {
  auto [entry, isNew] = indices.try_emplace(granule, histories.size());
  return isNew ? histories.emplace_back() : histories[entry->second];
}

static void reportRace(Thread &thread, const Site &site, uint64_t pointer,
                       const Granule::Access &earlier) {
  reportAccess(thread, site, pointer, "race",
               std::string("race within a program: this ") + site.name,
               " is not ordered against " + thread.block->describe(earlier));
}

bool ThreadRaces::track(Thread &thread, const Site &site, uint64_t pointer,
                        uint32_t bytes, AccessKind kind, Epoch epoch) {
  uint64_t address = rt::getAddress(thread, pointer);
  bool isByThread = epoch.agent == thread.view.now.own.agent;
  // The language leaves open which element of one store wins an address. All
  // threads run the same stores, so their counts tell the iterations apart.
  auto isSameStore = [&](const Write &earlier) {
    if (kind != AccessKind::Write || earlier.site->stack != site.stack)
      return false;
    return isByThread
               ? earlier.tileStore == thread.tileStores
               : earlier.agent == epoch.agent && earlier.clock == epoch.clock;
  };

  for (uint64_t at = address, end = address + bytes; at < end;) {
    uint64_t base = at / 16 * 16, next = std::min(end, base + 16);
    auto mask = static_cast<uint16_t>(((1u << (next - at)) - 1) << at % 16);
    History &history = getHistory(at / 16);
    at = next;

    auto races = [&](const Granule::Access &earlier) {
      uint16_t both = earlier.bytes & mask;
      if (!both || thread.view.now.covers(earlier.getEpoch()))
        return false;
      reportRace(thread, site,
                 pointer + (base + llvm::countr_zero(both) - address), earlier);
      return true;
    };
    for (const Write &earlier : history.writes)
      if (!isSameStore(earlier) && races(earlier))
        return false;
    if ((writes(kind) && llvm::any_of(history.reads, races)) ||
        (kind != AccessKind::Atomic && llvm::any_of(history.atomics, races)))
      return false;

    Granule::Access access{&site, epoch.clock, epoch.agent, mask};
    if (kind != AccessKind::Write) {
      Granule::append(writes(kind) ? history.atomics : history.reads, access);
      continue;
    }
    // Whatever is ordered after this write is ordered after those before it.
    auto isReplaced = [&](Granule::Access &earlier) {
      return (earlier.bytes &= ~mask) == 0;
    };
    llvm::erase_if(history.reads, isReplaced);
    llvm::erase_if(history.atomics, isReplaced);
    llvm::erase_if(history.writes, [&](Write &earlier) {
      return (earlier.agent == epoch.agent || !isSameStore(earlier)) &&
             isReplaced(earlier);
    });
    history.writes.push_back({access, thread.tileStores});
  }
  return true;
}
