//===- Specialization.h - From arguments to parameters ----------*- C++ -*-===//
//
// Flattens a call into the values that the kernel receives, and writes all that
// the compiler may know of them into a key.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PYTHON_LAUNCHER_SPECIALIZATION_H
#define TEGULA_PYTHON_LAUNCHER_SPECIALIZATION_H

#include "Cache.h"

namespace tegula::python {

/// One parameter of the compiled kernel.
struct Leaf {
  enum Flag : uint8_t {
    Pointer = 1,
    MultipleOf4 = 2,
    Nonnegative = 4,
    One = 8,
    ReadOnly = 16,
    /// A pointer that may reach any memory.
    Unbounded = 32,
    MultipleOf8 = 64,
    MultipleOf16 = 128
  };

  /// The value, in the low bytes.
  uint64_t bits;
  /// The object it came from, and the slot that holds it or its container.
  PyObject *source;
  uint32_t slot;
  ScalarType type;
  uint8_t flags;
  /// The same for two pointers whose storages overlap, directly or by way of
  /// others. It is the index of the first such leaf.
  uint32_t storage;
  /// For a tensor, as in its `TensorView`.
  int32_t device;
  Bounds bounds;
  PyObject *details;
};

struct Placement {
  int32_t device;
  void *stream;
};

class Specialization {
public:
  /// The call must have all its parameters.
  explicit Specialization(Call &call);

  /// Finds where the launch runs.
  Placement place() const;
  /// Whether a tensor may have work pending outside the launch's stream.
  bool hasForeignTensor() const { return foreign; }

  /// Returns a list of `_arguments.Leaf`.
  py::list describeLeaves() const;
  /// Returns an `_arguments.Arguments`.
  py::object describe() const;

  Key key;
  std::pmr::vector<Leaf> leaves;

private:
  /// The arguments are trees, which are listed in preorder. A node of the kind
  /// Tensor or Number stands for the next leaf.
  struct Node {
    Kind kind;
    uint32_t childCount;
    PyObject *value;
  };

  void addArgument(PyObject *value, size_t slot, const Parameter &parameter);
  void addConstant(PyObject *value, size_t slot);
  void addNumber(PyObject *value, size_t slot, const Parameter &parameter);
  void addInteger(PyObject *value, size_t slot, const Parameter &parameter);
  void addTensor(PyObject *value, size_t slot, const Parameter &parameter,
                 TypeClass type);
  void addTuple(PyObject *value, size_t slot, const Parameter &parameter);
  void addDescriptor(PyObject *value, size_t slot, const Parameter &parameter);
  void addLeaf(PyObject *source, size_t slot, ScalarType type, uint64_t bits,
               unsigned flags = 0, const TensorView &view = {});
  void groupByStorage();
  static py::object describeNode(const Node *&node, PyObject **&leaf);

  Call &call;
  std::pmr::vector<Node> nodes;
  bool foreign = false;
  /// The result of `describeLeaves`, once it has been asked for.
  mutable py::object described;
};

} // namespace tegula::python

#endif // TEGULA_PYTHON_LAUNCHER_SPECIALIZATION_H
