//===- Torch.cpp - Reading torch's tensors without Python -----------------===//

#include "Torch.h"

#include <dlfcn.h>

using namespace tegula::python;

namespace {

/// How a `torch.Tensor` begins. An `at::Tensor` is one pointer.
struct TensorObject {
  PyObject base;
  const void *tensor;
};

} // namespace

static const void *const *getTensor(PyObject *object) {
  return &reinterpret_cast<TensorObject *>(object)->tensor;
}

template <typename Function>
static bool lookUp(void *library, const char *name, Function &function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

std::optional<TorchReader> TorchReader::create(py::handle exchange,
                                               PyObject *sample,
                                               const void *implementation) {
  TorchReader reader;
  reader.exchange = dlpack::openExchange(exchange);
  if (!reader.exchange || *getTensor(sample) != implementation)
    return std::nullopt;
  void *library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  // The first two belong to torch's stable ABI. The third is
  // at::native::is_neg.
  if (library &&
      lookUp(library, "aoti_torch_get_storage_size", reader.getStorageBytes) &&
      lookUp(library, "aoti_torch_get_storage_offset",
             reader.getStorageOffset) &&
      lookUp(library, "_ZN2at6native6is_negERKNS_6TensorE", reader.isNegated))
    return reader;
  return std::nullopt;
}

std::optional<TensorView> TorchReader::read(PyObject *tensor) const {
  dlpack::Tensor description;
  if (exchange->describe(tensor, &description) != 0) {
    PyErr_Clear(); // Python explains it better.
    return std::nullopt;
  }
  std::optional<TensorView> view = dlpack::getView(description);
  if (!view || !view->address)
    return view;
  // The table does not say whether host memory is pinned.
  int64_t bytes = 0, offset = 0;
  if (view->device == kHost || isNegated(getTensor(tensor)) ||
      getStorageBytes(getTensor(tensor), &bytes) != 0 ||
      getStorageOffset(getTensor(tensor), &offset) != 0)
    return std::nullopt;
  uint64_t begin = view->address - offset * (description.bits / 8);
  if (!begin) // A view of a ZeroTensor, or of a storage that was freed.
    return std::nullopt;
  view->bounds = {begin, begin + bytes};
  return view;
}

void *TorchReader::getCurrentStream(int32_t device) const {
  void *stream = nullptr;
  if (exchange->getCurrentStream(dlpack::DeviceType::Cuda, device, &stream))
    throw py::error_already_set();
  return stream;
}
