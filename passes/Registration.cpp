//===- Registration.cpp - Makes dialects and passes known by name ---------===//

#include "tegula/Dialect/Hw/HwDialect.h"
#include "tegula/Dialect/Thread/Thread.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace tegula {

#define GEN_PASS_REGISTRATION
#include "tegula/Passes/Passes.h.inc"

void registerDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, cf::ControlFlowDialect,
                  func::FuncDialect, hw::HwDialect, LLVM::LLVMDialect,
                  math::MathDialect, NVVM::NVVMDialect, scf::SCFDialect,
                  thread::ThreadDialect, tile::TileDialect, ub::UBDialect>();
}

void registerPasses() {
  registerCanonicalizerPass();
  registerCSEPass();
  registerLoopInvariantCodeMotionPass();
  registerTegulaPasses();
  PassPipelineRegistration<>("tile-to-gpu",
                             "Give tiles layouts, buffers and pipelines",
                             buildTileToGpuPipeline);
  PassPipelineRegistration<>("gpu-to-thread", "Lower tiles to per-thread code",
                             buildGpuToThreadPipeline);
}

} // namespace tegula
