//===- FaultsWgmma.cpp - Avoids wgmma that ptxas gets wrong ---------------===//

#include "Faults.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Analysis/DomTreeUpdater.h"
#include "llvm/Analysis/IteratedDominanceFrontier.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/PostDominators.h"
#include "llvm/IR/Dominators.h"
#include "llvm/Support/NVPTXAddrSpace.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/LoopUtils.h"

using namespace llvm;

namespace tegula {

/// The left operand of `instruction`, if it is a wgmma that reads registers.
static SmallVector<Value *> getFragment(Instruction &instruction) {
  if (!isWgmma(instruction))
    return {};
  // The descriptor of the right operand comes last.
  auto &wgmma = cast<CallInst>(instruction);
  if (wgmma.arg_size() <= kFragmentWords)
    return {};
  Use *end = std::prev(wgmma.arg_end());
  if (!end->get()->getType()->isIntegerTy(64))
    return {};
  SmallVector<Value *> words(end - kFragmentWords, end);
  auto isWord = [](Value *word) { return word->getType()->isIntegerTy(32); };
  return all_of(words, isWord) ? words : SmallVector<Value *>();
}

//===----------------------------------------------------------------------===//
// Operands that a loop holds
//===----------------------------------------------------------------------===//

/// The value from before `loop` that `word` holds in every iteration, or null.
/// ptxas sees through phis, bit casts and the registers that a fence pins.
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
    } else if (auto *bitCast = dyn_cast<BitCastInst>(value)) {
      aliases.insert(bitCast->getOperand(0));
    } else if (auto *result = dyn_cast<ExtractValueInst>(value)) {
      CallInst *fence = matchMarker(result->getOperand(0), marker::kWgmmaFence);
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
  Value *never = builder.CreateIsNotNull(emitHiddenZero(builder));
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
      fragment = builder.CreateInsertElement(
          fragment, builder.CreateBitCast(word, builder.getInt32Ty()), index);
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
static void keepHeldOperands(DominatorTree &dominators, LoopInfo &loops) {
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
  unsigned overwriting = 0;
  for (Instruction &instruction : block) {
    if (matchMarker(&instruction, marker::kWgmmaFence))
      overwriting = 0;
    if (getFragment(instruction).empty())
      continue;
    auto &wgmma = cast<CallInst>(instruction);
    if (hasAccumulator(wgmma) || ++overwriting == 1)
      continue;
    IRBuilder<> builder(&wgmma);
    Value *disguise = builder.CreateMul(emitHiddenZero(builder),
                                        builder.getInt32(overwriting - 1));
    Use &descriptor = wgmma.getArgOperandUse(kFragmentWords);
    descriptor = builder.CreateXor(
        descriptor, builder.CreateZExt(disguise, descriptor->getType()));
  }
}

//===----------------------------------------------------------------------===//
// Instructions that cannot be reached
//===----------------------------------------------------------------------===//

/// A hidden zero of which ptxas knows no bit, so that any case of a switch
/// seems possible.
static Value *emitDisguise(IRBuilder<> &builder, Type *conditionType) {
  Value *zero = emitHiddenZero(builder);
  if (conditionType->isIntegerTy(1))
    return builder.CreateIsNotNull(zero);
  Value *inEveryByte =
      builder.CreateMul(builder.CreateZExt(zero, builder.getInt64Ty()),
                        builder.getInt64(0x0101010101010101));
  return builder.CreateZExtOrTrunc(inEveryByte, conditionType);
}

/// Before 13.2, when ptxas deletes a wgmma that it finds unreachable, it also
/// deletes the constants that the accumulators start from. So each branch that
/// decides whether one of `blocks` runs gets a condition that it cannot fold.
static void keepReachable(Function &kernel,
                          const SmallPtrSetImpl<BasicBlock *> &blocks,
                          const LoopInfo &loops) {
  PostDominatorTree postDominators(kernel);
  ReverseIDFCalculator controlDependence(postDominators);
  controlDependence.setDefiningBlocks(blocks);
  SmallVector<BasicBlock *> deciders;
  controlDependence.calculate(deciders);

  for (BasicBlock *decider : deciders) {
    // The end of a loop decides only whether its body runs again.
    Loop *loop = loops.getLoopFor(decider);
    Instruction *branch = decider->getTerminator();
    if (branch->getNumSuccessors() < 2 ||
        (loop && loop->getLoopLatch() == decider))
      continue;
    IRBuilder<> builder(branch);
    Use &condition = branch->getOperandUse(0);
    condition = builder.CreateXor(condition,
                                  emitDisguise(builder, condition->getType()));
  }
}

void avoidWgmmaFaults(Function &kernel) {
  SmallPtrSet<BasicBlock *, 8> blocks;
  for (BasicBlock &block : kernel) {
    if (any_of(block, isWgmma)) {
      blocks.insert(&block);
      separateTwins(block);
    }
  }
  if (blocks.empty())
    return;
  DominatorTree dominators(kernel);
  LoopInfo loops(dominators);
  keepReachable(kernel, blocks, loops);
  keepHeldOperands(dominators, loops);
}

} // namespace tegula
