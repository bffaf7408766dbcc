//===- LowerToNvvm.cpp - Turn a kernel into per-thread code ---------------===//

#include "LoadsTogether.h"
#include "TileOps.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Dialect/SchedulingAttrs.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_LOWERTONVVM
#include "tegula/Passes/Passes.h.inc"

/// The period of the widest swizzle.
constexpr unsigned kSharedAlignment = 1024;
constexpr unsigned kTensorMapBytes = 128;
constexpr unsigned kTensorMapAlignment = 64;

static void declareSharedMemory(OpBuilder &b, Location loc) {
  LLVM::GlobalOp::create(b, loc, LLVM::LLVMArrayType::get(b.getI8Type(), 0),
                         /*isConstant=*/false, LLVM::Linkage::External,
                         lowering::kSharedMemoryName, Attribute(),
                         kSharedAlignment, thread::sharedAddressSpace);
}

static DictionaryAttr describeTensorMap(Builder &b, Attribute map) {
  Type bytes = LLVM::LLVMArrayType::get(b.getI8Type(), kTensorMapBytes);
  return b.getDictionaryAttr(
      {{LLVM::LLVMDialect::getByValAttrName(), TypeAttr::get(bytes)},
       {LLVM::LLVMDialect::getAlignAttrName(),
        b.getI64IntegerAttr(kTensorMapAlignment)},
       {NVVM::NVVMDialect::getGridConstantAttrName(), b.getUnitAttr()},
       {hw::kTensorMapAttr, map}});
}

