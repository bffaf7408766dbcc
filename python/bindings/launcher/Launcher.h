//===- Launcher.h - The Python face of a native launch ----------*- C++ -*-===//
//
// `launcher[grid]` gives a Launch, and calling that runs the layers. Both are
// plain CPython types: pybind11's dispatch would cost as much as all the rest.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PYTHON_LAUNCHER_LAUNCHER_H
#define TEGULA_PYTHON_LAUNCHER_LAUNCHER_H

#include "Layers.h"

namespace tegula::python {

void addLauncherTypes(py::module_ &module);

/// `diversions` holds lists, such as those of hooks and overrides. While one of
/// them has an item, `divert(grid)` takes the place of the native launch.
py::object createLauncher(std::unique_ptr<Layer> layer, py::handle divert,
                          const py::tuple &diversions);

/// Makes a launcher for a layer on top of `inner`, with the same diversions.
py::object wrapLauncher(py::handle inner, std::unique_ptr<Layer> layer,
                        py::handle divert);

/// Throws unless the object is a launcher.
Layer &getLayer(py::handle launcher);

} // namespace tegula::python

#endif // TEGULA_PYTHON_LAUNCHER_LAUNCHER_H
