//===- Errors.h - Diagnostics and failures as C sees them -------*- C++ -*-===//

#ifndef TEGULA_LIB_CAPI_ERRORS_H
#define TEGULA_LIB_CAPI_ERRORS_H

#include "tegula/Support/Failure.h"

namespace tegula {

/// Owns messages together with the C structures that point into them.
class MessageList {
public:
  MessageList() = default;
  explicit MessageList(std::vector<Message> messages);
  MessageList(MessageList &&) = default;
  MessageList &operator=(MessageList &&) = default;

  const std::vector<tegula_diagnostic> &getViews() const { return views; }

private:
  std::vector<Message> messages;
  std::vector<std::vector<tegula_location>> stacks;
  std::vector<std::vector<tegula_field>> fieldLists;
  std::vector<tegula_diagnostic> views;
};

/// Makes `error` the thread's last error, and returns its status.
tegula_status recordFailure(llvm::Error error);

inline tegula_status toStatus(llvm::Error error) {
  return LLVM_UNLIKELY(!!error) ? recordFailure(std::move(error)) : TEGULA_OK;
}

tegula_status refuseNull(const char *function);

/// Stores the value of `expected` in the caller's variable.
template <typename T>
tegula_status toStatus(llvm::Expected<T> expected, T *result,
                       const char *function) {
  if (!expected)
    return recordFailure(expected.takeError());
  if (!result)
    return refuseNull(function);
  *result = std::move(*expected);
  return TEGULA_OK;
}

} // namespace tegula

#endif // TEGULA_LIB_CAPI_ERRORS_H
