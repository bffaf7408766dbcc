//===- Call.h - Binding a launch's arguments --------------------*- C++ -*-===//
//
// A kernel has one slot for each parameter, then one for each launch option. A
// launch fills slots from the caller's arguments, from heuristics and from the
// tuned config, in turn. All of it lives on the stack.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PYTHON_LAUNCHER_CALL_H
#define TEGULA_PYTHON_LAUNCHER_CALL_H

#include "Tensors.h"

#include <array>
#include <memory_resource>
#include <optional>
#include <string>
#include <vector>

namespace tegula::python {

struct Parameter {
  bool isConstexpr = false;
  /// Skips all but the tensors in the argument, for a caller that only looks
  /// for those.
  bool onlyTensors = false;
  bool specializeValue = false;
  bool specializeAlignment = false;
  /// What an annotation fixes: the type, or the type pointed to.
  std::optional<ScalarType> fixedType;
  bool fixedPointer = false;
  /// The slot of the launch option of the same name, or zero. A keyword
  /// argument fills both.
  size_t optionSlot = 0;
};

class Signature {
public:
  /// `names` has the parameters' names, and then the launch options'.
  Signature(std::string kernelName, std::vector<Parameter> parameters,
            py::tuple names, size_t positionalLimit, py::dict defaults,
            py::object identify);

  size_t getSlotCount() const { return PyTuple_GET_SIZE(names.ptr()); }
  PyObject *getName(size_t slot) const {
    return PyTuple_GET_ITEM(names.ptr(), slot);
  }
  /// Throws for an unknown name. `guess` is tried first.
  size_t findSlot(PyObject *name, size_t guess = 0) const;

  /// Returns a number that is the same for two constants exactly when their
  /// types and bits are.
  int64_t identify(PyObject *constant, size_t slot);

  /// Returns "kernel(): argument 'x'", to begin a message with.
  std::string describe(size_t slot) const;

  int traverse(visitproc visit, void *arg) const;

  std::string kernelName;
  std::vector<Parameter> parameters;
  size_t positionalLimit;
  /// By name.
  py::dict defaults;

private:
  py::tuple names;
  py::dict slots;
  py::object identifyInPython;
  /// Immutable constants seen lately, known by their address.
  std::array<std::pair<py::object, int64_t>, 16> recent;
  size_t nextRecent = 0;
};

class Call {
public:
  /// Binds arguments given in the vectorcall convention.
  Call(Signature &signature, PyObject *const *arguments, size_t positionalCount,
       PyObject *keywords);

  /// Returns null for an empty slot.
  PyObject *get(size_t slot) const { return slots[slot].value; }
  /// Acts as a keyword argument. `value` must outlive the call.
  void set(size_t slot, PyObject *value);
  void keepAlive(py::object value) { owned.push_back(std::move(value)); }
  /// Throws if a parameter is still without a value.
  void applyDefaults();

  /// Reads a tensor that a slot holds, directly or in a container. One that it
  /// holds directly is read once, however many layers ask.
  TensorView getTensor(size_t slot, PyObject *value, TypeClass type);
  void forgetTensors();

  /// Returns the filled slots of [begin, end), by name.
  py::dict toDict(size_t begin, size_t end) const;
  py::dict getParameters() const {
    return toDict(0, signature.parameters.size());
  }
  py::dict getOptions() const {
    return toDict(signature.parameters.size(), slots.size());
  }
  py::dict getAll() const { return toDict(0, slots.size()); }
  py::tuple getPositional() const;
  py::dict getKeywords() const { return toDict(positionalCount, slots.size()); }

  std::pmr::memory_resource *getMemory() { return &memory; }

  Signature &signature;
  /// The stream that the caller chose, if it did.
  std::optional<void *> stream;

private:
  struct Slot {
    /// With `= default`, a vector would zero all of each slot.
    Slot() {} // NOLINT(modernize-use-equals-default)

    PyObject *value = nullptr;
    std::optional<TensorView> tensor;
  };

  std::array<std::byte, 8192> buffer;
  std::pmr::monotonic_buffer_resource memory{buffer.data(), buffer.size()};
  std::pmr::vector<Slot> slots;
  std::pmr::vector<py::object> owned{&memory};
  size_t positionalCount;
};

} // namespace tegula::python

#endif // TEGULA_PYTHON_LAUNCHER_CALL_H
