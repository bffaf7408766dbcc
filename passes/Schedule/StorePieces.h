//===- StorePieces.h - A store, some columns at a time ----------*- C++ -*-===//
//
// The addresses and the mask of a piece are rebuilt from the same ops as those
// of the whole store, on narrower tiles. Followed backwards, those ops end at
// the *cut*: the tiles that are computed whole, such as the values to store,
// and of which each piece takes a window.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PASSES_SCHEDULE_STOREPIECES_H
#define TEGULA_PASSES_SCHEDULE_STOREPIECES_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/MemoryOrder.h"

namespace tegula {

struct StorePiece {
  /// A tile.store or a hw.bulk_store.
  mlir::Operation *store;
  /// The piece has `size` indices of `dim` from `start`. It is the whole store
  /// if `dim` is -1.
  int32_t dim = -1;
  int64_t start = 0, size = 0;
};

/// Cuts the stores at the end of a loop's body into pieces.
class StoreCutter {
public:
  StoreCutter(mlir::scf::ForOp loop, const MemoryOrder &order);

  /// Each piece has whole columns of an accumulator, which threads hold as they
  /// are.
  llvm::SmallVector<StorePiece> split(mlir::Operation *store) const;

  /// The registers that hold the piece's part of the cut. Nothing if it needs a
  /// pointer that a loop cannot carry for it.
  std::optional<unsigned> countHeld(const StorePiece &piece) const;

  /// Builds the windows of the cut with `outside`, and all else with `inside`.
  void build(const StorePiece &piece, mlir::OpBuilder &outside,
             mlir::OpBuilder &inside);

private:
  /// A value, and its dimension that the piece narrows, or -1.
  using Part = std::pair<mlir::Value, int32_t>;

  /// What `part` is rebuilt from. Nothing if it belongs to the cut.
  std::optional<llvm::SmallVector<Part>> getSources(Part part) const;
  int32_t findColumns(mlir::Value tile) const;
  mlir::Value takeWindow(Part part, const StorePiece &piece,
                         mlir::OpBuilder &b);

  mlir::scf::ForOp loop;
  const MemoryOrder &order;
  /// The dots' results, and the tiles that are computed from them.
  llvm::DenseSet<mlir::Value> fromDots;
  /// By the part, its start and its size.
  llvm::DenseMap<std::tuple<Part, int64_t, int64_t>, mlir::Value> windows;
};

} // namespace tegula

#endif // TEGULA_PASSES_SCHEDULE_STOREPIECES_H
