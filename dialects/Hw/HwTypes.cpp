//===- HwTypes.cpp - Types of shared memory -------------------------------===//

#include "mlir/IR/DialectImplementation.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::hw;

#define GET_TYPEDEF_CLASSES
#include "tegula/Dialect/Hw/HwTypes.cpp.inc"

void HwDialect::registerTypes() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "tegula/Dialect/Hw/HwTypes.cpp.inc"
      >();
}

BufferType BufferType::get(RankedTensorType tile, unsigned fastestDim) {
  SmallVector<int32_t> order = {static_cast<int32_t>(fastestDim)};
  for (int32_t dim : llvm::reverse(llvm::seq<int32_t>(tile.getRank())))
    if (dim != order.front())
      order.push_back(dim);
  unsigned swizzle = SwizzledLayout::chooseSwizzle(
      tile.getShape(), fastestDim, tile.getElementTypeBitWidth() / 8);
  return get(tile.getContext(), tile.dropEncoding(), order, swizzle);
}

LogicalResult BufferType::verify(function_ref<InFlightDiagnostic()> emitError,
                                 RankedTensorType tile, ArrayRef<int32_t> order,
                                 unsigned swizzle) {
  if (!tile.hasStaticShape() || tile.getRank() == 0 || tile.getEncoding() ||
      tile.getNumElements() == 0 || !tile::isNumber(tile.getElementType()) ||
      tile.getElementTypeBitWidth() < 8)
    return emitError()
           << "a buffer holds a tile of whole bytes without a layout";
  auto dims = llvm::to_vector(llvm::seq<int32_t>(tile.getRank()));
  if (!std::is_permutation(order.begin(), order.end(), dims.begin(),
                           dims.end()))
    return emitError() << "order must list each dimension once";
  if (!llvm::is_contained({0u, 16u, 32u, 64u, 128u}, swizzle))
    return emitError() << "swizzle must be 0, 16, 32, 64 or 128";
  return success();
}

SwizzledLayout BufferType::getStorage() const {
  return {getTile().getShape(), getOrder(),
          static_cast<unsigned>(getTile().getElementTypeBitWidth() / 8),
          getSwizzle()};
}
