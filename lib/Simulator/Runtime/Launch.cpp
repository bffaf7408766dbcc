//===- Launch.cpp - Schedules the clusters of a grid ----------------------===//
//
// Each host thread runs one cluster at a time, to its end. Only when all of its
// clusters spin, and none finishes anywhere, does it start another beside them,
// up to about as many as a GPU holds.
//
//===----------------------------------------------------------------------===//

#include "Launch.h"

#include "Cluster.h"
#include "ProgramRaces.h"
#include "tegula/Support/Fork.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ThreadPool.h"

#include <cfenv>
#include <cstring>
#include <unistd.h>

using namespace tegula;
using namespace tegula::sim;
using namespace std::chrono_literals;

/// An H100 runs at least one block on each of its 132 multiprocessors.
constexpr uint64_t minResidentBlocks = 132;
constexpr uint64_t maxResidentThreads = 1 << 16;

static std::atomic<uint64_t> launchCount = 0;

/// Keeps its stacks and buffers for this host thread's next cluster.
static thread_local std::unique_ptr<Cluster> spareCluster;

/// A kernel that takes its grid gets a block for each program, so that reports
/// name the right one. The checks on the compiler must see a block run several,
/// and blocks share one.
static std::array<uint32_t, 3> getBlocks(const KernelInfo &info,
                                         std::array<uint32_t, 3> programs) {
  constexpr uint32_t programsPerBlock = 3;
  if (!info.takesGrid)
    return programs;
  uint32_t count = programs[0] * programs[1] * programs[2];
  if (llvm::StringRef(getenv("TEGULA_CHECK")).contains("compiler"))
    count = std::min<uint64_t>(
        uint64_t{count} * info.programParts,
        llvm::alignTo(llvm::divideCeil(count, programsPerBlock),
                      std::max(info.clusterSize, info.programParts)));
  return {count,
          info.countBlockRows(uint64_t{programs[0]} * programs[1] * programs[2],
                              count),
          1};
}

Launch::Launch(const Program &program, std::array<uint32_t, 3> programs,
               const RunOptions &options)
    : id(++launchCount), program(program), programs(programs),
      grid(getBlocks(program.info, programs)),
      clusterSize(program.info.getClusterSize(grid.data())), options(options),
      clusterCount(uint64_t(grid[0]) * grid[1] * grid[2] / clusterSize) {}

Launch::~Launch() = default;

std::array<uint32_t, 3> Launch::getProgramId(uint64_t number) const {
  return {uint32_t(number % programs[0]),
          uint32_t(number / programs[0] % programs[1]),
          uint32_t(number / programs[0] / programs[1])};
}

std::string Launch::describeProgram(uint64_t number) const {
  auto [x, y, z] = getProgramId(number);
  return "(" + std::to_string(x) + ", " + std::to_string(y) + ", " +
         std::to_string(z) + ")";
}

void Launch::stop(RunResult result) {
  std::lock_guard lock(mutex);
  if (!stopped.exchange(true))
    this->result = std::move(result);
}

bool Launch::isFirstWarning(const Site &site) {
  std::lock_guard lock(mutex);
  return warned.insert(site.stack).second;
}

void Launch::warn(Fault warning) {
  std::lock_guard lock(mutex);
  warnings.push_back(std::move(warning));
}

bool Launch::handOver(const Probe &probe) {
  Time start = Clock::now();
  // The other blocks of a cluster still have their turn after a stop.
  if (!stopped && options.probe && !options.probe(probe))
    stop({RunResult::Interrupted});
  // The time that someone spends in a debugger is no spinning.
  return poll(start);
}

void Launch::refuse(std::string reason) {
  stop({RunResult::Refused, {"", std::move(reason)}});
}

void Launch::readEnvironment() {
  bool checksRaces = options.checkGlobalRaces;
  for (llvm::StringRef check : llvm::split(getenv("TEGULA_CHECK"), ',')) {
    check = check.trim();
    if (check == "races")
      checksRaces = true;
    else if (check == "compiler")
      checksCompiler = true;
    else if (!check.empty() && check != "nan") // Python makes that of probes.
      refuse("TEGULA_CHECK names '" + check.str() +
             "', but the checks are 'nan', 'races' and 'compiler'");
  }
  if (checksRaces)
    races = std::make_unique<ProgramRaces>();

  llvm::StringRef limit = getenv("TEGULA_SPIN_LIMIT");
  double seconds = spinLimit.count();
  if (!limit.empty() && (limit.getAsDouble(seconds) || !(seconds > 0)))
    refuse("TEGULA_SPIN_LIMIT must be a positive number of seconds");
  spinLimit = std::chrono::duration<double>(seconds);
}

void Launch::bind(void *const *values) {
  const KernelInfo &info = program.info;
  arguments.resize(info.getFirstTensorMap() + info.tensorMaps.size());
  if (info.takesGrid)
    llvm::copy(programs, &arguments[info.parameters.size()]);
  bounds.resize(info.parameters.size());
  llvm::SmallVector<void *, 32> marked;
  for (auto [index, parameter] : llvm::enumerate(info.parameters)) {
    uint64_t &argument = arguments[index];
    memcpy(&argument, values[index], getSizeInBytes(parameter.type));
    marked.push_back(&argument);
    if (parameter.type != ParameterType::Pointer)
      continue;
    Storage storage = options.storages ? options.storages[index] : Storage();
    if (!storage.begin && argument != 0)
      continue;
    // Nothing may be reached through a null pointer.
    bounds[index] = {reinterpret_cast<uint64_t>(storage.begin),
                     storage.begin ? storage.size : 0};
    argument = origin::mark(argument, index);
  }
  for (const TensorMapInfo &map : info.tensorMaps) {
    if (auto error = findTensorMapError(map, info.evaluate(map, values)))
      refuse(*error);
    tensorMaps.push_back(info.evaluate(map, marked.data()));
  }
}

