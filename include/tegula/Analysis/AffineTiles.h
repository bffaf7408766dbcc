//===- AffineTiles.h - An access's form, written out ------------*- C++ -*-===//

#ifndef TEGULA_ANALYSIS_AFFINETILES_H
#define TEGULA_ANALYSIS_AFFINETILES_H

#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "tegula/Analysis/Addresses.h"
#include "tegula/Analysis/Assumptions.h"

namespace tegula {

/// A form whose origin and steps are i64 scalars of the kernel.
using AffineTile = Affine<mlir::Value>;

/// The elements that a mask keeps in one dimension: the first `count`, or the
/// last, or those of the first `count` that lie in a window.
struct Kept {
  enum Side : uint8_t { All, First, Last, Window };
  mlir::Value count;
  Side side = All;
  /// The window's length, and the tile's place in it. That is negative if the
  /// window starts later, and means nothing if `count` is zero.
  mlir::Value length = nullptr, place = nullptr;
  /// A power of two that divides both.
  int64_t divisor = 1;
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

  /// What `mask` keeps, if that is a box in the tile. A null mask keeps all.
  std::optional<llvm::SmallVector<Kept>> countKept(mlir::Value mask);

  /// Has the launch check the tiles that it can. Returns whether any other
  /// wraps in the corner that is kept.
  mlir::Value guardAgainstWrapping(llvm::ArrayRef<Kept> kept);

  /// A scalar that implies every element of `mask`, and usually follows from
  /// them. Null if there is none. This assumes nothing.
  mlir::Value keepsAll(mlir::Value mask);

  mlir::Value constant(int64_t value);
  mlir::Value subtract(mlir::Value lhs, mlir::Value rhs);
  mlir::Value multiply(mlir::Value lhs, mlir::Value rhs);

private:
  class Rules;
  struct Limit;
  struct Sum;

  /// The form of one side of a bound, in the dimensions of the access.
  std::optional<AffineTile> decomposeSide(const MaskPart &part,
                                          mlir::Value side, bool isWidened);
  bool addLimit(const MaskPart &part, llvm::SmallVectorImpl<Limit> &limits);
  mlir::Value count(const Limit &limit);
  void expand(mlir::Value value, int64_t factor, Sum &sum, unsigned depth = 0);
  Kept makeWindow(const Limit &lower, const Limit &upper);
  mlir::Value alwaysHolds(const MaskPart &part);
  mlir::Value wrapsWithin(const AffineTile &tile,
                          llvm::ArrayRef<mlir::Value> extents);

  mlir::ImplicitLocOpBuilder &b;
  Assumptions &assumptions;
  llvm::SmallVector<int64_t> shape;
  llvm::SmallVector<mlir::Value> extents;
  /// The 32-bit tiles that the launch can check, and those that it cannot.
  llvm::SmallVector<mlir::Value> checkable, nonNegative;
  std::vector<AffineTile> uncheckedOffsets, uncheckedIndices;
  /// So that two bounds on one index meet the same origin.
  llvm::DenseMap<mlir::Value, std::optional<AffineTile>> widened;
  bool mayAssume = true;
  /// Bounds the work on expressions that share their parts.
  unsigned fuel = 256;
};

} // namespace tegula

#endif // TEGULA_ANALYSIS_AFFINETILES_H
