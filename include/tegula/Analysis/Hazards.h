//===- Hazards.h - Accesses that only a barrier can order -------*- C++ -*-===//

#ifndef TEGULA_ANALYSIS_HAZARDS_H
#define TEGULA_ANALYSIS_HAZARDS_H

#include "tegula/Analysis/MemoryOrder.h"

namespace tegula {

/// What it takes to order two accesses. Later values include earlier ones.
enum class Synchronization : uint8_t { None, Warp, Block };

/// An access of shared memory, or a step of a ring that stands for some.
struct SharedAccess {
  enum Kind : uint8_t {
    Read,
    Write,
    /// A ring's slot has been filled, or has been released, or is to be filled.
    Landed,
    Released,
    Acquired
  };
  /// The op that the memory was allocated for.
  mlir::Operation *owner;
  Kind kind;
  int64_t begin, end;
  /// As in Scratch: each set of this many warps stays in its own part.
  unsigned warpsPerSet = 0;

  bool operator==(const SharedAccess &other) const {
    return owner == other.owner && kind == other.kind;
  }
};

/// Whether allocate-shared gave `op` scratch.
bool usesScratch(mlir::Operation *op);

/// The accesses that `op` makes, as its memory effects and its scratch tell.
llvm::SmallVector<SharedAccess, 2> getSharedAccesses(mlir::Operation *op);

/// The accesses that some thread may have made since the last barrier.
class PendingAccesses {
public:
  bool conflictsWith(const SharedAccess &next) const;
  Synchronization getNeeds(const GlobalAccess &next,
                           const Provenance &provenance) const;

  bool hasGlobalAccesses() const { return !global.empty(); }

  void add(const SharedAccess &access);
  void add(const GlobalAccess &access, const Provenance &provenance);
  void addAcquire() { acquired = true; }

  /// Returns whether that added anything.
  bool merge(const PendingAccesses &other, bool isBackEdge = false);

private:
  bool insert(const GlobalAccess &access, bool isReadOnly);

  llvm::SmallVector<SharedAccess> shared;
  /// Each with whether the kernel never writes through its parameters.
  llvm::SmallVector<std::pair<GlobalAccess, bool>> global;
  bool acquired = false;
};

} // namespace tegula

#endif // TEGULA_ANALYSIS_HAZARDS_H