void Launch::findChangingStorages() {
  mayChange.resize(bounds.size());
  for (auto [parameter, written] : llvm::zip(program.info.parameters, bounds)) {
    if (!parameter.written)
      continue;
    for (auto [index, other] : llvm::enumerate(bounds))
      if (!written.begin || (other.begin < written.begin + written.size &&
                             written.begin < other.begin + other.size))
        mayChange[index] = true;
  }
}

RunResult Launch::run(void *const *values) {
  if (clusterCount == 0)
    return {};
  readEnvironment();
  bind(values);
  findChangingStorages();
  lastProgress = lastAsked = begin = Clock::now();
  work();

  std::unique_lock lock(mutex);
  closed = true;
  while (!helpersLeft.wait_for(lock, 10ms, [&] { return helpers == 0; })) {
    lock.unlock();
    poll(Clock::now());
    lock.lock();
  }
  result.warnings = std::move(warnings);
  return std::move(result);
}

bool Launch::poll(Time start) {
  Time now = Clock::now();
  // A block that keeps its host thread this long is not merely spinning.
  if (now - start > 50ms)
    lastProgress = now;
  if (std::this_thread::get_id() == caller && !stopped) {
    // Most launches in a test suite end sooner than a thread wakes.
    if (now - begin > 300us && !std::exchange(calledHelpers, true))
      callHelpers();
    if (now - lastAsked > 20ms && options.shouldStop) {
      lastAsked = now;
      if (options.shouldStop())
        stop({RunResult::Interrupted});
    }
  }
  return !stopped;
}

static llvm::ThreadPoolInterface &getThreadPool() {
  // Never destroyed: after a fork its threads are gone, and cannot be joined.
  static ForkSafeMutex mutex;
  static llvm::ThreadPoolInterface *pool = nullptr;
  static pid_t owner = 0;
  std::lock_guard lock(mutex);
  if (std::exchange(owner, getpid()) != getpid())
    pool = new llvm::DefaultThreadPool();
  return *pool;
}

void Launch::callHelpers() {
  // The record of global accesses is not thread-safe, and probes come in order.
  if (races || options.probe || nextCluster >= clusterCount)
    return;
  llvm::ThreadPoolInterface &pool = getThreadPool();
  uint64_t count =
      std::min<uint64_t>(pool.getMaxConcurrency(), clusterCount) - 1;
  while (count-- > 0)
    pool.async([launch = shared_from_this()] { launch->help(); });
}

void Launch::help() {
  {
    std::lock_guard lock(mutex);
    if (closed)
      return;
    ++helpers;
  }
  work();
  std::lock_guard lock(mutex);
  if (--helpers == 0)
    helpersLeft.notify_one();
}

/// Starts the next cluster of the grid, if there is one and it has room.
bool Launch::admit(std::vector<std::unique_ptr<Cluster>> &clusters) {
  uint64_t room =
      std::max(minResidentBlocks, maxResidentThreads / program.info.threads) /
      clusterSize;
  if (program.info.cooperative)
    room = clusterCount;
  uint64_t finished = finishedClusters, number = nextCluster;
  do {
    if (number >= clusterCount ||
        (!clusters.empty() && number - finished >= room))
      return false;
  } while (!nextCluster.compare_exchange_weak(number, number + 1));

  clusters.push_back(spareCluster ? std::move(spareCluster)
                                  : std::make_unique<Cluster>());
  if (!clusters.back()->reset(*this, number))
    refuse("there is no memory for the stacks of the simulated threads");
  lastProgress = Clock::now();
  return true;
}

/// Gives each cluster a turn. Returns whether one finished, here or elsewhere.
bool Launch::runOnce(std::vector<std::unique_ptr<Cluster>> &clusters) {
  uint64_t finishedBefore = finishedClusters;
  for (std::unique_ptr<Cluster> &cluster : clusters) {
    if (stopped)
      break;
    bool finished = cluster->run() == Cluster::Status::Finished;
    for (Block &block : cluster->blocks) {
      if (std::exchange(block.wroteGlobal, false) || finished)
        lastProgress = Clock::now();
      if (finished && races)
        races->forget(block);
    }
    if (!finished)
      continue;
    spareCluster = std::move(cluster);
    ++finishedClusters;
  }
  llvm::erase(clusters, nullptr);
  return finishedClusters != finishedBefore;
}

void Launch::work() {
  // The host may have been told to flush subnormals.
  std::fenv_t environment;
  std::fegetenv(&environment);
  std::fesetenv(FE_DFL_ENV);

  std::vector<std::unique_ptr<Cluster>> clusters;
  while (poll(Clock::now()) && (!clusters.empty() || admit(clusters))) {
    if (runOnce(clusters))
      continue;
    // A lock that another host thread holds is soon free.
    std::this_thread::sleep_for(50us);
    if (runOnce(clusters) || stopped || admit(clusters))
      continue;
    if (Clock::now() - lastProgress.load() > spinLimit)
      clusters.front()->reportSpin();
  }
  if (!clusters.empty())
    spareCluster = std::move(clusters.front());
  std::fesetenv(&environment);
}

RunResult tegula::sim::runGrid(const Program &program,
                               std::array<uint32_t, 3> grid,
                               void *const *arguments,
                               const RunOptions &options) {
  return std::make_shared<Launch>(program, grid, options)->run(arguments);
}
