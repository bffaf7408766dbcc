//===- Kernel.cpp - The C functions that make and inspect kernels ---------===//

#include "Kernel.h"
#include "tegula/Abi/Symbol.h"

#include "llvm/Support/JSON.h"

using namespace tegula;

tegula_kernel::tegula_kernel(Compilation result)
    : compilation(std::move(result)), messages(compilation.messages) {
  const KernelInfo &info = compilation.info;
  for (const Parameter &parameter : info.parameters)
    parameters.push_back({parameter.name.c_str(), getName(parameter.type),
                          getSizeInBytes(parameter.type), parameter.written});

  view.name = info.name.c_str();
  view.target = info.target.c_str();
  view.architecture = compilation.architecture->name;
  view.parameters = parameters.data();
  view.parameter_count = parameters.size();
  view.writes_untraced = info.writesUntraced;
  view.threads = info.threads;
  view.shared_bytes = info.sharedBytes;
  view.tensor_map_count = info.tensorMaps.size();
  view.registers = compilation.ptxas.registers;
  view.stack_bytes = compilation.ptxas.stackBytes;
  view.spill_store_bytes = compilation.ptxas.spillStoreBytes;
  view.spill_load_bytes = compilation.ptxas.spillLoadBytes;
  view.wgmma_serialized = compilation.ptxas.wgmmaSerialized;
  view.ptxas_log = compilation.ptxas.log.c_str();
  view.diagnostics = messages.getViews().data();
  view.diagnostic_count = messages.getViews().size();
}

static tegula_status publish(llvm::Expected<Compilation> compilation,
                             tegula_kernel **kernel) {
  *kernel = nullptr;
  if (!compilation)
    return recordFailure(compilation.takeError());
  *kernel = new tegula_kernel(std::move(*compilation));
  return TEGULA_OK;
}

static Request toRequest(llvm::StringRef text,
                         const tegula_compile_options *given) {
  tegula_compile_options options = given ? *given : tegula_compile_options{};
  auto unlessNull = [](const char *value) {
    return value ? std::optional<std::string>(value) : std::nullopt;
  };
  Request request{text.str()};
  request.keepStages = options.keep_stages;
  request.architecture = unlessNull(options.architecture);
  request.ptxas = unlessNull(options.ptxas);
  request.libdevice = unlessNull(options.libdevice);
  request.dumpDir = unlessNull(options.dump_dir).value_or("");
  request.simulate = options.simulate;
  request.verify = options.verify;
  if (options.first_stage)
    request.firstStage = options.first_stage;
  if (options.last_stage)
    request.lastStage = options.last_stage;
  else if (options.simulate)
    request.lastStage =
        request.dumpDir.empty() ? TEGULA_STAGE_THREAD : TEGULA_STAGE_PTX;
  return request;
}

tegula_status tegula_compile(const char *text, size_t size,
                             const tegula_compile_options *options,
                             tegula_kernel **kernel) {
  if (!text || !kernel)
    return refuseNull(__func__);
  return publish(compile(toRequest({text, size}, options)), kernel);
}

tegula_status tegula_compile_interruptibly(
    const char *text, size_t size, const tegula_compile_options *options,
    bool (*should_stop)(void *), void *context, tegula_kernel **kernel) {
  if (!text || !should_stop || !kernel)
    return refuseNull(__func__);
  auto shouldStop = [&] { return should_stop(context); };
  return publish(compile(toRequest({text, size}, options), shouldStop), kernel);
}

tegula_status tegula_kernel_deserialize(const char *bytes, size_t size,
                                        tegula_kernel **kernel) {
  if (!bytes || !kernel)
    return refuseNull(__func__);
  return publish(deserialize({bytes, size}), kernel);
}

void tegula_kernel_destroy(tegula_kernel *kernel) { delete kernel; }

const tegula_kernel_info *tegula_kernel_get_info(const tegula_kernel *kernel) {
  return kernel ? &kernel->view : nullptr;
}

const char *tegula_kernel_get_launch_json(const tegula_kernel *kernel) {
  if (!kernel)
    return nullptr;
  std::lock_guard lock(kernel->mutex);
  if (kernel->launchJson.empty()) {
    const KernelInfo &info = kernel->compilation.info;
    llvm::json::Value json = toJSON(info);
    (*json.getAsObject())["symbol"] = getPtxSymbol(info.name);
    llvm::raw_string_ostream(kernel->launchJson) << json;
  }
  return kernel->launchJson.c_str();
}

const char *tegula_tensor_map_source() {
  return
#include "TensorMapEncoding.inc"
      ;
}

const char *tegula_assumption_source() {
  return
#include "IntervalCheck.inc"
      ;
}

static const char *expose(const std::string *bytes, size_t *size) {
  if (size)
    *size = bytes ? bytes->size() : 0;
  return bytes ? bytes->c_str() : nullptr;
}

const char *tegula_kernel_get_stage(const tegula_kernel *kernel,
                                    tegula_stage stage, size_t *size) {
  bool kept = kernel && stage < numStages && kernel->compilation.stages[stage];
  return expose(kept ? &*kernel->compilation.stages[stage] : nullptr, size);
}

const char *tegula_kernel_serialize(const tegula_kernel *kernel, size_t *size) {
  if (!kernel)
    return expose(nullptr, size);
  std::lock_guard lock(kernel->mutex);
  if (kernel->serialized.empty())
    kernel->serialized = serialize(kernel->compilation);
  return expose(&kernel->serialized, size);
}
