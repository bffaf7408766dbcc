//===- Toolkit.cpp - Finds ptxas and libdevice ----------------------------===//

#include "tegula/Backend/Ptxas.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

#include <cstdlib>
#include <dlfcn.h>

using namespace llvm;
using sys::path::parent_path;

namespace tegula {

/// The folders that may be laid out like a CUDA Toolkit, the preferred first.
static SmallVector<std::string> getToolkitRoots() {
  SmallVector<std::string> roots;
  // An installed package has NVIDIA's wheels beside it.
  if (Dl_info self; dladdr(reinterpret_cast<void *>(&findPtxas), &self)) {
    StringRef packages = parent_path(parent_path(self.dli_fname));
    if (sys::path::is_absolute(packages))
      for (const char *wheel : {"/nvidia/cu13", "/nvidia/cuda_nvcc"})
        roots.push_back((packages + wheel).str());
  }
  for (const char *variable : {"CUDA_HOME", "CUDA_PATH"})
    if (const char *root = std::getenv(variable); root && *root)
      roots.emplace_back(root);
  if (ErrorOr<std::string> ptxas = sys::findProgramByName("ptxas"))
    if (SmallString<128> real; !sys::fs::real_path(*ptxas, real))
      roots.push_back(parent_path(parent_path(real)).str());
  roots.emplace_back("/usr/local/cuda");
  return roots;
}

static std::string findInToolkit(const char *variable, const char *file) {
  if (const char *chosen = std::getenv(variable))
    return chosen;
  for (const std::string &root : getToolkitRoots())
    if (std::string path = root + "/" + file; sys::fs::exists(path))
      return path;
  return "";
}

std::string findPtxas() { return findInToolkit("TEGULA_PTXAS", "bin/ptxas"); }

std::string findLibdevice() {
  return findInToolkit("TEGULA_LIBDEVICE", "nvvm/libdevice/libdevice.10.bc");
}

} // namespace tegula
