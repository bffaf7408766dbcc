//===- Variants.h - Kernels without refuted assumptions ---------*- C++ -*-===//

#ifndef TEGULA_LIB_CAPI_VARIANTS_H
#define TEGULA_LIB_CAPI_VARIANTS_H

#include "tegula/Driver/Compiler.h"
#include "tegula/Support/Fork.h"

#include <map>

namespace tegula {

/// The forms of a kernel that were compiled for launches which refuted some of
/// its assumptions. Such launches are rare, so each form is made on demand.
template <typename T> class Variants {
public:
  /// `make` turns a Request into an Expected<std::unique_ptr<T>>.
  template <typename Make>
  llvm::Expected<const T &> get(const Request &original, uint64_t refuted,
                                Make make) {
    if (std::lock_guard lock(mutex); forms.count(refuted))
      return *forms[refuted];
    llvm::Expected<Request> request = requestWithout(original, refuted);
    if (!request)
      return request.takeError();
    llvm::Expected<std::unique_ptr<T>> form = make(std::move(*request));
    if (!form)
      return form.takeError();
    // Another thread may have been quicker.
    std::lock_guard lock(mutex);
    return *forms.try_emplace(refuted, std::move(*form)).first->second;
  }

private:
  ForkSafeMutex mutex;
  std::map<uint64_t, std::unique_ptr<T>> forms;
};

} // namespace tegula

#endif // TEGULA_LIB_CAPI_VARIANTS_H
