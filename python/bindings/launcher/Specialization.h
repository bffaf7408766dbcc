//===- Specialization.h - From arguments to a kernel's parameters -*- C++
//-*-===//
//
// Flattens a call into the values that the kernel receives, and writes all that
// the compiler may know of them into a key.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PYTHON_SPECIALIZATION_H
#define TEGULA_PYTHON_SPECIALIZATION_H

#include "Cache.h"

namespace tegula::python {

/// One parameter of the compiled kernel.
struct Leaf {
  enum Flag : uint8_t { Pointer = 1, Divisible = 2, Nonnegative = 4, One = 8 };

  /// The value, in the low bytes.
  uint64_t bits;
  /// The object it came from, and the slot that holds it or its container.
  PyObject *source;
  uint32_t slot;
  int32_t device;
  ScalarType type;
  uint8_t flags;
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
  /// Returns a list of `_arguments.Leaf`.
  py::list describeLeaves() const;

  Key key;
  std::pmr::vector<Leaf> leaves;

private:
  void addArgument(PyObject *value, size_t slot, const Parameter &parameter);
  void addNumber(PyObject *value, size_t slot, const Parameter &parameter);
  void addInteger(PyObject *value, size_t slot, const Parameter &parameter);
  void addTensor(PyObject *value, size_t slot, const Parameter &parameter,
                 const dlpack::Exchange *exchange);
  void addTuple(PyObject *value, size_t slot, const Parameter &parameter);
  void addDescriptor(PyObject *value, size_t slot);
  void addLeaf(PyObject *source, size_t slot, ScalarType type, uint64_t bits,
               unsigned flags = 0, int32_t device = kAnyDevice);

  Call &call;
  /// That of a tensor on a GPU, whose library knows the current stream.
  const dlpack::Exchange *streamSource = nullptr;
  /// Such as a MockTensor, which must not be launched.
  bool hasUnplacedTensor = false;
};

} // namespace tegula::python

#endif // TEGULA_PYTHON_SPECIALIZATION_H
