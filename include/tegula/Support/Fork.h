//===- Fork.h - Keeps the library usable after fork() -----------*- C++ -*-===//
//
// A forked child has only the thread that forked, so a lock that another thread
// held stays locked for ever. LLVM and MLIR have global locks that we cannot
// reach. So a fork waits until every compilation is between two passes.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_SUPPORT_FORK_H
#define TEGULA_SUPPORT_FORK_H

#include <mutex>

namespace tegula {

/// While one of these lives, fork() on any other thread waits. They may nest.
class DelayFork {
public:
  DelayFork();
  DelayFork(const DelayFork &) = delete;
  DelayFork &operator=(const DelayFork &) = delete;
  ~DelayFork();
};

/// Suspends the thread's DelayFork objects. The thread must hold no lock.
class AllowFork {
public:
  AllowFork();
  AllowFork(const AllowFork &) = delete;
  AllowFork &operator=(const AllowFork &) = delete;
  ~AllowFork();

private:
  unsigned suspended;
};

/// A mutex that a forked child never finds locked.
class ForkSafeMutex {
public:
  void lock();
  void unlock();

private:
  std::mutex mutex;
};

} // namespace tegula

#endif // TEGULA_SUPPORT_FORK_H
