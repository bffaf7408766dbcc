//===- Block.h - One program and its threads --------------------*- C++ -*-===//
//
// Each CUDA thread is a fiber, which runs until it must wait for another. The
// last thread to reach a collective instruction executes it for all. A block
// stays on one host thread, so nothing here needs a lock.
//
// A fault abandons the fibers without unwinding them. Code that runs on one
// must therefore own no memory while it waits or fails.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_SIMULATOR_RUNTIME_BLOCK_H
#define TEGULA_SIMULATOR_RUNTIME_BLOCK_H

#include "Fiber.h"
#include "Probes.h"
#include "ThreadRaces.h"

#include "llvm/ADT/ArrayRef.h"

#include <deque>

namespace tegula::sim {

class Block;
class Cluster;
class Launch;

/// Asynchronous operations, numbered from 1, and their commit groups.
struct AsyncGroups {
  uint32_t issued = 0, committed = 0, finished = 0;
  /// The last operation of each group that may be unfinished, oldest first.
  llvm::SmallVector<uint32_t, 4> groups;

  void commit() { groups.push_back(committed = issued); }
  void wait(size_t pending) {
    if (groups.size() <= pending)
      return;
    uint32_t *firstPending = groups.end() - pending;
    finished = firstPending[-1];
    groups.erase(groups.begin(), firstPending);
  }
};

enum class Waiting : uint8_t {
  No,
  Warp,
  Warpgroup,
  Barrier,
  MBarrier,
  Cluster,
  Exited
};

struct Thread {
  Block *block = nullptr;
  unsigned id = 0;
  Fiber fiber;
  Waiting waiting = Waiting::No;
  /// The instruction at which the thread last waited.
  const Site *site = nullptr;

  /// What the thread brings to a collective instruction, and takes from it.
  std::array<uint64_t, 3> operands = {};
  uint32_t *registers = nullptr;
  uint32_t result = 0;

  Viewpoint view;
  AsyncGroups copies, wgmmas;
  /// A TMA store ends twice: when it has read shared memory, and when it has
  /// written global memory.
  AsyncGroups bulkStores, bulkWrites;
  const Site *lastBulkStore = nullptr;

  /// The phases of the cluster's barrier that it last arrived at and waited
  /// for.
  uint32_t clusterPhase = 0, awaitedClusterPhase = 0;
  /// The thread's own epoch at its latest fence.mbarrier_init.
  Epoch initialized = {};

  uint32_t ticks = 0, tileStores = 0;
  /// For telling when the thread spins on memory.
  uint32_t polls = 0, repeatedLoads = 0;
  uint64_t rememberedPoll = 0, lastLoad = 0;

  unsigned getLane() const { return id % warpSize; }
  Thread *getWarp() { return this - getLane(); }
};

struct NamedBarrier {
  unsigned expected = 0;
  unsigned arrived = 0;
  /// The first threads of the warps that wait.
  llvm::SmallVector<Thread *, 8> warps;
};

struct MBarrier {
  uint32_t address = 0;
  uint32_t count = 0, pendingArrivals = 0, parity = 0;
  int64_t pendingBytes = 0;
  std::vector<Thread *> waiters;

  /// The barrier's agent, and how many phases have ended.
  Epoch ended = {};
  Release arrivals;
  KnowledgeRef published;
  /// The latest phase that a TMA load or another block has signalled, and the
  /// latest that a thread waited for.
  uint32_t signalledPhase = 0, awaitedPhase = 0;
  const Site *lastSignal = nullptr;

  /// Notes that the block must not end before it has waited for the current
  /// phase, and returns the epoch of that phase's end.
  Epoch requireWait(const Site &site) {
    lastSignal = &site;
    signalledPhase = ended.clock + 1;
    return {ended.agent, signalledPhase};
  }
};

/// A tensor map that a thread of the block has encoded.
struct EncodedMap {
  const TensorMapInfo *info = nullptr;
  TensorMapValues values;
  unsigned owner = 0;
};

class Block {
public:
  /// Prepares to run the program with this number; a block can be reused.
  /// Returns false if there is no memory for the stacks.
  bool reset(Launch &launch, uint64_t number);
  /// Runs threads for as long as any can run. Returns whether the launch goes
  /// on.
  bool run();
  bool canRun() const { return !ready.empty(); }
  bool isSpinning() const { return !spinning.empty(); }
  bool hasEnded() const { return exited == threads.size(); }
  /// Reports what may still use shared memory after the end, and returns false.
  bool checkExit() const;
  void reportDeadlock() const;
  /// Reports that the block has been spinning for too long.
  void reportSpin();

  /// Suspends the running thread until something wakes it.
  void wait(Waiting reason, const Site &site);
  void wake(Thread &thread);
  /// Lets the other threads of the block run.
  void yield();
  /// Lets other blocks run before the running thread tries again.
  void spin(const Site &site);

  /// Waits for the lanes of `mask`. Returns true in the last one, which must
  /// then release the others.
  bool gatherWarp(Thread &thread, const Site &site, uint32_t mask = ~0u);
  void releaseWarp(Thread &thread, uint32_t mask = ~0u);
  bool gatherWarpgroup(Thread &thread, const Site &site);
  void releaseWarpgroup(Thread &thread);

  /// Ends the launch with a fault of `thread`. The format is printf's.
  [[noreturn, gnu::format(printf, 5, 6)]] void fail(const Thread &thread,
                                                    const Site &site,
                                                    const char *kind,
                                                    const char *format, ...);
  /// Ends the launch with a fault that has been reported.
  [[noreturn]] void abandon();
  void report(const Thread &thread, const Site &site, Fault fault) const;
  /// Adds the program, the thread and the line to `fault`.
  Fault locate(const Thread &thread, const Site &site, Fault fault) const;

