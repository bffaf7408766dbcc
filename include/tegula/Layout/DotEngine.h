//===- DotEngine.h - The instructions that multiply -------------*- C++ -*-===//

#ifndef TEGULA_LAYOUT_DOTENGINE_H
#define TEGULA_LAYOUT_DOTENGINE_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/OpImplementation.h"

#include "tegula/Layout/DotEngine.h.inc"

#endif // TEGULA_LAYOUT_DOTENGINE_H
