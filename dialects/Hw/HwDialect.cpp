//===- HwDialect.cpp - The hw dialect, and where its attributes stand -----===//

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tegula/Dialect/Hw/Eviction.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Dialect/SchedulingAttrs.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::hw;

#include "tegula/Dialect/Hw/HwDialect.cpp.inc"

void HwDialect::initialize() {
  registerTypes();
  registerAttributes();
  registerOps();
}

static bool isByteCount(Attribute value) {
  auto bytes = dyn_cast<IntegerAttr>(value);
  return bytes && bytes.getType().isSignlessInteger() &&
         bytes.getValue().isNonNegative() && bytes.getValue().isIntN(63);
}

static LogicalResult verifyTmaTensor(tile::MakeDescriptorOp descriptor,
                                     GlobalTensorAttr tensor) {
  if (tensor.getShape().size() != descriptor.getShape().size())
    return descriptor.emitOpError("needs a tensor of its own rank");
  auto kernel = descriptor->getParentOfType<func::FuncOp>();
  return tensor.verifyParameters(descriptor,
                                 kernel ? kernel.getNumArguments() : 0);
}

LogicalResult HwDialect::verifyOperationAttribute(Operation *op,
                                                  NamedAttribute attr) {
  StringRef name = attr.getName();
  Attribute value = attr.getValue();
  auto require = [&](bool holds, StringRef form) -> LogicalResult {
    if (!holds)
      return op->emitError() << name << " must be " << form;
    return success();
  };
  bool isFlag = isa<UnitAttr>(value);
  if (name == kSimulatedAttr)
    return require(isFlag && isa<ModuleOp>(op), "a flag on a module");
  if (name == kTakesGridAttr) {
    auto kernel = dyn_cast<FunctionOpInterface>(op);
    return require(isFlag && kernel && kernel.getNumArguments() >= 3,
                   "a flag on a kernel with the grid's extents as parameters");
  }
  if (name == kLeavesRoundsAttr)
    return require(isFlag && op->hasAttr(kTakesGridAttr),
                   "a flag on a kernel that takes its grid");
  if (name == kProgramPartsAttr)
    return require(isByteCount(value) && op->hasAttr(kTakesGridAttr) &&
                       cast<IntegerAttr>(value).getInt() >= 1 &&
                       cast<IntegerAttr>(value).getInt() <= kMaxProgramParts,
                   "from 1 to 4, on a kernel that takes its grid");
  if (name == kIssuersAttr)
    return require(
        isByteCount(value) && isa<ProducerOp>(op) &&
            llvm::is_contained({2, 4}, cast<IntegerAttr>(value).getInt()),
        "2 or 4, on a producer");
  if (name == kPieceOfAttr)
    return require(isByteCount(value) && isa<tile::StoreOp, BulkStoreOp>(op),
                   "a number on a store");
  if (name == kHiddenAttr || name == kLastWaveAttr || name == kStaggeredAttr)
    return require(isFlag && isa<RegionBranchOpInterface>(op),
                   "a flag on a branch");
  if (name == kPromisedAttr)
    return require(isFlag && isa<tile::AccessOpInterface>(op),
                   "a flag on an access through pointers");
  if (name == kEncodesMapAttr)
    return require(isFlag && isa<tile::MakeDescriptorOp>(op),
                   "a flag on a descriptor");
  if (name == kForProducerAttr)
    return require(isFlag &&
                       isa<RingOp, tile::LoadOp, tile::DescriptorLoadOp>(op),
                   "a flag on a ring or a load");
  if (name == kSlotsAttr || name == kCopyWidthAttr)
    return require(isByteCount(value) &&
                       isa<tile::LoadOp, tile::DescriptorLoadOp>(op),
                   "a count on a load");
  if (name == kSharedOffsetAttr || name == kSharedBytesAttr)
    return require(isByteCount(value), "a number of bytes");
  if (name == kSignalOffsetAttr)
    return require(isByteCount(value) && isa<RingOp>(op),
                   "a number of bytes on a ring");
  if (name == kEvictAttr)
    return require(isa<tile::EvictionAttr>(value), "an eviction policy");
  if (name == kMulticastAttr)
    return require(isFlag && isa<BulkLoadOp>(op) &&
                       cast<BulkLoadOp>(op).getTensor() &&
                       op->getParentOfType<ProducerOp>(),
                   "a flag on a producer's bulk load of a tensor");
  if (name == kClusterSizeAttr)
    return require(isByteCount(value) && isa<FunctionOpInterface>(op) &&
                       cast<IntegerAttr>(value).getInt() >= 1 &&
                       cast<IntegerAttr>(value).getInt() <= kMaxClusterSize,
                   "from 1 to 8, on a kernel");
  if (name != kTmaTensorAttr)
    return op->emitError("unknown attribute ") << name;
  auto descriptor = dyn_cast<tile::MakeDescriptorOp>(op);
  auto tensor = dyn_cast<GlobalTensorAttr>(value);
  if (failed(require(descriptor && tensor, "a #hw.tensor on a descriptor")))
    return failure();
  return verifyTmaTensor(descriptor, tensor);
}

LogicalResult HwDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                  unsigned argIndex,
                                                  NamedAttribute attr) {
  if (attr.getName() != kTensorMapAttr)
    return op->emitError("unknown parameter attribute ")
           << attr.getName().getValue();
  auto map = dyn_cast<TensorMapAttr>(attr.getValue());
  auto kernel = dyn_cast<FunctionOpInterface>(op);
  if (!map || !kernel)
    return op->emitError() << kTensorMapAttr
                           << " must be a #hw.tensor_map on a parameter";
  // The launch computes the maps from the parameters before the first map.
  unsigned count = 0;
  while (count < argIndex && !kernel.getArgAttr(count, kTensorMapAttr))
    ++count;
  return map.getTensor().verifyParameters(op, count);
}
