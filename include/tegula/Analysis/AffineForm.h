//===- AffineForm.h - Addresses as symbolic sums ----------------*- C++ -*-===//
//
// Describes the element (i, j) of a tile of integers or pointers as
//
//   origin + i * steps[0] + j * steps[1]
//
// where the origin and the steps are polynomials over scalars that cannot be
// taken apart, and over the number of trips that each loop has made.
//
// All of it holds modulo 2^32. That is exact however 32-bit and 64-bit
// arithmetic wrap, and it is enough to tell addresses apart: two that differ
// modulo 2^32 differ.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_ANALYSIS_AFFINEFORM_H
#define TEGULA_ANALYSIS_AFFINEFORM_H

#include "mlir/IR/Value.h"

namespace tegula {

/// A sum of products. A loop's index, as a factor, stands for the number of
/// trips that the loop has made.
class SymbolicSum {
public:
  struct Term {
    llvm::SmallVector<mlir::Value, 2> factors;
    uint32_t coefficient;
  };

  SymbolicSum() = default;
  explicit SymbolicSum(uint32_t constant);
  explicit SymbolicSum(mlir::Value factor);

  SymbolicSum operator+(const SymbolicSum &other) const;
  SymbolicSum operator-(const SymbolicSum &other) const;
  SymbolicSum operator*(const SymbolicSum &other) const;

  llvm::ArrayRef<Term> getTerms() const { return terms; }
  std::optional<int32_t> getConstant() const;
  bool isZero() const { return terms.empty(); }

private:
  void add(Term term);

  llvm::SmallVector<Term, 2> terms;
};

struct AffineForm {
  /// The scalar from which a tile of pointers counts elements; else null.
  mlir::Value pointer;
  SymbolicSum origin;
  llvm::SmallVector<SymbolicSum, 2> steps;
};

/// A difference that is `offset` plus some multiple of `period`, a power of two
/// up to 2^32.
struct Distance {
  int64_t offset;
  int64_t period;

  /// Whether it can be zero, after any number from `least` to `most` is added.
  bool mayVanish(int64_t least, int64_t most) const;
};

/// Where two tiles of pointers can hold the same address.
enum class Overlap : uint8_t { Nowhere, AtEqualIndices, Anywhere };

/// In the comparisons, `loop` is a loop that went round between the earlier
/// value and the later one, or null. What it defines may have changed.
class AffineForms {
public:
  std::optional<AffineForm> lookUp(mlir::Value value, unsigned depth = 0);

  /// Compares two integer scalars of at least 32 bits.
  Distance getDistance(mlir::Value earlier, mlir::Value later,
                       mlir::Operation *loop);

  /// Compares two pointers, or tiles of pointers.
  Overlap getOverlap(mlir::Value earlier, mlir::Value later,
                     mlir::Operation *loop);

private:
  std::optional<AffineForm> derive(mlir::Operation *op, unsigned depth);
  std::optional<AffineForm> deriveArithmetic(mlir::Operation *op,
                                             unsigned depth);
  std::optional<AffineForm> deriveInduction(mlir::BlockArgument argument,
                                            unsigned depth);

  llvm::DenseMap<mlir::Value, std::optional<AffineForm>> forms;
};

/// Whether `value` can have changed when `loop`, which may be null, went round.
bool variesIn(mlir::Value value, mlir::Operation *loop);

/// If a `for` loop only adds to the scalar that it carries in `argument`, the
/// amounts that each trip adds.
std::optional<llvm::SmallVector<mlir::Value, 2>>
getIncrements(mlir::BlockArgument argument);

} // namespace tegula

#endif // TEGULA_ANALYSIS_AFFINEFORM_H
