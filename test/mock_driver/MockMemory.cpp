//===- MockMemory.cpp - The mock driver's memory, streams and events ------===//

#include "MockState.h"

#include <cstdint>
#include <cstdlib>
#include <cstring>

using namespace mock;

namespace {

struct Allocation {
  size_t size;
  int device;
  bool isPinned = false;
};

struct Event {
  void *stream = nullptr;
};

std::map<uintptr_t, Allocation> allocations;

} // namespace

#pragma GCC visibility push(default)
extern "C" {

int cuPointerGetAttribute(void *value, int attribute, uintptr_t pointer) {
  FAIL_IF_PLANNED();
  std::lock_guard lock(mutex);
  auto next = allocations.upper_bound(pointer);
  if (next == allocations.begin())
    return InvalidValue;
  auto [begin, allocation] = *std::prev(next);
  if (pointer - begin >= allocation.size)
    return InvalidValue;
  enum { MemoryType = 2, DeviceOrdinal = 9, RangeStart = 11, RangeSize = 12 };
  enum { HostMemory = 1, DeviceMemory = 2 };
  if (attribute == MemoryType)
    *static_cast<int *>(value) =
        allocation.isPinned ? HostMemory : DeviceMemory;
  else if (attribute == DeviceOrdinal)
    *static_cast<int *>(value) = allocation.device;
  else if (attribute == RangeStart)
    *static_cast<uintptr_t *>(value) = begin;
  else if (attribute == RangeSize)
    *static_cast<size_t *>(value) = allocation.size;
  else
    return InvalidValue;
  return Success;
}

int cuMemHostRegister_v2(uintptr_t pointer, size_t size, unsigned) {
  REQUIRE_CONTEXT();
  std::lock_guard lock(mutex);
  allocations[pointer] = {size, currentDevice()->ordinal, /*isPinned=*/true};
  return Success;
}

int cuMemHostUnregister(uintptr_t pointer) {
  std::lock_guard lock(mutex);
  return allocations.erase(pointer) ? Success : InvalidValue;
}

int cuMemAlloc_v2(void **pointer, size_t size) {
  REQUIRE_CONTEXT();
  *pointer = std::aligned_alloc(256, (size + 255) / 256 * 256);
  std::lock_guard lock(mutex);
  allocations[reinterpret_cast<uintptr_t>(*pointer)] = {
      size, currentDevice()->ordinal};
  return Success;
}

int cuMemFree_v2(void *pointer) {
  REQUIRE_CONTEXT();
  std::lock_guard lock(mutex);
  if (!allocations.erase(reinterpret_cast<uintptr_t>(pointer)))
    return InvalidValue;
  std::free(pointer);
  return Success;
}

int cuMemcpyAsync(void *destination, const void *source, size_t size, void *) {
  REQUIRE_CONTEXT();
  std::memcpy(destination, source, size);
  return Success;
}

int cuMemsetD8Async(void *destination, uint8_t value, size_t size, void *) {
  REQUIRE_CONTEXT();
  std::memset(destination, value, size);
  return Success;
}

int cuStreamSynchronize(void *) {
  REQUIRE_CONTEXT();
  return Success;
}

int cuEventCreate(Event **event, unsigned) {
  REQUIRE_CONTEXT();
  *event = new Event;
  return Success;
}

int cuEventDestroy_v2(Event *event) {
  delete event;
  return Success;
}

int cuEventRecord(Event *event, void *stream) {
  REQUIRE_CONTEXT();
  event->stream = stream;
  return Success;
}

int cuStreamWaitEvent(void *stream, Event *event, unsigned) {
  REQUIRE_CONTEXT();
  record("wait", [&](std::ostream &line) {
    line << R"(, "stream": )" << reinterpret_cast<uintptr_t>(stream)
         << R"(, "other": )" << reinterpret_cast<uintptr_t>(event->stream);
  });
  return Success;
}

} // extern "C"
#pragma GCC visibility pop
