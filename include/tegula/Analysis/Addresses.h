//===- Addresses.h - The address analysis -----------------------*- C++ -*-===//
//
// Passes take no address or mask apart. They ask here, and learn of a tile of
// integers or pointers:
//
// - Its *form*, if it is affine. The element (i, j) is then
//   `origin + i * steps[0] + j * steps[1]`, where the origin and the steps are
//   polynomials over scalars and over the trips that each loop has made. Forms
//   hold modulo 2^32. That is exact however integers wrap, and is enough to
//   tell addresses apart. AffineTiles.h writes a form out as 64-bit scalars.
// - Its *runs*, which are proved through divisions and remainders too (see
//   AxisFacts.h).
// - The *step* of each index bit: how much two elements differ if their indices
//   differ in that bit alone. For `k // 2 + n * stride`, the bits of k have the
//   steps 0, 1, 2, 4 and so on, and those of n large ones. Steps are guesses:
//   they choose among layouts, and prove nothing.
//
// docs/internals/addresses.md says who asks what.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_ANALYSIS_ADDRESSES_H
#define TEGULA_ANALYSIS_ADDRESSES_H

#include "tegula/Analysis/AxisFacts.h"

namespace tegula {

//===----------------------------------------------------------------------===//
// Forms
//===----------------------------------------------------------------------===//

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

template <typename Scalar> struct Affine {
  /// The scalar from which a tile of pointers counts elements; else null.
  mlir::Value pointer;
  Scalar origin;
  llvm::SmallVector<Scalar, 2> steps;
  /// The 32-bit tiles among its parts that must not wrap for it to hold.
  std::vector<Affine> narrowParts = {};

  /// Becomes the form of a tile whose dimension i is our `dims[i]`, or is new
  /// where that is negative.
  void rearrange(llvm::ArrayRef<int32_t> dims, const Scalar &zero) {
    steps = llvm::map_to_vector<2>(
        dims, [&](int32_t dim) { return dim < 0 ? zero : steps[dim]; });
    for (Affine &part : narrowParts)
      part.rearrange(dims, zero);
  }
};

using AffineForm = Affine<SymbolicSum>;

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

/// One for each index bit, lowest first. Those of pointers count elements.
using Steps = llvm::SmallVector<int64_t, 16>;

/// Works out each answer when it is first asked for, and keeps it.
///
/// In the comparisons, `loop` is a loop that went round between the earlier
/// value and the later one, or null. What it defines may have changed.
class AddressAnalysis {
public:
  std::optional<AffineForm> getForm(mlir::Value value, unsigned depth = 0);

  /// Nothing is known of a value that was created after the first call.
  AxisFacts getRuns(mlir::Value value);

  Steps getSteps(mlir::Value tile, unsigned depth = 0);

  /// The least step along `dim` that is not zero, or else the greatest integer.
  int64_t getLeastStep(mlir::Value tile, unsigned dim);

  /// Compares two integer scalars of at least 32 bits.
  Distance getDistance(mlir::Value earlier, mlir::Value later,
                       mlir::Operation *loop);

  /// Compares two pointers, or tiles of pointers.
  Overlap getOverlap(mlir::Value earlier, mlir::Value later,
                     mlir::Operation *loop);

private:
  std::optional<AffineForm> deriveInduction(mlir::BlockArgument argument,
                                            unsigned depth);
  Steps guessSteps(mlir::Value tile, unsigned depth);

  llvm::DenseMap<mlir::Value, std::optional<AffineForm>> forms;
  std::optional<AxisAnalysis> runs;
  llvm::DenseMap<mlir::Value, Steps> steps;
};

//===----------------------------------------------------------------------===//
// Masks
//===----------------------------------------------------------------------===//

/// One of the conditions that must all hold where a mask keeps an element.
struct MaskPart {
  /// `low < high`, or `low <= high`.
  struct Bound {
    mlir::Value low, high;
    bool orEqual, isSigned;
  };

  /// None unless the condition compares integers by their order.
  std::optional<Bound> getBound() const;

  mlir::Value condition;
  /// For each dimension of the mask, that of the condition, or -1 if that does
  /// not vary along it.
  llvm::SmallVector<int32_t> dims;
};

/// A null mask has no parts.
llvm::SmallVector<MaskPart> splitMask(mlir::Value mask);

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

/// Whether `value` can have changed when `loop`, which may be null, went round.
bool variesIn(mlir::Value value, mlir::Operation *loop);

/// A value as an earlier one, plus or minus some scalars or splats.
struct Advance {
  mlir::Value start;
  /// The amounts, as operands of the ops that add them, last first.
  llvm::SmallVector<mlir::OpOperand *> steps;
};

/// Follows `value` back through the steps that are taken inside `scope`.
Advance findAdvance(mlir::Value value, mlir::Operation *scope);

/// If a `for` loop only adds to the scalar that it carries in `argument`, the
/// amounts that each trip adds.
std::optional<llvm::SmallVector<mlir::Value, 2>>
getIncrements(mlir::BlockArgument argument);

//===----------------------------------------------------------------------===//
// Ops that rearrange a tile
//===----------------------------------------------------------------------===//

/// For each dimension of the result of a broadcast, a permutation or a reshape
/// that only adds and drops extents of 1, that of the source, or -1 if the
/// result does not vary along it. None for any other op.
std::optional<llvm::SmallVector<int32_t>> getSourceDims(mlir::Operation *op);

/// The index in the source of a broadcast, permutation, reshape or window that
/// goes with `index` in its result, if the window's offsets are left aside.
/// None for any other op, and for a reshape that changes indices.
std::optional<uint32_t> getSourceIndex(mlir::Operation *op, uint32_t index);

} // namespace tegula

#endif // TEGULA_ANALYSIS_ADDRESSES_H
