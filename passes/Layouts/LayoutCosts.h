//===- LayoutCosts.h - What a layout costs ----------------------*- C++ -*-===//
//
// Costs are rough counts of the instructions that one thread issues.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PASSES_LAYOUTS_LAYOUTCOSTS_H
#define TEGULA_PASSES_LAYOUTS_LAYOUTCOSTS_H

#include "tegula/Analysis/Addresses.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Layout/AddressMap.h"

namespace tegula {

double getConversionCost(const Layout &from, const Layout &to,
                         unsigned elementBytes);

double getReductionCost(const Layout &layout, unsigned axis);
double getScanCost(const Layout &layout, unsigned axis);

/// For one half of a `tl.split`, which is free if threads hold whole pairs.
double getSplitCost(const Layout &layout, unsigned elementBytes);

/// `layout` with the pairs along its last axis in one thread each, if threads
/// have more than one register.
Layout holdPairs(const Layout &layout);

/// An op on a row of indices that is rebuilt in its user's layout. A kernel
/// that flattens its tensors takes each index apart again, by `//` and `%`, and
/// a thread that holds neighbours does most of that once for all of them.
struct IndexWork {
  double getCost(const Layout &layout) const;

  /// How often it runs, and how many neighbours share a result.
  double weight;
  int64_t constancy;
};

/// The work behind `uses` and the addresses of `ops`, all of one dimension.
llvm::SmallVector<IndexWork, 0>
findIndexWork(llvm::ArrayRef<mlir::OpOperand *> uses,
              llvm::ArrayRef<mlir::Operation *> ops,
              const llvm::DenseSet<mlir::Value> &virtualTiles,
              AddressAnalysis &addresses);

/// A tile's way between registers and a buffer in shared memory.
struct BufferAccess {
  AddressMap map;
  bool allowMatrix;

  double getCost(const Layout &layout) const;
  /// Whether it has bank conflicts, or moves less than a word at a time.
  bool isWasteful(const Layout &layout) const;
};

/// An access of global memory, whose vectors lie along `axis`.
struct AccessShape {
  unsigned axis;
  /// The elements that one instruction may move.
  unsigned width;
  unsigned elementBytes;
  /// Those of the addresses. If empty, only `axis` is taken to be contiguous.
  Steps steps = {};
  bool isLoad = false;

  /// How far apart the addresses of two indices lie that differ in `bit`.
  int64_t getBytesApart(const TileShape &shape, uint32_t bit) const;

  /// Vectors of `run` elements, with lanes on the addresses that lie closest.
  Layout getBlocked(const TileShape &shape, unsigned numWarps,
                    unsigned run) const;
  /// The layout in which the access is cheapest.
  Layout getCoalesced(const TileShape &shape, unsigned numWarps) const;
  double getCost(const Layout &layout) const;

  /// The layout in which to make the access if its data has the layout `data`,
  /// and the cost of that, conversion included.
  std::pair<Layout, double> choose(const Layout &data) const;
};

/// How often `op` is taken to run.
double getWeight(mlir::Operation *op);

/// None unless `op` accesses global memory through a tile of pointers.
std::optional<AccessShape> getAccessShape(mlir::Operation *op,
                                          AddressAnalysis &addresses);

/// The layouts that suit the accesses among `ops`, which share tiles of
/// `shape`: each one's own, and then those in which bytes transpose by words.
llvm::SmallVector<Layout> proposeLayouts(llvm::ArrayRef<mlir::Operation *> ops,
                                         const TileShape &shape,
                                         unsigned numWarps,
                                         AddressAnalysis &addresses);

/// The buffer that `op` writes from registers or reads into them, or null.
hw::BufferType getBufferType(mlir::Operation *op);
std::optional<BufferAccess> getBufferAccess(mlir::Operation *op);

/// A layout for a tile whose `ops` are such that any will do.
Layout getDefaultLayout(llvm::ArrayRef<mlir::Operation *> ops,
                        const TileShape &shape, unsigned numWarps);

} // namespace tegula

#endif // TEGULA_PASSES_LAYOUTS_LAYOUTCOSTS_H
