//===- Cluster.h - Blocks that can reach each other's memory ----*- C++ -*-===//
//
// Every block belongs to a cluster, which in most launches holds no other. The
// blocks of a cluster take turns on one host thread, and number their agents
// (Ordering.h) alike, so that accesses from one to another are checked like
// any.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_SIMULATOR_RUNTIME_CLUSTER_H
#define TEGULA_SIMULATOR_RUNTIME_CLUSTER_H

#include "Block.h"

namespace tegula::sim {

class Cluster {
public:
  /// `Spinning` means that only another cluster can let this one go on.
  enum class Status : uint8_t { Finished, Spinning, Stopped };

  /// Prepares to run the cluster with this number; it can be reused. Returns
  /// false if there is no memory for the stacks.
  bool reset(Launch &launch, uint64_t number);
  /// Runs threads for as long as any can run.
  Status run();
  /// Reports that the cluster has been spinning for too long.
  void reportSpin();

  unsigned getSize() const { return blocks.size(); }
  /// Checks a rank that `thread` names.
  Block &getBlock(const Thread &thread, const Site &site, uint32_t rank);

  /// The two halves of barrier.cluster. A relaxed arrival releases only what a
  /// fence.mbarrier_init has covered.
  void arrive(Thread &thread, const Site &site, bool isRelaxed);
  void wait(Thread &thread, const Site &site);
  /// The barrier does not wait for threads that have exited.
  void noteExit(const Thread &thread);

  /// By rank. A deque, since threads point to their block.
  std::deque<Block> blocks;
  /// The block whose turn it is.
  Block *running = nullptr;

private:
  void countArrival();

  uint32_t endedPhases = 0;
  size_t liveThreads = 0, pendingArrivals = 0;
  std::vector<Thread *> waiters;
  std::optional<Release> arrivals;
  KnowledgeRef published;
};

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_RUNTIME_CLUSTER_H
