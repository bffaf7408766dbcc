//===- Diagnostics.h - Messages that outlive their MLIR context -*- C++ -*-===//

#ifndef TEGULA_SUPPORT_DIAGNOSTICS_H
#define TEGULA_SUPPORT_DIAGNOSTICS_H

#include <string>
#include <vector>

namespace mlir {
class Location;
} // namespace mlir

namespace tegula {

struct SourceLocation {
  std::string file;
  unsigned line = 0;
  unsigned column = 0;
};

/// The kernel's own line first, the innermost call last.
std::vector<SourceLocation> getCallStack(mlir::Location location);

} // namespace tegula

#endif // TEGULA_SUPPORT_DIAGNOSTICS_H
