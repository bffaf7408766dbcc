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

/// The elements that a mask keeps in one dimension: the first `count`, or the
/// last.
struct Kept {
  enum Side : uint8_t { All, First, Last };
  mlir::Value count;
  Side side = All;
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

  /// What `mask` keeps, if that is a corner of the tile. A null mask keeps all.
  std::optional<llvm::SmallVector<Kept>> countKept(mlir::Value mask);

  /// Has the launch check the tiles that it can. Returns whether any other
  /// wraps in the corner that is kept.
  mlir::Value guardAgainstWrapping(llvm::ArrayRef<Kept> kept);

  /// A scalar that implies every element of `mask`, and usually follows from
  /// them. Null if there is none. This assumes nothing.
  mlir::Value keepsAll(mlir::Value mask) { return keepsAll(mask, allDims); }

  mlir::Value constant(int64_t value);
  mlir::Value subtract(mlir::Value lhs, mlir::Value rhs);
  mlir::Value multiply(mlir::Value lhs, mlir::Value rhs);

private:
  /// For each dimension of a tile, that of the access, or -1 for none.
  using Dims = llvm::ArrayRef<int32_t>;

  std::optional<AffineTile> decompose(mlir::Value tile, Dims dims);
  std::optional<AffineTile> decomposeArithmetic(mlir::Operation *op, Dims dims);
  std::optional<AffineTile> decomposeWidened(mlir::Value tile, Dims dims);
  bool limit(mlir::Value mask, Dims dims, llvm::MutableArrayRef<Kept> kept);
  bool limit(mlir::arith::CmpIOp comparison, Dims dims,
             llvm::MutableArrayRef<Kept> kept);
  mlir::Value keepsAll(mlir::Value mask, Dims dims);
  mlir::Value isAlwaysLess(mlir::Value lhs, mlir::Value rhs, bool orEqual,
                           Dims dims);
  mlir::Value wrap(mlir::Value value);
  mlir::Value wrapsWithin(const AffineTile &tile,
                          llvm::ArrayRef<mlir::Value> extents);

  mlir::ImplicitLocOpBuilder &b;
  Assumptions &assumptions;
  llvm::SmallVector<mlir::Value> extents;
  llvm::SmallVector<int32_t> allDims;
  /// The 32-bit tiles that the launch can check, and those that it cannot. The
  /// first `numOffsets` of the latter are parts of the addresses.
  llvm::SmallVector<mlir::Value> checkable, nonNegative;
  llvm::SmallVector<AffineTile> unchecked;
  size_t numOffsets = 0;
  /// The scalars among the parts of the mask.
  llvm::SmallVector<mlir::Value> conditions;
  bool mayAssume = true;
  /// Bounds the work on expressions that share their parts.
  unsigned fuel = 256;
};

/// For each dimension of the result of a broadcast, a permutation or a reshape
/// that only adds and drops extents of 1, that of the source, or -1 if the
/// result does not vary along it. None for any other op.
std::optional<llvm::SmallVector<int32_t>> getSourceDims(mlir::Operation *op);

} // namespace tegula

#endif // TEGULA_ANALYSIS_AFFINETILES_H
