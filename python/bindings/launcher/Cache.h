//===- Cache.h - The launch path's look-up tables ---------------*- C++ -*-===//
//
// A launch writes what distinguishes it into a key, and finds there what Python
// decided for that key, for as long as nothing behind the decision has changed.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PYTHON_LAUNCHER_CACHE_H
#define TEGULA_PYTHON_LAUNCHER_CACHE_H

#include "Call.h"

#include <cstring>
#include <memory>
#include <string_view>
#include <unordered_map>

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
    Value,
    Storages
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

  std::string_view getBytes() const { return {bytes.data(), size}; }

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

/// The conditions under which a decision stays valid.
class Guards {
public:
  /// Takes a `_guards.Guards`.
  explicit Guards(const py::tuple &description);

  bool hold() const;
  int traverse(visitproc visit, void *arg) const;

private:
  /// A dict must still map `key` to `value`, or lack it if that is null.
  struct Item {
    py::object dict, key, value;
    /// Where iteration met the item. Looking there first needs no hashing.
    Py_ssize_t position = 0;

    void locate();
    bool holds() const;
  };
  struct Cell {
    py::object cell, value;
  };

  std::vector<Item> items;
  std::vector<Cell> cells;
  /// Returns true when something else has changed. May be null.
  py::object changed;
};

/// Maps keys to decisions. These are shared, because another thread may replace
/// one while a launch uses it. A decision has a `traverse`, so that Python's
/// collector sees the cycles that lead through a kernel's globals.
template <typename Decision> class Cache {
public:
  /// Returns null if there is no entry, or if its guards fail.
  std::shared_ptr<const Decision> find(const Key &key) const {
    auto found = entries.find(key.getBytes());
    if (found == entries.end())
      return nullptr;
    std::shared_ptr<Entry> entry = found->second;
    if (!entry->guards.hold())
      return nullptr;
    return {entry, &entry->decision};
  }

  /// Keeps the decision, unless `guards` is None.
  std::shared_ptr<const Decision> insert(const Key &key, Decision decision,
                                         py::handle guards) {
    if (guards.is_none())
      return std::make_shared<Decision>(std::move(decision));
    auto entry = std::make_shared<Entry>(Entry{std::string(key.getBytes()),
                                               Guards(guards.cast<py::tuple>()),
                                               std::move(decision)});
    // Releasing the old entry may run any code, so it comes last.
    auto old = entries.extract(entry->key);
    entries.emplace(entry->key, entry);
    return {entry, &entry->decision};
  }

  int traverse(visitproc visit, void *arg) const {
    for (const auto &[key, entry] : entries) {
      if (int result = entry->guards.traverse(visit, arg))
        return result;
      if (int result = entry->decision.traverse(visit, arg))
        return result;
    }
    return 0;
  }

private:
  struct Entry {
    std::string key;
    Guards guards;
    Decision decision;
  };

  std::unordered_map<std::string_view, std::shared_ptr<Entry>> entries;
};

} // namespace tegula::python

#endif // TEGULA_PYTHON_LAUNCHER_CACHE_H
