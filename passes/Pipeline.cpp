//===- Pipeline.cpp - The one pipeline ------------------------------------===//

#include "mlir/Transforms/Passes.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {

/// Target-independent work on the tiles as the kernel wrote them.
static void addSimplification(OpPassManager &pm) {
  pm.addPass(createKeepWaitingLoops());
  pm.addPass(createUnrollLoops());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCountLoops());
  // So that counters which start from equal values are seen to be equal.
  pm.addPass(createCSEPass());
  pm.addPass(createCarryOffsets());
  pm.addPass(createHoistInvariants());
  // After hoisting, so that equal descriptors in different loops become one.
  pm.addPass(createCSEPass());
}

/// Decides how each access and each dot is made. All of this comes before the
/// layouts, which then need no repair: a buffer is read and written in any.
static void addDataMovement(OpPassManager &pm) {
  pm.addPass(createVersionAlignments());
  // Before anything that a launch can refute, so that every form of a binary
  // rests on the same facts.
  pm.addPass(createWeakenFacts());
  pm.addPass(createMaskWrappedRows());
  pm.addPass(createAssumeSigns());
  pm.addPass(createVersionSigns());
  pm.addPass(createSelectTma());
  pm.addPass(createExpandDescriptors());
  pm.addPass(createShrinkLoads());
  pm.addPass(createPlanAccesses());
  pm.addPass(createCheckBounds());
  pm.addPass(createSelectMma());
  pm.addPass(createGuardPadding());
  pm.addPass(createRecognizeBlocks());
  pm.addPass(createSkipMasks());
  pm.addPass(createHoistInvariants());
  // With the hints gone, addresses that differed only in them are equal.
  pm.addPass(createCSEPass());
  pm.addPass(createBoundOffsets());
  pm.addPass(createStageOperands());
  pm.addPass(createBufferStores());
  pm.addPass(createPlanLoads());
}

void buildPlacementPipeline(OpPassManager &pm) {
  pm.addPass(createBufferLoads());
  pm.addPass(createSpecializeWarps());
  pm.addPass(createOverlapEpilogues());
  pm.addPass(createAssignLayouts());
  // With layouts, the scheduler knows what each tile costs in registers.
  pm.addPass(createPipelineLoops());
  // Waits end the lives of buffers.
  pm.addPass(createPlaceWaits());
  pm.addPass(createAllocateShared());
}

void buildTileToGpuPipeline(OpPassManager &module) {
  module.addPass(createCheckKernel());
  OpPassManager &pm = module.nest<func::FuncOp>();
  addSimplification(pm);
  addDataMovement(pm);
  pm.addPass(createFitShared());
  // Offsets tell which accesses conflict.
  pm.addPass(createInsertBarriers());
  // Last, since it takes only shared memory that is left over.
  pm.addPass(createMulticastLoads());
}

void buildGpuToThreadPipeline(OpPassManager &pm) {
  pm.addPass(createLowerToNvvm());
}

} // namespace tegula
