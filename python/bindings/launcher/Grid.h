//===- Grid.h - Reading a launch's grid -------------------------*- C++ -*-===//

#ifndef TEGULA_PYTHON_LAUNCHER_GRID_H
#define TEGULA_PYTHON_LAUNCHER_GRID_H

#include "Call.h"

namespace tegula::python {

using Grid = std::array<uint32_t, 3>;

/// Reads a sequence of extents, or calls a function that returns one. Throws
/// unless CUDA can launch the result.
Grid evaluateGrid(const Call &call, PyObject *given);

} // namespace tegula::python

#endif // TEGULA_PYTHON_LAUNCHER_GRID_H
