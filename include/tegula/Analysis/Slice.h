//===- Slice.h - The code that some ops depend on ---------------*- C++ -*-===//

#ifndef TEGULA_ANALYSIS_SLICE_H
#define TEGULA_ANALYSIS_SLICE_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/IRMapping.h"

namespace tegula {

/// Some ops, with all that they need within a scope: their operands' sources,
/// the loops and branches around them, and the values that those carry. A copy
/// of the slice can run ahead of the original, or in other warps.
class Slice {
public:
  /// `scope` is a loop or the kernel. Rings are left out: copies share them.
  /// So are the sources of the values that are `given`.
  Slice(mlir::ArrayRef<mlir::Operation *> roots, mlir::Operation *scope,
        mlir::ValueRange given = {});
  /// What one value depends on.
  Slice(mlir::Value value, mlir::Operation *scope);

  bool contains(mlir::Operation *op) const { return ops.contains(op); }
  bool needs(mlir::Value value) const { return values.contains(value); }

  /// The ops that the roots depend on, without the roots.
  mlir::ArrayRef<mlir::Operation *> getDependencies() const {
    return ops.getArrayRef().drop_front(numRoots);
  }

  /// Copies the slice's part of `block`, but for the terminator.
  void clone(mlir::Block &block, mlir::OpBuilder &builder,
             mlir::IRMapping &mapping) const;

private:
  void close(mlir::ValueRange given);
  void add(mlir::Operation *op);
  void addOperands(mlir::Operation *op);
  void add(mlir::Value value);
  void addSources(mlir::Value value);
  void cloneControlFlow(mlir::Operation *op, mlir::OpBuilder &builder,
                        mlir::IRMapping &mapping) const;

  mlir::Operation *scope;
  size_t numRoots;
  llvm::SetVector<mlir::Operation *> ops;
  llvm::DenseSet<mlir::Value> values;
  llvm::SmallVector<mlir::Value> worklist;
};

} // namespace tegula

#endif // TEGULA_ANALYSIS_SLICE_H
