//===- HwDialect.cpp - The hw dialect -------------------------------------===//

#include "tegula/Dialect/Hw/HwDialect.h"

#include "tegula/Dialect/Hw/HwDialect.cpp.inc"

void tegula::hw::HwDialect::initialize() {
  registerTypes();
  registerTileOps();
  registerInstructions();
}
