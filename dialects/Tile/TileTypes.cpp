//===- TileTypes.cpp - Types, the layout, and the rules for tiles ---------===//

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::tile;

using ErrorEmitter = function_ref<InFlightDiagnostic()>;

static ParseResult parseIndexBits(AsmParser &parser,
                                  SmallVector<uint32_t> &bits) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    return parser.parseInteger(bits.emplace_back());
  });
}

static void printIndexBits(AsmPrinter &printer, ArrayRef<uint32_t> bits) {
  printer << '[';
  llvm::interleaveComma(bits, printer);
  printer << ']';
}

#define GET_TYPEDEF_CLASSES
#include "tegula/Dialect/Tile/TileTypes.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "tegula/Dialect/Tile/TileAttributes.cpp.inc"

void TileDialect::registerTypesAndAttributes() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "tegula/Dialect/Tile/TileTypes.cpp.inc"
      >();
  addAttributes<
#define GET_ATTRDEF_LIST
#include "tegula/Dialect/Tile/TileAttributes.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// Queries
//===----------------------------------------------------------------------===//

bool tile::isFp8(Type type) {
  return isa<Float8E4M3FNType, Float8E5M2Type>(type);
}

bool tile::isNumber(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return integer.isSignless() &&
           llvm::is_contained({1u, 8u, 16u, 32u, 64u}, integer.getWidth());
  return isa<Float32Type, Float16Type, BFloat16Type, Float64Type>(type) ||
         isFp8(type);
}

bool tile::isScalar(Type type) {
  return isa<PointerType>(type) || isNumber(type);
}

unsigned tile::getElementBitWidth(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 64;
}

ArrayRef<int64_t> tile::getShape(Type type) {
  auto tile = dyn_cast<RankedTensorType>(type);
  return tile ? tile.getShape() : ArrayRef<int64_t>();
}

Type tile::withElementType(Type type, Type element) {
  auto tile = dyn_cast<RankedTensorType>(type);
  if (!tile)
    return element;
  return RankedTensorType::get(tile.getShape(), element, tile.getEncoding());
}

Type tile::getMaskType(Type type) {
  return withElementType(type, IntegerType::get(type.getContext(), 1));
}

Type tile::getPointeeType(Type pointers) {
  // Type inference also sees operands that have not been verified.
  auto pointer = dyn_cast<PointerType>(getElementTypeOrSelf(pointers));
  return pointer ? withElementType(pointers, pointer.getPointee()) : pointers;
}

//===----------------------------------------------------------------------===//
// Verification
//===----------------------------------------------------------------------===//

LogicalResult tile::detail::verifyLimits(ErrorEmitter emitError,
                                         ArrayRef<int64_t> shape) {
  auto rank = static_cast<int64_t>(shape.size());
  if (rank < 1 || rank > kMaxTileRank)
    return emitError() << "a tile has 1 to " << kMaxTileRank
                       << " dimensions, not " << rank;
  int64_t elements = 1;
  for (int64_t extent : shape) {
    if (extent < 1)
      return emitError() << "a tile's extents must be positive constants";
    if (extent > kMaxTileElements / elements)
      return emitError() << "a tile has at most " << kMaxTileElements
                         << " elements, but the shape is [" << shape << "]";
    elements *= extent;
  }
  return success();
}

LogicalResult tile::detail::verifyWithinLimits(Operation *op) {
  auto verifyAll = [op](TypeRange types) {
    return llvm::all_of(types, [op](Type type) {
      auto tile = dyn_cast<RankedTensorType>(type);
      return !tile || succeeded(verifyLimits([op] { return op->emitError(); },
                                             tile.getShape()));
    });
  };
  return success(verifyAll(op->getOperandTypes()) &&
                 verifyAll(op->getResultTypes()));
}

LogicalResult tile::detail::verifySameShapeAndLayout(Operation *op) {
  auto getLayout = [](Type type) {
    auto tile = dyn_cast<RankedTensorType>(type);
    return tile ? tile.getEncoding() : Attribute();
  };
  SmallVector<Type> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  for (Type type : types)
    if (getShape(type) != getShape(types.front()) ||
        getLayout(type) != getLayout(types.front()))
      return op->emitOpError("needs one shape and layout, but has ")
             << types.front() << " and " << type;
  return success();
}

static LogicalResult verifyStorable(ErrorEmitter emitError, Type type) {
  if (!isNumber(type) || type.isInteger(1))
    return emitError() << "memory holds numbers of at least 8 bits, not "
                       << type;
  return success();
}

LogicalResult PointerType::verify(ErrorEmitter emitError, Type pointee) {
  return verifyStorable(emitError, pointee);
}

LogicalResult DescriptorType::verify(ErrorEmitter emitError,
                                     RankedTensorType block) {
  if (block.getEncoding())
    return emitError() << "a descriptor's block has no layout";
  if (failed(verifyStorable(emitError, block.getElementType())))
    return failure();
  return tile::detail::verifyLimits(emitError, block.getShape());
}

LogicalResult LayoutAttr::verify(ErrorEmitter emitError,
                                 ArrayRef<uint32_t> lanes,
                                 ArrayRef<uint32_t> warps) {
  if (lanes.size() != 5)
    return emitError() << "a layout has 5 lane bits, not " << lanes.size();
  if (warps.size() > 5)
    return emitError() << "a layout has at most 5 warp bits, not "
                       << warps.size();
  uint32_t taken = 0;
  for (uint32_t bit : llvm::concat<const uint32_t>(lanes, warps)) {
    if (bit != 0 && !llvm::isPowerOf2_32(bit))
      return emitError() << bit << " is neither zero nor a power of two";
    if (taken & bit)
      return emitError() << "index bit " << bit << " is selected twice";
    taken |= bit;
  }
  return success();
}

LogicalResult LayoutAttr::verifyEncoding(ArrayRef<int64_t> shape, Type,
                                         ErrorEmitter emitError) const {
  if (failed(tile::detail::verifyLimits(emitError, shape)))
    return failure();
  uint64_t indices = 1;
  for (int64_t extent : shape)
    indices *= llvm::PowerOf2Ceil(extent);
  for (ArrayRef<uint32_t> bits : {getLanes(), getWarps()})
    for (uint32_t bit : bits)
      if (bit >= indices)
        return emitError() << "index bit " << bit
                           << " is outside a tile of shape [" << shape << "]";
  return success();
}
