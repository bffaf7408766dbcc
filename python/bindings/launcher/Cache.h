//===- Cache.h - The launch path's look-up tables ---------------*- C++ -*-===//
//
// A launch writes what distinguishes it into a key, and finds there what Python
// decided for that key, for as long as nothing behind the decision has changed.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PYTHON_CACHE_H
#define TEGULA_PYTHON_CACHE_H

#include "Call.h"

#include <cstring>

namespace tegula::python {

class Key {
public:
  /// Each item starts with a tag, so that different launches cannot spell the
  /// same bytes.
  enum Tag : uint8_t {
    Absent,
    Present,
    None,
    False,
    True,
    Integer,
    Float,
    Object,
    Tuple,
    Descriptor,
    Value
  };

  explicit Key(Call &call) : call(call), bytes(call.getMemory()) {
    bytes.resize(256);
  }

  template <typename... Items> void add(Items... items) {
    if (size + (sizeof(Items) + ...) > bytes.size())
      bytes.resize(2 * bytes.size());
    ((std::memcpy(&bytes[size], &items, sizeof(Items)), size += sizeof(Items)),
     ...);
  }

  /// Adds a compile-time value from `slot`, by type and bits.
  void addConstant(PyObject *value, size_t slot);

  py::object toBytes() const {
    return steal(
        PyBytes_FromStringAndSize(bytes.data(), static_cast<Py_ssize_t>(size)));
  }

private:
  Call &call;
  std::pmr::vector<char> bytes;
  size_t size = 0;
};

/// Limits the nesting of tuples, which is the user's to choose.
class RecursionGuard {
public:
  RecursionGuard() {
    if (Py_EnterRecursiveCall(" in a kernel's argument"))
      throw py::error_already_set();
  }
  RecursionGuard(const RecursionGuard &) = delete;
  ~RecursionGuard() { Py_LeaveRecursiveCall(); }
};

/// Maps keys to tuples. Python owns all the objects, so that its collector sees
/// the cycles that lead through a kernel's globals.
class Cache {
public:
  /// Returns null if there is no entry, or if its guards fail.
  py::object find(py::handle key) const;
  /// `guards` is a `_guards.Guards`.
  void insert(py::handle key, const py::tuple &value, py::handle guards);

  int traverse(visitproc visit, void *arg) const {
    Py_VISIT(entries.ptr());
    return 0;
  }

private:
  py::dict entries;
};

} // namespace tegula::python

#endif // TEGULA_PYTHON_CACHE_H
