//===- Libdevice.cpp - Links NVIDIA's math library ------------------------===//

#include "BackendSteps.h"

#include "mlir/IR/SymbolTable.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/Instructions.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;

namespace tegula {

static bool needsDefinition(const llvm::Function &function) {
  bool comesWithDriver =
      function.getName() == "vprintf" || function.getName() == "__assertfail";
  return function.isDeclaration() && !function.isIntrinsic() &&
         !function.use_empty() && !comesWithDriver;
}

static InFlightDiagnostic emitErrorAtCall(ModuleOp source,
                                          const llvm::Function &callee) {
  auto uses = SymbolTable::getSymbolUses(
      StringAttr::get(source.getContext(), callee.getName()), source);
  bool found = uses && !uses->empty();
  return emitError(found ? uses->begin()->getUser()->getLoc()
                         : source.getLoc());
}

static std::string spell(const llvm::Type &type) {
  std::string text;
  llvm::raw_string_ostream(text) << type;
  return text;
}

static llvm::Expected<std::unique_ptr<llvm::Module>>
openLazily(StringRef path, llvm::LLVMContext &context) {
  auto buffer = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                            /*RequiresNullTerminator=*/false);
  if (!buffer)
    return llvm::errorCodeToError(buffer.getError());
  return llvm::getOwningLazyBitcodeModule(std::move(*buffer), context);
}

/// libdevice asks how precise to be through calls. The answer is as nvcc's by
/// default: IEEE division and square root, and subnormals kept.
static void answerReflection(llvm::Module &module,
                             const Architecture &architecture) {
  llvm::Function *reflect = module.getFunction("__nvvm_reflect");
  if (!reflect)
    return;
  for (llvm::User *user : llvm::make_early_inc_range(reflect->users())) {
    auto *call = llvm::cast<llvm::CallInst>(user);
    StringRef question;
    llvm::getConstantStringInfo(call->getArgOperand(0)->stripPointerCasts(),
                                question);
    unsigned answer = llvm::StringSwitch<unsigned>(question)
                          .Case("__CUDA_ARCH", 10 * architecture.capability)
                          .Case("__CUDA_PREC_DIV", 1)
                          .Case("__CUDA_PREC_SQRT", 1)
                          .Default(0);
    call->replaceAllUsesWith(llvm::ConstantInt::get(call->getType(), answer));
    call->eraseFromParent();
  }
}

/// Lets the optimizer inline the named functions, and drop what is then unused.
static void internalize(llvm::Module &module, const llvm::StringSet<> &names) {
  for (StringRef name : names.keys()) {
    llvm::GlobalValue *value = module.getNamedValue(name);
    if (!value || value->isDeclaration())
      continue;
    value->setLinkage(llvm::GlobalValue::InternalLinkage);
    auto *function = llvm::dyn_cast<llvm::Function>(value);
    if (function && !function->hasFnAttribute(llvm::Attribute::NoInline))
      function->addFnAttr(llvm::Attribute::AlwaysInline);
  }
}

FailureOr<bool> linkLibdevice(llvm::Module &module, ModuleOp source,
                              const BackendOptions &options) {
  auto callees = llvm::make_filter_range(module, needsDefinition);
  if (callees.empty())
    return true;
  const llvm::Function &first = *callees.begin();

  std::string path = options.findLibdevice();
  if (path.empty()) {
    if (options.allowMissingLibdevice)
      return false;
    return emitErrorAtCall(source, first)
           << "'" << first.getName()
           << "' needs libdevice, which was not found: install the package "
              "nvidia-nvvm, or set TEGULA_LIBDEVICE to libdevice.10.bc";
  }
  auto library = openLazily(path, module.getContext());
  if (!library)
    return emitErrorAtCall(source, first)
           << "cannot read libdevice from '" << path
           << "': " << llvm::toString(library.takeError());

  for (const llvm::Function &callee : callees) {
    llvm::Function *definition = (*library)->getFunction(callee.getName());
    if (!definition || definition->isDeclaration() ||
        definition->hasLocalLinkage())
      return emitErrorAtCall(source, callee)
             << "libdevice has no function '" << callee.getName() << "'";
    if (definition->getFunctionType() != callee.getFunctionType())
      return emitErrorAtCall(source, callee)
             << "'" << callee.getName() << "' has the type "
             << spell(*definition->getFunctionType()) << ", but is called as "
             << spell(*callee.getFunctionType());
  }

  (*library)->setTargetTriple(module.getTargetTriple());
  (*library)->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(*library),
                                llvm::Linker::LinkOnlyNeeded, internalize))
    return emitError(source.getLoc(), "cannot link libdevice from '")
           << path << "'";
  answerReflection(module, *options.architecture);
  return true;
}

} // namespace tegula
