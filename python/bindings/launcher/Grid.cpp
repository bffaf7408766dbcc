//===- Grid.cpp - Reading a launch's grid ---------------------------------===//

#include "Grid.h"

using namespace tegula::python;

static constexpr Grid kLimits{TEGULA_MAX_GRID_X, TEGULA_MAX_GRID_Y,
                              TEGULA_MAX_GRID_Z};

/// Takes the result of converting `grid` or one of its extents.
static py::object checkConversion(PyObject *result, const Call &call,
                                  py::handle grid) {
  if (result || !PyErr_ExceptionMatches(PyExc_TypeError))
    return steal(result);
  PyErr_Clear();
  throw py::type_error(call.signature.kernelName +
                       "(): the grid must be a tuple of 1 to 3 integers, or a "
                       "function that returns one, not " +
                       std::string(py::repr(grid)));
}

Grid tegula::python::evaluateGrid(const Call &call, PyObject *given) {
  auto value = py::reinterpret_borrow<py::object>(given);
  if (!PyTuple_Check(given) && PyCallable_Check(given))
    value = callPython(given, call.getParameters());
  if (!PyTuple_Check(value.ptr()))
    value = checkConversion(PySequence_Tuple(value.ptr()), call, value);

  Grid grid{1, 1, 1};
  size_t rank = PyTuple_GET_SIZE(value.ptr());
  if (rank < 1 || rank > grid.size())
    throw py::value_error(call.signature.kernelName + "(): the grid " +
                          std::string(py::repr(value)) +
                          " must have 1 to 3 axes");
  for (size_t axis = 0; axis < rank; ++axis) {
    py::object item = checkConversion(
        PyNumber_Index(PyTuple_GET_ITEM(value.ptr(), axis)), call, value);
    int overflow = 0;
    long extent = PyLong_AsLongAndOverflow(item.ptr(), &overflow);
    if (extent < 0 || extent > kLimits[axis])
      throw py::value_error(
          call.signature.kernelName + "(): axis " + std::to_string(axis) +
          " of the grid is " + std::string(py::str(item)) +
          ", and must be from 0 to " + std::to_string(kLimits[axis]));
    grid[axis] = extent;
  }
  return grid;
}
