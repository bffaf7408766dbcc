//===- Module.cpp - The module tegula._core -------------------------------===//

#include "Module.h"

using namespace tegula::python;

PYBIND11_MODULE(_core, module) {
  module.doc() = "libtegula's C interface, and the native launch path.";
  watchInterpreter();
  bindLibrary(module);
  bindLauncher(module);
}
