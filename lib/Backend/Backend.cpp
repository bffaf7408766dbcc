//===- Backend.cpp - From per-thread code to PTX --------------------------===//

#include "BackendSteps.h"
#include "Ptxas/Faults.h"
#include "tegula/Abi/Symbol.h"
#include "tegula/Dialect/Thread/Thread.h"
#include "tegula/Support/FatalErrors.h"
#include "tegula/Support/Interruption.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/BuryPointer.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;

namespace tegula {

static constexpr llvm::StringLiteral triple = "nvptx64-nvidia-cuda";

static const llvm::Target &initializeTarget() {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  // Addresses in shared memory take one register instead of two.
  llvm::cl::Option *shortPointers =
      llvm::cl::getRegisteredOptions().lookup("nvptx-short-ptr");
  shortPointers->addOccurrence(0, shortPointers->ArgStr, "true");
  std::string error;
  return *llvm::TargetRegistry::lookupTarget(llvm::Triple(triple), error);
}

/// Older assemblers misread the strides of `tensormap.replace`, so a kernel
/// that has it asks for a version that they refuse.
static unsigned getPtxVersion(ModuleOp module,
                              const Architecture &architecture) {
  constexpr unsigned soundTensorMaps = 86;
  for (auto function : module.getOps<LLVM::LLVMFuncOp>())
    if (!function.getOps<thread::TensorMapOp>().empty())
      return std::max(architecture.ptxVersion, soundTensorMaps);
  return architecture.ptxVersion;
}

static std::unique_ptr<llvm::TargetMachine>
createMachine(const Architecture &architecture, unsigned ptxVersion) {
  static const llvm::Target &target = initializeTarget();
  return std::unique_ptr<llvm::TargetMachine>(target.createTargetMachine(
      // The default options fuse only what carries the `contract` flag.
      llvm::Triple(triple), architecture.name,
      "+ptx" + std::to_string(ptxVersion), llvm::TargetOptions(),
      llvm::Reloc::PIC_, std::nullopt, llvm::CodeGenOptLevel::Default));
}

bool allowsFusion(ModuleOp module) {
  return llvm::none_of(module.getOps(), [](Operation &function) {
    return function.hasAttr("tile.no_fp_fusion");
  });
}

bool hasRegisterBudget(ModuleOp module) {
  return llvm::any_of(module.getOps(), [](Operation &function) {
    return function.hasAttr(NVVM::NVVMDialect::getMaxnregAttrName()) ||
           function.hasAttr(NVVM::NVVMDialect::getMinctasmAttrName());
  });
}

namespace {

/// Turns LLVM's errors into diagnostics. By default they end the process.
class ErrorReporter : public llvm::DiagnosticHandler {
public:
  explicit ErrorReporter(Location kernel) : kernel(kernel) {}

  bool handleDiagnostics(const llvm::DiagnosticInfo &info) override {
    if (info.getSeverity() != llvm::DS_Error)
      return true;
    if (const auto *inlineAsm =
            dyn_cast<llvm::DiagnosticInfoInlineAsm>(&info)) {
      report(inlineAsm->getMsgStr(), inlineAsm->getInstruction());
      return true;
    }
    std::string message;
    llvm::raw_string_ostream stream(message);
    llvm::DiagnosticPrinterRawOStream printer(stream);
    info.print(printer);
    report(StringRef(message).trim());
    return true;
  }

  void report(const Twine &message, const llvm::Instruction *at = nullptr) {
    HasErrors = true;
    Location location = kernel;
    if (at)
      if (const llvm::DILocation *line = at->getDebugLoc())
        location = FileLineColLoc::get(kernel.getContext(), line->getFilename(),
                                       line->getLine(), line->getColumn());
    emitError(location, message);
  }

private:
  Location kernel;
};

/// Leaves out a pass of NVPTX's pipeline that takes quadratic time on unrolled
/// code, and finds next to nothing once the lowering has shared the addresses.
/// After an interruption it leaves out every pass that is optional.
class PassFilter : public llvm::OptPassGate {
public:
  bool isEnabled() const override { return true; }

