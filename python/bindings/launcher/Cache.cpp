//===- Cache.cpp - The launch path's look-up tables -----------------------===//

#include "Cache.h"

#include <algorithm>
#include <memory>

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

namespace {

/// Checks that a dict still maps `key` to `value`, or lacks it if that is null.
struct ItemGuard {
  PyObject *dict, *key, *value;
  /// Where iteration met the item. Looking there first needs no hashing.
  Py_ssize_t position;

  bool holds() const {
    PyObject *foundKey = nullptr, *foundValue = nullptr;
    Py_ssize_t at = position;
    if (value && PyDict_Next(dict, &at, &foundKey, &foundValue) &&
        foundKey == key)
      return foundValue == value;
    PyObject *found = PyDict_GetItemWithError(dict, key);
    if (!found && PyErr_Occurred())
      throw py::error_already_set();
    return found == value;
  }
};

struct CellGuard {
  PyObject *cell, *value;
};

/// Borrows its objects from the entry that owns it.
struct Guards {
  std::vector<ItemGuard> items;
  std::vector<CellGuard> cells;
  /// Returns true when something else has changed. May be null.
  PyObject *changed = nullptr;

  bool hold() const {
    for (const ItemGuard &item : items)
      if (!item.holds())
        return false;
    for (const CellGuard &guard : cells)
      if (PyCell_GET(guard.cell) != guard.value)
        return false;
    return !changed || !py::bool_(steal(PyObject_CallNoArgs(changed)));
  }
};

enum EntryField : uint8_t { EntryValue, EntryGuards, EntryOwned };

} // namespace

static ItemGuard locate(PyObject *dict, PyObject *key, PyObject *value) {
  PyObject *foundKey = nullptr, *foundValue = nullptr;
  for (Py_ssize_t at = 0, next = 0;
       value && PyDict_Next(dict, &next, &foundKey, &foundValue); at = next)
    if (foundValue == value && py::handle(foundKey).equal(py::handle(key)))
      return {dict, foundKey, value, at};
  return {dict, key, value, 0};
}

py::object Cache::find(py::handle key) const {
  auto entry = py::reinterpret_borrow<py::object>(
      PyDict_GetItemWithError(entries.ptr(), key.ptr()));
  if (!entry)
    return {};
  const auto *guards = static_cast<const Guards *>(PyCapsule_GetPointer(
      PyTuple_GET_ITEM(entry.ptr(), EntryGuards), nullptr));
  if (!guards->hold())
    return {};
  return py::reinterpret_borrow<py::object>(
      PyTuple_GET_ITEM(entry.ptr(), EntryValue));
}

void Cache::insert(py::handle key, const py::tuple &value, py::handle guards) {
  py::list owned;
  auto own = [&](py::handle object) {
    owned.append(object);
    return object.ptr();
  };
  py::object missing = getHelper("MISSING");
  auto ownUnlessMissing = [&](py::handle object) {
    return object.is(missing) ? nullptr : own(object);
  };

  auto native = std::make_unique<Guards>();
  for (py::handle each : guards.attr("items")) {
    auto item = each.cast<py::tuple>();
    native->items.push_back(locate(own(item[0].cast<py::dict>()), own(item[1]),
                                   ownUnlessMissing(item[2])));
    own(native->items.back().key);
  }
  for (py::handle each : guards.attr("cells")) {
    auto cell = each.cast<py::tuple>();
    native->cells.push_back({own(cell[0]), ownUnlessMissing(cell[1])});
  }
  if (py::object changed = guards.attr("changed"); !changed.is_none())
    native->changed = own(changed);

  py::object capsule =
      steal(PyCapsule_New(native.release(), nullptr, [](PyObject *self) {
        delete static_cast<Guards *>(PyCapsule_GetPointer(self, nullptr));
      }));
  entries[key] = py::make_tuple(value, capsule, owned);
}
