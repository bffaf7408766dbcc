//===- Block.cpp - Schedules the threads of one program -------------------===//

#include "Block.h"

#include "Cluster.h"
#include "Instructions.h"
#include "Launch.h"

#include "llvm/ADT/STLExtras.h"

#include <cstdarg>
#include <cstdio>

using namespace tegula::sim;

std::string tegula::sim::describeLine(const Site &site) {
  if (site.stack->empty())
    return "an unknown line";
  return site.stack->back().file + ":" +
         std::to_string(site.stack->back().line);
}

bool Block::reset(Launch &launch, uint64_t number) {
  const KernelInfo &info = launch.program.info;
  this->launch = &launch;
  this->number = number;
  programId = launch.getProgramId(number);
  checksCompiler = launch.checksCompiler;
  tracksOrder = checksCompiler || launch.races;
  wroteGlobal = abandoned = false;
  exited = turns = 0;
  barriers = {};
  mbarriers.clear();
  encodedMaps.clear();
  lessons = Lessons();
  races.clear();
  probes.clear();
  if (std::exchange(launchId, launch.id) != launch.id) {
    mappings.clear();
    // Lists that another kernel made long would stay scattered over the heap.
    granules.clear();
  }
  warpArrivals = {};
  warpgroupArrivals = {};
  ready.clear();
  spinning.clear();

  threads.clear();
  threads.resize(info.threads);
  for (auto [id, thread] : llvm::enumerate(threads)) {
    thread.block = this;
    thread.id = id;
    thread.view.atFence.own.agent = getAgent(AgentKind::Thread, id);
    thread.view.atFence.copies.agent = getAgent(AgentKind::CpAsync, id);
    thread.view.now = thread.view.atFence;
    thread.view.now.own.clock = 1;
    ready.push_back(&thread);
  }

  // The least agent of a kind is that of the block of rank 0.
  firstAsyncAgent = static_cast<Agent>(getAgent(AgentKind::TmaStore, 0) - rank);

  // As any float this is NaN, so stale bytes spoil whatever they reach.
  shared.assign(info.sharedBytes, '\xff');
  for (Granule &granule : granules) {
    granule.writes.clear();
    granule.reads.clear();
    granule.atomics.clear();
  }
  granules.resize(checksCompiler ? (info.sharedBytes + 15) / 16 : 0);
  return stacks.reset(info.threads, launch.program.frameBytes);
}

//===----------------------------------------------------------------------===//
// Scheduling
//===----------------------------------------------------------------------===//

/// How many threads run before the launch is asked whether to go on.
constexpr unsigned turnsPerPoll = 256;

// UBSan would look for a type tag before the JIT's code, in an unmapped page.
LLVM_NO_SANITIZE("function")
void Block::start(void *argument) {
  Thread &thread = *static_cast<Thread *>(argument);
  const Launch &launch = *thread.block->launch;
  launch.program.entry(&thread, launch.arguments.data());
  thread.waiting = Waiting::Exited;
  thread.fiber.switchTo(thread.block->scheduler);
}

Fiber &Block::takeNext() {
  running = ready.front();
  ready.pop_front();
  if (!ready.empty())
    ready.front()->fiber.prefetch();
  if (!running->fiber.isStarted())
    running->fiber.start(stacks, start, running);
  return running->fiber;
}

bool Block::run() {
  ready.insert(ready.end(), spinning.begin(), spinning.end());
  spinning.clear();
  Launch::Time start = Launch::Clock::now();
  while (!ready.empty() || probes.deliver(*this)) {
    scheduler.switchTo(takeNext());
    Thread &last = *std::exchange(running, nullptr);
    if (abandoned)
      return false;
    if (last.waiting == Waiting::Exited) {
      last.fiber.finish(stacks);
      ++exited;
      cluster->noteExit(last);
    }
    if (++turns >= turnsPerPoll) {
      turns = 0;
      if (!launch->poll(start))
        return false;
    }
  }
  return true;
}

