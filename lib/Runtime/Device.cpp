//===- Device.cpp - A GPU and its contexts --------------------------------===//

#include "tegula/Runtime/Device.h"
#include "tegula/Target/Architecture.h"

#include <cstdio>
#include <map>
#include <mutex>

using namespace llvm;

namespace tegula {

/// The CUdevice_attribute behind each field.
static constexpr std::pair<int, int32_t tegula_device_info::*> attributes[] = {
    {75, &tegula_device_info::major},
    {76, &tegula_device_info::minor},
    {16, &tegula_device_info::multiprocessors},
    {39, &tegula_device_info::max_threads_per_multiprocessor},
    {82, &tegula_device_info::registers_per_multiprocessor},
    {97, &tegula_device_info::max_shared_bytes},
    {81, &tegula_device_info::shared_bytes_per_multiprocessor},
    {38, &tegula_device_info::l2_bytes},
    {13, &tegula_device_info::clock_khz},
    {36, &tegula_device_info::memory_clock_khz},
    {37, &tegula_device_info::memory_bus_bits},
};

Expected<tegula_device_info> describeDevice(int ordinal) {
  auto driver = cuda::Driver::get();
  if (!driver)
    return driver.takeError();
  if (ordinal < 0 || ordinal >= driver->numDevices)
    return invalidArgument("there is no GPU " + Twine(ordinal) + " among the " +
                           Twine(driver->numDevices) + " of this machine");

  tegula_device_info info = {};
  cuda::Result result =
      driver->getDeviceName(info.name, sizeof(info.name), ordinal);
  if (!result)
    result = driver->getDeviceMemory(&info.memory_bytes, ordinal);
  for (auto [attribute, field] : attributes)
    if (!result)
      result = driver->getDeviceAttribute(&(info.*field), attribute, ordinal);
  if (result)
    return driver->fail(result, "query GPU " + Twine(ordinal));

  if (const Architecture *best =
          chooseArchitecture(10 * info.major + info.minor))
    std::snprintf(info.architecture, sizeof(info.architecture), "%s",
                  best->name);
  return info;
}

Expected<int> getCurrentDevice() {
  auto driver = cuda::Driver::get();
  if (!driver)
    return driver.takeError();
  cuda::Context context = nullptr;
  int ordinal = 0;
  cuda::Result result = driver->getCurrentContext(&context);
  if (!result && context)
    result = driver->getCurrentDevice(&ordinal);
  if (result)
    return driver->fail(result, "find the current GPU");
  return ordinal;
}

Expected<int> getDeviceOf(const void *pointer) {
  auto driver = cuda::Driver::get();
  if (!driver)
    return driver.takeError();
  int ordinal = -1;
  cuda::Result result =
      driver->getPointerAttribute(&ordinal, cuda::DeviceOrdinal, pointer);
  if (result == cuda::InvalidValue)
    return -1;
  if (result)
    return driver->fail(result, "find the GPU of a pointer");
  return ordinal;
}

Expected<tegula_storage> getStorageOf(const void *pointer) {
  auto driver = cuda::Driver::get();
  if (!driver)
    return driver.takeError();
  tegula_storage storage = {};
  cuda::Result result = driver->getPointerAttribute(
      static_cast<void *>(&storage.begin), cuda::RangeStart, pointer);
  if (!result)
    result =
        driver->getPointerAttribute(&storage.size, cuda::RangeSize, pointer);
  if (result == cuda::InvalidValue)
    return tegula_storage{};
  if (result)
    return driver->fail(result, "find the allocation of a pointer");
  return storage;
}

Error Device::orderStreams(void *stream, void *other) const {
  if (stream == other)
    return Error::success();
  cuda::Result result = inContext([&] {
    constexpr unsigned disableTiming = 2;
    cuda::Event event = nullptr;
    cuda::Result result = driver.createEvent(&event, disableTiming);
    if (result)
      return result;
    result = driver.recordEvent(event, other);
    if (!result)
      result = driver.waitForEvent(stream, event, 0);
    // The driver keeps the event until the wait is over.
    driver.destroyEvent(event);
    return result;
  });
  return driver.check(result, "make one stream wait for another");
}

Expected<const Device &> Device::get(int ordinal) {
  static std::map<int, Device> devices;
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  if (auto known = devices.find(ordinal); known != devices.end())
    return known->second;

  Expected<tegula_device_info> info = describeDevice(ordinal);
  if (!info)
    return info.takeError();
  if (!*info->architecture)
    return make_error<Failure>(
        TEGULA_ERROR_UNAVAILABLE,
        "GPU " + Twine(ordinal) + " (" + info->name +
            ") has compute capability " + Twine(info->major) + "." +
            Twine(info->minor) + ", but tegula needs 8.0 or later");

  const cuda::Driver &driver = cantFail(cuda::Driver::get());
  cuda::Context context = nullptr;
  if (cuda::Result result = driver.retainPrimaryContext(&context, ordinal))
    return driver.fail(result, "open GPU " + Twine(ordinal));
  return devices.emplace(ordinal, Device{driver, ordinal, context, *info})
      .first->second;
}

} // namespace tegula
