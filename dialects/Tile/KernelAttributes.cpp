//===- KernelAttributes.cpp - The tile.* attributes -----------------------===//

#include "tegula/Dialect/SchedulingAttrs.h"
#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tegula/Support/Intervals.h"
#include "tegula/Target/Architecture.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tile;

std::optional<Target> tile::lookUpTarget(StringRef name) {
  const Architecture *row = findArchitecture(name);
  if (!row || !row->isTarget())
    return std::nullopt;
  return Target{row->name, row->capability, row->has(Architecture::Wgmma),
                row->has(Architecture::Tma), row->getSharedBytesPerProgram()};
}

template <typename Attr>
static Attr findNearest(Operation *op, StringRef name) {
  for (; op; op = op->getParentOp())
    if (auto attr = dyn_cast_or_null<Attr>(op->getDiscardableAttr(name)))
      return attr;
  return nullptr;
}

Target tile::getTarget(Operation *op) {
  auto name = findNearest<StringAttr>(op, kTargetAttr);
  std::optional<Target> stated = name ? lookUpTarget(name) : std::nullopt;
  Target target = stated ? *stated : *lookUpTarget("sm_90a");
  if (auto limit = findNearest<IntegerAttr>(op, kSharedLimitAttr))
    target.sharedBytesPerBlock = limit.getInt();
  return target;
}

unsigned tile::getNumWarps(Operation *op) {
  auto count = findNearest<IntegerAttr>(op, kNumWarpsAttr);
  return count ? count.getInt() : 4;
}

unsigned tile::getNumStages(Operation *op) {
  auto count = findNearest<IntegerAttr>(op, kNumStagesAttr);
  return count ? count.getInt() : 3;
}

bool tile::allowsFpFusion(Operation *op) {
  return !findNearest<UnitAttr>(op, kNoFpFusionAttr);
}

bool tile::checksBounds(Operation *op) {
  return static_cast<bool>(findNearest<UnitAttr>(op, kCheckBoundsAttr));
}

//===----------------------------------------------------------------------===//
// Verification
//===----------------------------------------------------------------------===//

/// The name without its dialect, which is what the user wrote.
static StringRef getOptionName(NamedAttribute attr) {
  return attr.getName().getValue().split('.').second;
}

static LogicalResult verifyUnit(Operation *op, NamedAttribute attr) {
  if (!isa<UnitAttr>(attr.getValue()))
    return op->emitError() << getOptionName(attr) << " takes no value";
  return success();
}

static LogicalResult verifyInteger(Operation *op, NamedAttribute attr,
                                   int64_t least, int64_t most) {
  auto value = dyn_cast<IntegerAttr>(attr.getValue());
  if (!value || !value.getType().isSignlessInteger(32))
    return op->emitError() << getOptionName(attr) << " must be an i32";
  if (value.getInt() < least || value.getInt() > most)
    return op->emitError() << getOptionName(attr) << " must be from " << least
                           << " to " << most << ", not " << value.getInt();
  return success();
}

static LogicalResult verifyPowerOfTwo(Operation *op, NamedAttribute attr,
                                      int64_t most) {
  if (failed(verifyInteger(op, attr, 1, most)))
    return failure();
  int64_t value = cast<IntegerAttr>(attr.getValue()).getInt();
  if (!llvm::isPowerOf2_64(value))
    return op->emitError() << getOptionName(attr)
                           << " must be a power of two, not " << value;
  return success();
}

static LogicalResult verifyTarget(Operation *op, Attribute value) {
  auto name = dyn_cast<StringAttr>(value);
  if (name && lookUpTarget(name))
    return success();
  return op->emitError("unknown target ")
         << value << "; the targets are "
         << listArchitectures(/*onlyTargets=*/true);
}

static LogicalResult verifyAssumptions(Operation *op, Attribute value) {
  auto kernel = dyn_cast<FunctionOpInterface>(op);
  auto words = dyn_cast<DenseI64ArrayAttr>(value);
  auto getWidth = [&](uint64_t parameter) -> int64_t {
    ArrayRef<Type> types = kernel.getArgumentTypes();
    return parameter < types.size() && types[parameter].isInteger()
               ? types[parameter].getIntOrFloatBitWidth()
               : 0;
  };
  if (!kernel || !words || !areValidIntervals(words.asArrayRef(), getWidth))
    return op->emitError("assumptions must be steps of interval arithmetic "
                         "over a kernel's integer parameters");
  return success();
}

LogicalResult TileDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attr) {
  StringRef name = attr.getName();
  if (name == kTargetAttr)
    return verifyTarget(op, attr.getValue());
  if (name == kAssumptionsAttr)
    return verifyAssumptions(op, attr.getValue());
  if (name == kRefutedAttr) {
    auto groups = dyn_cast<IntegerAttr>(attr.getValue());
    if (!groups || !groups.getType().isSignlessInteger(kIntervalGroups))
      return op->emitError() << getOptionName(attr) << " must be an i64";
    return success();
  }
  if (name == kNumWarpsAttr)
    return verifyPowerOfTwo(op, attr, 32);
  if (name == kNumStagesAttr)
    return verifyInteger(op, attr, 0, 64);
  if (name == kUnrollAttr)
    return verifyInteger(op, attr, 0, 1024);
  if (name == kMaxNRegAttr)
    return verifyInteger(op, attr, 1, 256);
  if (name == kSharedLimitAttr)
    return verifyInteger(op, attr, 1, INT32_MAX);
  if (name == kMulticastAttr || name == kPersistentAttr)
    return isa<BoolAttr>(attr.getValue())
               ? success()
               : op->emitError() << name << " must be true or false";
  if (name == kDependentAttr || name == kCooperativeAttr)
    return verifyUnit(op, attr);
  if (llvm::is_contained({kNoFpFusionAttr, kCheckBoundsAttr,
                          kWarpSpecializeAttr, kFlattenAttr, kNoLicmAttr,
                          kFallbackAttr, kIndependentAttr, kBoundedAttr,
                          kWritesUntracedAttr},
                         name))
    return verifyUnit(op, attr);
  return op->emitError("unknown attribute ") << name;
}

static LogicalResult verifyNamedParameter(Operation *op, unsigned index,
                                          Attribute value) {
  auto name = dyn_cast<StringAttr>(value);
  if (!name)
    return op->emitError("a parameter's name must be a string");
  // Per-thread code keeps the names, on parameters of LLVM's types.
  auto kernel = dyn_cast<func::FuncOp>(op);
  if (!kernel)
    return success();
  Type type = kernel.getArgumentTypes()[index];
  if (!isScalar(type) || isFp8(type))
    return op->emitError("parameter ")
           << name << " must be a pointer, an integer or a float of at least "
           << "16 bits, not " << type;
  return success();
}

LogicalResult TileDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                    unsigned argIndex,
                                                    NamedAttribute attr) {
  StringRef name = attr.getName();
  if (name == kNameAttr)
    return verifyNamedParameter(op, argIndex, attr.getValue());
  if (name == kDivisibilityAttr)
    return verifyPowerOfTwo(op, attr, 1 << 30);
  if (name == kStorageAttr)
    return verifyInteger(op, attr, 0, INT32_MAX);
  if (name == kNonNegativeAttr || name == kWrittenAttr)
    return verifyUnit(op, attr);
  return op->emitError("unknown parameter attribute ") << name;
}
