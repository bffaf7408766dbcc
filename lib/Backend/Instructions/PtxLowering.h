//===- PtxLowering.h - Rewrites the thread ops for PTX ----------*- C++ -*-===//
//
// What LLVM can express becomes its loads, stores and intrinsics, which it may
// then move and merge. The rest becomes inline assembly.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_LIB_BACKEND_INSTRUCTIONS_PTXLOWERING_H
#define TEGULA_LIB_BACKEND_INSTRUCTIONS_PTXLOWERING_H

#include "InlinePtx.h"
#include "tegula/Dialect/Thread/Thread.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace tegula {

using Values = llvm::SmallVector<mlir::Value>;

/// An element type as PTX names it, such as ".f16". f32 gives ".tf32".
std::string getElementSuffix(mlir::Type type);

/// Lowers the instructions of one function. Each `lower` returns the values
/// that replace its op's results.
class PtxLowering {
public:
  PtxLowering(mlir::ModuleOp module, mlir::LLVM::LLVMFuncOp function)
      : module(module), function(function),
        builder(function.getLoc(), function.getContext()) {}

  mlir::LogicalResult run();

private:
  // Memory.cpp
  Values lower(thread::LoadOp op);
  Values lower(thread::StoreOp op);
  Values lower(thread::AtomicOp op);
  Values lower(thread::AtomicCASOp op);
  Values lower(thread::CpAsyncOp op);
  Values lower(thread::MBarrierArriveOp op);
  Values lower(thread::MBarrierWaitOp op);
  Values lower(thread::RemoteArriveOp op);
  Values lower(thread::RemoteStoreOp op);
  template <typename OpT> std::string getCacheHints(OpT op);
  mlir::Value getEvictionPolicy(tile::EvictionAttr evict);
  std::string addEvictionPolicy(InlinePtx &ptx, tile::EvictionAttr evict);

  // TensorMaps.cpp
  Values lower(thread::TensorMapOp op);
  mlir::Value claimMap(mlir::Value wanted);

  // Compute.cpp
  Values lower(thread::MmaOp op);
  Values lower(thread::WgmmaOp op);
  Values lower(thread::WgmmaFenceOp op);
  Values lower(thread::WgmmaWaitOp op);
  Values lower(thread::ApproxOp op);
  Values lower(thread::CvtIntOp op);
  Values lower(thread::CvtFp8Op op);
  Values lower(thread::UserAsmOp op);
  Values pinRegisters(mlir::ValueRange registers, const llvm::Twine &text,
                      llvm::StringRef mark);
  mlir::Value callIntrinsic(mlir::Type result, const llvm::Twine &name,
                            mlir::ValueRange arguments);

  // Debugging.cpp
  Values lower(thread::PrintOp op);
  Values lower(thread::AssertFailOp op);
  Values lower(thread::ExpectOp op);
  void callExternal(llvm::StringRef name, mlir::Type result,
                    mlir::ValueRange arguments);
  mlir::Value getText(llvm::StringRef text);
  mlir::Value getInteger(unsigned bits, int64_t value);
  void enterIf(mlir::Operation *op, mlir::Value condition);

  mlir::ModuleOp module;
  mlir::LLVM::LLVMFuncOp function;
  mlir::ImplicitLocOpBuilder builder;
  llvm::DenseMap<mlir::Attribute, mlir::Value> policies;
  llvm::StringMap<mlir::LLVM::GlobalOp> texts;
  mlir::Value printBuffer;
  unsigned numMapPools = 0;
};

} // namespace tegula

#endif // TEGULA_LIB_BACKEND_INSTRUCTIONS_PTXLOWERING_H
