//===- HwOps.h - The hw dialect's operations on tiles -----------*- C++ -*-===//

#ifndef TEGULA_DIALECT_HW_HWOPS_H
#define TEGULA_DIALECT_HW_HWOPS_H

#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "tegula/Dialect/Hw/HwDialect.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Layout/AddressMap.h"

namespace tegula::hw {

constexpr unsigned kMBarrierBytes = 8;

struct SharedMemory : mlir::SideEffects::Resource::Base<SharedMemory> {
  llvm::StringRef getName() final { return "<SharedMemory>"; }
};

template <typename ConcreteType>
class AsyncProxy : public mlir::OpTrait::TraitBase<ConcreteType, AsyncProxy> {};

} // namespace tegula::hw

#define GET_TYPEDEF_CLASSES
#include "tegula/Dialect/Hw/HwTypes.h.inc"

#define GET_OP_CLASSES
#include "tegula/Dialect/Hw/HwOps.h.inc"

namespace tegula::hw {

bool isServedByTma(mlir::Value descriptor);

/// The tensor of `descriptor` if the launch encodes its map, or else null.
GlobalTensorAttr getTmaTensor(mlir::Value descriptor);

/// The op that owns the memory behind a buffer, a ring or a store buffer: a
/// hw.stage, hw.ring or hw.store_buffer.
mlir::Operation *getOwner(mlir::Value memory);

/// Visits every op that uses `memory`, or a view or a slot of it.
void forEachUser(mlir::Value memory,
                 llvm::function_ref<void(mlir::Operation *)> visit);

} // namespace tegula::hw

#endif // TEGULA_DIALECT_HW_HWOPS_H
