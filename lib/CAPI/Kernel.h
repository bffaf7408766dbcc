//===- Kernel.h - What a tegula_kernel holds --------------------*- C++ -*-===//

#ifndef TEGULA_LIB_CAPI_KERNEL_H
#define TEGULA_LIB_CAPI_KERNEL_H

#include "Errors.h"
#include "tegula/Backend/Ptxas.h"
#include "tegula/Simulator/Simulator.h"

#include <mutex>

namespace tegula {

constexpr unsigned numStages = TEGULA_STAGE_CUBIN + 1;

/// The outcome of compiling.
struct Compilation {
  KernelInfo info;
  const Architecture *architecture = nullptr;
  /// Indexed by tegula_stage.
  std::array<std::optional<std::string>, numStages> stages;
  PtxasReport ptxas;
  /// False if the PTX still calls libdevice, and so cannot be loaded.
  bool ptxComplete = true;
  std::vector<Message> messages;
  /// Not serialized.
  std::unique_ptr<sim::Executable> executable;
};

llvm::Expected<Compilation> compile(llvm::StringRef text,
                                    const tegula_compile_options &options);

std::string serialize(const Compilation &compilation);
llvm::Expected<Compilation> deserialize(llvm::StringRef bytes);

} // namespace tegula

struct tegula_kernel {
  explicit tegula_kernel(tegula::Compilation compilation);

  const tegula::Compilation compilation;

  const tegula::MessageList messages;
  std::vector<tegula_parameter> parameters;
  tegula_kernel_info view;

  /// Guards what is made on demand.
  mutable std::mutex mutex;
  mutable std::string serialized;
  mutable std::string launchJson;
  mutable std::unique_ptr<tegula::sim::Executable> lateExecutable;
};

#endif // TEGULA_LIB_CAPI_KERNEL_H
