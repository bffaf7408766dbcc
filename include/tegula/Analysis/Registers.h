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

/// The registers of each thread beside producer warps. All threads start with
/// `initial`. Then, by `setmaxnreg`, the producers' warpgroup hands what it
/// does not need to the consumers.
struct RegisterSplit {
  unsigned initial, producer, consumer;
};

/// The split if `programs` are resident. Producers that are only planned so far
/// count as driving TMA.
RegisterSplit splitRegisters(mlir::Operation *kernel, unsigned programs);

/// The registers that each thread of `kernel` starts with, within its
/// `maxnreg`.
unsigned getLaunchRegisters(mlir::Operation *kernel, unsigned warps);

} // namespace tegula

#endif // TEGULA_ANALYSIS_REGISTERS_H
