//===- Launch.h - One run of a grid -----------------------------*- C++ -*-===//

#ifndef TEGULA_SIMULATOR_RUNTIME_LAUNCH_H
#define TEGULA_SIMULATOR_RUNTIME_LAUNCH_H

#include "Program.h"

#include "llvm/ADT/SmallPtrSet.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace tegula::sim {

class Cluster;
class ProgramRaces;

/// A pointer that derives from an argument carries that argument's number in
/// its high bits, where no host address has any.
namespace origin {
constexpr unsigned shift = 50;
constexpr uint64_t first = 0x1400;

constexpr uint64_t mark(uint64_t address, uint64_t parameter) {
  return address + ((first + parameter) << shift);
}
/// Out of range for a pointer of unknown origin.
constexpr uint64_t getParameter(uint64_t pointer) {
  return ((pointer + (uint64_t(1) << (shift - 1))) >> shift) - first;
}
} // namespace origin

class Launch : public std::enable_shared_from_this<Launch> {
public:
  using Clock = std::chrono::steady_clock;
  using Time = Clock::time_point;

  Launch(const Program &program, std::array<uint32_t, 3> programs,
         const RunOptions &options);
  ~Launch();

  RunResult run(void *const *values);

  /// Called often by each host thread, which has been busy with one block since
  /// `start`. Returns whether to go on.
  bool poll(Time start);
  /// Ends the launch, with this result unless it already has one.
  void stop(RunResult result);
  /// True only once for each place in the source.
  bool isFirstWarning(const Site &site);
  void warn(Fault warning);
  /// Passes a probe to the caller. Returns whether to go on.
  bool handOver(const Probe &probe);

  /// Whether ThreadRaces follows the accesses through this parameter, which is
  /// out of range for a pointer of unknown origin.
  bool checksThreadRaces(uint64_t parameter) const {
    return races || (checksCompiler && compilerCheckCoversThreads &&
                     (parameter >= mayChange.size() || mayChange[parameter]));
  }
  static constexpr bool compilerCheckCoversThreads = false;

  /// Of the first program that a block runs.
  std::array<uint32_t, 3> getProgramId(uint64_t number) const;
  std::string describeProgram(uint64_t number) const;

  /// Differs for each launch of the process.
  const uint64_t id;
  const Program &program;
  /// The extents of the programs and of the blocks, which differ if the kernel
  /// takes its grid.
  const std::array<uint32_t, 3> programs, grid;
  const unsigned clusterSize;

  std::vector<uint64_t> arguments;
  /// For each parameter, the addresses that it may reach.
  struct Bounds {
    uint64_t begin = 0, size = 0;
  };
  std::vector<Bounds> bounds;
  std::vector<TensorMapValues> tensorMaps;

  bool checksCompiler = false;
  /// Null unless that check is on.
  std::unique_ptr<ProgramRaces> races;
  std::chrono::duration<double> spinLimit{5};

private:
  void refuse(std::string reason);
  void readEnvironment();
  void bind(void *const *values);
  void findChangingStorages();
  void work();
  bool admit(std::vector<std::unique_ptr<Cluster>> &clusters);
  bool runOnce(std::vector<std::unique_ptr<Cluster>> &clusters);
  void callHelpers();
  void help();

  const RunOptions &options;
  const uint64_t clusterCount;
  /// For each parameter, whether a written one reaches any of its storage.
  std::vector<bool> mayChange;
  std::atomic<uint64_t> nextCluster = 0, finishedClusters = 0;
  std::atomic<Time> lastProgress;
  std::atomic<bool> stopped = false;

  // Only the calling thread uses these.
  const std::thread::id caller = std::this_thread::get_id();
  Time begin, lastAsked;
  bool calledHelpers = false;

  std::mutex mutex;
  std::condition_variable helpersLeft;
  unsigned helpers = 0;
  /// Set when `program` and `options` are about to die.
  bool closed = false;
  RunResult result;
  llvm::SmallPtrSet<const CallStack *, 4> warned;
  std::vector<Fault> warnings;
};

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_RUNTIME_LAUNCH_H
