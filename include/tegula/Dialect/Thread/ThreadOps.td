//===- ThreadOps.td - One thread's instructions ------------*- tablegen -*-===//

#ifndef TEGULA_DIALECT_THREAD_THREADOPS_TD
#define TEGULA_DIALECT_THREAD_THREADOPS_TD

include "tegula/Dialect/Thread/ThreadMemoryOps.td"
include "tegula/Dialect/Thread/ThreadComputeOps.td"
include "tegula/Dialect/Thread/ThreadDebugOps.td"

#endif // TEGULA_DIALECT_THREAD_THREADOPS_TD
