//===- MemoryOrder.h - Which global accesses may change places --*- C++ -*-===//
//
// A program's accesses take effect in program order, through any parameters
// that may share a storage, and across the iterations of every loop that is not
// `tile.independent`. Nothing moves across a fence, unless no program
// could tell.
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
};

std::optional<GlobalAccess> getGlobalAccess(mlir::Operation *op);

/// Whether `op` is a debug barrier, a grid wait, an atomic, a volatile load or
/// impure assembly.
bool isFence(mlir::Operation *op);

/// Whether `op`, or anything in it, writes global memory or is a fence.
bool disturbsLoads(mlir::Operation *op);

/// Whether `first` can run before `second` within one run of `scope`, which is
/// by default the kernel.
bool mayPrecede(mlir::Operation *first, mlir::Operation *second,
                mlir::Operation *scope = nullptr);

/// Like mayPrecede, for two accesses to the same memory. Those cannot stand in
/// different iterations of an independent loop.
bool mayLeadTo(mlir::Operation *first, mlir::Operation *second,
               mlir::Operation *scope = nullptr);

class MemoryOrder {
public:
  explicit MemoryOrder(mlir::func::FuncOp kernel);

  /// Whether `load` reads the same values at any earlier time since `scope`, an
  /// op around it, began.
  bool canPrefetch(mlir::Operation *load, mlir::Operation *scope) const;

  /// Like canPrefetch, for a copy into shared memory that is waited for where
  /// `load` stands. The wait keeps the copy ahead of its own iteration's
  /// stores, so it may pass the other iterations of an independent loop.
  bool canCopyAhead(mlir::Operation *load, mlir::Operation *scope) const;

  /// Whether a second copy of `op`, which a slice holds, may run at any earlier
  /// time since `scope` began, and is cheap enough for that.
  bool canRepeatAhead(mlir::Operation *op, mlir::Operation *scope) const;

  /// Whether any fence can run after `op`.
  bool precedesFence(mlir::Operation *op) const;

  bool mayAlias(mlir::Value a, mlir::Value b) const {
    return provenance.mayAlias(a, b);
  }

  /// The other accesses that may touch what `access` does.
  llvm::SmallVector<GlobalAccess> getAliases(const GlobalAccess &access) const;

private:
  using Precedence = bool(mlir::Operation *, mlir::Operation *,
                          mlir::Operation *);
  bool isUndisturbed(mlir::Operation *load, mlir::Operation *scope,
                     Precedence &precedes) const;

  bool mayOvertake(mlir::Value address, mlir::Operation *fence) const;

  Provenance provenance;
  bool usesAtomicsResult = false;
  llvm::SmallVector<GlobalAccess> reads, writes;
  llvm::SmallVector<mlir::Operation *> fences;
};

} // namespace tegula

#endif // TEGULA_ANALYSIS_MEMORYORDER_H
