//===- Hw.h - The hw dialect as per-thread code sees it ---------*- C++ -*-===//

#ifndef TEGULA_DIALECT_HW_HW_H
#define TEGULA_DIALECT_HW_HW_H

#include "tegula/Dialect/Hw/HwDialect.h"
#include "tegula/Dialect/Hw/HwInstructions.h"

#endif // TEGULA_DIALECT_HW_HW_H
