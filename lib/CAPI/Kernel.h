//===- Kernel.h - What a tegula_kernel holds --------------------*- C++ -*-===//

#ifndef TEGULA_LIB_CAPI_KERNEL_H
#define TEGULA_LIB_CAPI_KERNEL_H

#include "Errors.h"
#include "Variants.h"

namespace tegula {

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
  mutable tegula::ForkSafeMutex mutex;
  mutable std::string serialized;
  mutable std::string launchJson;
  mutable std::unique_ptr<tegula::sim::Executable> lateExecutable;

  mutable tegula::Variants<tegula_kernel> variants;
};

#endif // TEGULA_LIB_CAPI_KERNEL_H
