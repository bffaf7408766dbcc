//===- Module.h - What the parts of tegula._core share ----------*- C++ -*-===//

#ifndef TEGULA_PYTHON_MODULE_H
#define TEGULA_PYTHON_MODULE_H

#include "tegula/tegula.h"

#include <pybind11/pybind11.h>

namespace tegula::python {

namespace py = pybind11;

void bindLibrary(py::module_ &module);
void bindLauncher(py::module_ &module);
void bindTensors(py::module_ &module);

/// Returns a member of `tegula.runtime._arguments`, which handles what is too
/// rare to be worth native code.
py::object getHelper(const char *name);

/// Throws the Python exception for the library's latest failure.
[[noreturn]] void throwLastError();

inline void check(tegula_status status) {
  if (status != TEGULA_OK)
    throwLastError();
}

/// Takes the result of a CPython function that returns a new reference.
inline py::object steal(PyObject *result) {
  if (!result)
    throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

/// Checks the result of a CPython function that returns -1 on failure.
inline void checkPython(int result) {
  if (result < 0)
    throw py::error_already_set();
}

/// Returns a string that is never freed, for a function-local static.
inline PyObject *intern(const char *text) {
  return steal(PyUnicode_InternFromString(text)).release().ptr();
}

} // namespace tegula::python

#endif // TEGULA_PYTHON_MODULE_H
