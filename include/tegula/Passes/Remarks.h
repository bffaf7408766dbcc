//===- Remarks.h - Telling users what the compiler decided ------*- C++ -*-===//
//
// A remark has a sentence for people, and an id and fields for programs:
//
//   remark(load, "pipelined")
//       << "load is pipelined through " << field("buffers", 3) << " buffers";
//
// docs/explain.md lists every id with its fields. A remark is an ordinary MLIR
// diagnostic, so tegula-opt prints it and lit can expect it. The remarks of
// mlir/IR/Remarks.h would print as a list of their fields, and not a sentence.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PASSES_REMARKS_H
#define TEGULA_PASSES_REMARKS_H

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Operation.h"

#include <map>

namespace tegula {

/// A named value in a remark.
struct RemarkField {
  llvm::StringRef name;
  std::string value;
};

inline RemarkField field(llvm::StringRef name, const llvm::Twine &value) {
  return {name, value.str()};
}
inline RemarkField field(llvm::StringRef name, int64_t value) {
  return {name, std::to_string(value)};
}

/// A remark that is being written. It is reported when it is destroyed.
class Remark {
public:
  Remark(mlir::InFlightDiagnostic diagnostic, llvm::StringRef id)
      : diagnostic(std::move(diagnostic)), id(id) {}
  Remark(const Remark &) = delete;
  Remark &operator=(const Remark &) = delete;
  ~Remark();

  Remark &operator<<(const llvm::Twine &text);
  /// Adds a field, and shows its value in the text.
  Remark &operator<<(const RemarkField &field);
  /// Adds a field that the text leaves out, or puts in other words.
  Remark &with(llvm::StringRef name, const llvm::Twine &value);

private:
  mlir::InFlightDiagnostic diagnostic;
  llvm::StringRef id;
  llvm::SmallVector<RemarkField, 4> fields;
};

/// Starts a remark about `op`. It is dropped if `op` is in the slow copy of a
/// kernel (see `tile.fallback`), where it would only mislead.
Remark remark(mlir::Operation *op, llvm::StringRef id);
Remark remark(mlir::Location location, llvm::StringRef id);

/// What a `Remark` attached to its diagnostic. Any other has an empty id.
struct RemarkData {
  std::string id;
  std::map<std::string, std::string> fields;
};
RemarkData getRemarkData(mlir::Diagnostic &diagnostic);

} // namespace tegula

#endif // TEGULA_PASSES_REMARKS_H
