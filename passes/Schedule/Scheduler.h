//===- Scheduler.h - Chooses one loop's schedule ----------------*- C++ -*-===//
//
// Each policy proposes steps, and `adopt` keeps those that break no dependence.
// ScheduleDots.cpp has the policies for dots, and PipelineLoops.cpp those for
// loads.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PASSES_SCHEDULE_SCHEDULER_H
#define TEGULA_PASSES_SCHEDULE_SCHEDULER_H

#include "LoopSchedule.h"
#include "tegula/Dialect/Hw/HwOps.h"

namespace tegula {

class Scheduler {
public:
  Scheduler(mlir::scf::ForOp loop, const MemoryOrder &order,
            unsigned spareRegisters)
      : loop(loop), schedule{loop}, order(order),
        spareRegisters(spareRegisters) {}
  LoopSchedule run();

private:
  /// Adds the steps if the schedule then breaks no dependence.
  bool adopt(llvm::ArrayRef<Step> steps);

  void scheduleDots();
  std::optional<Step> rescaleEarly(hw::AsyncDotOp last);
  void delayLastDot(hw::AsyncDotOp last);

  mlir::Operation *findPlaceForFilling();
  void fillRingsAhead();
  void mergeProducersRings();
  unsigned getPrefetchBudget();
  void prefetch(tile::LoadOp load, unsigned budget);

  mlir::scf::ForOp loop;
  LoopSchedule schedule;
  const MemoryOrder &order;
  /// The dots that start before anything else uses the result of one.
  llvm::SmallVector<hw::AsyncDotOp> opening;
  unsigned spareRegisters, prefetchRegisters = 0;
};

/// Whether the threads that run `loop` fill `ring` in it.
bool isFilledIn(hw::RingOp ring, mlir::scf::ForOp loop);

} // namespace tegula

#endif // TEGULA_PASSES_SCHEDULE_SCHEDULER_H
