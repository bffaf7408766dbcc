//===- LoopOverPrograms.h - One block runs many programs --------*- C++ -*-===//

#ifndef TEGULA_PASSES_SCHEDULE_LOOPOVERPROGRAMS_H
#define TEGULA_PASSES_SCHEDULE_LOOPOVERPROGRAMS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tegula {

/// Makes each block of a planned kernel run several programs, if that is safe
/// and gains something. If so, returns the shared memory that it may then take.
std::optional<int64_t> loopOverPrograms(mlir::func::FuncOp kernel);

} // namespace tegula

#endif // TEGULA_PASSES_SCHEDULE_LOOPOVERPROGRAMS_H
