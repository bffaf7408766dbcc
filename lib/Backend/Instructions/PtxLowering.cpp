//===- PtxLowering.cpp - Rewrites the thread ops for PTX ------------------===//

#include "PtxLowering.h"

#include "tegula/Backend/Instructions.h"
#include "tegula/Dialect/Hw/Eviction.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Pass/Pass.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;

std::string tegula::getElementSuffix(Type type) {
  return llvm::TypeSwitch<Type, std::string>(type)
      .Case([](Float16Type) { return ".f16"; })
      .Case([](BFloat16Type) { return ".bf16"; })
      .Case([](Float8E4M3FNType) { return ".e4m3"; })
      .Case([](Float8E5M2Type) { return ".e5m2"; })
      .Case([](IntegerType) { return ".s8"; })
      .Default([](Type) { return ".tf32"; });
}

LogicalResult PtxLowering::run() {
  auto addHint = [&](auto box) {
    if (Attribute evict = box->removeAttr(hw::kEvictAttr))
      box.getL2CacheHintMutable().assign(
          getEvictionPolicy(cast<tile::EvictionAttr>(evict)));
  };
  llvm::for_each(
      function.getOps<NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp>(),
      addHint);
  llvm::for_each(function.getOps<NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp>(),
                 addHint);

  SmallVector<Operation *> instructions;
  for (Operation &op : function.getOps())
    if (isa_and_present<thread::ThreadDialect>(op.getDialect()))
      instructions.push_back(&op);

  // Backwards, so that splitting blocks moves each op only once.
  for (Operation *op : llvm::reverse(instructions)) {
    builder.setLoc(op->getLoc());
    builder.setInsertionPoint(op);
    auto results =
        llvm::TypeSwitch<Operation *, std::optional<Values>>(op)
            .Case<thread::LoadOp, thread::StoreOp, thread::AtomicOp,
                  thread::AtomicCASOp, thread::CpAsyncOp, thread::TensorMapOp,
                  thread::MBarrierArriveOp, thread::MBarrierWaitOp,
                  thread::RemoteArriveOp, thread::RemoteStoreOp, thread::MmaOp,
                  thread::WgmmaOp, thread::WgmmaFenceOp, thread::WgmmaWaitOp,
                  thread::ApproxOp, thread::CvtIntOp, thread::CvtFp8Op,
                  thread::PrintOp, thread::AssertFailOp, thread::ExpectOp,
                  thread::UserAsmOp>(
                [&](auto instruction) { return lower(instruction); })
            .Case<thread::ProbeValueOp, thread::ProbeOp>(
                [](auto) { return Values(); })
            .Default([](Operation *) { return std::optional<Values>(); });
    if (!results)
      return op->emitOpError("has no lowering to PTX");
    if (!op->use_empty())
      op->replaceAllUsesWith(*results);
    op->erase();
  }
  return success();
}

LogicalResult tegula::lowerInstructionsToPtx(ModuleOp module) {
  for (auto function : module.getOps<LLVM::LLVMFuncOp>())
    if (failed(PtxLowering(module, function).run()))
      return failure();
  return success();
}

namespace {

struct LowerInstructionsPass
    : PassWrapper<LowerInstructionsPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerInstructionsPass)

  StringRef getArgument() const override { return "lower-instructions"; }
  StringRef getDescription() const override {
    return "Rewrite thread ops to inline PTX and intrinsics";
  }
  void runOnOperation() override {
    if (failed(lowerInstructionsToPtx(getOperation())))
      signalPassFailure();
  }
};

} // namespace

void tegula::registerLowerInstructionsPass() {
  PassRegistration<LowerInstructionsPass>();
}
