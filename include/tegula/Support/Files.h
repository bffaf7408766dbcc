//===- Files.h - Writes a whole file ----------------------------*- C++ -*-===//

#ifndef TEGULA_SUPPORT_FILES_H
#define TEGULA_SUPPORT_FILES_H

#include "llvm/Support/raw_ostream.h"

namespace tegula {

inline std::error_code writeFile(llvm::StringRef path,
                                 llvm::StringRef contents) {
  std::error_code error;
  llvm::raw_fd_ostream stream(path, error);
  if (error)
    return error;
  stream << contents;
  stream.close();
  error = stream.error();
  // The stream would end the process over an error that it still holds.
  stream.clear_error();
  return error;
}

} // namespace tegula

#endif // TEGULA_SUPPORT_FILES_H
