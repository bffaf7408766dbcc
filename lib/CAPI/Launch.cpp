//===- Launch.cpp - The C functions that load and launch on a GPU ---------===//

#include "Kernel.h"
#include "tegula/Runtime/LoadedKernel.h"

using namespace llvm;
using namespace tegula;

struct tegula_function {
  std::unique_ptr<LoadedKernel> kernel;
  /// What the kernel was compiled from, since the tegula_kernel may be gone.
  std::shared_ptr<const Request> request;
  int device;
  mutable Variants<tegula_function> variants;
};

static Expected<tegula_function *> load(const Compilation &compilation,
                                        int ordinal) {
  const auto &ptx = compilation.stages[TEGULA_STAGE_PTX];
  const auto &cubin = compilation.stages[TEGULA_STAGE_CUBIN];
  if (!ptx)
    return invalidArgument("the kernel was not compiled as far as PTX");
  if (!compilation.ptxComplete)
    return invalidArgument("the kernel was compiled without libdevice, and can "
                           "only be simulated");
  Expected<const Device &> device = Device::get(ordinal);
  if (!device)
    return device.takeError();
  auto loaded =
      LoadedKernel::load(*device, compilation.info, *compilation.architecture,
                         cubin ? &*cubin : nullptr, *ptx);
  if (!loaded)
    return loaded.takeError();
  return new tegula_function{std::move(*loaded), compilation.request, ordinal};
}

static Error launch(const tegula_function &function, const uint32_t grid[3],
                    void *stream, void *const *arguments) {
  uint64_t refuted = function.kernel->getKernel().findRefuted(grid, arguments);
  if (!refuted)
    return function.kernel->launch(grid, stream, arguments);

  auto make =
      [&](Request request) -> Expected<std::unique_ptr<tegula_function>> {
    Expected<Compilation> again = compile(std::move(request));
    if (!again)
      return again.takeError();
    Expected<tegula_function *> loaded = load(*again, function.device);
    if (!loaded)
      return loaded.takeError();
    return std::unique_ptr<tegula_function>(*loaded);
  };
  Expected<const tegula_function &> variant =
      function.variants.get(*function.request, refuted, make);
  return variant ? launch(*variant, grid, stream, arguments)
                 : variant.takeError();
}

tegula_status tegula_function_load(const tegula_kernel *kernel, int32_t device,
                                   tegula_function **function) {
  if (!kernel || !function)
    return refuseNull(__func__);
  *function = nullptr;
  return toStatus(load(kernel->compilation, device), function, __func__);
}

void tegula_function_destroy(tegula_function *function) { delete function; }

const tegula_function_info *
tegula_function_get_info(const tegula_function *function) {
  return function ? &function->kernel->getInfo() : nullptr;
}

tegula_status tegula_launch(const tegula_function *function,
                            const uint32_t grid[3], void *stream,
                            void *const *arguments) {
  if (!function || !grid || (!arguments && function->kernel->takesArguments()))
    return refuseNull(__func__);
  return toStatus(launch(*function, grid, stream, arguments));
}
