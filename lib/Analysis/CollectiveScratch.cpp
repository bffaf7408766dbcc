//===- CollectiveScratch.cpp - The scratch of ops that combine values -----===//

#include "tegula/Analysis/CollectivePlan.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Analysis/TileLayout.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace tegula {

unsigned getCollectiveScratchBytes(Operation *op) {
  auto getBytes = [&](const std::optional<GroupExchange> &exchange) {
    return exchange ? exchange->getBytes(op) : 0;
  };
  return llvm::TypeSwitch<Operation *, unsigned>(op)
      .Case([&](tile::ReduceOp reduce) {
        return getBytes(ReducePlan(reduce).exchange);
      })
      .Case([](tile::ScanOp scan) { return ScanPlan(scan).scratchBytes; })
      .Case([](tile::GatherOp gather) -> unsigned {
        if (gathersByShuffles(gather))
          return 0;
        return getShape(gather.getSrc()).getNumElements() *
               getElementBytes(gather.getType());
      })
      .Case([](tile::HistogramOp histogram) {
        return getShape(histogram).getNumIndices() *
               getElementBytes(histogram.getType());
      })
      .Case<tile::AtomicRMWOp, tile::AtomicCASOp, tile::TimerOp>(
          [&](auto read) { return getBytes(planAtomicResult(read)); })
      .Case([&](tile::LoadOp load) {
        return load.getIsVolatile() ? getBytes(planAtomicResult(load)) : 0;
      })
      .Default(0u);
}

} // namespace tegula
