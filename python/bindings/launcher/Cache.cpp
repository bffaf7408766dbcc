//===- Cache.cpp - The launch path's look-up tables -----------------------===//

#include "Cache.h"
#include "Services.h"

using namespace tegula::python;

void Key::addConstant(PyObject *value, size_t slot) {
  if (PyLong_CheckExact(value)) {
    int overflow = 0;
    int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (!overflow)
      return add(Integer, number);
  }
  if (value == Py_None)
    return add(None);
  if (PyBool_Check(value))
    return add(value == Py_True ? True : False);
  if (PyFloat_CheckExact(value))
    return add(Float, PyFloat_AS_DOUBLE(value));
  if (PyTuple_CheckExact(value)) {
    RecursionGuard guard;
    add(Tuple, PyTuple_GET_SIZE(value));
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(value); ++i)
      addConstant(PyTuple_GET_ITEM(value, i), slot);
    return;
  }
  add(Object, call.signature.identify(value, slot));
}

void Guards::Item::locate() {
  PyObject *foundKey = nullptr, *foundValue = nullptr;
  for (Py_ssize_t next = 0;
       value && PyDict_Next(dict.ptr(), &next, &foundKey, &foundValue);
       position = next) {
    if (foundValue != value.ptr())
      continue;
    auto found = py::reinterpret_borrow<py::object>(foundKey);
    if (found.equal(key)) {
      key = found;
      return;
    }
  }
}

bool Guards::Item::holds() const {
  PyObject *foundKey = nullptr, *foundValue = nullptr;
  Py_ssize_t at = position;
  if (value && PyDict_Next(dict.ptr(), &at, &foundKey, &foundValue) &&
      foundKey == key.ptr())
    return foundValue == value.ptr();
  PyObject *found = PyDict_GetItemWithError(dict.ptr(), key.ptr());
  if (!found && PyErr_Occurred())
    throw py::error_already_set();
  return found == value.ptr();
}

static py::object nullIfMissing(const py::object &value) {
  return value.is(services.missing) ? py::object() : value;
}

Guards::Guards(const py::tuple &description) {
  auto [itemList, cellList, function] =
      description.cast<std::tuple<py::list, py::list, py::object>>();
  for (py::handle each : itemList) {
    auto [dict, key, value] =
        each.cast<std::tuple<py::dict, py::object, py::object>>();
    items.push_back({dict, key, nullIfMissing(value)});
    items.back().locate();
  }
  for (py::handle each : cellList) {
    auto [cell, value] = each.cast<std::pair<py::object, py::object>>();
    cells.push_back({cell, nullIfMissing(value)});
  }
  if (!function.is_none())
    changed = function;
}

bool Guards::hold() const {
  for (const Item &item : items)
    if (!item.holds())
      return false;
  for (const Cell &guard : cells)
    if (PyCell_GET(guard.cell.ptr()) != guard.value.ptr())
      return false;
  return !changed || !py::bool_(callPython(changed));
}

int Guards::traverse(visitproc visit, void *arg) const {
  for (const Item &item : items) {
    Py_VISIT(item.dict.ptr());
    Py_VISIT(item.key.ptr());
    Py_VISIT(item.value.ptr());
  }
  for (const Cell &guard : cells) {
    Py_VISIT(guard.cell.ptr());
    Py_VISIT(guard.value.ptr());
  }
  Py_VISIT(changed.ptr());
  return 0;
}
