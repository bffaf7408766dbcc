//===- Module.h - What the parts of tegula._core share ----------*- C++ -*-===//
//
// The module has two halves: bindings of tegula.h, and the launcher in
// launcher/. It imports nothing from the Python package. Each Python function
// that it calls was handed to it, with the type that _core.pyi states.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PYTHON_MODULE_H
#define TEGULA_PYTHON_MODULE_H

#include "Interpreter.h"

#include "tegula/tegula.h"

namespace tegula::python {

void bindLibrary(py::module_ &module);
void bindLauncher(py::module_ &module);

/// Throws the Python exception for the library's latest failure.
[[noreturn]] void throwLastError();

inline void check(tegula_status status) {
  if (status != TEGULA_OK)
    throwLastError();
}

} // namespace tegula::python

#endif // TEGULA_PYTHON_MODULE_H
