//===- Columns.h - A program, for some of its columns -----------*- C++ -*-===//
//
// In a matmul, each column of the result depends on one column of the right
// operand. Such a program can be *narrowed* to a range of its columns. All that
// follows from its dots then has fewer columns, and what those tiles meet on
// their way is built again for the range, back to the indices and the loads.
// Each element is computed by the same ops as before.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PASSES_SCHEDULE_COLUMNS_H
#define TEGULA_PASSES_SCHEDULE_COLUMNS_H

#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "llvm/ADT/MapVector.h"

namespace tegula {

class Columns {
public:
  /// Returns nothing unless all dots of `program`, a planned block, have
  /// equally many columns, and those never mix.
  static std::optional<Columns> find(mlir::Block &program);

  int64_t size() const { return count; }
  llvm::ArrayRef<hw::AsyncDotOp> getDots() const { return dots; }

  /// Whether narrowed copies that cover the columns have the effect of the
  /// program, in whatever order they run.
  bool areIndependent(const MemoryOrder &order) const;

  /// Keeps `width` columns from `first`, an i32 that is a multiple of it. What
  /// they replace is left as dead code.
  void narrow(mlir::Value first, int64_t width);

private:
  explicit Columns(mlir::Block &program) : program(&program) {}

  bool reach(mlir::Value tile, int32_t dim);
  bool follow(mlir::OpOperand &use, int32_t dim);
  bool meet(mlir::OpOperand &operand, int32_t dim);
  bool meetOperands(mlir::Operation *op, int32_t dim);
  bool meetSources(mlir::Value tile, int32_t dim);

  mlir::Block *program;
  int64_t count = 0;
  llvm::SmallVector<hw::AsyncDotOp> dots;
  /// The tiles that follow from the dots, the stores of those, and the other
  /// operands that either meets. Each has the dimension of its columns.
  llvm::MapVector<mlir::Value, int32_t> tiles;
  llvm::MapVector<mlir::Operation *, int32_t> stores;
  llvm::MapVector<mlir::OpOperand *, int32_t> inputs;
};

} // namespace tegula

#endif // TEGULA_PASSES_SCHEDULE_COLUMNS_H
