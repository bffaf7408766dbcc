//===- LoadedKernel.h - A kernel on one GPU, and its launch -----*- C++ -*-===//

#ifndef TEGULA_RUNTIME_LOADEDKERNEL_H
#define TEGULA_RUNTIME_LOADEDKERNEL_H

#include "tegula/Abi/KernelInfo.h"
#include "tegula/Runtime/Device.h"
#include "tegula/Target/Architecture.h"

#include <atomic>
#include <memory>
#include <mutex>

namespace tegula {

/// Refuses a grid that no GPU could run.
llvm::Error checkGrid(const uint32_t grid[3]);

/// Refuses a cooperative grid of more programs than `card` can hold at once.
llvm::Error checkResident(const uint32_t grid[3], int64_t limit,
                          llvm::StringRef card);

class LoadedKernel {
public:
  /// Takes the cubin if there is one that suits the driver, and else the PTX.
  static llvm::Expected<std::unique_ptr<LoadedKernel>>
  load(const Device &device, const KernelInfo &kernel,
       const Architecture &architecture, const std::string *cubin,
       const std::string &ptx);

  LoadedKernel(const Device &device, KernelInfo kernel);
  LoadedKernel(const LoadedKernel &) = delete;
  LoadedKernel &operator=(const LoadedKernel &) = delete;
  ~LoadedKernel();

  const tegula_function_info &getInfo() const { return info; }
  const KernelInfo &getKernel() const { return kernel; }
  bool takesArguments() const { return !kernel.parameters.empty(); }

  llvm::Error launch(const uint32_t grid[3], void *stream,
                     void *const *arguments) const;

private:
  llvm::Error loadModule(const std::string *cubin, const std::string &ptx);
  llvm::Error configure();
  cuda::Result loadForSecondaryContexts() const;
  cuda::Result launchWithAttributes(cuda::Function code, const uint32_t grid[3],
                                    void *stream, void *const *arguments) const;
  llvm::Error enqueue(const uint32_t grid[3], void *stream,
                      void *const *arguments) const;
  llvm::Error enqueueWithTensorMaps(const uint32_t grid[3], void *stream,
                                    void *const *arguments) const;

  const Device &device;
  KernelInfo kernel;
  /// Whether a launch needs no attributes.
  bool isPlain;
  /// The cubin or the PTX, whichever the driver took.
  std::string image;
  /// The code in the primary context.
  cuda::Module module = nullptr;
  cuda::Function function = nullptr;
  /// The code for all other contexts, loaded when a launch first meets one. The
  /// driver binds such a CUkernel to the context of each launch.
  mutable std::mutex libraryMutex;
  mutable cuda::Library library = nullptr;
  mutable std::atomic<cuda::Function> contextFreeKernel = nullptr;
  tegula_function_info info = {};
  /// Tensor map i is known to the cache as `firstMapId + i`.
  uint64_t firstMapId;
};

} // namespace tegula

#endif // TEGULA_RUNTIME_LOADEDKERNEL_H
