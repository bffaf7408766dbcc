//===- AxisFacts.h - Contiguity, divisibility and constancy -----*- C++ -*-===//
//
// Cut one dimension of a tile into runs of some power-of-two length, starting
// at index 0; the last run may be short. Three facts describe the values:
//
//   contiguity    the run length within which they count up by one
//   divisibility  a power of two that divides the first of each such run
//   constancy     the run length within which they are equal
//
//   values                     contiguity  divisibility  constancy
//   8  9 10 11 12 13 14 15          8            8           1
//   4  5  6  7 20 21 22 23          4            4           1
//   6  6  6  6  2  2  2  2          1            2           4
//
// Integers count modulo their width, or modulo 2^32 if they are wider. Pointers
// count likewise in elements, and are divisible in bytes. A run that starts at
// a multiple of its length cannot wrap, and vectors use only such runs. Every
// fact is a lower bound, so 1 always means "nothing is known".
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_ANALYSIS_AXISFACTS_H
#define TEGULA_ANALYSIS_AXISFACTS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/IR/ConstantRange.h"

namespace tegula {

/// What is known of one scalar or tile.
struct AxisFacts {
  /// Stands for any larger power of two; zero is divisible by it.
  static constexpr int64_t kUnbounded = int64_t{1} << 30;

  struct Axis {
    int64_t contiguity = 1;
    int64_t divisibility = 1;
    int64_t constancy = 1;
    /// Most neighbours probably count up, even if no run is proved. This is the
    /// only guess among the facts, and nothing but speed may depend on it.
    bool looksContiguous = false;
  };

  /// Knows nothing about a value of `type`.
  explicit AxisFacts(mlir::Type type);

  /// The greatest power of two that divides `value`, up to kUnbounded.
  static int64_t getPowerOfTwoFactor(uint64_t value);

  /// What holds for a value that may be either `a` or `b`.
  static AxisFacts join(const AxisFacts &a, const AxisFacts &b);

  /// What divides the first value of every run of length `run` along `axis`.
  int64_t getDivisibility(unsigned axis, int64_t run) const;
  /// What divides every element.
  int64_t getDivisibility() const;
  /// The run length along `axis` within which integers count up from a multiple
  /// of that length. Such a run neither wraps nor changes its sign.
  int64_t getAlignedRun(unsigned axis) const;
  /// The extent along `axis`; 1 for a scalar.
  int64_t getExtent(unsigned axis) const;
  /// The step between contiguous values: a pointee's bytes, or else 1.
  int64_t getStep() const;

  bool isNonNegative() const { return range.isAllNonNegative(); }
  const llvm::APInt *getConstant() const { return range.getSingleElement(); }

  /// Caps the facts at what the type allows, and adds what they imply.
  void normalize();

  bool operator==(const AxisFacts &other) const;

  mlir::Type type;
  /// One for each dimension. A scalar has one, of extent 1.
  llvm::SmallVector<Axis, 2> axes;
  /// Holds every element of an integer value; otherwise it is the full set.
  llvm::ConstantRange range;
};

/// The facts about every value of a kernel, with its hints and assumptions.
class AxisAnalysis {
public:
  explicit AxisAnalysis(mlir::func::FuncOp kernel);

  /// Nothing is known of a value that was created after the analysis.
  AxisFacts lookUp(mlir::Value value) const;

private:
  llvm::DenseMap<mlir::Value, AxisFacts> facts;
};

} // namespace tegula

#endif // TEGULA_ANALYSIS_AXISFACTS_H
