//===- Hazards.h - Accesses that only a barrier can order -------*- C++ -*-===//

#ifndef TEGULA_ANALYSIS_HAZARDS_H
#define TEGULA_ANALYSIS_HAZARDS_H

#include "tegula/Analysis/Addresses.h"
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

/// Tells what it takes to order two accesses to global memory.
class GlobalHazards {
public:
  explicit GlobalHazards(mlir::func::FuncOp kernel) : provenance(kernel) {}

  /// Whether no other access of the kernel can conflict with `access`.
  bool isHarmless(const GlobalAccess &access) const {
    return !access.writes && !provenance.mayBeOverwritten(access.address);
  }

  /// `loop` is the outermost loop around `earlier` that has gone round since,
  /// or null.
  Synchronization getNeeds(const GlobalAccess &earlier,
                           const GlobalAccess &later, mlir::Operation *loop);

private:
  Provenance provenance;
  AddressAnalysis addresses;
};

/// The accesses that some thread may have made since the last barrier.
class PendingAccesses {
public:
  bool conflictsWith(const SharedAccess &next) const;
  Synchronization getNeeds(const GlobalAccess &next,
                           GlobalHazards &hazards) const;

  bool hasGlobalAccesses() const { return touchedGlobal; }
  bool hasAcquired() const { return acquired; }

  void add(const SharedAccess &access);
  void add(const GlobalAccess &access, const GlobalHazards &hazards);
  void addAcquire() { acquired = true; }

  /// Returns whether that added anything. `other` may come round the back edge
  /// of `loop`.
  bool merge(const PendingAccesses &other, mlir::Operation *loop = nullptr);

private:
  llvm::SmallVector<SharedAccess> shared;
  /// Each access, and the outermost loop around it that has gone round since.
  llvm::SetVector<std::pair<mlir::Operation *, mlir::Operation *>> global;
  bool touchedGlobal = false;
  bool acquired = false;
};

} // namespace tegula

#endif // TEGULA_ANALYSIS_HAZARDS_H
