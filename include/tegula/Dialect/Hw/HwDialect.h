//===- HwDialect.h - The hw dialect's class ---------------------*- C++ -*-===//

#ifndef TEGULA_DIALECT_HW_HWDIALECT_H
#define TEGULA_DIALECT_HW_HWDIALECT_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Dialect.h"

#include "tegula/Dialect/Hw/HwDialect.h.inc"

#endif // TEGULA_DIALECT_HW_HWDIALECT_H
