//===- Executable.cpp - Compiles a kernel for the host --------------------===//

#include "HostEmitter.h"
#include "tegula/Support/Pool.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ExecutionEngine/Orc/CompileUtils.h"
#include "llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

#include <mutex>

using namespace tegula;
using namespace tegula::sim;
namespace orc = llvm::orc;

constexpr llvm::StringLiteral entryName = "kernel";

namespace {

/// Holds the code of all kernels, each in a library of its own.
struct Linker {
  explicit Linker(std::unique_ptr<orc::ExecutorProcessControl> process)
      : session(std::move(process)), layer(session) {}

  /// Never destroyed, because kernels may outlive static objects.
  static llvm::Expected<Linker &> get();

  ForkSafeMutex mutex;
  orc::ExecutionSession session;
  orc::ObjectLinkingLayer layer;
  uint64_t libraryCount = 0;
};

} // namespace

llvm::Expected<Linker &> Linker::get() {
  static ForkSafeMutex mutex;
  static Linker *linker = nullptr;
  std::lock_guard lock(mutex);
  if (linker)
    return *linker;
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  auto process = orc::SelfExecutorProcessControl::Create(
      nullptr, std::make_unique<orc::InPlaceTaskDispatcher>());
  if (!process)
    return process.takeError();
  linker = new Linker(std::move(*process));
  return *linker;
}

struct Executable::Impl {
  Impl() = default;
  Impl(const Impl &) = delete;
  Impl &operator=(const Impl &) = delete;
  ~Impl();

  llvm::Error load(llvm::Module &module);

  Program program;
  SiteStorage sites;
  Linker *linker = nullptr;
  orc::JITDylib *library = nullptr;
};

Executable::Impl::~Impl() {
  if (!library)
    return;
  std::lock_guard lock(linker->mutex);
  llvm::consumeError(linker->session.removeJITDylib(*library));
}

static llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
generateCode(llvm::Module &module) {
  // For the baseline processor, so that every host computes the same bits.
  static Pool<llvm::TargetMachine> machines;
  std::unique_ptr<llvm::TargetMachine> machine = machines.take();
  if (!machine) {
    llvm::Triple triple(llvm::sys::getProcessTriple());
    orc::JITTargetMachineBuilder builder(triple);
    builder.setCodeGenOptLevel(llvm::CodeGenOptLevel::None);
    builder.setCodeModel(llvm::CodeModel::Small);
    builder.setRelocationModel(llvm::Reloc::PIC_);
    auto created = builder.createTargetMachine();
    if (!created)
      return created.takeError();
    machine = std::move(*created);
  }
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  auto object = orc::SimpleCompiler(*machine)(module);
  machines.giveBack(std::move(machine));
  return object;
}

llvm::Error Executable::Impl::load(llvm::Module &module) {
  llvm::Expected<Linker &> shared = Linker::get();
  if (!shared)
    return shared.takeError();
  linker = &*shared;
  auto object = generateCode(module);
  if (!object)
    return object.takeError();

  std::lock_guard lock(linker->mutex);
  library = &linker->session.createBareJITDylib(
      std::to_string(linker->libraryCount++));
  if (llvm::Error error = linker->layer.add(*library, std::move(*object)))
    return error;
  auto entry = linker->session.lookup({library}, entryName);
  if (!entry)
    return entry.takeError();
  program.entry = entry->toPtr<decltype(program.entry)>();
  return llvm::Error::success();
}

Executable::Executable(std::unique_ptr<Impl> impl) : impl(std::move(impl)) {}

Executable::~Executable() = default;

std::unique_ptr<Executable> Executable::compile(mlir::ModuleOp module,
                                                const KernelInfo &info) {
  auto kernel = module.lookupSymbol<mlir::LLVM::LLVMFuncOp>(info.name);
  if (!kernel || kernel.isExternal() || info.threads == 0 ||
      info.threads % warpSize != 0 || info.threads > maxThreads) {
    mlir::emitError(module.getLoc(),
                    "the simulator needs a kernel of 1 to 32 whole warps");
    return nullptr;
  }
  auto impl = std::make_unique<Impl>();
  impl->program.info = info;

  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module code(entryName, context);
  HostEmitter emitter(kernel, info, code, impl->sites);
  if (mlir::failed(emitter.emit(entryName)))
    return nullptr;
  impl->program.frameBytes = emitter.getFrameBytes();
  if (llvm::Error error = impl->load(code)) {
    mlir::emitError(kernel.getLoc(), "cannot compile for the simulator: ")
        << llvm::toString(std::move(error));
    return nullptr;
  }
  return std::unique_ptr<Executable>(new Executable(std::move(impl)));
}

RunResult Executable::run(std::array<uint32_t, 3> grid, void *const *arguments,
                          const RunOptions &options) const {
  return runGrid(impl->program, grid, arguments, options);
}
