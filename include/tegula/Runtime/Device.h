//===- Device.h - A GPU and its contexts ------------------------*- C++ -*-===//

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

/// The allocation that holds `pointer`, which begins at null if it is unknown.
llvm::Expected<tegula_storage> getStorageOf(const void *pointer);

/// A GPU whose primary context is retained for the life of the process. In the
/// functions below, `body` returns a cuda::Result, and the thread's current
/// context is left as it was.
struct Device {
  static llvm::Expected<const Device &> get(int ordinal);

  enum class Current : uint8_t {
    Primary,
    /// A green context or one of the user's, on this device.
    Secondary,
    /// None, or one on another device.
    Unrelated,
  };

  Current examineCurrentContext() const {
    cuda::Context current = nullptr;
    driver.getCurrentContext(&current);
    if (current == primary)
      return Current::Primary;
    int owner = -1;
    if (current)
      driver.getCurrentDevice(&owner);
    return owner == ordinal ? Current::Secondary : Current::Unrelated;
  }

  template <typename Body> cuda::Result inPrimaryContext(Body &&body) const {
    if (cuda::Result result = driver.pushContext(primary))
      return result;
    cuda::Result result = body();
    cuda::Context popped = nullptr;
    driver.popContext(&popped);
    return result;
  }

  /// Stays in any context of this device, since each has its own default stream
  /// and may have only some of the multiprocessors.
  template <typename Body> cuda::Result inContext(Body &&body) const {
    return examineCurrentContext() == Current::Unrelated
               ? inPrimaryContext(body)
               : body();
  }

  /// Makes later work on `stream` wait for what `other` holds now.
  llvm::Error orderStreams(void *stream, void *other) const;

  const cuda::Driver &driver;
  int ordinal;
  cuda::Context primary;
  tegula_device_info info;
};

} // namespace tegula

#endif // TEGULA_RUNTIME_DEVICE_H