/// Whether some load alone gives a thread more than its registers can hold.
static bool mustSpill(func::FuncOp kernel) {
  constexpr unsigned kRegisterFileBytes = 255 * 4;
  return kernel
      .walk([](tile::LoadOp load) {
        return getLayout(load).getNumLiveRegisters() *
                           getElementBytes(load.getType()) >
                       kRegisterFileBytes
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

static void describeKernel(func::FuncOp kernel, LLVM::LLVMFuncOp function,
                           unsigned numWarps) {
  Builder b(kernel);
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    b.getUnitAttr());
  function->setAttr(
      NVVM::NVVMDialect::getReqntidAttrName(),
      b.getDenseI32ArrayAttr({static_cast<int32_t>(numWarps * kWarpSize)}));
  if (Attribute limit = kernel->getAttr(tile::kMaxNRegAttr))
    function->setAttr(NVVM::NVVMDialect::getMaxnregAttrName(), limit);
  // If it must spill, ptxas would give up at 32 registers, and a second run
  // takes as long again.
  else if (mustSpill(kernel) || lowering::loadsFillRegisters(kernel))
    function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                      b.getI32IntegerAttr(1));
  if (kernel->hasAttr(tile::kDependentAttr) &&
      lowering::hasDependentLaunch(tile::getTarget(kernel)))
    function->setAttr(tile::kDependentAttr, b.getUnitAttr());
  for (StringRef name :
       {hw::kSharedBytesAttr, hw::kClusterSizeAttr, hw::kTakesGridAttr,
        hw::kLeavesRoundsAttr, hw::kProgramPartsAttr, tile::kCooperativeAttr,
        tile::kNoFpFusionAttr, tile::kAssumptionsAttr,
        tile::kWritesUntracedAttr})
    if (Attribute attr = kernel->getAttr(name))
      function->setAttr(name, attr);
}

static void describeParameters(func::FuncOp kernel, LLVM::LLVMFuncOp function,
                               lowering::Lowering &b) {
  SmallVector<DictionaryAttr> parameters;
  for (unsigned index = 0; index < kernel.getNumArguments(); ++index) {
    NamedAttrList attrs;
    for (StringRef name : {tile::kNameAttr, tile::kWrittenAttr})
      if (Attribute attr = kernel.getArgAttr(index, name))
        attrs.set(name, attr);
    parameters.push_back(attrs.getDictionary(b.getContext()));
  }
  for (const auto &[map, parameter] : b.getTensorMaps())
    parameters.push_back(describeTensorMap(b, map));
  function.setFunctionType(LLVM::LLVMFunctionType::get(
      b.getType<LLVM::LLVMVoidType>(),
      llvm::to_vector(function.front().getArgumentTypes())));
  function.setAllArgAttrs(parameters);
}

/// A dependent launch with no wait of its own would race with the kernel
/// ahead of it. Only its rings are set up before the wait.
static void addGridWait(func::FuncOp kernel) {
  if (!kernel->hasAttr(tile::kDependentAttr) || lowering::hasGridWait(kernel))
    return;
  OpBuilder b(&*llvm::find_if_not(kernel.front(), llvm::IsaPred<hw::RingOp>));
  tile::GridWaitOp::create(b, kernel.getLoc());
}

/// Returns a block for one thread to prefetch the tensor maps in, which are not
/// known yet. Null unless the kernel has some, and time for that while it
/// waits.
static Block *reservePrefetches(lowering::Lowering &b, func::FuncOp kernel) {
  bool usesTma = false;
  kernel.walk([&](Operation *op) {
    usesTma |= isa<hw::BulkLoadOp, hw::BulkStoreOp>(op);
  });
  if (!usesTma || !kernel->hasAttr(tile::kDependentAttr))
    return nullptr;
  // The first warp is busy with the rings.
  Value thread = b.i32(int64_t{b.getRole().numWarps - 1} * kWarpSize);
  Block *block = nullptr;
  b.emitIf(b.compare(LLVM::ICmpPredicate::eq, b.getThreadId(), thread),
           [&] { block = b.getInsertionBlock(); });
  return block;
}

static void prefetchTensorMaps(lowering::Lowering &b, Block *block) {
  b.setInsertionPointToStart(block);
  for (Value map : llvm::make_second_range(b.getTensorMaps()))
    NVVM::PrefetchOp::create(b, /*cacheLevel=*/nullptr,
                             /*evictPriority=*/nullptr, map,
                             /*predicate=*/Value(), /*tensormap=*/true);
}

static LogicalResult lowerKernel(func::FuncOp kernel) {
  if (failed(verifyEnginesChosen(kernel)))
    return failure();
  OpBuilder outer(kernel);
  auto function = LLVM::LLVMFuncOp::create(
      outer, kernel.getLoc(), kernel.getName(),
      LLVM::LLVMFunctionType::get(outer.getType<LLVM::LLVMVoidType>(), {}));
  Block *entry = &function.getBody().emplaceBlock();

  // Registers are given out by the warpgroup, so producers come as a whole one.
  bool hasProducer = !kernel.getOps<hw::ProducerOp>().empty();
  lowering::Role role = {0, tile::getNumWarps(kernel), !hasProducer};
  describeKernel(kernel, function,
                 role.numWarps + (hasProducer ? kWarpsPerGroup : 0));

  addGridWait(kernel);
  lowering::fenceLoads(kernel);
  AxisAnalysis facts(kernel);
  lowering::Lowering b(kernel.getLoc(), entry, tile::getTarget(kernel), role,
                       facts);
  for (BlockArgument parameter : kernel.getArguments())
    b.bind(parameter, entry->addArgument(b.getRegisterType(parameter.getType()),
                                         parameter.getLoc()));
  Block *prefetches = reservePrefetches(b, kernel);
  if (failed(b.lowerBlock(kernel.front())))
    return failure();
  LLVM::ReturnOp::create(b, ValueRange());
  if (prefetches)
    prefetchTensorMaps(b, prefetches);

  describeParameters(kernel, function, b);
  eraseDeadOps(function);
  kernel.erase();
  return success();
}

namespace {
struct LowerToNvvm : impl::LowerToNvvmBase<LowerToNvvm> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto b = OpBuilder::atBlockBegin(module.getBody());
    declareSharedMemory(b, module.getLoc());
    for (auto kernel :
         llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
      if (failed(lowerKernel(kernel)))
        return signalPassFailure();
  }
};
} // namespace
} // namespace tegula
