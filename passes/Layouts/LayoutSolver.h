//===- LayoutSolver.h - Choosing layouts, without touching IR ---*- C++ -*-===//
//
// A tile is *virtual* if it is built from ranges, splats and broadcasts alone.
// It has no layout of its own, and is rebuilt in each that a user needs.
//
// The other tiles form *groups* that share a layout: those that elementwise ops
// and control flow join. Groups are decided one at a time, those of dots first
// and then the largest. A decision leaves *wishes* with the neighbouring
// groups, which weigh them against the costs of their own ops. Nothing is
// undone.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PASSES_LAYOUTS_LAYOUTSOLVER_H
#define TEGULA_PASSES_LAYOUTS_LAYOUTSOLVER_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tegula/Analysis/TileLayout.h"

namespace tegula {

struct LayoutSolution {
  llvm::DenseSet<mlir::Value> virtualTiles;
  /// The layout in which each other tile is made.
  llvm::DenseMap<mlir::Value, Layout> results;
  /// The layout that each use of a tile needs, but for uses by virtual tiles.
  llvm::DenseMap<mlir::OpOperand *, Layout> operands;
};

LayoutSolution solveLayouts(mlir::func::FuncOp kernel);

} // namespace tegula

#endif // TEGULA_PASSES_LAYOUTS_LAYOUTSOLVER_H