  /// Checks bounds and alignment.
  char *getShared(const Thread &thread, const Site &site, uint32_t address,
                  uint32_t bytes, uint32_t alignment) {
    uint32_t offset = address - sharedBase;
    if (uint64_t(offset) + bytes > shared.size() || address & (alignment - 1))
      failSharedAddress(thread, site, address, bytes, alignment);
    return shared.data() + offset;
  }
  /// Checks an access that `thread` makes or starts, and records it under
  /// `epoch`. Only for when the compiler's checks are on.
  void trackShared(const Thread &thread, const Site &site, uint32_t address,
                   uint32_t bytes, AccessKind kind, Epoch epoch);
  /// The same for the chunks of 16 bytes that a wgmma reads. `readers` are one
  /// lane of each warp that must be able to see them.
  void trackOperand(llvm::ArrayRef<const Thread *> readers, const Site &site,
                    llvm::ArrayRef<uint32_t> chunks, Epoch epoch);
  /// Hides the cache misses of a `trackShared` that comes soon.
  void prefetchShared(uint32_t address) const {
    if (size_t index = (address - sharedBase) / 16; index < granules.size()) {
      __builtin_prefetch(&granules[index].writes);
      __builtin_prefetch(&granules[index].atomics);
    }
  }
  /// The second step of that, for a read that many others have made too.
  void prefetchReads(uint32_t address) const {
    if (size_t index = (address - sharedBase) / 16; index < granules.size())
      __builtin_prefetch(granules[index].reads.end());
  }
  /// `getShared` and `trackShared`, for an aligned access by the thread itself.
  char *accessShared(const Thread &thread, const Site &site, uint32_t address,
                     uint32_t bytes, uint32_t alignment, AccessKind kind) {
    char *memory = getShared(thread, site, address, bytes, alignment);
    if (checksCompiler)
      trackShared(thread, site, address, bytes, kind, thread.view.now.own);
    return memory;
  }

  MBarrier &getMBarrier(const Thread &thread, const Site &site,
                        uint32_t address);
  /// Counts arrivals and bytes, which may end the barrier's phase.
  void advance(const Thread &thread, const Site &site, MBarrier &barrier,
               uint32_t arrivals, int64_t bytes);

  /// Agents are numbered by kind, then by thread, warpgroup or mbarrier, and
  /// last by the block's rank.
  enum class AgentKind {
    Thread,
    CpAsync,
    TmaStore,
    TmaWrite,
    Wgmma,
    ClusterBarrier,
    TmaLoad
  };
  Agent getAgent(AgentKind kind, unsigned index) const;
  std::pair<AgentKind, unsigned> identify(Agent agent) const;
  const Block &getOwner(Agent agent) const;
  /// Such as "the load of thread 3 at k.py:9".
  std::string describe(const Granule::Access &access) const;

  Launch *launch = nullptr;
  Cluster *cluster = nullptr;
  unsigned rank = 0, clusterSize = 1;
  uint64_t number = 0;
  std::array<uint32_t, 3> programId = {};
  bool checksCompiler = false;
  /// Whether any check needs to know which accesses the barriers order.
  bool tracksOrder = false;
  /// Whether global memory has changed since the launch last looked.
  bool wroteGlobal = false;

  std::vector<Thread> threads;
  std::array<NamedBarrier, 16> barriers;
  std::deque<MBarrier> mbarriers;
  /// By their numbers, less the count of the launch's own.
  std::vector<EncodedMap> encodedMaps;
  Lessons lessons;
  ThreadRaces races;
  Probes probes;
  /// The mapped ranges in which pointers of unknown origin have lain.
  struct Mapping {
    uint64_t begin = 0, end = 0;
    bool writable = false;
  };
  std::vector<Mapping> mappings;
  /// Where the loads and stores of inactive threads go.
  static constexpr std::array<char, 16> zeros = {};
  std::array<char, 16> sink = {};

private:
  static void start(void *thread);
  /// Makes the first ready thread the running one, and returns its fiber.
  Fiber &takeNext();
  void release(llvm::MutableArrayRef<Thread> group, uint32_t mask);
  void checkArrivals(const Thread &last, llvm::ArrayRef<Thread> group,
                     uint32_t mask);
  /// `base` is the address of the granule in which `access` lies.
  void trackGranule(const Thread &thread, uint32_t base, AccessKind kind,
                    Granule::Access access);
  [[noreturn, gnu::cold]] void failConflict(const Thread &thread,
                                            const Site &site, uint32_t address,
                                            const Granule::Access &earlier);
  void reportRace(const Thread &thread, const Site &site, uint32_t address,
                  const Granule::Access &earlier) const;
  void reportUnfenced(const Thread &thread, const Site &site, uint32_t address,
                      const Granule::Access &write) const;
  [[noreturn]] void failSharedAddress(const Thread &thread, const Site &site,
                                      uint32_t address, uint32_t bytes,
                                      uint32_t alignment);

  uint64_t launchId = 0;
  StackPool stacks;
  /// Where `run` waits while threads run.
  Fiber scheduler;
  Thread *running = nullptr;
  std::deque<Thread *> ready;
  std::vector<Thread *> spinning;
  size_t exited = 0;
  unsigned turns = 0;
  bool abandoned = false;

  /// A bit for each lane that waits in a warp, and a count for each warpgroup.
  std::array<uint32_t, maxThreads / warpSize> warpArrivals = {};
  std::array<unsigned, maxThreads / warpgroupSize> warpgroupArrivals = {};

  std::vector<char> shared;
  std::vector<Granule> granules;
  /// This agent and all later ones reach memory through the async proxy.
  Agent firstAsyncAgent = 0;
};

/// "file:line" of the innermost call.
std::string describeLine(const Site &site);

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_RUNTIME_BLOCK_H
