//===- TileLayout.cpp - Between tile types and layouts --------------------===//

#include "tegula/Analysis/TileLayout.h"

#include "mlir/IR/TypeUtilities.h"
#include "tegula/Dialect/Tile/Tile.h"

using namespace mlir;

namespace tegula {

TileShape getShape(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? TileShape(type.getShape()) : TileShape();
}

Layout getLayout(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  auto attr = type ? dyn_cast_if_present<tile::LayoutAttr>(type.getEncoding())
                   : nullptr;
  if (!attr)
    return Layout::getReplicated(
        getShape(value),
        tile::getNumWarps(value.getParentBlock()->getParentOp()));
  SmallVector<uint32_t, 10> columns(attr.getLanes());
  llvm::append_range(columns, attr.getWarps());
  return {type.getShape(), columns};
}

RankedTensorType withLayout(Type tile, const Layout &layout) {
  return cast<RankedTensorType>(tile).cloneWithEncoding(tile::LayoutAttr::get(
      tile.getContext(), layout.getLanes(), layout.getWarps()));
}

unsigned getElementBytes(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isIntOrFloat()
             ? llvm::divideCeil(element.getIntOrFloatBitWidth(), 8)
             : sizeof(uint64_t);
}

} // namespace tegula
