//===- Driver.h - The CUDA driver, opened at run time -----------*- C++ -*-===//
//
// Declares the little of the driver's interface that tegula uses, so that
// neither building nor simulating needs CUDA.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_RUNTIME_DRIVER_H
#define TEGULA_RUNTIME_DRIVER_H

#include "tegula/Support/Failure.h"

#include <cstddef>
#include <cstdint>

namespace tegula::cuda {

enum Result : int {
  Success = 0,
  InvalidValue = 1,
  InvalidImage = 200,
  NoBinaryForGpu = 209,
  UnsupportedPtxVersion = 222,
  InvalidSource = 300,
};

using Context = struct OpaqueContext *;
using Module = struct OpaqueModule *;
using Function = struct OpaqueFunction *;
using Library = struct OpaqueLibrary *;
using Event = struct OpaqueEvent *;

enum PointerAttribute : uint8_t {
  MemoryType = 2,
  DeviceOrdinal = 9,
  RangeStart = 11,
  RangeSize = 12,
};

struct alignas(128) TensorMap {
  uint64_t opaque[16];
};

struct LaunchAttribute {
  enum Id : uint8_t { Cooperative = 2, ClusterExtents = 4, Dependent = 6 };
  int id;
  alignas(8) unsigned value[16];
};

struct LaunchConfig {
  unsigned grid[3], block[3], sharedBytes;
  void *stream;
  const LaunchAttribute *attributes;
  unsigned numAttributes;
};

// A row is the member's name, the driver's symbol, and its parameters.
// clang-format off
#define TEGULA_DRIVER_FUNCTIONS(ROW)                                           \
  ROW(init, cuInit, (unsigned flags))                                          \
  ROW(getVersion, cuDriverGetVersion, (int *version))                          \
  ROW(getErrorName, cuGetErrorName, (Result, const char **name))               \
  ROW(getErrorString, cuGetErrorString, (Result, const char **text))           \
  ROW(getDeviceCount, cuDeviceGetCount, (int *count))                          \
  ROW(getDeviceName, cuDeviceGetName, (char *name, int size, int device))      \
  ROW(getDeviceAttribute, cuDeviceGetAttribute,                                \
      (int *value, int attribute, int device))                                 \
  ROW(getDeviceMemory, cuDeviceTotalMem_v2, (size_t *bytes, int device))       \
  ROW(retainPrimaryContext, cuDevicePrimaryCtxRetain, (Context *, int device)) \
  ROW(getCurrentContext, cuCtxGetCurrent, (Context *))                         \
  ROW(getCurrentDevice, cuCtxGetDevice, (int *device))                         \
  ROW(pushContext, cuCtxPushCurrent_v2, (Context))                             \
  ROW(popContext, cuCtxPopCurrent_v2, (Context *))                             \
  ROW(loadModule, cuModuleLoadDataEx,                                          \
      (Module *, const void *image, unsigned numOptions, int *options,         \
       void **optionValues))                                                   \
  ROW(unloadModule, cuModuleUnload, (Module))                                  \
  ROW(getFunction, cuModuleGetFunction, (Function *, Module, const char *))    \
  ROW(getFunctionAttribute, cuFuncGetAttribute,                                \
      (int *value, int attribute, Function))                                   \
  ROW(setFunctionAttribute, cuFuncSetAttribute,                                \
      (Function, int attribute, int value))                                    \
  ROW(loadLibrary, cuLibraryLoadData,                                          \
      (Library *, const void *image, int *jitOptions, void **jitValues,        \
       unsigned numJitOptions, int *options, void **values,                    \
       unsigned numOptions))                                                   \
  ROW(unloadLibrary, cuLibraryUnload, (Library))                               \
  ROW(getKernel, cuLibraryGetKernel, (Function *, Library, const char *))      \
  ROW(setKernelAttribute, cuKernelSetAttribute,                                \
      (int attribute, int value, Function, int device))                        \
  ROW(getOccupancy, cuOccupancyMaxActiveBlocksPerMultiprocessor,               \
      (int *blocks, Function, int threads, size_t sharedBytes))                \
  ROW(launch, cuLaunchKernel,                                                  \
      (Function, unsigned gridX, unsigned gridY, unsigned gridZ,               \
       unsigned blockX, unsigned blockY, unsigned blockZ,                      \
       unsigned sharedBytes, void *stream, void *const *arguments,             \
       void **extra))                                                          \
  ROW(launchWithAttributes, cuLaunchKernelEx,                                  \
      (const LaunchConfig *, Function, void *const *arguments, void **extra))  \
  ROW(encodeTensorMap, cuTensorMapEncodeTiled,                                 \
      (TensorMap *, int dataType, uint32_t rank, uint64_t address,             \
       const uint64_t *shape, const uint64_t *strides, const uint32_t *box,    \
       const uint32_t *steps, int interleave, int swizzle, int l2Promotion,    \
       int fill))                                                              \
  ROW(getPointerAttribute, cuPointerGetAttribute,                              \
      (void *value, int attribute, const void *pointer))                       \
  ROW(allocate, cuMemAlloc_v2, (void **pointer, size_t size))                  \
  ROW(free, cuMemFree_v2, (void *pointer))                                     \
  ROW(copy, cuMemcpyAsync,                                                     \
      (void *destination, const void *source, size_t size, void *stream))      \
  ROW(fill, cuMemsetD8Async,                                                   \
      (void *destination, unsigned char value, size_t size, void *stream))     \
  ROW(synchronize, cuStreamSynchronize, (void *stream))                        \
  ROW(createEvent, cuEventCreate, (Event *, unsigned flags))                   \
  ROW(destroyEvent, cuEventDestroy_v2, (Event))                                \
  ROW(recordEvent, cuEventRecord, (Event, void *stream))                       \
  ROW(waitForEvent, cuStreamWaitEvent, (void *stream, Event, unsigned flags))  \
  ROW(getCaptureStatus, cuStreamIsCapturing, (void *stream, int *status))      \
  ROW(exchangeCaptureMode, cuThreadExchangeStreamCaptureMode, (int *mode))
// clang-format on

struct Driver {
#define TEGULA_DECLARE(member, symbol, parameters)                             \
  Result(*member) parameters = nullptr;
  TEGULA_DRIVER_FUNCTIONS(TEGULA_DECLARE)
#undef TEGULA_DECLARE

  int numDevices = 0;

  /// Opens and initializes the driver at the first call. The outcome is final.
  static llvm::Expected<const Driver &> get();

  /// `action` completes "cannot ...".
  llvm::Error check(Result result, const char *action) const {
    return result == Success ? llvm::Error::success() : fail(result, action);
  }
  llvm::Error fail(Result result, const llvm::Twine &action,
                   const llvm::Twine &detail = "") const;
};

/// Asks the driver only if the process has loaded it, and never initializes it.
bool isPinned(const void *pointer);

} // namespace tegula::cuda

#endif // TEGULA_RUNTIME_DRIVER_H
