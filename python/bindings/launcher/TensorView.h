//===- TensorView.h - What a launch knows of a tensor -----------*- C++ -*-===//

#ifndef TEGULA_PYTHON_LAUNCHER_TENSORVIEW_H
#define TEGULA_PYTHON_LAUNCHER_TENSORVIEW_H

#include "../Module.h"

#include <limits>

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
  F64,
  F8E4B15
};

/// A device is a CUDA ordinal, or one of these.
constexpr int32_t kHost = -1, kAnyDevice = -2;

/// The addresses in [begin, end), which a kernel may reach through a pointer.
struct Bounds {
  uint64_t begin = 0, end = 0;

  static Bounds getUnknown() {
    return {0, std::numeric_limits<int64_t>::max()};
  }
  bool isUnknown() const { return begin == 0 && end != 0; }
};

struct TensorView {
  uint64_t address = 0;
  int32_t device = kAnyDevice;
  ScalarType element = ScalarType::U1;
  bool isPinned = false;
  bool isReadOnly = false;
  /// Whether it came through a protocol whose producers have their own streams.
  bool isForeign = false;
  /// Those of the whole storage, since a kernel may reach past its view.
  Bounds bounds{};
  /// The `_tensors.View`, if Python read the tensor. The call owns it.
  PyObject *details = nullptr;
};

} // namespace tegula::python

#endif // TEGULA_PYTHON_LAUNCHER_TENSORVIEW_H
