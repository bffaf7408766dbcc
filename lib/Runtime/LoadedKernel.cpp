//===- LoadedKernel.cpp - A kernel on one GPU, and its launch -------------===//

#include "tegula/Runtime/LoadedKernel.h"
#include "TensorMaps.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/MathExtras.h"

#include <cstring>

using namespace llvm;

namespace tegula {

namespace {

enum FunctionAttribute {
  MaxThreads = 0,
  LocalBytes = 3,
  Registers = 4,
  MaxDynamicSharedBytes = 8,
};

/// While any thread captures a CUDA graph, the driver refuses calls that might
/// synchronize, and spoils the capture. Loading code is no part of any stream.
class RelaxedCapture {
public:
  explicit RelaxedCapture(const cuda::Driver &driver) : driver(driver) {
    driver.exchangeCaptureMode(&mode);
  }
  ~RelaxedCapture() { driver.exchangeCaptureMode(&mode); }

private:
  static constexpr int relaxed = 2;
  const cuda::Driver &driver;
  int mode = relaxed;
};

} // namespace

LoadedKernel::LoadedKernel(const Device &device, KernelInfo kernel)
    : device(device), kernel(std::move(kernel)),
      firstMapId(reserveTensorMapIds(this->kernel.tensorMaps.size())) {}

LoadedKernel::~LoadedKernel() {
  if (!module)
    return;
  RelaxedCapture relaxed(device.driver);
  device.inContext([&] { return device.driver.unloadModule(module); });
}

Expected<std::unique_ptr<LoadedKernel>>
LoadedKernel::load(const Device &device, const KernelInfo &kernel,
                   const Architecture &architecture, const std::string *cubin,
                   const std::string &ptx) {
  if (!findArchitecture(device.info.architecture)->implements(architecture))
    return invalidArgument(
        "the kernel was compiled for " + Twine(architecture.name) + ", but " +
        device.info.name + " is " + device.info.architecture);
  if (Error error = checkSharedBytes(
          kernel.sharedBytes, device.info.max_shared_bytes, device.info.name))
    return error;

  auto loaded = std::make_unique<LoadedKernel>(device, kernel);
  RelaxedCapture relaxed(device.driver);
  if (Error error = loaded->loadModule(cubin, ptx))
    return error;
  if (Error error = loaded->configure())
    return error;
  return loaded;
}

/// Whether the cubin was refused for being of another GPU or a newer CUDA.
static bool isMismatch(cuda::Result result) {
  return result == cuda::NoBinaryForGpu || result == cuda::InvalidImage ||
         result == cuda::InvalidSource || result == cuda::UnsupportedPtxVersion;
}

Error LoadedKernel::loadModule(const std::string *cubin,
                               const std::string &ptx) {
  enum { ErrorLog = 5, ErrorLogSize = 6 };
  char log[4096] = "";
  auto loadImage = [&](const std::string &image) {
    int options[] = {ErrorLog, ErrorLogSize};
    void *values[] = {log, reinterpret_cast<void *>(sizeof(log) - 1)};
    return device.inContext([&] {
      return device.driver.loadModule(&module, image.c_str(),
                                      std::size(options), options, values);
    });
  };

  cuda::Result result = cubin ? loadImage(*cubin) : cuda::NoBinaryForGpu;
  if (isMismatch(result))
    result = loadImage(ptx);
  if (!result)
    return Error::success();
  module = nullptr;
  return device.driver.fail(result, "load the kernel '" + kernel.name + "'",
                            Twine(*log ? "\n" : "") + log);
}

Error LoadedKernel::configure() {
  const cuda::Driver &driver = device.driver;
  int maxThreads = 0;
  cuda::Result result = device.inContext([&] {
    cuda::Result result = driver.getFunction(&function, module,
                                             getPtxSymbol(kernel.name).c_str());
    // More than 48 KiB is given only on request.
    if (!result)
      result =
          driver.setFunctionAttribute(function, MaxDynamicSharedBytes,
                                      static_cast<int>(kernel.sharedBytes));
    for (auto [attribute, value] : {std::pair{MaxThreads, &maxThreads},
                                    {LocalBytes, &info.local_bytes},
                                    {Registers, &info.registers}})
      if (!result)
        result = driver.getFunctionAttribute(value, attribute, function);
    if (!result)
      result = driver.getOccupancy(&info.programs_per_multiprocessor, function,
                                   static_cast<int>(kernel.threads),
                                   kernel.sharedBytes);
    return result;
  });
  if (result)
    return driver.fail(result, "prepare the kernel '" + kernel.name + "'");
  info.handle = function;
  return checkThreads(kernel.threads, maxThreads, device.info.name);
}

Error checkGrid(const uint32_t grid[3]) {
  constexpr uint32_t limits[] = {INT32_MAX, UINT16_MAX, UINT16_MAX};
  for (unsigned axis = 0; axis < 3; ++axis)
    if (LLVM_UNLIKELY(grid[axis] > limits[axis]))
      return invalidArgument("the grid has " + Twine(grid[axis]) +
                             " programs along axis " + Twine(axis) +
                             ", where the limit is " + Twine(limits[axis]));
  return Error::success();
}

Error LoadedKernel::launch(const uint32_t grid[3], void *stream,
                           void *const *arguments) const {
  if (Error error = checkGrid(grid))
    return error;
  if (!grid[0] || !grid[1] || !grid[2])
    return Error::success();
  return kernel.tensorMaps.empty()
             ? enqueue(grid, stream, arguments)
             : enqueueWithTensorMaps(grid, stream, arguments);
}

Error LoadedKernel::enqueue(const uint32_t grid[3], void *stream,
                            void *const *arguments) const {
  cuda::Result result = device.inContext([&] {
    return device.driver.launch(function, grid[0], grid[1], grid[2],
                                kernel.threads, 1, 1, kernel.sharedBytes,
                                stream, arguments, nullptr);
  });
  if (LLVM_UNLIKELY(result))
    return device.driver.fail(result, "launch '" + kernel.name + "'");
  return Error::success();
}

/// TMA faults unless a map starts at memory that exists, even for a block that
/// is masked entirely. An empty tensor has none, so its map borrows this.
static uint64_t findAnyTensor(const KernelInfo &kernel,
                              void *const *arguments) {
  for (size_t index = 0; index < kernel.parameters.size(); ++index) {
    uint64_t address = 0;
    if (kernel.parameters[index].type == ParameterType::Pointer)
      std::memcpy(&address, arguments[index], sizeof(address));
    if (address)
      return alignDown(address, 16);
  }
  return 0;
}

Error LoadedKernel::enqueueWithTensorMaps(const uint32_t grid[3], void *stream,
                                          void *const *arguments) const {
  SmallVector<void *, 128> all(arguments, arguments + kernel.parameters.size());
  cuda::TensorMap encoded[maxTensorMaps];
  for (size_t index = 0; index < kernel.tensorMaps.size(); ++index) {
    const TensorMapInfo &map = kernel.tensorMaps[index];
    TensorMapValues values = kernel.evaluate(map, arguments);
    if (LLVM_UNLIKELY(!values.address))
      values.address = findAnyTensor(kernel, arguments);
    if (Error error = encodeTensorMap(device, firstMapId + index, map, values,
                                      encoded[index]))
      return error;
    all.push_back(&encoded[index]);
  }
  return enqueue(grid, stream, all.data());
}

} // namespace tegula
