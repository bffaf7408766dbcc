//===- Services.h - What the launcher leaves to Python ----------*- C++ -*-===//

#ifndef TEGULA_PYTHON_LAUNCHER_SERVICES_H
#define TEGULA_PYTHON_LAUNCHER_SERVICES_H

#include "../Module.h"

namespace tegula::python {

/// Python functions for the cases that are too rare to be worth native code.
/// `set_services` in _core.pyi gives their types. They are never released.
struct Services {
  py::handle classify, readTensor, readNumber, narrowFloat, refuseKeyword;
  py::handle place, joinStreams;
  /// The classes in which a launch is described to Python.
  py::handle leaf, node, arguments;
  /// In a guard, stands for an absent value.
  py::handle missing;
};

inline Services services;

} // namespace tegula::python

#endif // TEGULA_PYTHON_LAUNCHER_SERVICES_H
