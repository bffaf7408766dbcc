//===- FaultsAccumulators.cpp - Keeps old and new sums apart --------------===//
//
// Within a basic block, ptxas misses that a wgmma changes its accumulators. If
// the same operation reads one of them before and after, it computes that
// operation once. So a block must end between any two such reads.
//
//===----------------------------------------------------------------------===//

#include "Faults.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace tegula {

static unsigned countFields(Type *type) {
  return type->isStructTy() ? type->getStructNumElements() : !type->isVoidTy();
}

/// Whether code generation may give `instruction` its operands' registers.
static bool isCopy(Instruction &instruction) {
  return isa<PHINode, BitCastInst, FreezeInst, ExtractValueInst,
             ExtractElementInst, InsertElementInst, ShuffleVectorInst>(
      instruction);
}

/// Whether `instruction` gives its results the registers of its operands.
static bool carriesAccumulators(Instruction &instruction) {
  return isWgmma(instruction) ||
         matchMarker(&instruction, marker::kWgmmaFence) ||
         matchMarker(&instruction, marker::kWgmmaWait);
}

namespace {

/// Numbers the registers that wgmma writes. Values that may share a register
/// in the PTX get the same number.
class Accumulators {
public:
  explicit Accumulators(Function &kernel);

  unsigned size() const { return numbers.size(); }
  /// The numbers of the accumulators that `value` may be in.
  SmallVector<unsigned> find(Value *value) const;

private:
  void joinWithOperands(Instruction &instruction);

  using Field = std::pair<Value *, unsigned>;
  EquivalenceClasses<Field> registers;
  DenseMap<Field, unsigned> numbers;
};

/// What has happened to each accumulator since a block certainly ended.
struct History {
  BitVector read;
  BitVector overwrittenAfterRead;

  explicit History(unsigned size) : read(size), overwrittenAfterRead(size) {}

  History &operator|=(const History &other) {
    read |= other.read;
    overwrittenAfterRead |= other.overwrittenAfterRead;
    return *this;
  }
};

} // namespace

Accumulators::Accumulators(Function &kernel) {
  for (Instruction &instruction : instructions(kernel))
    joinWithOperands(instruction);
  for (Instruction &wgmma : make_filter_range(instructions(kernel), isWgmma))
    for (unsigned field : seq(countFields(wgmma.getType())))
      numbers.try_emplace(registers.getOrInsertLeaderValue({&wgmma, field}),
                          size());
}

void Accumulators::joinWithOperands(Instruction &instruction) {
  auto join = [&](unsigned field, Value *source, unsigned sourceField) {
    if (!isa<Constant>(source))
      registers.unionSets({&instruction, field}, {source, sourceField});
  };
  auto fields = seq(countFields(instruction.getType()));
  if (auto *extract = dyn_cast<ExtractValueInst>(&instruction)) {
    join(0, extract->getAggregateOperand(), extract->getIndices().front());
  } else if (isCopy(instruction)) {
    for (Value *source : instruction.operands())
      for (unsigned field : fields)
        join(field, source, field);
  } else if (carriesAccumulators(instruction)) {
    auto *call = cast<CallInst>(&instruction);
    if (!isWgmma(*call) || hasAccumulator(*call))
      for (auto [field, tied] : zip(fields, call->args()))
        join(field, tied, 0);
  }
}

SmallVector<unsigned> Accumulators::find(Value *value) const {
  SmallVector<unsigned> found;
  for (unsigned field : seq(countFields(value->getType()))) {
    auto leader = registers.findLeader({value, field});
    if (leader == registers.member_end())
      continue;
    if (auto number = numbers.find(*leader); number != numbers.end())
      found.push_back(number->second);
  }
  return found;
}

/// The accumulators that `instruction` computes with.
static SmallVector<unsigned> findReads(Instruction &instruction,
                                       const Accumulators &accumulators) {
  SmallVector<unsigned> reads;
  if (isCopy(instruction) || carriesAccumulators(instruction))
    return reads;
  for (Value *operand : instruction.operands())
    reads.append(accumulators.find(operand));
  return reads;
}

