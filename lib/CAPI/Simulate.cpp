//===- Simulate.cpp - The C function that runs a kernel on the host -------===//

#include "Kernel.h"
#include "tegula/Runtime/LoadedKernel.h"

using namespace llvm;
using namespace tegula;

/// Compiles the kernel's per-thread code for the host, unless that was done.
static Expected<const sim::Executable &>
getExecutable(const tegula_kernel &kernel, function_ref<bool()> shouldStop) {
  if (kernel.compilation.executable)
    return *kernel.compilation.executable;
  if (std::lock_guard lock(kernel.mutex); kernel.lateExecutable)
    return *kernel.lateExecutable;

  const auto &threadCode = kernel.compilation.stages[TEGULA_STAGE_THREAD];
  if (!threadCode)
    return invalidArgument("to be simulated, a kernel must be compiled with "
                           "`simulate` or keep its per-thread code");
  Request request{*threadCode, TEGULA_STAGE_THREAD, TEGULA_STAGE_THREAD};
  request.architecture = kernel.compilation.architecture->name;
  request.simulate = true;
  Expected<Compilation> again = compile(std::move(request), shouldStop);
  if (!again)
    return again.takeError();
  // Another thread may have been quicker.
  std::lock_guard lock(kernel.mutex);
  if (!kernel.lateExecutable)
    kernel.lateExecutable = std::move(again->executable);
  return *kernel.lateExecutable;
}

static Error toError(sim::RunResult result) {
  sim::Fault &fault = result.fault;
  switch (result.status) {
  case sim::RunResult::Finished:
    return Error::success();
  case sim::RunResult::Interrupted:
    return make_error<Failure>(TEGULA_ERROR_INTERRUPTED,
                               "the simulation was interrupted");
  case sim::RunResult::Refused:
    return invalidArgument(fault.message);
  case sim::RunResult::Faulted:
    break;
  }
  auto [x, y, z] = fault.programId;
  return make_error<LocatedFailure>(
      TEGULA_ERROR_KERNEL_FAULT,
      std::vector<Message>{{TEGULA_SEVERITY_ERROR, std::move(fault.message),
                            std::move(fault.stack)}},
      tegula_fault{fault.kind, {x, y, z}, fault.parameter, fault.offset});
}

static void passOn(ArrayRef<sim::Fault> warnings,
                   const tegula_simulate_options &options) {
  for (const sim::Fault &warning : warnings) {
    MessageList list(std::vector<Message>{
        {TEGULA_SEVERITY_WARNING, warning.message, warning.stack}});
    options.warn(options.context, &list.getViews().front());
  }
}

static bool passOn(const sim::Probe &probe,
                   const tegula_simulate_options &options) {
  SmallVector<tegula_storage> values;
  for (const std::vector<char> &value : probe.values)
    values.push_back({value.data(), value.size()});
  auto [x, y, z] = probe.programId;
  tegula_probe view{probe.id, {x, y, z}, values.data(), values.size()};
  return options.probe(options.context, &view);
}

static Error simulate(const tegula_kernel &kernel, const uint32_t grid[3],
                      void *const *arguments,
                      const tegula_simulate_options &options) {
  if (Error error = checkGrid(grid))
    return error;
  if (!grid[0] || !grid[1] || !grid[2])
    return Error::success();
  auto shouldStop = [&] {
    return options.should_stop && options.should_stop(options.context);
  };
  if (uint64_t refuted = kernel.compilation.info.findRefuted(grid, arguments)) {
    auto make =
        [&](Request request) -> Expected<std::unique_ptr<tegula_kernel>> {
      request.simulate = true;
      request.lastStage = TEGULA_STAGE_THREAD;
      Expected<Compilation> again = compile(std::move(request), shouldStop);
      if (!again)
        return again.takeError();
      return std::make_unique<tegula_kernel>(std::move(*again));
    };
    Expected<const tegula_kernel &> variant =
        kernel.variants.get(*kernel.compilation.request, refuted, make);
    return variant ? simulate(*variant, grid, arguments, options)
                   : variant.takeError();
  }
  const KernelInfo &info = kernel.compilation.info;
  const Architecture &gpu = *kernel.compilation.architecture;
  // The simulator knows of no registers, so a real card may hold fewer.
  int64_t resident = int64_t{gpu.card.multiprocessors} *
                     gpu.countResident(info.threads, info.sharedBytes);
  if (info.cooperative)
    if (Error error = checkResident(grid, resident, gpu.card.name))
      return error;
  Expected<const sim::Executable &> executable =
      getExecutable(kernel, shouldStop);
  if (!executable)
    return executable.takeError();

  std::vector<sim::Storage> storages(kernel.parameters.size());
  if (options.storages)
    for (size_t index = 0; index < storages.size(); ++index)
      storages[index] = {options.storages[index].begin,
                         options.storages[index].size};

  sim::RunOptions run;
  run.storages = storages.data();
  run.checkGlobalRaces = options.check_global_races;
  if (options.should_stop)
    run.shouldStop = shouldStop;
  if (options.probe)
    run.probe = [&](const sim::Probe &probe) { return passOn(probe, options); };
  sim::RunResult result =
      executable->run({grid[0], grid[1], grid[2]}, arguments, run);
  if (options.warn)
    passOn(result.warnings, options);
  return toError(std::move(result));
}

tegula_status tegula_simulate(const tegula_kernel *kernel,
                              const uint32_t grid[3], void *const *arguments,
                              const tegula_simulate_options *options) {
  if (!kernel || !grid || (!arguments && !kernel->parameters.empty()))
    return refuseNull(__func__);
  return toStatus(simulate(*kernel, grid, arguments,
                           options ? *options : tegula_simulate_options{}));
}
