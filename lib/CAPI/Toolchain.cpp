//===- Toolchain.cpp - The C functions on architectures and tools ---------===//

#include "Errors.h"
#include "tegula/Backend/Toolkit.h"
#include "tegula/Target/Architecture.h"

using namespace tegula;

size_t tegula_architecture_count() { return getArchitectures().size(); }

tegula_status tegula_architecture_get_info(size_t index,
                                           tegula_architecture_info *info) {
  if (!info)
    return refuseNull(__func__);
  if (index >= getArchitectures().size())
    return recordFailure(
        invalidArgument("there is no architecture " + llvm::Twine(index)));
  const Architecture &row = getArchitectures()[index];
  auto number = [](unsigned value) { return static_cast<int32_t>(value); };
  info->name = row.name;
  info->major = number(row.capability / 10);
  info->minor = number(row.capability % 10);
  info->target = row.target;
  info->has_tma = row.has(Architecture::Tma);
  info->has_wgmma = row.has(Architecture::Wgmma);
  info->max_threads = maxThreadsPerProgram;
  info->max_shared_bytes = number(row.getSharedBytesPerProgram());
  info->max_threads_per_multiprocessor = number(row.limits.threads);
  info->max_programs_per_multiprocessor = number(row.limits.programs);
  info->registers_per_multiprocessor = registersPerMultiprocessor;
  info->shared_bytes_per_multiprocessor =
      number(row.getSharedBytesPerMultiprocessor());
  info->card = row.card.name;
  info->multiprocessors = number(row.card.multiprocessors);
  info->clock_khz = number(1000 * row.card.clockMhz);
  info->memory_clock_khz = number(1000 * row.card.memoryClockMhz);
  info->memory_bus_bits = number(row.card.memoryBusBits);
  return TEGULA_OK;
}

static const char *exposePath(std::string path, std::string &storage) {
  storage = std::move(path);
  return storage.empty() ? nullptr : storage.c_str();
}

const char *tegula_find_tool(tegula_tool tool, const char *const *folders,
                             size_t count) {
  static thread_local std::string storage;
  return exposePath(findTool(tool, {folders, folders ? count : 0}), storage);
}

const char *tegula_find_ptxas() {
  static thread_local std::string storage;
  return exposePath(findTool(TEGULA_TOOL_PTXAS), storage);
}

const char *tegula_find_libdevice() {
  static thread_local std::string storage;
  return exposePath(findTool(TEGULA_TOOL_LIBDEVICE), storage);
}
