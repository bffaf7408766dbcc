//===- StepGuesses.h - How far apart a tile's values lie --------*- C++ -*-===//
//
// The *step* of an index bit is how much two integers or pointers of a tile
// differ if their indices differ in that bit alone. For `k // 2 + n * stride`,
// the bits of k have the steps 0, 1, 2, 4 and so on, and those of n large ones.
// Steps are guesses: they choose among layouts, and prove nothing.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_ANALYSIS_STEPGUESSES_H
#define TEGULA_ANALYSIS_STEPGUESSES_H

#include "mlir/IR/Value.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SmallVector.h"

namespace tegula {

/// One for each index bit, lowest first. Those of pointers count elements.
using Steps = llvm::SmallVector<int64_t, 16>;

class StepGuesses {
public:
  Steps get(mlir::Value tile, unsigned depth = 0);

  /// The least step along `dim` that is not zero, or else the greatest integer.
  int64_t getLeast(mlir::Value tile, unsigned dim);

private:
  Steps guess(mlir::Value tile, unsigned depth);
  Steps guessRearranged(mlir::Operation *op, unsigned depth);
  Steps guessElementwise(mlir::Operation *op, unsigned depth);

  llvm::DenseMap<mlir::Value, Steps> known;
};

/// The index in the source of a broadcast, permutation, reshape or window that
/// goes with `index` in its result, if the window's offsets are left aside.
/// None for any other op, and for a reshape that changes indices.
std::optional<uint32_t> getSourceIndex(mlir::Operation *op, uint32_t index);

} // namespace tegula

#endif // TEGULA_ANALYSIS_STEPGUESSES_H
