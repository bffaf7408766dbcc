//===- LoadedKernel.cpp - A kernel on one GPU, and its launch -------------===//

#include "tegula/Runtime/LoadedKernel.h"
#include "TensorMaps.h"
#include "tegula/Abi/Symbol.h"
#include "tegula/Abi/TensorMapEncoding.h"

#include "llvm/ADT/SmallVector.h"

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
      isPlain(!this->kernel.dependent && !this->kernel.cooperative &&
              this->kernel.clusterSize == 1),
      firstMapId(reserveTensorMapIds(this->kernel.tensorMaps.size())) {}

LoadedKernel::~LoadedKernel() {
  if (!module)
    return;
  RelaxedCapture relaxed(device.driver);
  device.inPrimaryContext([&] {
    if (library)
      device.driver.unloadLibrary(library);
    return device.driver.unloadModule(module);
  });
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
  auto loadImage = [&](const std::string &candidate) {
    image = candidate;
    int options[] = {ErrorLog, ErrorLogSize};
    void *values[] = {log, reinterpret_cast<void *>(sizeof(log) - 1)};
    return device.inPrimaryContext([&] {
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
  cuda::Result result = device.inPrimaryContext([&] {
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

cuda::Result LoadedKernel::loadForSecondaryContexts() const {
  if (contextFreeKernel)
    return cuda::Success;
  const cuda::Driver &driver = device.driver;
  std::lock_guard lock(libraryMutex);
  RelaxedCapture relaxed(driver);
  cuda::Result result = cuda::Success;
  if (!library)
    result = driver.loadLibrary(&library, image.c_str(), nullptr, nullptr, 0,
                                nullptr, nullptr, 0);
  cuda::Function handle = nullptr;
  if (!result)
    result =
        driver.getKernel(&handle, library, getPtxSymbol(kernel.name).c_str());
  if (!result)
    result = driver.setKernelAttribute(MaxDynamicSharedBytes,
                                       static_cast<int>(kernel.sharedBytes),
                                       handle, device.ordinal);
  if (!result)
    contextFreeKernel = handle;
  return result;
}

Error checkGrid(const uint32_t grid[3]) {
  constexpr uint32_t limits[] = {TEGULA_MAX_GRID_X, TEGULA_MAX_GRID_Y,
                                 TEGULA_MAX_GRID_Z};
  for (unsigned axis = 0; axis < 3; ++axis)
    if (LLVM_UNLIKELY(grid[axis] > limits[axis]))
      return invalidArgument("the grid has " + Twine(grid[axis]) +
                             " programs along axis " + Twine(axis) +
                             ", where the limit is " + Twine(limits[axis]));
  return Error::success();
}

Error checkResident(const uint32_t grid[3], int64_t limit, StringRef card) {
  int64_t programs = int64_t{grid[0]} * grid[1] * grid[2];
  if (programs <= limit)
    return Error::success();
  return make_error<Failure>(
      TEGULA_ERROR_OUT_OF_RESOURCES,
      "a cooperative grid needs all of its " + Twine(programs) +
          " programs resident at once, but " + card + " holds " + Twine(limit) +
          " of this kernel; launch fewer programs",
      tegula_resource{"resident programs", programs, limit});
}

Error LoadedKernel::launch(const uint32_t grid[3], void *stream,
                           void *const *arguments) const {
  if (Error error = checkGrid(grid))
    return error;
  if (!grid[0] || !grid[1] || !grid[2])
    return Error::success();
  if (LLVM_UNLIKELY(kernel.cooperative))
    if (Error error = checkResident(grid,
                                    int64_t{info.programs_per_multiprocessor} *
                                        device.info.multiprocessors,
                                    device.info.name))
      return error;
  return kernel.tensorMaps.empty() && !kernel.takesGrid
             ? enqueue(grid, stream, arguments)
             : enqueueWithTensorMaps(grid, stream, arguments);
}

cuda::Result LoadedKernel::launchWithAttributes(cuda::Function code,
                                                const uint32_t grid[3],
                                                void *stream,
                                                void *const *arguments) const {
  using cuda::LaunchAttribute;
  SmallVector<LaunchAttribute, 3> attributes;
  if (kernel.dependent)
    attributes.push_back({LaunchAttribute::Dependent, {1}});
  if (kernel.cooperative)
    attributes.push_back({LaunchAttribute::Cooperative, {1}});
  if (unsigned size = kernel.getClusterSize(grid); size > 1)
    attributes.push_back({LaunchAttribute::ClusterExtents, {size, 1, 1}});
  cuda::LaunchConfig config = {
      {grid[0], grid[1], grid[2]}, {kernel.threads, 1, 1},
      kernel.sharedBytes,          stream,
      attributes.data(),           static_cast<unsigned>(attributes.size())};
  return device.driver.launchWithAttributes(&config, code, arguments, nullptr);
}

Error LoadedKernel::enqueue(const uint32_t grid[3], void *stream,
                            void *const *arguments) const {
  auto launch = [&](cuda::Function code) {
    if (!isPlain)
      return launchWithAttributes(code, grid, stream, arguments);
    return device.driver.launch(code, grid[0], grid[1], grid[2], kernel.threads,
                                1, 1, kernel.sharedBytes, stream, arguments,
                                nullptr);
  };
  cuda::Result result = cuda::Success;
  switch (device.examineCurrentContext()) {
  case Device::Current::Primary:
    result = launch(function);
    break;
  case Device::Current::Secondary:
    result = loadForSecondaryContexts();
    if (!result)
      result = launch(contextFreeKernel);
    break;
  case Device::Current::Unrelated:
    result = device.inPrimaryContext([&] { return launch(function); });
    break;
  }
  if (LLVM_UNLIKELY(result))
    return device.driver.fail(result, "launch '" + kernel.name + "'");
  return Error::success();
}

/// The address that the map of an empty tensor takes in place of null.
static uint64_t borrowAddress(const KernelInfo &kernel,
                              void *const *arguments) {
  uint64_t base = 0;
  for (size_t index = 0; index < kernel.parameters.size(); ++index) {
    if (kernel.parameters[index].type != ParameterType::Pointer)
      continue;
    uint64_t pointer = 0;
    std::memcpy(&pointer, arguments[index], sizeof(pointer));
    base = tegula_tma_borrow(base, pointer);
  }
  return base;
}

Error LoadedKernel::enqueueWithTensorMaps(const uint32_t grid[3], void *stream,
                                          void *const *arguments) const {
  SmallVector<void *, 128> all(arguments, arguments + kernel.parameters.size());
  uint32_t extents[] = {grid[0], grid[1], grid[2]}, blocks[] = {1, 1, 1};
  if (kernel.takesGrid) {
    all.append({&extents[0], &extents[1], &extents[2]});
    blocks[0] = std::min<uint64_t>(
        uint64_t{grid[0]} * grid[1] * grid[2] * kernel.programParts,
        std::max(1, info.programs_per_multiprocessor) *
            device.info.multiprocessors);
    blocks[1] =
        kernel.countBlockRows(uint64_t{grid[0]} * grid[1] * grid[2], blocks[0]);
    grid = blocks;
  }
  cuda::TensorMap encoded[maxTensorMaps];
  for (size_t index = 0; index < kernel.tensorMaps.size(); ++index) {
    const TensorMapInfo &map = kernel.tensorMaps[index];
    TensorMapValues values = kernel.evaluate(map, arguments);
    if (LLVM_UNLIKELY(!values.address))
      values.address = borrowAddress(kernel, arguments);
    if (Error error = encodeTensorMap(device, firstMapId + index, map, values,
                                      encoded[index]))
      return error;
    all.push_back(&encoded[index]);
  }
  return enqueue(grid, stream, all.data());
}

} // namespace tegula
