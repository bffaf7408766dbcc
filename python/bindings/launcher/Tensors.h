//===- Tensors.h - Recognizing and reading arguments ------------*- C++ -*-===//

#ifndef TEGULA_PYTHON_LAUNCHER_TENSORS_H
#define TEGULA_PYTHON_LAUNCHER_TENSORS_H

#include "TensorView.h"

#include <string>

namespace tegula::python {

/// The type as a signature writes it: "i32", "fp16".
const char *getSignature(ScalarType type);
ScalarType parseSignature(const std::string &text);

/// How the values of one Python type are passed to a kernel. In the order of
/// `_arguments.Kind`.
enum class Kind : uint8_t {
  Tensor,
  Number,
  Tuple,
  Descriptor,
  Constant,
  Other
};

struct TypeClass {
  Kind kind;
  /// Whether the type is a torch tensor that can be read without Python.
  bool isNative = false;
};

TypeClass classify(PyObject *value);

/// Reads a tensor. `name` is its parameter's, for errors. The caller owns the
/// result's `details`.
TensorView readTensor(PyObject *value, TypeClass type, PyObject *name);

/// May be called once a tensor has been read without Python.
void *getTorchStream(int32_t device);

} // namespace tegula::python

#endif // TEGULA_PYTHON_LAUNCHER_TENSORS_H
