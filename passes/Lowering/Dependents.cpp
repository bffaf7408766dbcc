//===- Dependents.cpp - Overlapping with other kernels of the stream ------===//
//
// Before Hopper, a kernel starts only when those ahead of it have ended, and so
// there is nothing to emit.
//
//===----------------------------------------------------------------------===//

#include "TileOps.h"

namespace tegula::lowering {

bool hasDependentLaunch(const tile::Target &target) {
  return target.computeCapability >= 90;
}

bool hasGridWait(Operation *kernel) {
  return kernel->walk([](tile::GridWaitOp) { return WalkResult::interrupt(); })
      .wasInterrupted();
}

void emitGridWait(Lowering &b) {
  if (hasDependentLaunch(b.getTarget()))
    NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::wait);
}

void lower(Lowering &b, tile::GridWaitOp) { emitGridWait(b); }

void lower(Lowering &b, tile::LaunchDependentsOp) {
  if (hasDependentLaunch(b.getTarget()))
    NVVM::GriddepcontrolOp::create(b,
                                   NVVM::GridDepActionKind::launch_dependents);
}

} // namespace tegula::lowering