  bool shouldRunPass(StringRef name, StringRef /*unit*/) const override {
    constexpr StringRef straightLineStrengthReduction = "slsr";
    return !pollInterruption() && name != straightLineStrengthReduction;
  }
};

} // namespace

/// Refuses malformed IR, on which LLVM's passes would crash.
static void check(llvm::Module &module, ErrorReporter &errors) {
  for (llvm::Function &function : module) {
    for (llvm::Instruction &instruction : llvm::instructions(function)) {
      auto *call = dyn_cast<llvm::CallInst>(&instruction);
      if (!call || !call->isInlineAsm())
        continue;
      auto *assembly = cast<llvm::InlineAsm>(call->getCalledOperand());
      if (llvm::Error error = llvm::InlineAsm::verify(
              assembly->getFunctionType(), assembly->getConstraintString()))
        return errors.report("invalid inline assembly: " +
                                 llvm::toString(std::move(error)),
                             call);
    }
  }
  std::string message;
  llvm::raw_string_ostream stream(message);
  if (llvm::verifyModule(module, &stream))
    errors.report("invalid LLVM IR: " + StringRef(message).trim());
}

static std::string emitPtx(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  {
    llvm::legacy::PassManager passes;
    machine.addPassesToEmitFile(passes, stream, nullptr,
                                llvm::CodeGenFileType::AssemblyFile);
    passes.run(module);
  }
  return std::string(text);
}

Backend::Backend() = default;
Backend::~Backend() = default;

FailureOr<Ptx> Backend::compile(ModuleOp source, const KernelInfo &info,
                                const BackendOptions &options) {
  unsigned ptxVersion = getPtxVersion(source, *options.architecture);
  std::unique_ptr<llvm::TargetMachine> &machine =
      machines[{options.architecture, ptxVersion}];
  if (!machine)
    machine = createMachine(*options.architecture, ptxVersion);

  Builder builder(source);
  source->setAttr(LLVM::LLVMDialect::getTargetTripleAttrName(),
                  builder.getStringAttr(triple));
  source->setAttr(LLVM::LLVMDialect::getDataLayoutAttrName(),
                  builder.getStringAttr(
                      machine->createDataLayout().getStringRepresentation()));

  static PassFilter filter;
  auto context = std::make_unique<llvm::LLVMContext>();
  context->setOptPassGate(filter);
  auto reporter =
      std::make_unique<ErrorReporter>(source.lookupSymbol(info.name)->getLoc());
  ErrorReporter &errors = *reporter;
  context->setDiagnosticHandler(std::move(reporter));

  std::unique_ptr<llvm::Module> module =
      translateToLLVM(source, *options.architecture, *context);
  if (!module || pollInterruption())
    return failure();
  check(*module, errors);
  if (errors.HasErrors)
    return failure();
  FailureOr<bool> complete = linkLibdevice(*module, source, options);
  if (failed(complete))
    return failure();

  Ptx ptx{"", *complete};
  std::optional<std::string> fatal = catchFatalError([&] {
    optimize(*module, *machine, info);
    llvm::Function *kernel = module->getFunction(info.name);
    avoidPtxasFaults(*kernel);
    kernel->setName(getPtxSymbol(info.name));
    if (options.receiveLLVM) {
      std::string text;
      llvm::raw_string_ostream(text) << *module;
      options.receiveLLVM(std::move(text));
    }
    if (options.emitPtx && !pollInterruption())
      ptx.text = emitPtx(*module, *machine);
  });
  if (fatal) {
    errors.report(Twine("cannot generate code for ") +
                  options.architecture->name + ": " + *fatal);
    llvm::BuryPointer(std::move(module));
    llvm::BuryPointer(std::move(context));
    llvm::BuryPointer(std::move(machine));
    return failure();
  }
  if (errors.HasErrors || pollInterruption())
    return failure();
  return ptx;
}

} // namespace tegula
