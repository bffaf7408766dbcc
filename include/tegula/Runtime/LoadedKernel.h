//===- LoadedKernel.h - A kernel on one GPU, and its launch -----*- C++ -*-===//

#ifndef TEGULA_RUNTIME_LOADEDKERNEL_H
#define TEGULA_RUNTIME_LOADEDKERNEL_H

#include "tegula/Abi/KernelInfo.h"
#include "tegula/Runtime/Device.h"
#include "tegula/Target/Architecture.h"

#include <memory>

namespace tegula {

/// Refuses a grid that no GPU could run.
llvm::Error checkGrid(const uint32_t grid[3]);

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
  bool takesArguments() const { return !kernel.parameters.empty(); }

  llvm::Error launch(const uint32_t grid[3], void *stream,
                     void *const *arguments) const;

private:
  llvm::Error loadModule(const std::string *cubin, const std::string &ptx);
  llvm::Error configure();
  llvm::Error enqueue(const uint32_t grid[3], void *stream,
                      void *const *arguments) const;
  llvm::Error enqueueWithTensorMaps(const uint32_t grid[3], void *stream,
                                    void *const *arguments) const;

  const Device &device;
  KernelInfo kernel;
  cuda::Module module = nullptr;
  cuda::Function function = nullptr;
  tegula_function_info info = {};
  /// Tensor map i is known to the cache as `firstMapId + i`.
  uint64_t firstMapId;
};

} // namespace tegula

#endif // TEGULA_RUNTIME_LOADEDKERNEL_H
