//===- Translation.cpp - From per-thread code to LLVM IR ------------------===//

#include "BackendSteps.h"
#include "Marker.h"
#include "tegula/Backend/Instructions.h"
#include "tegula/Dialect/Hw/HwDialect.h"
#include "tegula/Dialect/Thread/Thread.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Support/Diagnostics.h"

#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/IR/Instructions.h"

using namespace mlir;

namespace tegula {

namespace {
/// Lets translation pass over a dialect's attributes without a warning.
struct IgnoreAttributes : LLVMTranslationDialectInterface {
  explicit IgnoreAttributes(Dialect *dialect)
      : LLVMTranslationDialectInterface(dialect) {}
};

/// Carries the markers over to the calls that the inline assembly becomes.
struct TranslateMarkers : LLVMTranslationDialectInterface {
  explicit TranslateMarkers(Dialect *dialect)
      : LLVMTranslationDialectInterface(dialect) {}

  LogicalResult amendOperation(Operation *op,
                               ArrayRef<llvm::Instruction *> instructions,
                               NamedAttribute attr,
                               LLVM::ModuleTranslation &) const override {
    auto mark = dyn_cast<StringAttr>(attr.getValue());
    if (attr.getName() != marker::kAttr || !mark)
      return op->emitError("unknown attribute ") << attr.getName();
    for (llvm::Instruction *instruction : instructions)
      if (auto *call = dyn_cast<llvm::CallInst>(instruction))
        call->addFnAttr(llvm::Attribute::get(call->getContext(), marker::kAttr,
                                             mark.getValue()));
    return success();
  }
};
} // namespace

void registerTranslations(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *, tile::TileDialect *tile,
                            hw::HwDialect *hw, thread::ThreadDialect *thread) {
    tile->addInterfaces<IgnoreAttributes>();
    hw->addInterfaces<IgnoreAttributes>();
    thread->addInterfaces<TranslateMarkers>();
  });
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

/// Rewrites the nvvm ops that have no intrinsic as inline assembly.
static void lowerNVVMOps(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  populateNVVMToLLVMConversionPatterns(patterns);
  walkAndApplyPatterns(module, std::move(patterns));
}

/// The PTX version from which a TMA load can name the block's own shared
/// memory.
constexpr unsigned ownBlockTmaVersion = 86;

/// On sm_120, ptxas makes a call of each load that may go to another block.
static void keepTmaLoadsInBlock(ModuleOp module) {
  module.walk([](NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp load) {
    auto cast = load.getDstMem().getDefiningOp<LLVM::IntToPtrOp>();
    auto own = cast ? cast.getArg().getDefiningOp<LLVM::PtrToIntOp>() : nullptr;
    if (!own || !thread::isShared(own.getArg()) || load.getMulticastMask() ||
        load.getPredicate())
      return;
    load.getDstMemMutable().assign(own.getArg());
    load.setIsCTAOnly(true);
  });
}

/// Strings in PTX have no escapes and hold ASCII only, so other bytes are
/// written as in a URL.
static std::string encodePath(StringRef path) {
  std::string encoded;
  for (char c : path) {
    if (llvm::isPrint(c) && c != '"' && c != '\\')
      encoded += c;
    else
      encoded += "%" + llvm::toHex(StringRef(&c, 1));
  }
  return encoded;
}

/// Gives each op of `function` the debug scope without which translation drops
/// its location. An op of an inlined helper gets the helper's line.
static void addLineInfo(LLVM::LLVMFuncOp function) {
  MLIRContext *context = function.getContext();
  auto fileOf = [&](const SourceLocation &location) {
    return LLVM::DIFileAttr::get(context, encodePath(location.file), "");
  };
  auto locationIn = [&](LLVM::DIScopeAttr scope, const SourceLocation &at) {
    Location position =
        FileLineColLoc::get(context, at.file, at.line, at.column);
    return FusedLoc::get(position, scope, context);
  };

  std::vector<SourceLocation> stack = getCallStack(function.getLoc());
  SourceLocation start =
      stack.empty() ? SourceLocation{"<unknown>"} : stack.front();
  LLVM::DIFileAttr file = fileOf(start);
  // Any richer kind marks the PTX as a debug build, which ptxas will not
  // optimize.
  auto unit = LLVM::DICompileUnitAttr::get(
      DistinctAttr::create(UnitAttr::get(context)), llvm::dwarf::DW_LANG_C,
      file, StringAttr::get(context, "tegula"), /*isOptimized=*/true,
      LLVM::DIEmissionKind::DebugDirectivesOnly);
  auto subprogram = LLVM::DISubprogramAttr::get(
      context, DistinctAttr::create(UnitAttr::get(context)), unit, file,
      function.getNameAttr(), function.getNameAttr(), file, start.line,
      start.line,
      LLVM::DISubprogramFlags::Definition | LLVM::DISubprogramFlags::Optimized,
      LLVM::DISubroutineTypeAttr::get(context, {}), /*retainedNodes=*/{},
      /*annotations=*/{});
  function->setLoc(locationIn(subprogram, start));

  DenseMap<Location, LocationAttr> scoped;
  function.getBody().walk([&](Operation *op) {
    LocationAttr &location = scoped[op->getLoc()];
    if (!location) {
      std::vector<SourceLocation> stack = getCallStack(op->getLoc());
      const SourceLocation &at = stack.empty() ? start : stack.back();
      location = locationIn(LLVM::DILexicalBlockFileAttr::get(
                                subprogram, fileOf(at), /*discriminator=*/0),
                            at);
    }
    op->setLoc(location);
  });
}

std::unique_ptr<llvm::Module> translateToLLVM(ModuleOp module,
                                              const Architecture &architecture,
                                              llvm::LLVMContext &context) {
  if (failed(lowerInstructionsToPtx(module)))
    return nullptr;
  if (architecture.ptxVersion >= ownBlockTmaVersion)
    keepTmaLoadsInBlock(module);
  lowerNVVMOps(module);
  for (auto function : module.getOps<LLVM::LLVMFuncOp>())
    if (!function.isExternal())
      addLineInfo(function);
  return translateModuleToLLVMIR(module, context, "tegula",
                                 /*disableVerification=*/true);
}

} // namespace tegula
