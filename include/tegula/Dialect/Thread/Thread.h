//===- Thread.h - The thread dialect ----------------------------*- C++ -*-===//

#ifndef TEGULA_DIALECT_THREAD_THREAD_H
#define TEGULA_DIALECT_THREAD_THREAD_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "tegula/Dialect/Tile/Tile.h"

#include "tegula/Dialect/Thread/ThreadDialect.h.inc"
#include "tegula/Dialect/Thread/ThreadEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "tegula/Dialect/Thread/ThreadAttributes.h.inc"
#define GET_OP_CLASSES
#include "tegula/Dialect/Thread/ThreadOps.h.inc"

namespace tegula::thread {

constexpr unsigned globalAddressSpace = 1;
constexpr unsigned sharedAddressSpace = 3;
constexpr unsigned clusterAddressSpace = 7;

inline bool isShared(mlir::Value pointer) {
  return mlir::cast<mlir::LLVM::LLVMPointerType>(pointer.getType())
             .getAddressSpace() == sharedAddressSpace;
}

/// The width of the PTX registers that a constraint letter names, or 0.
unsigned getRegisterBits(char constraint);

/// The width of a scalar, pointer or vector in per-thread code, or 0.
unsigned getValueBits(mlir::Type type);

} // namespace tegula::thread

#endif // TEGULA_DIALECT_THREAD_THREAD_H
