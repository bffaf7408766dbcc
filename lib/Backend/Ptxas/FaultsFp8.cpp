//===- FaultsFp8.cpp - Hides constant fp8 from ptxas ----------------------===//
//
// ptxas widens a pair of fp8 straight from the upper half of a register. If it
// then finds that the register is constant, as padding is, it encodes some
// other constant. It also widens the operands of mma.sync, where a GPU has no
// such instruction for fp8.
//
//===----------------------------------------------------------------------===//

#include "Faults.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/PatternMatch.h"

using namespace llvm;
using namespace llvm::PatternMatch;

namespace tegula {

/// Whether `bits` come straight from an unmasked load or from ldmatrix.
static bool isLoaded(Value *bits) {
  while (isa<BitCastInst, ExtractElementInst, ExtractValueInst>(bits))
    bits = cast<Instruction>(bits)->getOperand(0);
  auto *intrinsic = dyn_cast<IntrinsicInst>(bits);
  return isa<LoadInst>(bits) || (intrinsic && intrinsic->mayReadFromMemory() &&
                                 intrinsic->onlyReadsMemory());
}

static bool widensPair(Instruction &instruction) {
  return match(&instruction,
               m_Intrinsic<Intrinsic::nvvm_e4m3x2_to_f16x2_rn>()) ||
         match(&instruction, m_Intrinsic<Intrinsic::nvvm_e5m2x2_to_f16x2_rn>());
}

/// Moves the pair that `conversion` widens to a register of its own.
static void isolatePair(Instruction &conversion) {
  Value *pair = conversion.getOperand(0);
  bool isLowerHalf = match(pair, m_ExtractElt(m_Value(), m_ZeroInt()));
  if (isLowerHalf || isLoaded(pair))
    return;
  InlineAsm *move = InlineAsm::get(
      FunctionType::get(pair->getType(), pair->getType(), /*isVarArg=*/false),
      "{ .reg .b32 word; cvt.u32.u16 word, $1; cvt.u16.u32 $0, word; }", "=h,h",
      /*hasSideEffects=*/false);
  conversion.setOperand(0, IRBuilder<>(&conversion).CreateCall(move, pair));
}

/// Makes the operands of `mma` seem to vary. Its accumulators are floats.
static void disguiseOperands(CallInst &mma) {
  IRBuilder<> builder(&mma);
  for (Use &word : mma.args())
    if (word->getType()->isIntegerTy(32) && !isLoaded(word))
      word = builder.CreateXor(word, emitHiddenZero(builder));
}

void avoidFp8Faults(Function &kernel) {
  for (Instruction &instruction : instructions(kernel)) {
    if (widensPair(instruction))
      isolatePair(instruction);
    else if (CallInst *mma = matchMarker(&instruction, marker::kFp8Mma))
      disguiseOperands(*mma);
  }
}

} // namespace tegula
