//===- Device.h - A GPU and its primary context -----------------*- C++ -*-===//

#ifndef TEGULA_RUNTIME_DEVICE_H
#define TEGULA_RUNTIME_DEVICE_H

#include "tegula/Runtime/Driver.h"

namespace tegula {

/// Reads the properties without creating a context.
llvm::Expected<tegula_device_info> describeDevice(int ordinal);

/// The device of the thread's current context, or 0.
llvm::Expected<int> getCurrentDevice();

/// The device that owns `pointer`, or -1.
llvm::Expected<int> getDeviceOf(const void *pointer);

/// A GPU whose primary context is retained for the life of the process.
struct Device {
  static llvm::Expected<const Device &> get(int ordinal);

  /// Calls `body`, which returns a cuda::Result, in the device's context, and
  /// leaves the thread's current context as it was.
  template <typename Body> cuda::Result inContext(Body &&body) const {
    cuda::Context current = nullptr;
    driver.getCurrentContext(&current);
    if (current == context)
      return body();
    if (cuda::Result result = driver.pushContext(context))
      return result;
    cuda::Result result = body();
    driver.popContext(&current);
    return result;
  }

  const cuda::Driver &driver;
  cuda::Context context;
  tegula_device_info info;
};

} // namespace tegula

#endif // TEGULA_RUNTIME_DEVICE_H
