//===- ThreadRaces.h - Races within a program on global memory --*- C++ -*-===//
//
// The language promises that a program's accesses take effect in program order.
// So when two of its threads, copies or TMA transfers touch one byte, and one
// of them writes it, the compiler must have put a barrier or a wait between
// them. This checks that with the vector clocks of Ordering.h.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_SIMULATOR_RUNTIME_THREADRACES_H
#define TEGULA_SIMULATOR_RUNTIME_THREADRACES_H

#include "Ordering.h"

#include "llvm/ADT/DenseMap.h"

namespace tegula::sim {

class ThreadRaces {
public:
  /// Records an access that `thread` makes or starts under `epoch`. Returns
  /// false after reporting a race.
  bool track(Thread &thread, const Site &site, uint64_t pointer, uint32_t bytes,
             AccessKind kind, Epoch epoch);
  void clear() {
    indices.clear();
    histories.clear();
  }

private:
  struct Write : Granule::Access {
    /// How many tile stores the thread had begun.
    uint32_t tileStore;
  };
  /// The accesses to 16 aligned bytes that a later one could race with.
  struct History {
    llvm::SmallVector<Write, 1> writes;
    llvm::SmallVector<Granule::Access, 1> reads, atomics;
  };
  History &getHistory(uint64_t granule);

  llvm::DenseMap<uint64_t, uint32_t> indices;
  std::vector<History> histories;
};

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_RUNTIME_THREADRACES_H
