//===- Torch.h - Reading torch's tensors without Python ---------*- C++ -*-===//
//
// DLPack's exchange table describes a view, but neither the storage behind it
// nor a pending negation. Asking Python for those would add a tenth to the cost
// of a launch, so they come from three functions that libtorch exports. They
// are looked up at run time: tegula does not link to torch. With a torch that
// does not fit, `create` fails, and Python reads the tensors.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PYTHON_LAUNCHER_TORCH_H
#define TEGULA_PYTHON_LAUNCHER_TORCH_H

#include "DLPack.h"

namespace tegula::python {

class TorchReader {
public:
  /// `exchange` is the capsule in `Tensor.__dlpack_c_exchange_api__`, and
  /// `implementation` is `sample._cdata`.
  static std::optional<TorchReader>
  create(py::handle exchange, PyObject *sample, const void *implementation);

  /// Fails for every tensor but an ordinary one on a GPU, or an empty one.
  std::optional<TensorView> read(PyObject *tensor) const;

  void *getCurrentStream(int32_t device) const;

private:
  const dlpack::Exchange *exchange = nullptr;
  /// These take the address of an `at::Tensor`.
  int32_t (*getStorageBytes)(const void *tensor, int64_t *bytes) = nullptr;
  int32_t (*getStorageOffset)(const void *tensor, int64_t *elements) = nullptr;
  bool (*isNegated)(const void *tensor) = nullptr;
};

} // namespace tegula::python

#endif // TEGULA_PYTHON_LAUNCHER_TORCH_H
