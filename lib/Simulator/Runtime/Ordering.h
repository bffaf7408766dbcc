//===- Ordering.h - Which accesses of a program are ordered -----*- C++ -*-===//
//
// Vector clocks. An agent is whatever accesses memory in an order of its own:
// a thread, its cp.async copies, the reads of its TMA stores, their writes, a
// warpgroup's wgmmas, or the TMA loads that signal one mbarrier. Each access
// has an epoch, which is its agent and that agent's clock. It happens before
// whatever a thread does once the thread knows the epoch, and threads learn of
// epochs only through barriers and waits. So using a buffer before its wait is
// one more kind of race, and it is found whichever way the threads happened to
// be scheduled.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_SIMULATOR_RUNTIME_ORDERING_H
#define TEGULA_SIMULATOR_RUNTIME_ORDERING_H

#include "Program.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/IntrusiveRefCntPtr.h"
#include "llvm/ADT/SmallVector.h"

namespace tegula::sim {

enum class AccessKind : uint8_t { Read, Write, Atomic, Volatile };

constexpr bool writes(AccessKind kind) {
  return kind == AccessKind::Write || kind == AccessKind::Atomic;
}

using Agent = uint16_t;

struct Epoch {
  Agent agent;
  uint32_t clock;
};

/// For each agent, the latest clock known.
class Clocks {
public:
  bool covers(Epoch epoch) const {
    return epoch.agent < clocks.size() && epoch.clock <= clocks[epoch.agent];
  }
  void add(Epoch epoch);
  void add(const Clocks &other);

private:
  std::vector<uint32_t> clocks;
};

/// What threads know. Immutable once they share it, which keeps a barrier
/// linear in the number of threads.
struct Knowledge : llvm::RefCountedBase<Knowledge> {
  Clocks ordered;
  /// The writes that a proxy fence has since made visible to wgmma and TMA.
  Clocks fenced;
};
using KnowledgeRef = llvm::IntrusiveRefCntPtr<const Knowledge>;

/// What one thread knows: what it shares with others, and its own past.
struct Viewpoint {
  struct Snapshot {
    KnowledgeRef shared;
    /// The thread's latest access, and the latest cp.async it has waited for.
    Epoch own = {}, copies = {};

    bool covers(Epoch epoch) const {
      return (epoch.agent == own.agent && epoch.clock <= own.clock) ||
             (epoch.agent == copies.agent && epoch.clock <= copies.clock) ||
             (shared && shared->ordered.covers(epoch));
    }
  };

  Snapshot now;
  /// `now` as of the thread's latest proxy fence.
  Snapshot atFence;

  bool isFenced(Epoch epoch) const {
    return atFence.covers(epoch) ||
           (now.shared && now.shared->fenced.covers(epoch));
  }
  void fence() {
    atFence = now;
    ++now.own.clock;
  }
};

/// Gathers what the threads that arrive at a barrier know.
class Release {
public:
  void add(Viewpoint &thread);
  void add(Epoch epoch) { gathered.ordered.add(epoch); }
  KnowledgeRef publish() const { return new Knowledge(gathered); }

private:
  Knowledge gathered;
  // Neighbouring threads mostly know the same.
  KnowledgeRef lastShared, lastFenced;
};

/// Teaches threads, such that those which shared their knowledge still do.
class Lessons {
public:
  /// Adds `epoch`, and `implied`, which everyone who learns it gets with it.
  void teach(Viewpoint &thread, Epoch epoch,
             const Knowledge *implied = nullptr);

private:
  struct Lesson {
    Epoch epoch = {};
    KnowledgeRef before, after;
  };
  std::array<Lesson, 16> recent;
  unsigned next = 0;
};

/// The accesses to 16 aligned bytes that a later one could race with.
struct Granule {
  struct Access {
    const Site *site;
    uint32_t clock;
    Agent agent;
    uint16_t bytes;

    Epoch getEpoch() const { return {agent, clock}; }
  };
  using Accesses = llvm::SmallVectorImpl<Access>;
  static constexpr uint16_t allBytes = 0xffff;

  // The sizes keep the usual case off the heap: one write, which two warps or
  // warpgroups read.
  llvm::SmallVector<Access, 1> writes;
  llvm::SmallVector<Access, 2> reads;
  llvm::SmallVector<Access, 0> atomics;

  /// Adds to `reads` or `atomics`, which only a write would otherwise shorten.
  static void append(Accesses &accesses, Access access);

private:
  static bool isRepeat(const Access &a, const Access &b) {
    return a.agent == b.agent && a.bytes == b.bytes;
  }
  static void dropRepeats(Accesses &accesses);
};

[[gnu::always_inline]] inline void Granule::append(Accesses &accesses,
                                                   Access access) {
  // Mostly one thread repeats itself, or a few warpgroups take turns.
  for (Access &recent : llvm::MutableArrayRef(accesses).take_back(4)) {
    if (isRepeat(recent, access)) {
      recent = access;
      return;
    }
  }
  if (accesses.size() == accesses.capacity() && accesses.size() >= 32)
    dropRepeats(accesses);
  accesses.push_back(access);
}

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_RUNTIME_ORDERING_H
