//===- MockDriver.cpp - A CUDA driver that runs nothing -------------------===//
//
// Select it with TEGULA_CUDA_DRIVER, and steer it with the mock_cuda_ functions
// at the end of this file. MOCK_CUDA_DEVICES lists the GPUs by capability, such
// as "9.0,8.0,7.5"; the default is "9.0". Their memory is the host's.
//
// It is as strict as the real driver where tegula could go wrong: about the
// current context, and about the opt-in to more than 48 KiB of shared memory.
//
//===----------------------------------------------------------------------===//

#include "MockState.h"

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <utility>

using namespace mock;

namespace {

enum FunctionAttribute {
  MaxThreads = 0,
  Registers = 4,
  MaxDynamicSharedBytes = 8
};

/// A module or a library is also its only function.
struct Module {
  /// Its context. A library has none, and can be launched in any.
  const Device *device;
  std::string name;
  unsigned maxSharedBytes = 48 * 1024;
};

struct LaunchAttribute {
  int id;
  alignas(8) unsigned value[16];
};

struct LaunchConfig {
  unsigned grid[3], block[3], sharedBytes;
  void *stream;
  const LaunchAttribute *attributes;
  unsigned numAttributes;
};

std::vector<Device> readDevices() {
  const char *list = std::getenv("MOCK_CUDA_DEVICES");
  std::istringstream stream(list ? list : "9.0");
  std::vector<Device> devices;
  int major = 0, minor = 0;
  for (char separator = 0; stream >> major >> separator >> minor;
       stream >> separator)
    devices.push_back({static_cast<int>(devices.size()), major, minor});
  return devices;
}

const std::vector<Device> &devices() {
  static const std::vector<Device> list = readDevices();
  return list;
}

thread_local int captureMode = 0;
thread_local const Module *lastFunction = nullptr;
/// That of the cuLaunchKernelEx which is under way.
thread_local const LaunchConfig *currentConfig = nullptr;

std::atomic<bool> capturing = false;
std::atomic<int64_t> numLaunches = 0, numModules = 0;

std::vector<unsigned> argumentSizes;

template <typename T>
void writeList(std::ostream &line, const char *key, const T *values, size_t n) {
  line << ", \"" << key << "\": [";
  for (size_t i = 0; i < n; ++i)
    line << (i ? ", " : "") << values[i];
  line << "]";
}

std::string quoteAsHex(const void *bytes, size_t size) {
  constexpr const char *digits = "0123456789abcdef";
  std::string text = "\"";
  for (size_t i = 0; i < size; ++i) {
    unsigned byte = static_cast<const uint8_t *>(bytes)[i];
    text += {digits[byte / 16], digits[byte % 16]};
  }
  return text + "\"";
}

/// Writes each attribute's first value, under the number that CUDA gives it.
void writeAttributes(std::ostream &line, const LaunchConfig &config) {
  line << R"(, "attributes": {)";
  for (unsigned i = 0; i < config.numAttributes; ++i)
    line << (i ? ", \"" : "\"") << config.attributes[i].id
         << "\": " << config.attributes[i].value[0];
  line << "}";
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

int cuInit(unsigned) {
  FAIL_IF_PLANNED();
  return devices().empty() ? NoDevice : Success;
}

int cuDriverGetVersion(int *version) {
  *version = 13000;
  return Success;
}

int cuGetErrorName(int result, const char **name) {
  static const std::map<int, const char *> names = {
      {1, "CUDA_ERROR_INVALID_VALUE"},
      {2, "CUDA_ERROR_OUT_OF_MEMORY"},
      {100, "CUDA_ERROR_NO_DEVICE"},
      {201, "CUDA_ERROR_INVALID_CONTEXT"},
      {209, "CUDA_ERROR_NO_BINARY_FOR_GPU"},
      {218, "CUDA_ERROR_INVALID_PTX"},
      {400, "CUDA_ERROR_INVALID_HANDLE"},
      {700, "CUDA_ERROR_ILLEGAL_ADDRESS"}};
  auto known = names.find(result);
  *name = known == names.end() ? nullptr : known->second;
  return *name ? Success : InvalidValue;
}

int cuGetErrorString(int, const char **text) {
  *text = "mock failure";
  return Success;
}

int cuDeviceGetCount(int *count) {
  *count = static_cast<int>(devices().size());
  return Success;
}

int cuDeviceGet(int *device, int ordinal) {
  *device = ordinal;
  return Success;
}

int cuDeviceGetName(char *name, int size, int device) {
  std::snprintf(name, size, "Mock GPU %d", device);
  return Success;
}

int cuDeviceGetAttribute(int *value, int attribute, int ordinal) {
  FAIL_IF_PLANNED();
  const Device &device = devices().at(ordinal);
  int sharedKiB = 99;
  if (device.major == 9 || device.major == 10)
    sharedKiB = 227;
  else if (device.major == 8 && device.minor == 0)
    sharedKiB = 163;
  const std::map<int, int> values = {
      {13, 1980000},        {16, 132},
      {36, 2619000},        {37, 5120},
      {38, 50 << 20},       {39, 2048},
      {75, device.major},   {76, device.minor},
      {82, 65536},          {81, (sharedKiB + 1) << 10},
      {97, sharedKiB << 10}};
  auto known = values.find(attribute);
  if (known == values.end())
    return InvalidValue;
  *value = known->second;
  return Success;
}

int cuDeviceTotalMem_v2(size_t *bytes, int) {
  *bytes = size_t(80) << 30;
  return Success;
}

int cuDevicePrimaryCtxRetain(const Device **context, int device) {
  FAIL_IF_PLANNED();
  *context = &devices().at(device);
  return Success;
}

int cuCtxGetCurrent(const Device **context) {
  *context = currentDevice();
  return Success;
}

int cuCtxGetDevice(int *device) {
  REQUIRE_CONTEXT();
  *device = currentDevice()->ordinal;
  return Success;
}

int cuCtxPushCurrent_v2(const Device *context) {
  contextStack.push_back(context);
  return Success;
}

int cuCtxPopCurrent_v2(const Device **context) {
  REQUIRE_CONTEXT();
  *context = currentDevice();
  contextStack.pop_back();
  return Success;
}

int cuModuleLoadDataEx(Module **module, const char *image, unsigned, int *,
                       void **) {
  REQUIRE_CONTEXT();
  bool isCubin = std::strncmp(image, "\177ELF", 4) == 0;
  record("load", [&](std::ostream &line) {
    line << R"(, "image": ")" << (isCubin ? "cubin" : "ptx")
         << R"(", "capture_mode": )" << captureMode;
  });
  ++numModules;
  *module = new Module{currentDevice()};
  return Success;
}

