//===- DLPack.h - The DLPack ABI --------------------------------*- C++ -*-===//
//
// The parts of DLPack 1.x that the launcher reads. The layouts and numbers are
// fixed by the standard; Debian's header predates the exchange table.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PYTHON_LAUNCHER_DLPACK_H
#define TEGULA_PYTHON_LAUNCHER_DLPACK_H

#include "TensorView.h"

#include <optional>

namespace tegula::python::dlpack {

constexpr uint32_t kMajorVersion = 1;

enum class DeviceType : int32_t {
  Cpu = 1,
  Cuda = 2,
  CudaHost = 3,
  CudaManaged = 13
};

enum class TypeCode : uint8_t {
  Int = 0,
  UInt = 1,
  Float = 2,
  BFloat = 4,
  Bool = 6,
  Float8E4M3FN = 10,
  Float8E5M2 = 12
};

struct Tensor {
  void *data;
  DeviceType deviceType;
  int32_t device;
  int32_t rank;
  TypeCode code;
  uint8_t bits;
  uint16_t lanes;
  const int64_t *shape;
  const int64_t *strides;
  uint64_t byteOffset;
};

/// The contents of a versioned capsule.
struct ManagedTensor {
  uint32_t major, minor;
  void *context, *deleter;
  uint64_t flags;
  Tensor tensor;
};

constexpr uint64_t kReadOnly = 1, kCopied = 2;

/// The table behind a type's `__dlpack_c_exchange_api__`. Its functions return
/// zero, or set a Python exception.
struct Exchange {
  uint32_t major, minor;
  const Exchange *older;
  void *allocate, *exportManaged, *importManaged;
  int (*describe)(void *object, Tensor *tensor);
  int (*getCurrentStream)(DeviceType type, int32_t device, void **stream);
};

/// Fails for a tensor that no kernel can take. Leaves the bounds empty.
std::optional<TensorView> getView(const Tensor &tensor);

/// Returns the tensor that `__dlpack__` exported, and its flags. The capsule
/// keeps owning it.
std::pair<const Tensor *, uint64_t> openCapsule(py::handle capsule);

/// Returns null unless the capsule has a table that the launcher can use.
const Exchange *openExchange(py::handle capsule);

} // namespace tegula::python::dlpack

#endif // TEGULA_PYTHON_LAUNCHER_DLPACK_H
