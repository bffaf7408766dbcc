//===- Faults.h - Avoids code that ptxas gets wrong -------------*- C++ -*-===//
//
// These steps work on optimized LLVM IR. Only there is it settled which values
// are hoisted, equal or constant, and no later pass sees through a disguise.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_LIB_BACKEND_PTXAS_FAULTS_H
#define TEGULA_LIB_BACKEND_PTXAS_FAULTS_H

#include "../Marker.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicsNVPTX.h"

namespace tegula {

/// Applies the workarounds in the table of Faults.cpp.
void avoidPtxasFaults(llvm::Function &kernel);

void avoidWgmmaFaults(llvm::Function &kernel);
void avoidAccumulatorFaults(llvm::Function &kernel);
void avoidFp8Faults(llvm::Function &kernel);

/// Returns `value` if it is an instruction with one of the markers of Marker.h.
inline llvm::CallInst *matchMarker(llvm::Value *value, llvm::StringRef mark) {
  auto *call = llvm::dyn_cast<llvm::CallInst>(value);
  return call && call->getFnAttr(marker::kAttr).getValueAsString() == mark
             ? call
             : nullptr;
}

/// The registers of a wgmma's left operand, if it is not in shared memory.
constexpr unsigned kFragmentWords = 4;

inline bool isWgmma(llvm::Instruction &instruction) {
  return matchMarker(&instruction, marker::kWgmma);
}

inline bool hasAccumulator(llvm::CallInst &wgmma) {
  return wgmma.arg_size() > kFragmentWords + 1;
}

/// The size of a launch's shared memory fits in these. ptxas does not know so.
constexpr unsigned kSharedBytesBits = 24;

inline llvm::Value *emitSharedBytes(llvm::IRBuilder<> &builder) {
  return builder.CreateIntrinsic(
      llvm::Intrinsic::nvvm_read_ptx_sreg_dynamic_smem_size, {});
}

/// A zero that ptxas cannot know, and that takes no register until it is used.
inline llvm::Value *emitHiddenZero(llvm::IRBuilder<> &builder) {
  return builder.CreateLShr(emitSharedBytes(builder), kSharedBytesBits);
}

} // namespace tegula

#endif // TEGULA_LIB_BACKEND_PTXAS_FAULTS_H
