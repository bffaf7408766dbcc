//===- Assumptions.h - Bounds that the launch will check --------*- C++ -*-===//
//
// Integers wrap, so little can be proved about an offset such as
// `pid * BLOCK + i`. But its range follows from the grid and the arguments. A
// pass may therefore assume a bound, and leave the proof to the launch, which
// computes the range by interval arithmetic (see Support/Intervals.h).
//
// Assumptions come in numbered groups. A launch that refutes a group gets the
// kernel compiled again, with that group's bit set in `tile.refuted`.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_ANALYSIS_ASSUMPTIONS_H
#define TEGULA_ANALYSIS_ASSUMPTIONS_H

#include "tegula/Analysis/AxisFacts.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Support/Intervals.h"

#include <deque>
#include <map>

namespace tegula {

/// What TMA needs, what keeps constants apart in addresses, and what makes
/// multicast needless. The remaining groups are for signs, so that one negative
/// dividend costs no other its runs.
constexpr unsigned kTensorMapGroup = 0, kOffsetGroup = 1, kSectorGroup = 2,
                   kFirstSignGroup = 3;

/// A 32-bit value that the launch finds to be at least this has not wrapped.
constexpr int64_t kLeastOffset = -(int64_t{1} << 30);

bool isRefuted(mlir::Operation *op, unsigned group);

class Assumptions {
public:
  /// Continues with what earlier passes have assumed.
  explicit Assumptions(mlir::func::FuncOp kernel);

  const AxisAnalysis &getFacts() const { return facts; }

  /// Whether the launch can bound `value`: it depends on no load, for example.
  bool canCheck(mlir::Value value);

  /// Whether `value` depends on a difference or a negative constant.
  bool involvesNegatives(mlir::Value value);

  /// How many steps the launch takes for its check so far.
  size_t getCost() const { return steps.size(); }

  /// Has the launch check that `value` is in a range. Unless canCheck holds,
  /// every launch refutes that.
  void require(unsigned group, mlir::Value value, int64_t least,
               int64_t most = INT64_MAX);

  /// The same for a multiple of `divisor`. A value that varies within a launch
  /// refutes this.
  void requireMultiple(unsigned group, mlir::Value value, int64_t divisor);

  /// Writes the check to the kernel's `tile.assumptions`.
  void save();

private:
  /// A step and its operands, before it is known to be needed.
  struct Recipe {
    IntervalStep step;
    const Recipe *a = nullptr, *b = nullptr;
    bool involvesNegatives = false;
    /// Where it is in `steps`, once it is there.
    mutable std::optional<int64_t> position;
  };

  const Recipe *lookUp(mlir::Value value, unsigned depth = 0);
  const Recipe *bound(mlir::Value value);
  const Recipe *derive(mlir::Value value, unsigned depth);
  const Recipe *deriveArithmetic(mlir::Operation *op, unsigned depth);
  const Recipe *deriveCarried(mlir::BlockArgument carried, unsigned depth);
  const Recipe *makeConstant(int64_t least, int64_t most);
  const Recipe *combine(IntervalKind kind, unsigned width, const Recipe *a,
                        const Recipe *b);
  int64_t emit(const Recipe &recipe);
  int64_t append(const IntervalStep &step);

  mlir::func::FuncOp kernel;
  AxisAnalysis facts;
  std::deque<Recipe> recipes;
  llvm::DenseMap<mlir::Value, const Recipe *> recipeOf;
  std::vector<IntervalStep> steps;
  std::map<std::array<int64_t, 4>, int64_t> positions;
};

} // namespace tegula

#endif // TEGULA_ANALYSIS_ASSUMPTIONS_H
