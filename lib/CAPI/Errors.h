//===- Errors.h - Diagnostics and failures as C sees them -------*- C++ -*-===//

#ifndef TEGULA_LIB_CAPI_ERRORS_H
#define TEGULA_LIB_CAPI_ERRORS_H

#include "tegula/Runtime/Failure.h"
#include "tegula/Support/Diagnostics.h"

namespace tegula {

struct Message {
  tegula_severity severity = TEGULA_SEVERITY_ERROR;
  std::string text;
  std::vector<SourceLocation> stack;
};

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
  std::vector<tegula_diagnostic> views;
};

/// A failure that points at the user's source.
struct LocatedFailure : llvm::ErrorInfo<LocatedFailure, Failure> {
  static char ID;

  LocatedFailure(tegula_status status, std::vector<Message> messages,
                 std::optional<tegula_fault> fault = std::nullopt);

  std::vector<Message> messages;
  std::optional<tegula_fault> fault;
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
