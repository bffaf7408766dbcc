//===- Module.cpp - The module tegula._core -------------------------------===//

#include "Module.h"

using namespace tegula::python;

py::object tegula::python::getHelper(const char *name) {
  static PyObject *helpers = nullptr;
  if (!helpers)
    helpers = py::module_::import("tegula.runtime._arguments").release().ptr();
  return steal(PyObject_GetAttrString(helpers, name));
}

PYBIND11_MODULE(_core, module) {
  module.doc() = "libtegula's C interface, and the native launch path.";
  bindLibrary(module);
  bindTensors(module);
  bindLauncher(module);
}
