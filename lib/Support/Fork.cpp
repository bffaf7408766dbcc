//===- Fork.cpp - Keeps the library usable after fork() -------------------===//

#include "tegula/Support/Fork.h"

#include <pthread.h>
#include <utility>

namespace tegula {

/// Threads that delay a fork are its readers, and the fork is its writer. The
/// writer goes first, or busy threads could hold it off for ever.
static pthread_rwlock_t gate =
    PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static thread_local unsigned delays = 0;

static void resetGate() {
  gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

[[gnu::constructor]] static void installForkHandlers() {
  pthread_atfork([] { pthread_rwlock_wrlock(&gate); },
                 [] { pthread_rwlock_unlock(&gate); }, resetGate);
}

static void beginDelay() {
  if (delays++ == 0)
    pthread_rwlock_rdlock(&gate);
}

static void endDelay() {
  if (--delays == 0)
    pthread_rwlock_unlock(&gate);
}

DelayFork::DelayFork() { beginDelay(); }
DelayFork::~DelayFork() { endDelay(); }

AllowFork::AllowFork() : suspended(std::exchange(delays, 0)) {
  if (suspended)
    pthread_rwlock_unlock(&gate);
}

AllowFork::~AllowFork() {
  if (suspended)
    pthread_rwlock_rdlock(&gate);
  delays = suspended;
}

void ForkSafeMutex::lock() {
  beginDelay();
  mutex.lock();
}

void ForkSafeMutex::unlock() {
  mutex.unlock();
  endDelay();
}

} // namespace tegula
