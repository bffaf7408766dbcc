//===- LoadPlan.h - Which loads go through rings ----------------*- C++ -*-===//

#ifndef TEGULA_PASSES_SCHEDULE_LOADPLAN_H
#define TEGULA_PASSES_SCHEDULE_LOADPLAN_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tegula/Dialect/Hw/HwOps.h"

namespace tegula {

struct PlannedLoad {
  /// A tile.load or a tile.descriptor_load.
  mlir::Operation *op;
  hw::BufferType buffer;
  unsigned slots = 1;
  /// Whether producer warps are to make the copy.
  bool forProducer = false;

  bool isBulk() const { return mlir::isa<tile::DescriptorLoadOp>(op); }
  /// The value of masked elements, unless it is the zero that a copy writes.
  mlir::Value getFill() const;
  /// Whether `user` would only put the load's tile into a buffer like its slot.
  bool isRedundantStage(mlir::Operation *user) const;
};

/// The loads that are to go through rings, in program order. Emits a remark for
/// each load in a loop that should run ahead, on whether it will.
llvm::SmallVector<PlannedLoad> planLoads(mlir::func::FuncOp kernel);

} // namespace tegula

#endif // TEGULA_PASSES_SCHEDULE_LOADPLAN_H