int cuModuleLoadData(Module **module, const char *image) {
  return cuModuleLoadDataEx(module, image, 0, nullptr, nullptr);
}

int cuModuleUnload(Module *module) {
  REQUIRE_CONTEXT();
  --numModules;
  delete module;
  return Success;
}

int cuModuleGetFunction(Module **function, Module *module, const char *name) {
  REQUIRE_CONTEXT();
  module->name = name;
  *function = module;
  return Success;
}

int cuLibraryLoadData(Module **library, const char *, int *, void **, unsigned,
                      int *, void **, unsigned) {
  FAIL_IF_PLANNED();
  ++numModules;
  *library = new Module{nullptr};
  return Success;
}

int cuLibraryUnload(Module *library) {
  --numModules;
  delete library;
  return Success;
}

int cuLibraryGetKernel(Module **kernel, Module *library, const char *name) {
  library->name = name;
  *kernel = library;
  return Success;
}

int cuKernelSetAttribute(int attribute, int value, Module *kernel, int) {
  if (attribute == MaxDynamicSharedBytes)
    kernel->maxSharedBytes = value;
  return Success;
}

int cuFuncGetAttribute(int *value, int attribute, Module *) {
  *value = attribute == Registers ? 32 : 0;
  if (attribute == MaxThreads)
    *value = 1024;
  return Success;
}

int cuFuncSetAttribute(Module *function, int attribute, int value) {
  REQUIRE_CONTEXT();
  if (attribute == MaxDynamicSharedBytes)
    function->maxSharedBytes = value;
  return Success;
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, Module *,
                                                int threads, size_t) {
  *blocks = 2048 / threads;
  return Success;
}

