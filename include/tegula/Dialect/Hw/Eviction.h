//===- Eviction.h - An eviction policy on its way to TMA --------*- C++ -*-===//

#ifndef TEGULA_DIALECT_HW_EVICTION_H
#define TEGULA_DIALECT_HW_EVICTION_H

#include "mlir/IR/Operation.h"

namespace tegula::hw {

/// On an access through a tensor map, at any stage: its `#tile<eviction>`.
inline constexpr llvm::StringLiteral kEvictAttr = "hw.evict";

inline void passOnEviction(mlir::Operation *from, mlir::Operation *to) {
  if (mlir::Attribute policy = from->getAttr(kEvictAttr))
    to->setAttr(kEvictAttr, policy);
}

} // namespace tegula::hw

#endif // TEGULA_DIALECT_HW_EVICTION_H
