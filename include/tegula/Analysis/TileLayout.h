//===- TileLayout.h - Between tile types and layouts ------------*- C++ -*-===//

#ifndef TEGULA_ANALYSIS_TILELAYOUT_H
#define TEGULA_ANALYSIS_TILELAYOUT_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"
#include "tegula/Layout/Layout.h"

namespace tegula {

inline bool isTile(mlir::Value value) {
  return mlir::isa<mlir::RankedTensorType>(value.getType());
}

/// The shape of a tile or a scalar.
TileShape getShape(mlir::Value value);

/// The layout that assign-layouts gave to a tile. A scalar is replicated.
Layout getLayout(mlir::Value value);

mlir::RankedTensorType withLayout(mlir::Type tile, const Layout &layout);

/// The bytes that one element of a tile or scalar type takes in memory.
unsigned getElementBytes(mlir::Type type);

} // namespace tegula

#endif // TEGULA_ANALYSIS_TILELAYOUT_H