int cuLaunchKernel(Module *function, unsigned x, unsigned y, unsigned z,
                   unsigned threads, unsigned, unsigned, unsigned sharedBytes,
                   void *stream, void **arguments, void **) {
  REQUIRE_CONTEXT();
  if (function->device && function->device != currentDevice())
    return InvalidHandle;
  if (!x || !y || !z || sharedBytes > function->maxSharedBytes)
    return InvalidValue;
  ++numLaunches;
  record("launch", [&](std::ostream &line) {
    lastFunction = function;
    line << R"(, "name": ")" << function->name << R"(", "threads": )" << threads
         << R"(, "shared_bytes": )" << sharedBytes << R"(, "stream": )"
         << reinterpret_cast<uintptr_t>(stream);
    unsigned grid[] = {x, y, z};
    writeList(line, "grid", grid, 3);
    if (currentConfig)
      writeAttributes(line, *currentConfig);
    std::vector<std::string> values(argumentSizes.size());
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = quoteAsHex(arguments[i], argumentSizes[i]);
    writeList(line, "arguments", values.data(), values.size());
  });
  return Success;
}

int cuLaunchKernelEx(const LaunchConfig *config, Module *function,
                     void **arguments, void **extra) {
  FAIL_IF_PLANNED();
  constexpr int clusterExtents = 4;
  for (unsigned i = 0; i < config->numAttributes; ++i)
    if (config->attributes[i].id == clusterExtents &&
        config->grid[0] % config->attributes[i].value[0] != 0)
      return InvalidValue;
  currentConfig = config;
  int result = cuLaunchKernel(
      function, config->grid[0], config->grid[1], config->grid[2],
      config->block[0], config->block[1], config->block[2], config->sharedBytes,
      config->stream, arguments, extra);
  currentConfig = nullptr;
  return result;
}

/// The map that it writes begins with the address, and is zero after it.
int cuTensorMapEncodeTiled(void *map, int type, uint32_t rank, uint64_t address,
                           const uint64_t *shape, const uint64_t *strides,
                           const uint32_t *box, const uint32_t *, int,
                           int swizzle, int, int fill) {
  REQUIRE_CONTEXT();
  if (reinterpret_cast<uintptr_t>(map) % 64 != 0)
    return InvalidValue;
  std::memset(map, 0, 128);
  std::memcpy(map, &address, sizeof(address));
  record("encode", [&](std::ostream &line) {
    line << R"(, "type": )" << type << R"(, "address": )" << address
         << R"(, "swizzle": )" << swizzle << R"(, "fill": )" << fill;
    writeList(line, "shape", shape, rank);
    writeList(line, "strides", strides, rank - 1);
    writeList(line, "box", box, rank);
  });
  return Success;
}

int cuStreamIsCapturing(void *, int *status) {
  REQUIRE_CONTEXT();
  *status = capturing;
  return Success;
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
  std::swap(*mode, captureMode);
  return Success;
}

/// Makes the next `times` calls of the named function return `result`.
void mock_cuda_fail(const char *function, int result, int times) {
  std::lock_guard lock(mutex);
  steered = true;
  failures[function] = {result, times};
}

/// Starts a new log of loads, encodings, waits and launches. Each launch lists
/// the bytes of its first `count` arguments, whose `sizes` only the test knows.
void mock_cuda_record(const unsigned *sizes, int count) {
  std::lock_guard lock(mutex);
  steered = recording = true;
  argumentSizes.assign(sizes, sizes + count);
  events.clear();
}

/// Ends the log and returns it, one JSON object a line.
const char *mock_cuda_events() {
  std::lock_guard lock(mutex);
  recording = false;
  return events.c_str();
}

/// Gives the calling thread a current device, or none for -1.
void mock_cuda_set_device(int device) {
  contextStack.clear();
  if (device >= 0)
    contextStack.push_back(&devices().at(device));
}

/// Gives the calling thread a context that is not the device's primary one.
void mock_cuda_set_secondary_context(int device) {
  static thread_local Device context;
  context = devices().at(device);
  context.isPrimary = false;
  contextStack = {&context};
}

/// The function of the calling thread's latest launch in the log.
const void *mock_cuda_last_function() { return lastFunction; }

void mock_cuda_set_capturing(int active) { capturing = active; }
int64_t mock_cuda_launch_count() { return numLaunches; }
int64_t mock_cuda_module_count() { return numModules; }

} // extern "C"
#pragma GCC visibility pop
