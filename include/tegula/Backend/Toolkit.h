//===- Toolkit.h - Finds NVIDIA's tools -------------------------*- C++ -*-===//

#ifndef TEGULA_BACKEND_TOOLKIT_H
#define TEGULA_BACKEND_TOOLKIT_H

#include "tegula/tegula.h"

#include "llvm/ADT/ArrayRef.h"

#include <string>

namespace tegula {

/// Returns a path, or "" if there is none. tegula_find_tool() gives the order
/// of the search.
std::string findTool(tegula_tool tool,
                     llvm::ArrayRef<const char *> packageFolders = {});

} // namespace tegula

#endif // TEGULA_BACKEND_TOOLKIT_H
