//===- InFlight.h - Registers that a wgmma may be writing -------*- C++ -*-===//

#ifndef TEGULA_SIMULATOR_INFLIGHT_H
#define TEGULA_SIMULATOR_INFLIGHT_H

#include "mlir/IR/Operation.h"
#include "llvm/ADT/DenseSet.h"

namespace tegula::sim {

/// Finds the uses of wgmma results that no wait for all groups precedes. Only a
/// run can tell whether they are early, and only they need checks in it.
class InFlight {
public:
  explicit InFlight(mlir::Region &body);

  /// Whether a doubtful use gets its register from or through `value`.
  bool isWatched(mlir::Value value) const { return watched.contains(value); }
  bool isDoubtful(mlir::OpOperand &use) const {
    return doubtful.contains(&use);
  }

private:
  llvm::DenseSet<mlir::Value> watched;
  llvm::DenseSet<mlir::OpOperand *> doubtful;
};

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_INFLIGHT_H
