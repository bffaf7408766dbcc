//===- LoopSchedule.h - When each op of a loop runs -------------*- C++ -*-===//
//
// A schedule moves some ops of a loop in time. pipeline-loops chooses it,
// findViolation checks it against the dependences, and expand writes it out.
// Software pipelining, prefetching into registers, delayed dots and ping-pong
// are all such schedules. docs/internals/scheduling.md has examples.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PASSES_SCHEDULE_LOOPSCHEDULE_H
#define TEGULA_PASSES_SCHEDULE_LOOPSCHEDULE_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Slice.h"

namespace tegula {

/// Some ops that run together, for an iteration other than the present one, or
/// at another place in it.
struct Step {
  /// For how many iterations later they run: -1 for the one before, or 0.
  ///
  /// A step that leads is one load, or the filling of some rings. It computes
  /// its operands afresh, except what steps with a greater lead have loaded.
  int lead;
  llvm::SmallVector<mlir::Operation *> ops;
  /// The op of the loop's body before which they run. Steps with the same place
  /// run in the order of the schedule.
  mlir::Operation *place;

  /// The tile that the step loads into registers, or null.
  mlir::Value getLoaded() const;
};

struct LoopSchedule {
  mlir::scf::ForOp loop;
  /// Ops that are in no step keep their iteration and their order.
  llvm::SmallVector<Step> steps;
  /// Whether two consumer warpgroups run half an iteration apart. Each then
  /// starts its first dots only when the other has started its own.
  bool takesTurns = false;

  /// The first step that holds `op`, or null.
  const Step *findStep(mlir::Operation *op) const;
  int getLead(mlir::Operation *op) const;

  /// What a step that leads must compute.
  Slice getSlice(const Step &step) const;

  /// Says which dependence the schedule breaks, or is empty.
  llvm::StringRef findViolation(const MemoryOrder &order) const;
};

/// Makes one ring, with one set of counters, of rings of one kind that the
/// schedule fills in one step, or a producer fills together. Some differences
/// prevent that.
void mergeRings(LoopSchedule &schedule,
                llvm::ArrayRef<mlir::Operation *> waits);

/// Whether turns would keep the tensor cores busy, where they would idle while
/// both warpgroups work on the results of the loop's first `numOpening` dots.
bool gainsFromTurns(const LoopSchedule &schedule, size_t numOpening);

/// Puts a turn around the first dots of a loop whose steps are in their places.
void insertTurn(mlir::scf::ForOp loop);

/// Gives the first warpgroup the kernel's first turn, and has it take up the
/// end of the last.
void insertOuterTurns(mlir::func::FuncOp kernel);

/// Rewrites the loop to follow a schedule that has no violation. Any number of
/// trips works, and no step runs for an iteration that the loop does not have.
void expand(const LoopSchedule &schedule);

} // namespace tegula

#endif // TEGULA_PASSES_SCHEDULE_LOOPSCHEDULE_H
