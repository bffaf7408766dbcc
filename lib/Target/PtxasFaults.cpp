//===- PtxasFaults.cpp - Avoids wgmma code that ptxas gets wrong ----------===//
//
// This works on optimized LLVM IR, because only there is it settled which
// values are hoisted and which are equal. It disguises code with the size of
// shared memory, which ptxas does not know: for wgmma it is never zero.
//
//===----------------------------------------------------------------------===//

#include "BackendSteps.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Analysis/DomTreeUpdater.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/Support/NVPTXAddrSpace.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/LoopUtils.h"

using namespace llvm;

namespace tegula {

constexpr unsigned kFragmentWords = 4;

/// Returns `value` if it is inline assembly that starts with `opcode`.
static CallInst *matchAssembly(Value *value, StringRef opcode) {
  auto *call = dyn_cast<CallInst>(value);
  if (!call || !call->isInlineAsm())
    return nullptr;
  StringRef text = cast<InlineAsm>(call->getCalledOperand())->getAsmString();
  return text.starts_with(opcode) ? call : nullptr;
}

/// The left operand of `instruction`, if it is a wgmma that reads registers.
static SmallVector<Value *> getFragment(Instruction &instruction) {
  CallInst *wgmma = matchAssembly(&instruction, "wgmma.mma_async");
  if (!wgmma || wgmma->arg_size() <= kFragmentWords)
    return {};
  // The descriptor of the right operand comes last.
  auto *end = std::prev(wgmma->arg_end());
  SmallVector<Value *> words(end - kFragmentWords, end);
  auto isWord = [](Value *word) { return word->getType()->isIntegerTy(32); };
  return all_of(words, isWord) ? words : SmallVector<Value *>();
}

static Value *readSharedBytes(IRBuilder<> &builder) {
  return builder.CreateIntrinsic(
      Intrinsic::nvvm_read_ptx_sreg_dynamic_smem_size, {});
}

//===----------------------------------------------------------------------===//
// Operands that a loop holds
//===----------------------------------------------------------------------===//

/// The value from before `loop` that `word` holds in every iteration, or null.
/// ptxas sees through phis and through the registers that a fence pins.
static Value *findHeldValue(Value *word, const Loop &loop) {
  SmallSetVector<Value *, 4> aliases;
  aliases.insert(word);
  Value *held = nullptr;
  for (unsigned i = 0; i < aliases.size(); ++i) {
    Value *value = aliases[i];
    if (loop.isLoopInvariant(value)) {
      if (std::exchange(held, value))
        return nullptr;
    } else if (auto *phi = dyn_cast<PHINode>(value)) {
      aliases.insert_range(phi->incoming_values());
    } else if (auto *result = dyn_cast<ExtractValueInst>(value)) {
      CallInst *fence = matchAssembly(result->getOperand(0), "wgmma.fence");
      if (!fence || result->getIndices().front() >= fence->arg_size())
        return nullptr;
      aliases.insert(fence->getArgOperand(result->getIndices().front()));
    } else {
      return nullptr;
    }
  }
  // ptxas sets a constant anew for each wgmma.
  return isa_and_present<Constant>(held) ? nullptr : held;
}

/// Starts `block` with stores of `words` that never execute. Whole fragments
/// are stored at once, so that ptxas has no reason to move them.
static void emitUses(BasicBlock &block, ArrayRef<Value *> words,
                     DomTreeUpdater &dominators, LoopInfo &loops) {
  IRBuilder<> builder(&block, block.getFirstInsertionPt());
  Value *never = builder.CreateIsNull(readSharedBytes(builder));
  builder.SetInsertPoint(SplitBlockAndInsertIfThen(
      never, builder.GetInsertPoint(), /*Unreachable=*/false,
      /*BranchWeights=*/nullptr, &dominators, &loops));
  Value *address =
      ConstantPointerNull::get(builder.getPtrTy(NVPTXAS::ADDRESS_SPACE_SHARED));
  for (size_t first = 0; first < words.size(); first += kFragmentWords) {
    Value *fragment = PoisonValue::get(
        FixedVectorType::get(builder.getInt32Ty(), kFragmentWords));
    for (auto [index, word] :
         enumerate(words.drop_front(first).take_front(kFragmentWords)))
      fragment = builder.CreateInsertElement(fragment, word, index);
    builder.CreateStore(fragment, address, /*isVolatile=*/true);
  }
}

/// The operands that are held throughout `loop`, and through no loop around it.
static SmallSetVector<Value *, 16> findHeldOperands(const Loop &loop) {
  SmallSetVector<Value *, 16> operands;
  const Loop *parent = loop.getParentLoop();
  for (BasicBlock *block : loop.blocks())
    for (Instruction &instruction : *block)
      for (Value *word : getFragment(instruction))
        if (Value *held = findHeldValue(word, loop))
          if (!parent || !findHeldValue(held, *parent))
            operands.insert(held);
  return operands;
}

/// Before 13.1, ptxas forgets the back edge of a loop for a register that is
/// set before the loop and read only by wgmma. It may give that register to a
/// wgmma in a later block, and the second iteration reads garbage. A use after
/// the loop prevents this.
static void keepHeldOperands(Function &kernel) {
  DominatorTree dominators(kernel);
  LoopInfo loops(dominators);
  DomTreeUpdater updater(dominators, DomTreeUpdater::UpdateStrategy::Eager);
  for (Loop *loop : loops.getLoopsInPreorder()) {
    SmallSetVector<Value *, 16> operands = findHeldOperands(*loop);
    if (operands.empty())
      continue;
    formDedicatedExitBlocks(loop, &dominators, &loops, /*MSSAU=*/nullptr,
                            /*PreserveLCSSA=*/false);
    SmallVector<BasicBlock *> exits;
    loop->getUniqueExitBlocks(exits);
    for (BasicBlock *exit : exits)
      emitUses(*exit, operands.getArrayRef(), updater, loops);
  }
}

//===----------------------------------------------------------------------===//
// Instructions with equal operands
//===----------------------------------------------------------------------===//

/// Before 13.2, ptxas merges two wgmma of one group that have equal operands
/// and no accumulator, and loses the second result. A left operand whose rows
/// repeat gives such a pair. Which registers ptxas finds equal is unknown, so
/// the descriptors of the right operand are made to seem different.
static void separateTwins(BasicBlock &block) {
  constexpr unsigned kSharedAddressBits = 24;
  unsigned inGroup = 0;
  for (Instruction &instruction : block) {
    if (matchAssembly(&instruction, "wgmma.fence"))
      inGroup = 0;
    if (getFragment(instruction).empty())
      continue;
    auto &wgmma = cast<CallInst>(instruction);
    bool hasAccumulator = wgmma.arg_size() > kFragmentWords + 1;
    if (hasAccumulator || ++inGroup == 1)
      continue;
    IRBuilder<> builder(&wgmma);
    Value *zero =
        builder.CreateLShr(readSharedBytes(builder), kSharedAddressBits);
    Value *disguise = builder.CreateMul(zero, builder.getInt32(inGroup - 1));
    Use &descriptor = wgmma.getArgOperandUse(kFragmentWords);
    descriptor = builder.CreateXor(
        descriptor, builder.CreateZExt(disguise, descriptor->getType()));
  }
}

void avoidPtxasFaults(Function &kernel) {
  keepHeldOperands(kernel);
  for_each(kernel, separateTwins);
}

} // namespace tegula
