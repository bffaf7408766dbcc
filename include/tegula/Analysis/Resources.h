//===- Resources.h - What a kernel needs, and what takes its time -*- C++ -*-=//
//
// The model by which the scheduler compares its choices. It is rough: ptxas has
// the last word on registers, and allocate-shared on shared memory.
// docs/internals/scheduling.md gives its assumptions.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_ANALYSIS_RESOURCES_H
#define TEGULA_ANALYSIS_RESOURCES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tegula {

/// The registers that a value takes in each thread. A tile that has no layout
/// yet counts as shared evenly.
unsigned countRegisters(mlir::Value value);

/// The most registers that a consumer thread needs at once, from liveness.
class RegisterPressure {
public:
  explicit RegisterPressure(mlir::func::FuncOp kernel);

  /// `op` is the kernel, or a loop or a branch in it.
  unsigned getPeak(mlir::Operation *op) const;

private:
  struct Live;
  unsigned visit(mlir::Block &block, Live live);

  /// Indices, masks and the like, which are computed where they are used.
  llvm::DenseSet<mlir::Value> rebuilt;
  llvm::DenseMap<mlir::Operation *, unsigned> peaks;
};

/// What one program takes of a multiprocessor.
struct Footprint {
  unsigned warps, registers;
  int64_t sharedBytes;

  /// How many such programs are resident at once on the target of `kernel`.
  unsigned countResident(mlir::Operation *kernel) const;
};

/// How many programs share the registers if `kernel` has producer warps.
unsigned countResidentWithProducers(mlir::func::FuncOp kernel,
                                    int64_t sharedBytes);

/// The registers that a thread of `kernel` can have if `programs` are to be
/// resident, each with producer warps or without.
unsigned getRegisterBudget(mlir::func::FuncOp kernel, unsigned programs,
                           bool hasProducer);

/// The registers that a consumer thread can have without spilling, or costing a
/// resident program. `footprint` leaves out the kernel's producers.
unsigned getRegisterBudget(mlir::func::FuncOp kernel, Footprint footprint);

/// The cycles for which one iteration of a loop keeps each unit of a
/// multiprocessor busy.
struct LoopTime {
  /// Counts the ops of `loop`, which holds no other, once each.
  explicit LoopTime(mlir::Operation *loop);

  /// The name and the cycles of the busiest unit.
  std::pair<llvm::StringRef, double> getBound() const;

  double tensorCores = 0, specialFunctions = 0, memory = 0;
  /// Not cycles, but the sum over all threads.
  double instructions = 0;
};

} // namespace tegula

#endif // TEGULA_ANALYSIS_RESOURCES_H
