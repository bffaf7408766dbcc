//===- HwInstructions.h - Per-thread instructions ---------------*- C++ -*-===//

#ifndef TEGULA_DIALECT_HW_HWINSTRUCTIONS_H
#define TEGULA_DIALECT_HW_HWINSTRUCTIONS_H

#include "tegula/Dialect/Hw/HwDialect.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#define GET_OP_CLASSES
#include "tegula/Dialect/Hw/HwInstructions.h.inc"

namespace tegula::hw {

constexpr unsigned globalAddressSpace = 1;
constexpr unsigned sharedAddressSpace = 3;

inline bool isShared(mlir::Value pointer) {
  return mlir::cast<mlir::LLVM::LLVMPointerType>(pointer.getType())
             .getAddressSpace() == sharedAddressSpace;
}

/// The width of the PTX registers that a constraint letter names, or 0.
unsigned getRegisterBits(char constraint);

/// The width of a scalar, pointer or vector in per-thread code, or 0.
unsigned getValueBits(mlir::Type type);

} // namespace tegula::hw

#endif // TEGULA_DIALECT_HW_HWINSTRUCTIONS_H
