//===- AffineTiles.h - Tiles as an origin and steps -------------*- C++ -*-===//

#ifndef TEGULA_ANALYSIS_AFFINETILES_H
#define TEGULA_ANALYSIS_AFFINETILES_H

#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "tegula/Analysis/Assumptions.h"

namespace tegula {

/// The element (i, j) is `origin + i * steps[0] + j * steps[1]`, all of them
/// i64 scalars. A tile of pointers counts that many elements from `pointer`.
struct AffineTile {
  mlir::Value pointer, origin;
  llvm::SmallVector<mlir::Value, 2> steps;
};

/// Builds the scalars that describe the addresses and the mask of one access.
/// What a failure leaves is dead code.
///
/// The description is right unless a 32-bit tile wraps between two elements.
/// The launch can rule that out for most tiles, and the kernel for the others.
class AffineTiles {
public:
  AffineTiles(mlir::ImplicitLocOpBuilder &b, llvm::ArrayRef<int64_t> shape,
              Assumptions &assumptions);

  std::optional<AffineTile> decompose(mlir::Value pointers);

  /// How many leading elements `mask` keeps in each dimension, if it keeps such
  /// a corner. A null mask keeps all.
  std::optional<llvm::SmallVector<mlir::Value>> countKept(mlir::Value mask);

  /// Has the launch check the tiles that it can. Returns whether any other
  /// wraps in the corner that is kept.
  mlir::Value guardAgainstWrapping(llvm::ArrayRef<mlir::Value> kept);

  mlir::Value constant(int64_t value);
  mlir::Value subtract(mlir::Value lhs, mlir::Value rhs);
  mlir::Value multiply(mlir::Value lhs, mlir::Value rhs);

private:
  /// For each dimension of a tile, that of the access, or -1 for none.
  using Dims = llvm::ArrayRef<int32_t>;

  std::optional<AffineTile> decompose(mlir::Value tile, Dims dims);
  std::optional<AffineTile> decomposeArithmetic(mlir::Operation *op, Dims dims);
  std::optional<AffineTile> decomposeWidened(mlir::Value tile, Dims dims);
  bool limit(mlir::Value mask, Dims dims,
             llvm::MutableArrayRef<mlir::Value> kept);
  mlir::Value wrap(mlir::Value value);
  mlir::Value wrapsWithin(const AffineTile &tile,
                          llvm::ArrayRef<mlir::Value> extents);

  mlir::ImplicitLocOpBuilder &b;
  Assumptions &assumptions;
  llvm::SmallVector<mlir::Value> extents;
  llvm::SmallVector<int32_t> allDims;
  /// The 32-bit tiles that the launch can check, and those that it cannot. The
  /// first `numOffsets` of the latter are parts of the addresses.
  llvm::SmallVector<mlir::Value> checkable;
  llvm::SmallVector<AffineTile> unchecked;
  size_t numOffsets = 0;
  /// Bounds the work on expressions that share their parts.
  unsigned fuel = 256;
};

/// For each dimension of the result of a broadcast, a permutation or a reshape
/// that only adds and drops extents of 1, that of the source, or -1 if the
/// result does not vary along it. None for any other op.
std::optional<llvm::SmallVector<int32_t>> getSourceDims(mlir::Operation *op);

} // namespace tegula

#endif // TEGULA_ANALYSIS_AFFINETILES_H