void Block::wait(Waiting reason, const Site &site) {
  running->waiting = reason;
  running->site = &site;
  // Going straight to the next thread halves the number of switches.
  Fiber &own = running->fiber;
  own.switchTo(ready.empty() || ++turns >= turnsPerPoll ? scheduler
                                                        : takeNext());
}

void Block::wake(Thread &thread) {
  thread.waiting = Waiting::No;
  if (&thread != running)
    ready.push_back(&thread);
}

void Block::yield() {
  turns = turnsPerPoll;
  // A thread that spins on this one's work must get a turn too.
  ready.insert(ready.end(), spinning.begin(), spinning.end());
  spinning.clear();
  ready.push_back(running);
  running->fiber.switchTo(scheduler);
}

void Block::spin(const Site &site) {
  running->ticks = 0;
  spinning.push_back(running);
  wait(Waiting::No, site);
}

void rt::tick(Thread &thread) {
  if (++thread.ticks % 4096 == 0)
    thread.block->yield();
}

uint64_t rt::readSpecial(Thread &thread, Special which) {
  const Block &block = *thread.block;
  auto index = static_cast<unsigned>(which);
  switch (which) {
  case Special::ProgramX:
  case Special::ProgramY:
  case Special::ProgramZ:
    if (uint32_t width = block.launch->grid[0];
        block.launch->program.info.takesGrid)
      return index == 0   ? block.number % width
             : index == 1 ? block.number / width
                          : 0;
    return block.programId[index];
  case Special::GridX:
  case Special::GridY:
  case Special::GridZ:
    return block.launch->grid[index - static_cast<unsigned>(Special::GridX)];
  case Special::ThreadId:
    return thread.id;
  case Special::LaneId:
    return thread.getLane();
  case Special::ThreadCount:
    return block.threads.size();
  case Special::ClusterRank:
    return block.rank;
  case Special::ClusterSize:
    return block.clusterSize;
  case Special::Timer:
    break;
  }
  return std::chrono::nanoseconds(Launch::Clock::now().time_since_epoch())
      .count();
}

//===----------------------------------------------------------------------===//
// Collective instructions
//===----------------------------------------------------------------------===//

void Block::checkArrivals(const Thread &last, llvm::ArrayRef<Thread> group,
                          uint32_t mask) {
  for (const Thread &thread : group) {
    if (!(mask >> thread.getLane() & 1) || thread.site == last.site)
      continue;
    report(last, *last.site,
           {"divergent-barrier",
            "thread " + std::to_string(thread.id) + " must execute this " +
                last.site->name + " too, but is at the " + thread.site->name +
                " at " + describeLine(*thread.site)});
    abandon();
  }
}

void Block::release(llvm::MutableArrayRef<Thread> group, uint32_t mask) {
  // The group goes on ahead of all others, while its stacks are in the cache.
  for (Thread &thread : llvm::reverse(group)) {
    if (!(mask >> thread.getLane() & 1))
      continue;
    thread.waiting = Waiting::No;
    if (&thread != running)
      ready.push_front(&thread);
  }
}

bool Block::gatherWarp(Thread &thread, const Site &site, uint32_t mask) {
  uint32_t lane = 1u << thread.getLane();
  if (!(mask & lane))
    fail(thread, site, "divergent-barrier",
         "a lane executes a %s whose mask, 0x%08x, leaves it out", site.name,
         mask);
  uint32_t &arrivals = warpArrivals[thread.id / warpSize];
  arrivals |= lane;
  if ((arrivals & mask) != mask) {
    wait(Waiting::Warp, site);
    return false;
  }
  arrivals &= ~mask;
  thread.site = &site;
  checkArrivals(thread, {thread.getWarp(), warpSize}, mask);
  return true;
}

void Block::releaseWarp(Thread &thread, uint32_t mask) {
  release({thread.getWarp(), warpSize}, mask);
}

bool Block::gatherWarpgroup(Thread &thread, const Site &site) {
  unsigned &arrivals = warpgroupArrivals[thread.id / warpgroupSize];
  if (++arrivals < warpgroupSize) {
    wait(Waiting::Warpgroup, site);
    return false;
  }
  arrivals = 0;
  thread.site = &site;
  checkArrivals(thread, {&thread - thread.id % warpgroupSize, warpgroupSize},
                ~0u);
  return true;
}

