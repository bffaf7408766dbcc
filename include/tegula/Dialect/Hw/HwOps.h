//===- HwOps.h - The hw dialect's operations on tiles -----------*- C++ -*-===//

#ifndef TEGULA_DIALECT_HW_HWOPS_H
#define TEGULA_DIALECT_HW_HWOPS_H

#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "tegula/Dialect/Hw/HwDialect.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Layout/AddressMap.h"

namespace tegula::hw {

/// On a tile.make_descriptor that TMA will serve: its tensor, as polynomials.
/// In per-thread code, on a parameter: the tensor map that the launch encodes.
constexpr llvm::StringLiteral kTensorMapAttr = "hw.tensor_map";

/// Set by buffer-loads on a ring that specialize-warps is to take.
constexpr llvm::StringLiteral kForProducerAttr = "hw.for_producer";

/// Set by allocate-shared: where an op's buffer or scratch starts and its size.
/// On the kernel, the size of all its shared memory.
constexpr llvm::StringLiteral kSharedOffsetAttr = "hw.shared_offset";
constexpr llvm::StringLiteral kSharedBytesAttr = "hw.shared_bytes";

/// Set by allocate-shared on a signalled ring: where its mbarriers start.
constexpr llvm::StringLiteral kSignalOffsetAttr = "hw.signal_offset";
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

/// What select-tma attached to `descriptor`, or null.
mlir::DictionaryAttr getTensorMap(mlir::Value descriptor);

/// The op that owns the memory behind a buffer, a ring or an outbox: a
/// hw.stage, hw.ring or hw.outbox.
mlir::Operation *getOwner(mlir::Value memory);

/// Visits every op that uses `memory`, or a view or a slot of it.
void forEachUser(mlir::Value memory,
                 llvm::function_ref<void(mlir::Operation *)> visit);

} // namespace tegula::hw

#endif // TEGULA_DIALECT_HW_HWOPS_H
