//===- Interruption.cpp - Stops long work at once -------------------------===//

#include "tegula/Support/Interruption.h"
#include "tegula/Support/Fork.h"

#include <atomic>
#include <future>
#include <memory>
#include <pthread.h>

using namespace std::chrono_literals;

namespace tegula {

namespace {
struct Job {
  llvm::unique_function<void()> work;
  std::atomic<bool> abandoned = false;
  std::promise<void> finished;
};
} // namespace

static thread_local const Job *currentJob = nullptr;

static void *runJob(void *argument) {
  std::unique_ptr<std::shared_ptr<Job>> owner(
      static_cast<std::shared_ptr<Job> *>(argument));
  Job &job = **owner;
  currentJob = &job;
  job.work();
  currentJob = nullptr;
  job.finished.set_value();
  return nullptr;
}

/// std::thread cannot choose its stack, and the default can be too small for
/// the compiler's recursion: 2 MiB under `ulimit -s unlimited`.
static void start(const std::shared_ptr<Job> &job) {
  constexpr size_t stackBytes = 16 << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stackBytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  auto *owner = new std::shared_ptr<Job>(job);
  // A process that has run out of threads can still compile.
  if (pthread_t id; pthread_create(&id, &attributes, runJob, owner) != 0)
    runJob(owner);
  pthread_attr_destroy(&attributes);
}

bool runInterruptibly(llvm::unique_function<void()> work,
                      llvm::function_ref<bool()> shouldStop) {
  auto job = std::make_shared<Job>();
  job->work = std::move(work);
  std::future<void> finished = job->finished.get_future();
  start(job);
  while (finished.wait_for(20ms) != std::future_status::ready) {
    if (!shouldStop())
      continue;
    job->abandoned = true;
    // The process may be about to exit, so let the work end ptxas and remove
    // its files.
    finished.wait_for(200ms);
    return false;
  }
  return true;
}

bool pollInterruption() {
  AllowFork betweenSteps;
  return currentJob && currentJob->abandoned;
}

} // namespace tegula
