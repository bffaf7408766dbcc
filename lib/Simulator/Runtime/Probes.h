//===- Probes.h - Hands whole values to the simulator's caller --*- C++ -*-===//
//
// A thread waits at a probe, so that the caller sees the program stand still.
// But a probe is no barrier, and the compiler may have made one warpgroup wait
// for another that is at a probe. So the threads go on whenever nothing else
// can run, and a probe is delivered when the last of them has brought its part.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_SIMULATOR_RUNTIME_PROBES_H
#define TEGULA_SIMULATOR_RUNTIME_PROBES_H

#include "Program.h"

#include "llvm/ADT/ArrayRef.h"

#include <deque>

namespace tegula::sim {

class Block;

/// Some elements of one value of a probe.
struct ProbeValueSite : Site {
  uint32_t position, elementBytes;
  bool holdsPointers;
  llvm::ArrayRef<int32_t> extents;
  /// The coordinates of each element, counted from the thread's origin.
  llvm::ArrayRef<int32_t> offsets;
  size_t count;
};

/// The probes of one program that are not delivered yet.
class Probes {
public:
  void clear();
  /// `data` holds the coordinates of the thread's origin, then the elements.
  static void addValue(Thread &thread, const ProbeValueSite &site,
                       const char *data);
  static void arrive(Thread &thread, const Site &site, uint32_t id,
                     uint32_t threads);
  /// For when no thread can run. It is not called on a fiber, whose stack is
  /// too small for the caller's code. Returns whether threads can run again.
  bool deliver(Block &block);

private:
  struct Gathering {
    Probe probe;
    uint32_t arrivals = 0, threads = 0;
  };
  Gathering &getNext(const Thread &thread);

  std::deque<Gathering> pending;
  size_t delivered = 0;
  /// For each thread, how many probes it has reached.
  std::vector<size_t> reached;
  std::vector<Thread *> waiting;
};

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_RUNTIME_PROBES_H
