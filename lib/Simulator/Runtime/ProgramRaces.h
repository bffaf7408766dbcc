//===- ProgramRaces.h - Races between programs ------------------*- C++ -*-===//
//
// Vector clocks with one agent for each program, following PTX's memory model.
// An atomic that releases leaves what its program knows at its address, and an
// atomic or a load that acquires picks that up. A relaxed atomic does the same
// only together with a fence: one before it releases, and one after it
// acquires. The scope "cta" does neither, and is not atomic for other programs.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_SIMULATOR_RUNTIME_PROGRAMRACES_H
#define TEGULA_SIMULATOR_RUNTIME_PROGRAMRACES_H

#include "Block.h"

#include "llvm/ADT/DenseMap.h"

namespace tegula::sim {

class ProgramRaces {
public:
  /// Records an access. Returns false after reporting a race.
  bool track(Thread &thread, const Site &site, uint64_t pointer, uint32_t bytes,
             AccessKind kind);

  void acquire(const Block &block, uint64_t address);
  /// A relaxed read, which the program's next fence turns into an acquire.
  void observe(const Block &block, uint64_t address);
  /// An atomic write. Unless it `releases`, it passes on only what came before
  /// the program's latest fence.
  void publish(const Block &block, uint64_t address, bool releases);
  void fence(const Block &block, bool acquires, bool releases);
  /// Frees what a finished program knew.
  void forget(const Block &block) { programs.erase(block.number); }

private:
  /// Pairs of a program and its latest clock known, sorted by program.
  using Known = std::vector<std::pair<uint64_t, uint32_t>>;
  using KnownRef = std::shared_ptr<const Known>;

  struct CachedJoin {
    KnownRef lhs, rhs, result;
    KnownRef operator()(const KnownRef &left, const KnownRef &right);
  };
  struct ProgramState {
    uint32_t clock = 1;
    KnownRef known;
    /// What relaxed reads have found, and what relaxed writes pass on.
    KnownRef observed, fenced;
    /// Whether it has accessed memory since it last released.
    bool hasNews = true;
    /// A tile of atomics joins the same clocks again and again.
    CachedJoin acquiring, observing, publishing;

    /// Adds the program's own accesses so far to `known`.
    void endEpoch(uint64_t number);
  };
  struct Access {
    const Site *site;
    uint64_t program;
    uint32_t clock;
    uint16_t bytes;
  };
  /// The accesses to 16 aligned bytes, by AccessKind.
  using History = std::array<llvm::SmallVector<Access, 0>, 4>;

  static KnownRef join(const KnownRef &lhs, const KnownRef &rhs);
  static bool covers(const KnownRef &known, const Access &access);

  llvm::DenseMap<uint64_t, ProgramState> programs;
  llvm::DenseMap<uint64_t, History> histories;
  /// By half the address, so that no wild pointer is one of the reserved keys.
  llvm::DenseMap<uint64_t, KnownRef> released;
};

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_RUNTIME_PROGRAMRACES_H
