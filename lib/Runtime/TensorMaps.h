//===- TensorMaps.h - Encodes TMA tensor maps, with a cache -----*- C++ -*-===//

#ifndef TEGULA_LIB_RUNTIME_TENSORMAPS_H
#define TEGULA_LIB_RUNTIME_TENSORMAPS_H

#include "tegula/Abi/KernelInfo.h"
#include "tegula/Runtime/Device.h"

namespace tegula {

/// Returns the first of `count` consecutive ids that were never used before.
uint64_t reserveTensorMapIds(size_t count);

/// `id` stands for `map` in the calling thread's cache.
llvm::Error encodeTensorMap(const Device &device, uint64_t id,
                            const TensorMapInfo &map,
                            const TensorMapValues &values,
                            cuda::TensorMap &encoded);

} // namespace tegula

#endif // TEGULA_LIB_RUNTIME_TENSORMAPS_H
