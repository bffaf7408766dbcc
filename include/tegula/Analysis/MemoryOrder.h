//===- MemoryOrder.h - Which global accesses may change places --*- C++ -*-===//
//
// Accesses through one pointer parameter keep program order, different
// parameters are taken not to overlap, and nothing moves across a fence.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_ANALYSIS_MEMORYORDER_H
#define TEGULA_ANALYSIS_MEMORYORDER_H

#include "tegula/Analysis/Provenance.h"

namespace tegula {

struct GlobalAccess {
  mlir::Operation *op;
  /// A pointer, a tile of pointers or a descriptor.
  mlir::Value address;
  bool writes;
  /// For an access that is pending: whether a loop has gone round since.
  bool isFromEarlierIteration = false;
};

std::optional<GlobalAccess> getGlobalAccess(mlir::Operation *op);

/// Whether `op` is a debug barrier, an atomic, a volatile load or impure
/// assembly.
bool isFence(mlir::Operation *op);

/// Whether `op`, or anything in it, writes global memory or is a fence.
bool disturbsLoads(mlir::Operation *op);

/// Whether `first` can run before `second` in one run of the kernel.
bool mayPrecede(mlir::Operation *first, mlir::Operation *second);

/// Whether two stores are iterations of one store in the source, which a loop
/// or unrolling repeats. Those are not ordered against each other.
bool isSameStore(mlir::Operation *a, mlir::Operation *b);

class MemoryOrder {
public:
  explicit MemoryOrder(mlir::func::FuncOp kernel);

  /// Whether `load` reads the same values at any earlier time since `scope`, an
  /// op around it, began.
  bool canPrefetch(mlir::Operation *load, mlir::Operation *scope) const;

  /// Whether any fence can run after `op`.
  bool precedesFence(mlir::Operation *op) const;

  /// The other accesses that may touch what `access` does.
  llvm::SmallVector<GlobalAccess> getAliases(const GlobalAccess &access) const;

private:
  Provenance provenance;
  llvm::SmallVector<GlobalAccess> reads, writes;
  llvm::SmallVector<mlir::Operation *> fences;
};

} // namespace tegula

#endif // TEGULA_ANALYSIS_MEMORYORDER_H
