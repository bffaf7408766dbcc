//===- Devices.cpp - The C functions on devices, memory and streams -------===//

#include "Errors.h"
#include "tegula/Runtime/Device.h"

using namespace tegula;
using cuda::Driver;

/// Makes one call of the driver in a device's context.
template <typename Function, typename... Arguments>
static tegula_status callOn(int ordinal, const char *action,
                            Function Driver::*function,
                            Arguments... arguments) {
  llvm::Expected<const Device &> device = Device::get(ordinal);
  if (!device)
    return recordFailure(device.takeError());
  const Driver &driver = device->driver;
  return toStatus(driver.check(
      device->inContext([&] { return (driver.*function)(arguments...); }),
      action));
}

tegula_status tegula_driver_version(int32_t *version) {
  if (!version)
    return refuseNull(__func__);
  auto driver = Driver::get();
  if (!driver)
    return recordFailure(driver.takeError());
  return toStatus(
      driver->check(driver->getVersion(version), "read the driver's version"));
}

tegula_status tegula_device_count(int32_t *count) {
  if (!count)
    return refuseNull(__func__);
  auto driver = Driver::get();
  *count = driver ? driver->numDevices : 0;
  return toStatus(driver.takeError());
}

tegula_status tegula_device_get_info(int32_t device, tegula_device_info *info) {
  return toStatus(describeDevice(device), info, __func__);
}

tegula_status tegula_current_device(int32_t *device) {
  return toStatus(getCurrentDevice(), device, __func__);
}

tegula_status tegula_pointer_device(const void *pointer, int32_t *device) {
  return toStatus(getDeviceOf(pointer), device, __func__);
}

tegula_status tegula_pointer_storage(const void *pointer,
                                     tegula_storage *storage) {
  return toStatus(getStorageOf(pointer), storage, __func__);
}

bool tegula_pointer_is_pinned(const void *pointer) {
  return cuda::isPinned(pointer);
}

tegula_status tegula_memory_allocate(int32_t device, size_t size,
                                     void **pointer) {
  if (!pointer)
    return refuseNull(__func__);
  *pointer = nullptr;
  if (!size)
    return TEGULA_OK;
  return callOn(device, "allocate memory", &Driver::allocate, pointer, size);
}

tegula_status tegula_memory_free(int32_t device, void *pointer) {
  if (!pointer)
    return TEGULA_OK;
  return callOn(device, "free memory", &Driver::free, pointer);
}

tegula_status tegula_memory_copy(int32_t device, void *stream,
                                 void *destination, const void *source,
                                 size_t size) {
  return callOn(device, "copy memory", &Driver::copy, destination, source, size,
                stream);
}

tegula_status tegula_memory_fill(int32_t device, void *stream,
                                 void *destination, uint8_t value,
                                 size_t size) {
  return callOn(device, "fill memory", &Driver::fill, destination, value, size,
                stream);
}

tegula_status tegula_stream_synchronize(int32_t device, void *stream) {
  return callOn(device, "wait for the stream", &Driver::synchronize, stream);
}

tegula_status tegula_stream_wait(int32_t device, void *stream, void *other) {
  llvm::Expected<const Device &> gpu = Device::get(device);
  return toStatus(gpu ? gpu->orderStreams(stream, other) : gpu.takeError());
}

tegula_status tegula_stream_is_capturing(int32_t device, void *stream,
                                         bool *capturing) {
  if (!capturing)
    return refuseNull(__func__);
  int capture = 0;
  tegula_status status = callOn(device, "query the stream",
                                &Driver::getCaptureStatus, stream, &capture);
  *capturing = capture != 0;
  return status;
}
