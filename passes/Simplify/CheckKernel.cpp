//===- CheckKernel.cpp - Refuse what the pipeline cannot take -------------===//
//
// The ops' verifiers accept IR of every stage, and of any size. The passes
// after this one rely on having only what a front end emits, and not so much of
// it that compiling takes minutes. docs/limits.md states the limits.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Dialect/Hw/HwDialect.h"
#include "tegula/Dialect/SchedulingAttrs.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Layout/Layout.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_CHECKKERNEL
#include "tegula/Passes/Passes.h.inc"

constexpr uint64_t kMaxElementsPerThread = 4096;
constexpr uint64_t kMaxStepsPerThread = 500'000;
constexpr unsigned kMaxNesting = 256;

//===----------------------------------------------------------------------===//
// Form
//===----------------------------------------------------------------------===//

static bool isInLanguage(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return isa<IntegerAttr, FloatAttr, SplatElementsAttr>(constant.getValue());
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return !loop.getUnsignedCmp() &&
           tile::getElementBitWidth(loop.getStep().getType()) >= 32;
  if (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()))
    return op->hasTrait<OpTrait::Elementwise>();
  if (isa<tile::TileDialect>(op->getDialect()))
    return !isa<tile::ConvertLayoutOp>(op);
  return isa<scf::IfOp, scf::WhileOp, scf::YieldOp, scf::ConditionOp,
             func::ReturnOp>(op);
}

static LogicalResult checkTypes(Operation *op, TypeRange types) {
  for (Type type : types) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tile::isScalar(tensor ? tensor.getElementType() : type) ||
        (tensor && tensor.getEncoding()))
      return op->emitOpError("has the type ")
             << type << ", which is no scalar and no tile without a layout";
    if (tensor && failed(tile::detail::verifyLimits(
                      [&] { return op->emitError(); }, tensor.getShape())))
      return failure();
  }
  return success();
}

static LogicalResult checkAttributes(Operation *op,
                                     ArrayRef<StringRef> allowed) {
  for (NamedAttribute attr : op->getDiscardableAttrs())
    if (!llvm::is_contained(allowed, attr.getName().getValue()))
      return op->emitOpError("cannot have the attribute ") << attr.getName();
  for (StringRef planned : {"engine", "vector_axis", "vector_width"})
    if (op->getInherentAttr(planned).value_or(nullptr))
      return op->emitOpError("has the attribute '")
             << planned << "', which only the compiler may set";
  return success();
}

/// Threads run a combiner on different values, and different numbers of times.
static LogicalResult checkCombiner(Operation *owner) {
  WalkResult search = owner->getRegion(0).walk([](Operation *op) -> WalkResult {
    if (isa<tile::StoreOp, tile::AtomicRMWOp, tile::AtomicCASOp,
            tile::BarrierOp, tile::GridWaitOp, tile::ProbeOp,
            tile::MakeDescriptorOp>(op) ||
        llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TensorType>) ||
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>))
      return op->emitError(
          "a combining function works on scalars, and cannot write to memory");
    return WalkResult::advance();
  });
  return failure(search.wasInterrupted());
}

static LogicalResult checkForm(Operation *op) {
  if (!isInLanguage(op))
    return op->emitOpError("is not part of the tile language in this form");
  // No other op has a descriptor as its result, so none passes through one.
  if (!isa<tile::MakeDescriptorOp>(op) &&
      failed(checkTypes(op, op->getResultTypes())))
    return failure();
  for (Region &region : op->getRegions())
    if (!region.empty() && failed(checkTypes(op, region.getArgumentTypes())))
      return failure();
  if (isa<tile::ReduceOp, tile::ScanOp>(op) && failed(checkCombiner(op)))
    return failure();
  if (!isa<scf::ForOp>(op))
    return checkAttributes(op, {});
  return checkAttributes(op, {tile::kNumStagesAttr, tile::kUnrollAttr,
                              tile::kWarpSpecializeAttr, tile::kFlattenAttr,
                              tile::kNoLicmAttr, tile::kIndependentAttr});
}

