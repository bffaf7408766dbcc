//===- Tensors.h - Recognizing and reading arguments ------------*- C++ -*-===//

#ifndef TEGULA_PYTHON_TENSORS_H
#define TEGULA_PYTHON_TENSORS_H

#include "DLPack.h"
#include "Module.h"

#include <array>
#include <optional>

namespace tegula::python {

enum class ScalarType : uint8_t {
  U1,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F8E4,
  F8E5,
  F16,
  BF16,
  F32,
  F64
};

/// The type as a signature writes it: "i32", "fp16".
const char *getSignature(ScalarType type);
ScalarType parseSignature(py::handle text);

/// A device is a CUDA ordinal, or one of these.
constexpr int32_t kHost = -1, kAnyDevice = -2;

struct TensorView {
  uint64_t address;
  int32_t device;
  ScalarType element;
};

/// How the values of one Python type are passed to a kernel.
struct TypeClass {
  /// In the order of `_arguments.Kind`.
  enum Kind : uint8_t { Tensor, Number, Tuple, Descriptor, Constant, Other };

  Kind kind;
  /// Null for a tensor that only Python can read.
  const dlpack::Exchange *exchange;
};

TypeClass classify(PyObject *value);

/// Reads a tensor. `name` is its parameter's, for errors.
TensorView readTensor(PyObject *value, const dlpack::Exchange *exchange,
                      PyObject *name);

} // namespace tegula::python

#endif // TEGULA_PYTHON_TENSORS_H