/// Whether `instruction` waits on an mbarrier, in a loop that nothing skips.
static bool alwaysEndsBlock(Instruction &instruction) {
  return matchMarker(&instruction, marker::kWaitLoop);
}

/// Emits a trap that never fires. Each has its own condition, since ptxas
/// removes one that repeats an earlier one.
static void endBlockBefore(Instruction &instruction, unsigned ordinal) {
  IRBuilder<> builder(&instruction);
  Value *never = builder.CreateICmpEQ(
      emitSharedBytes(builder),
      builder.getInt32((1U << kSharedBytesBits) + ordinal));
  auto *type = FunctionType::get(builder.getVoidTy(), never->getType(),
                                 /*isVarArg=*/false);
  builder.CreateCall(
      InlineAsm::get(type, "@$0 trap;", "b", /*hasSideEffects=*/true), never);
}

/// The blocks of `kernel` do not count as ends: ptxas merges those whose
/// branches it can decide. Only a loop that runs again must keep its back edge.
static void separateReads(Function &kernel, unsigned &traps) {
  Accumulators accumulators(kernel);
  const History blank(accumulators.size());
  DenseMap<BasicBlock *, History> atExit;
  for (BasicBlock *block : ReversePostOrderTraversal<Function *>(&kernel)) {
    History history = blank;
    for (BasicBlock *predecessor : predecessors(block))
      if (auto earlier = atExit.find(predecessor); earlier != atExit.end())
        history |= earlier->second;

    for (Instruction &instruction : *block) {
      if (alwaysEndsBlock(instruction))
        history = blank;
      if (isWgmma(instruction))
        for (unsigned number : accumulators.find(&instruction))
          if (history.read[number])
            history.overwrittenAfterRead.set(number);

      SmallVector<unsigned> reads = findReads(instruction, accumulators);
      if (any_of(reads, [&](unsigned number) {
            return history.overwrittenAfterRead[number];
          })) {
        endBlockBefore(instruction, traps++);
        history = blank;
      }
      for (unsigned number : reads)
        history.read.set(number);
    }
    atExit.try_emplace(block, std::move(history));
  }
}

static bool isIntrinsic(Instruction &instruction, StringRef prefix) {
  auto *call = dyn_cast<CallInst>(&instruction);
  Function *callee = call ? call->getCalledFunction() : nullptr;
  return callee && callee->getName().starts_with(prefix);
}

/// This one costs only time. ptxas takes a wait for free, and moves it to the
/// top of its block. One that stands between a softmax's maxima and its
/// exponentials then keeps the dot from overlapping the maxima.
static void keepWaitsBehindReductions(Function &kernel, unsigned &traps) {
  for (BasicBlock &block : kernel) {
    bool hasShuffled = false;
    Instruction *wait = nullptr;
    for (Instruction &instruction : block) {
      if (isWgmma(instruction) || alwaysEndsBlock(instruction)) {
        hasShuffled = false;
        wait = nullptr;
      } else if (isIntrinsic(instruction, "llvm.nvvm.shfl.sync.bfly")) {
        hasShuffled = true;
      } else if (matchMarker(&instruction, marker::kWgmmaWait)) {
        wait = std::exchange(hasShuffled, false) ? &instruction : nullptr;
      } else if (wait && isIntrinsic(instruction, "llvm.nvvm.ex2")) {
        endBlockBefore(*std::exchange(wait, nullptr), traps++);
      }
    }
  }
}

/// Unrolling would put the reads of several iterations into one block. The
/// pragma is for the whole module, because code generation can drop one that is
/// on a loop.
static void forbidUnrolling(Module &module) {
  module.appendModuleInlineAsm(".pragma \"nounroll\";");
}

void avoidAccumulatorFaults(Function &kernel) {
  if (none_of(instructions(kernel), isWgmma))
    return;
  unsigned traps = 0;
  separateReads(kernel, traps);
  keepWaitsBehindReductions(kernel, traps);
  forbidUnrolling(*kernel.getParent());
}

} // namespace tegula
