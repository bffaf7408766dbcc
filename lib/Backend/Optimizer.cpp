//===- Optimizer.cpp - A short LLVM pipeline ------------------------------===//
//
// Per-thread code arrives unrolled, vectorized and free of calls, and ptxas
// optimizes it again. What is left is to fold the index arithmetic and to hoist
// it out of loops, which these passes do in a tenth of the time of -O3.
//
//===----------------------------------------------------------------------===//

#include "BackendSteps.h"

#include "llvm/IR/ConstantRange.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/IPO/AlwaysInliner.h"
#include "llvm/Transforms/IPO/GlobalDCE.h"
#include "llvm/Transforms/InstCombine/InstCombine.h"
#include "llvm/Transforms/Scalar/ADCE.h"
#include "llvm/Transforms/Scalar/EarlyCSE.h"
#include "llvm/Transforms/Scalar/LICM.h"
#include "llvm/Transforms/Scalar/SROA.h"
#include "llvm/Transforms/Scalar/SimplifyCFG.h"

using namespace llvm;

namespace tegula {

/// Tells LLVM which bits of the thread id are zero, which folds many masks.
static void boundThreadId(Module &module, unsigned threads) {
  Function *threadId = Intrinsic::getDeclarationIfExists(
      &module, Intrinsic::nvvm_read_ptx_sreg_tid_x);
  if (!threadId)
    return;
  for (User *user : threadId->users())
    cast<CallBase>(user)->addRangeRetAttr(
        ConstantRange(APInt(32, 0), APInt(32, threads)));
}

/// Keeps what each call of `function` returns where it was computed. LLVM would
/// move the function's last block down to the users, past the branches of all
/// later calls. A sine then holds two registers instead of one all that way.
static void anchorResults(Function &function) {
  Type *type = function.getReturnType();
  if (function.size() == 1 || !(type->isFloatTy() || type->isDoubleTy()))
    return;
  InlineAsm *nothing = InlineAsm::get(FunctionType::get(type, type, false), "",
                                      type->isFloatTy() ? "=f,0" : "=d,0",
                                      /*hasSideEffects=*/true);
  for (BasicBlock &block : function)
    if (auto *exit = dyn_cast<ReturnInst>(block.getTerminator()))
      exit->setOperand(
          0, IRBuilder<>(exit).CreateCall(nothing, exit->getReturnValue()));
}

void optimize(Module &module, TargetMachine &machine, const KernelInfo &info) {
  boundThreadId(module, info.threads);

  LoopAnalysisManager loopAnalyses;
  FunctionAnalysisManager functionAnalyses;
  CGSCCAnalysisManager callGraphAnalyses;
  ModuleAnalysisManager moduleAnalyses;
  PassBuilder builder(&machine);
  builder.registerLoopAnalyses(loopAnalyses);
  builder.registerFunctionAnalyses(functionAnalyses);
  builder.registerCGSCCAnalyses(callGraphAnalyses);
  builder.registerModuleAnalyses(moduleAnalyses);
  builder.crossRegisterProxies(loopAnalyses, functionAnalyses,
                               callGraphAnalyses, moduleAnalyses);

  FunctionPassManager simplify;
  simplify.addPass(SROAPass(SROAOptions::ModifyCFG));
  simplify.addPass(EarlyCSEPass());
  simplify.addPass(InstCombinePass());
  simplify.addPass(SimplifyCFGPass());
  simplify.addPass(createFunctionToLoopPassAdaptor(LICMPass(LICMOptions()),
                                                   /*UseMemorySSA=*/true));
  simplify.addPass(ADCEPass());

  // libdevice shrinks to a fraction, so simplify it once and not at each call.
  Function *kernel = module.getFunction(info.name);
  for (Function &function : module) {
    if (&function == kernel || function.isDeclaration())
      continue;
    simplify.run(function, functionAnalyses);
    anchorResults(function);
    functionAnalyses.invalidate(function, PreservedAnalyses::none());
  }

  ModulePassManager inlineCalls;
  inlineCalls.addPass(AlwaysInlinerPass(/*InsertLifetime=*/false));
  inlineCalls.addPass(GlobalDCEPass());
  inlineCalls.run(module, moduleAnalyses);
  simplify.run(*kernel, functionAnalyses);
}

} // namespace tegula