static LogicalResult checkSignature(func::FuncOp kernel) {
  if (!kernel.getBody().hasOneBlock() || kernel.getNumResults())
    return kernel.emitError("a kernel has one block and no results");
  for (Type type : kernel.getArgumentTypes())
    if (!tile::isScalar(type) || tile::isFp8(type))
      return kernel.emitError("a parameter cannot have the type ") << type;
  return checkAttributes(kernel, {tile::kNumWarpsAttr, tile::kNumStagesAttr,
                                  tile::kDependentAttr, tile::kCooperativeAttr,
                                  tile::kMulticastAttr, tile::kMaxNRegAttr,
                                  tile::kNoFpFusionAttr, tile::kCheckBoundsAttr,
                                  tile::kPersistentAttr});
}

//===----------------------------------------------------------------------===//
// Size
//===----------------------------------------------------------------------===//

namespace {
class Checker {
public:
  explicit Checker(func::FuncOp kernel) : numWarps(tile::getNumWarps(kernel)) {}

  /// The code of `op` will be emitted `copies` times.
  LogicalResult check(Operation *op, uint64_t copies, unsigned nesting);

private:
  uint64_t getShare(Type type) const {
    return llvm::divideCeil(TileShape(tile::getShape(type)).getNumIndices(),
                            numWarps * kWarpSize);
  }
  uint64_t getSteps(tile::DotOp dot) const;

  unsigned numWarps;
  uint64_t steps = 0;
};
} // namespace

uint64_t Checker::getSteps(tile::DotOp dot) const {
  RankedTensorType a = dot.getA().getType();
  uint64_t depth = a.getShape().back(), share = getShare(dot.getType());
  if (a.getElementType().isF64() ||
      (a.getElementType().isF32() && !dot.getTf32()))
    return share * depth;
  // However small a matrix is, some warp takes 16 whole rows of `a`.
  uint64_t batch = a.getRank() == 3 ? a.getDimSize(0) : 1;
  return std::max(share, 16 * llvm::divideCeil(batch, numWarps)) *
         llvm::divideCeil(depth, 16);
}

LogicalResult Checker::check(Operation *op, uint64_t copies, unsigned nesting) {
  if (failed(checkForm(op)))
    return failure();
  if (nesting > kMaxNesting)
    return op->emitError("loops and branches nest more than ")
           << kMaxNesting << " deep";

  uint64_t share = 1;
  for (Type type : op->getResultTypes()) {
    if (getShare(type) > kMaxElementsPerThread)
      return op->emitError("a tile of shape [")
             << tile::getShape(type) << "] gives each thread " << getShare(type)
             << " elements with num_warps=" << numWarps << ", and the limit is "
             << kMaxElementsPerThread
             << "; use a smaller tile in a loop, or more warps";
    share = std::max(share, getShare(type));
  }
  for (Type type : op->getOperandTypes())
    share = std::max(share, getShare(type));

  auto dot = dyn_cast<tile::DotOp>(op);
  steps += copies * (dot ? getSteps(dot) : share);
  if (steps > kMaxStepsPerThread)
    return op->emitError("the kernel is too large: up to here, each thread's "
                         "code has about ")
           << steps << " operations, and the limit is " << kMaxStepsPerThread
           << "; use smaller tiles, less unrolling or more warps";

  if (auto factor = op->getAttrOfType<IntegerAttr>(tile::kUnrollAttr))
    copies *= factor.getInt() + 1; // One more for the trips that are left over.
  else if (isa<tile::ReduceOp, tile::ScanOp>(op))
    copies *= share + kLaneBits;
  for (Region &region : op->getRegions())
    for (Operation &nested : region.getOps())
      if (failed(check(&nested, copies, nesting + 1)))
        return failure();
  return success();
}

static LogicalResult checkKernel(Operation &op) {
  auto kernel = dyn_cast<func::FuncOp>(op);
  if (!kernel)
    return op.emitOpError("cannot stand in a module of tile IR");
  if (failed(checkSignature(kernel)))
    return failure();
  Checker checker(kernel);
  for (Operation &nested : kernel.front())
    if (failed(checker.check(&nested, /*copies=*/1, /*nesting=*/0)))
      return failure();
  return success();
}

namespace {
struct CheckKernel : impl::CheckKernelBase<CheckKernel> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(checkAttributes(module,
                               {tile::kTargetAttr, tile::kSharedLimitAttr,
                                tile::kRefutedAttr, hw::kSimulatedAttr})) ||
        !llvm::all_of(module.getOps(),
                      [](Operation &op) { return succeeded(checkKernel(op)); }))
      return signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
} // namespace tegula
