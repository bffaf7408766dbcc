//===- Toolkit.cpp - Finds NVIDIA's tools ---------------------------------===//

#include "tegula/Backend/Toolkit.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

#include <cstdlib>
#include <dlfcn.h>

using namespace llvm;
using sys::path::parent_path;

namespace tegula {

namespace {
struct ToolRow {
  /// The environment variable that overrides the search, if there is one.
  const char *variable;
  /// Its path within a CUDA Toolkit.
  const char *file;
};
} // namespace

/// Indexed by tegula_tool.
static constexpr ToolRow tools[] = {
    {"TEGULA_PTXAS", "bin/ptxas"},
    {"TEGULA_LIBDEVICE", "nvvm/libdevice/libdevice.10.bc"},
    {nullptr, "bin/nvdisasm"}};

/// The folders that may be laid out like a CUDA Toolkit, the preferred first.
static SmallVector<std::string>
getToolkitRoots(ArrayRef<const char *> packageFolders) {
  SmallVector<StringRef> packages(packageFolders.begin(), packageFolders.end());
  // An installed package has NVIDIA's wheels beside it.
  if (Dl_info self; dladdr(reinterpret_cast<void *>(&findTool), &self))
    if (sys::path::is_absolute(self.dli_fname))
      packages.push_back(parent_path(parent_path(self.dli_fname)));

  SmallVector<std::string> roots;
  // The wheels for CUDA 13, then those for CUDA 12.
  for (const char *wheel : {"/nvidia/cu13", "/nvidia/cuda_nvcc"})
    for (StringRef folder : packages)
      roots.push_back((folder + wheel).str());
  if (const char *ptxas = std::getenv("TEGULA_PTXAS"); ptxas && *ptxas)
    roots.push_back(parent_path(parent_path(ptxas)).str());
  for (const char *variable : {"CUDA_HOME", "CUDA_PATH"})
    if (const char *root = std::getenv(variable); root && *root)
      roots.emplace_back(root);
  if (ErrorOr<std::string> ptxas = sys::findProgramByName("ptxas"))
    if (SmallString<128> real; !sys::fs::real_path(*ptxas, real))
      roots.push_back(parent_path(parent_path(real)).str());
  roots.emplace_back("/usr/local/cuda");
  return roots;
}

std::string findTool(tegula_tool tool, ArrayRef<const char *> packageFolders) {
  if (tool >= std::size(tools))
    return "";
  auto [variable, file] = tools[tool];
  if (const char *chosen = variable ? std::getenv(variable) : nullptr)
    return chosen;
  for (const std::string &root : getToolkitRoots(packageFolders))
    if (std::string path = root + "/" + file; sys::fs::exists(path))
      return path;
  return "";
}

} // namespace tegula
