//===- Registers.h - How warps share the register file ----------*- C++ -*-===//

#ifndef TEGULA_ANALYSIS_REGISTERS_H
#define TEGULA_ANALYSIS_REGISTERS_H

#include "mlir/IR/Operation.h"

namespace tegula {

constexpr unsigned kMaxRegisters = 248;

/// The most registers up to `count` that a thread can be given.
unsigned roundRegisters(unsigned count);

/// The registers that each thread starts with if `warps` share a
/// multiprocessor.
unsigned getLaunchRegisters(unsigned warps);

/// Whether each wgmma in `kernel` fits in those registers. ptxas refuses one
/// that does not, whatever `setmaxnreg` adds later.
bool fitsLaunchRegisters(mlir::Operation *kernel, unsigned warps);

} // namespace tegula

#endif // TEGULA_ANALYSIS_REGISTERS_H
