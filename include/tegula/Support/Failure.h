//===- Failure.h - An error with its status in the C interface --*- C++ -*-===//

#ifndef TEGULA_SUPPORT_FAILURE_H
#define TEGULA_SUPPORT_FAILURE_H

#include "tegula/Support/Diagnostics.h"
#include "tegula/tegula.h"

#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"

#include <map>
#include <optional>
#include <string>

namespace tegula {

struct Failure : llvm::ErrorInfo<Failure> {
  static char ID;

  Failure(tegula_status status, const llvm::Twine &message,
          std::optional<tegula_resource> resource = std::nullopt)
      : status(status), message(message.str()), resource(resource) {}

  void log(llvm::raw_ostream &stream) const override { stream << message; }
  std::error_code convertToErrorCode() const override {
    return llvm::inconvertibleErrorCode();
  }

  tegula_status status;
  std::string message;
  std::optional<tegula_resource> resource;
};

struct Message {
  tegula_severity severity = TEGULA_SEVERITY_ERROR;
  std::string text;
  std::vector<SourceLocation> stack;
  /// Only a remark has these.
  std::string id;
  std::map<std::string, std::string> fields;
};

/// A failure that points at the user's source.
struct LocatedFailure : llvm::ErrorInfo<LocatedFailure, Failure> {
  static char ID;

  LocatedFailure(tegula_status status, std::vector<Message> messages,
                 std::optional<tegula_fault> fault = std::nullopt);

  std::vector<Message> messages;
  std::optional<tegula_fault> fault;
};

inline llvm::Error invalidArgument(const llvm::Twine &message) {
  return llvm::make_error<Failure>(TEGULA_ERROR_INVALID_ARGUMENT, message);
}

/// Fail with advice if `required` exceeds `limit`. `where` names the GPU.
llvm::Error checkSharedBytes(int64_t required, int64_t limit,
                             llvm::StringRef where);
llvm::Error checkThreads(int64_t required, int64_t limit,
                         llvm::StringRef where);

} // namespace tegula

#endif // TEGULA_SUPPORT_FAILURE_H