void Block::releaseWarpgroup(Thread &thread) {
  release({&thread - thread.id % warpgroupSize, warpgroupSize}, ~0u);
}

//===----------------------------------------------------------------------===//
// Faults
//===----------------------------------------------------------------------===//

Fault Block::locate(const Thread &thread, const Site &site, Fault fault) const {
  fault.message += " (program " +
                   launch->describeProgram(thread.block->number) + ", thread " +
                   std::to_string(thread.id) + ")";
  fault.stack = *site.stack;
  fault.programId = thread.block->programId;
  return fault;
}

void Block::report(const Thread &thread, const Site &site, Fault fault) const {
  launch->stop({RunResult::Faulted, locate(thread, site, std::move(fault))});
}

void Block::fail(const Thread &thread, const Site &site, const char *kind,
                 const char *format, ...) {
  std::array<char, 1024> message;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message.data(), message.size(), format, arguments);
  va_end(arguments);
  report(thread, site, {kind, message.data()});
  abandon();
}

void Block::abandon() {
  // The fault may be that of a thread of another block.
  Block &culprit = *cluster->running;
  culprit.abandoned = true;
  culprit.running->fiber.switchTo(culprit.scheduler);
  __builtin_unreachable();
}

void Block::reportSpin() {
  const Thread &thread = *spinning.front();
  std::array<char, 32> limit;
  snprintf(limit.data(), limit.size(), "%g", launch->spinLimit.count());
  report(thread, *thread.site,
         {"spin", std::string("a loop has repeated this ") + thread.site->name +
                      " for " + limit.data() +
                      " s, in which no running program changed memory; "
                      "TEGULA_SPIN_LIMIT sets that time"});
}

void Block::reportDeadlock() const {
  auto find = [&](Waiting reason) -> const Thread * {
    auto found = llvm::find_if(threads, [&](const Thread &thread) {
      return thread.waiting == reason;
    });
    return found == threads.end() ? nullptr : &*found;
  };
  // A thread at an mbarrier holds up its warp, and a warp its block.
  const Thread *culprit = nullptr;
  for (Waiting reason : {Waiting::MBarrier, Waiting::Warp, Waiting::Warpgroup,
                         Waiting::Barrier, Waiting::Cluster})
    culprit = culprit ? culprit : find(reason);

  std::string message = std::string("this ") + culprit->site->name +
                        " can never complete, because no thread can go on";
  for (size_t first = 0, last = 0; first < threads.size(); first = ++last) {
    auto getSite = [&](size_t id) {
      return threads[id].waiting == Waiting::Exited ? nullptr
                                                    : threads[id].site;
    };
    const Site *site = getSite(first);
    while (last + 1 < threads.size() && getSite(last + 1) == site)
      ++last;
    message += (first == 0 ? ": threads " : "; ") + std::to_string(first) +
               "-" + std::to_string(last);
    message += site ? std::string(" wait at the ") + site->name + " at " +
                          describeLine(*site)
                    : " have exited";
    if (message.size() > 1000)
      break;
  }
  bool diverged = culprit->waiting != Waiting::MBarrier &&
                  culprit->waiting != Waiting::Cluster &&
                  (culprit->waiting != Waiting::Barrier || exited > 0);
  report(*culprit, *culprit->site,
         {diverged ? "divergent-barrier" : "deadlock", message});
}

/// The hardware gives a finished block's shared memory to the next at once.
bool Block::checkExit() const {
  if (!checksCompiler)
    return true;
  auto reportRunning = [&](const Thread &thread, const Site &site) {
    report(thread, site,
           {"missing-wait", std::string("the program ends while this ") +
                                site.name + " may still use shared memory"});
    return false;
  };
  for (const Thread &thread : threads)
    if (thread.bulkStores.finished < thread.bulkStores.issued)
      return reportRunning(thread, *thread.lastBulkStore);
  for (const MBarrier &barrier : mbarriers)
    if (barrier.awaitedPhase < barrier.signalledPhase)
      return reportRunning(threads.front(), *barrier.lastSignal);
  return true;
}
