//===- Vectorized.h - Hot loops on wide registers ---------------*- C++ -*-===//

#ifndef TEGULA_SIMULATOR_RUNTIME_VECTORIZED_H
#define TEGULA_SIMULATOR_RUNTIME_VECTORIZED_H

/// Also compiles a function for AVX2, which is then used if the host has it.
#define TEGULA_VECTORIZED __attribute__((target_clones("avx2", "default")))

#endif // TEGULA_SIMULATOR_RUNTIME_VECTORIZED_H
