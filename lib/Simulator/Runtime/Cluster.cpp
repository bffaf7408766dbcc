//===- Cluster.cpp - Blocks that can reach each other's memory ------------===//

#include "Cluster.h"

#include "Instructions.h"
#include "Launch.h"

#include "llvm/ADT/STLExtras.h"

#include <cstring>

using namespace tegula::sim;

bool Cluster::reset(Launch &launch, uint64_t number) {
  blocks.resize(launch.clusterSize);
  endedPhases = 0;
  liveThreads = pendingArrivals = blocks.size() * launch.program.info.threads;
  waiters.clear();
  arrivals.emplace();
  published = nullptr;
  for (auto [rank, block] : llvm::enumerate(blocks)) {
    block.cluster = this;
    block.rank = rank;
    block.clusterSize = getSize();
    if (!block.reset(launch, number * getSize() + rank))
      return false;
  }
  return true;
}

Cluster::Status Cluster::run() {
  // A block that waits may be woken by one that has its turn later.
  do {
    for (Block &block : blocks)
      if (running = &block; !block.run())
        return Status::Stopped;
  } while (llvm::any_of(blocks, std::mem_fn(&Block::canRun)));

  if (llvm::any_of(blocks, std::mem_fn(&Block::isSpinning)))
    return Status::Spinning;
  auto stuck = llvm::find_if_not(blocks, std::mem_fn(&Block::hasEnded));
  if (stuck != blocks.end())
    stuck->reportDeadlock();
  else if (llvm::all_of(blocks, std::mem_fn(&Block::checkExit)))
    return Status::Finished;
  return Status::Stopped;
}

void Cluster::reportSpin() {
  llvm::find_if(blocks, std::mem_fn(&Block::isSpinning))->reportSpin();
}

Block &Cluster::getBlock(const Thread &thread, const Site &site,
                         uint32_t rank) {
  if (rank >= getSize())
    thread.block->fail(thread, site, "illegal-instruction",
                       "this %s names block %u of a cluster that has %u",
                       site.name, rank, getSize());
  return blocks[rank];
}

//===----------------------------------------------------------------------===//
// The cluster's barrier
//===----------------------------------------------------------------------===//

void Cluster::countArrival() {
  if (--pendingArrivals != 0)
    return;
  ++endedPhases;
  pendingArrivals = liveThreads;
  published = arrivals->publish();
  for (Thread *waiter : waiters)
    waiter->block->wake(*waiter);
  waiters.clear();
}

void Cluster::arrive(Thread &thread, const Site &site, bool isRelaxed) {
  if (thread.clusterPhase > endedPhases)
    thread.block->fail(thread, site, "illegal-instruction",
                       "a thread arrives twice in one phase of the cluster's "
                       "barrier");
  thread.clusterPhase = endedPhases + 1;
  if (isRelaxed)
    arrivals->add(thread.initialized);
  else
    arrivals->add(thread.view);
  countArrival();
}

void Cluster::wait(Thread &thread, const Site &site) {
  // A thread that has not arrived waits for itself.
  uint32_t phase = std::exchange(thread.awaitedClusterPhase,
                                 thread.clusterPhase) == thread.clusterPhase
                       ? endedPhases + 1
                       : thread.clusterPhase;
  while (endedPhases < phase) {
    waiters.push_back(&thread);
    thread.block->wait(Waiting::Cluster, site);
  }
  if (thread.block->tracksOrder)
    thread.block->lessons.teach(
        thread.view,
        {blocks.front().getAgent(Block::AgentKind::ClusterBarrier, 0),
         endedPhases},
        published.get());
}

void Cluster::noteExit(const Thread &thread) {
  if (--liveThreads != 0 && thread.clusterPhase <= endedPhases)
    countArrival();
}

void rt::fenceMBarrierInit(Thread &thread) {
  thread.initialized = thread.view.now.own;
  ++thread.view.now.own.clock;
}

void rt::clusterArrive(Thread &thread, const Site &site, uint32_t isRelaxed) {
  thread.block->cluster->arrive(thread, site, isRelaxed);
}

void rt::clusterWait(Thread &thread, const Site &site) {
  thread.block->cluster->wait(thread, site);
}

//===----------------------------------------------------------------------===//
// Accesses to another block
//===----------------------------------------------------------------------===//

void rt::remoteArrive(Thread &thread, const Site &site, uint32_t address,
                      uint32_t rank, uint32_t expectedBytes) {
  Block &target = thread.block->cluster->getBlock(thread, site, rank);
  MBarrier &barrier = target.getMBarrier(thread, site, address);
  barrier.requireWait(site);
  if (target.tracksOrder)
    barrier.arrivals.add(thread.view);
  target.advance(thread, site, barrier, 1, expectedBytes);
}

void rt::remoteStore(Thread &thread, const Site &site, uint32_t address,
                     uint32_t word, uint32_t rank, uint32_t signal) {
  constexpr uint32_t bytes = sizeof(word);
  Block &target = thread.block->cluster->getBlock(thread, site, rank);
  MBarrier &barrier = target.getMBarrier(thread, site, signal);
  Epoch landing = barrier.requireWait(site);
  char *memory = target.getShared(thread, site, address, bytes, bytes);
  if (target.checksCompiler)
    target.trackShared(thread, site, address, bytes, AccessKind::Write,
                       landing);
  memcpy(memory, &word, bytes);
  if (target.tracksOrder)
    barrier.arrivals.add(thread.view);
  target.advance(thread, site, barrier, 0, -int64_t{bytes});
}
