//===- AffineTiles.h - Tiles as an origin and steps -------------*- C++ -*-===//

#ifndef TEGULA_ANALYSIS_AFFINETILES_H
#define TEGULA_ANALYSIS_AFFINETILES_H

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace tegula {

/// The element (i, j) is `origin + i * steps[0] + j * steps[1]`, all of them
/// i64 scalars. A tile of pointers counts that many elements from `pointer`.
struct AffineTile {
  mlir::Value pointer, origin;
  llvm::SmallVector<mlir::Value, 2> steps;
};

/// Builds the scalars that describe tiles. What a failure leaves is dead code.
class AffineTiles {
public:
  /// Only arithmetic in `addressTerms` is taken apart: it cannot overflow.
  AffineTiles(mlir::ImplicitLocOpBuilder &b,
              const llvm::DenseSet<mlir::Value> &addressTerms)
      : b(b), addressTerms(addressTerms) {}

  std::optional<AffineTile> decompose(mlir::Value tile);

  /// How many leading elements `mask` keeps in each dimension of `tile`, if it
  /// keeps such a corner. A null mask keeps all.
  std::optional<llvm::SmallVector<mlir::Value>> countKept(mlir::Value mask,
                                                          mlir::Value tile);

  mlir::Value constant(int64_t value);
  mlir::Value subtract(mlir::Value lhs, mlir::Value rhs);
  mlir::Value multiply(mlir::Value lhs, mlir::Value rhs);

private:
  std::optional<AffineTile> decomposeArithmetic(mlir::Operation *op);
  bool limit(mlir::Value mask, llvm::ArrayRef<int32_t> dims,
             llvm::MutableArrayRef<mlir::Value> kept);

  mlir::ImplicitLocOpBuilder &b;
  const llvm::DenseSet<mlir::Value> &addressTerms;
  /// Bounds the work on expressions that share their parts.
  unsigned fuel = 256;
};

/// For each dimension of the result of a broadcast, a permutation or a reshape
/// that only adds and drops extents of 1, that of the source, or -1 if the
/// result does not vary along it. None for any other op.
std::optional<llvm::SmallVector<int32_t>> getSourceDims(mlir::Operation *op);

} // namespace tegula

#endif // TEGULA_ANALYSIS_AFFINETILES_H
