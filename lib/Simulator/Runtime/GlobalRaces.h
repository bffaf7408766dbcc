//===- GlobalRaces.h - Races between programs -------------------*- C++ -*-===//
//
// Vector clocks with one agent for each program. An atomic that releases leaves
// what its program knows at its address, and one that acquires picks that up.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_SIMULATOR_RUNTIME_GLOBALRACES_H
#define TEGULA_SIMULATOR_RUNTIME_GLOBALRACES_H

#include "Block.h"

#include "llvm/ADT/DenseMap.h"

namespace tegula::sim {

class GlobalRaces {
public:
  /// Records an access. Returns false after reporting a race.
  bool track(Thread &thread, const Site &site, uint64_t pointer,
             uint64_t address, uint32_t bytes, AccessKind kind);

  void acquire(const Block &block, uint64_t address);
  void release(const Block &block, uint64_t address);
  /// Frees what a finished program knew.
  void forget(const Block &block) { programs.erase(block.number); }

private:
  /// Pairs of a program and its latest clock known, sorted by program.
  using Known = std::vector<std::pair<uint64_t, uint32_t>>;
  using KnownRef = std::shared_ptr<const Known>;

  struct ProgramState {
    uint32_t clock = 1;
    KnownRef known;
    /// Whether it has accessed memory since it last released.
    bool hasNews = true;
    /// A tile of atomics acquires and releases the same again and again.
    KnownRef lastAcquired, lastFound, lastLeft;
  };
  struct Access {
    const Site *site;
    uint64_t program;
    uint32_t clock;
    uint16_t bytes;
  };
  /// The accesses to 16 aligned bytes, by AccessKind; volatile loads race with
  /// nothing.
  using History = std::array<llvm::SmallVector<Access, 0>, 3>;

  static KnownRef join(const KnownRef &lhs, const KnownRef &rhs);
  static bool covers(const KnownRef &known, const Access &access);

  llvm::DenseMap<uint64_t, ProgramState> programs;
  llvm::DenseMap<uint64_t, History> histories;
  /// By half the address, so that no wild pointer is one of the reserved keys.
  llvm::DenseMap<uint64_t, KnownRef> released;
};

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_RUNTIME_GLOBALRACES_H
