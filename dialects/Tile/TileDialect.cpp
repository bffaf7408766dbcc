//===- TileDialect.cpp - The tile dialect and its generated ops -----------===//

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace tegula::tile;

#include "tegula/Dialect/Tile/TileDialect.cpp.inc"
#include "tegula/Dialect/Tile/TileEnums.cpp.inc"
#include "tegula/Dialect/Tile/TileInterfaces.cpp.inc"

void TileDialect::initialize() {
  registerTypesAndAttributes();
  addOperations<
#define GET_OP_LIST
#include "tegula/Dialect/Tile/TileOps.cpp.inc"
      >();
}

Operation *TileDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                            Type type, Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

#define GET_OP_CLASSES
#include "tegula/Dialect/Tile/TileOps.cpp.inc"
