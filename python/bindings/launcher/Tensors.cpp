//===- Tensors.cpp - Recognizing and reading arguments --------------------===//

#include "Tensors.h"

#include <algorithm>
#include <string>

using namespace tegula::python;

static constexpr std::array kSignatures{
    "u1",  "i8",      "i16",   "i32",  "i64",  "u8",   "u16", "u32",
    "u64", "fp8e4nv", "fp8e5", "fp16", "bf16", "fp32", "fp64"};

const char *tegula::python::getSignature(ScalarType type) {
  return kSignatures[static_cast<size_t>(type)];
}

ScalarType tegula::python::parseSignature(py::handle text) {
  auto name = text.cast<std::string>();
  const auto *found = std::find(kSignatures.begin(), kSignatures.end(), name);
  if (found == kSignatures.end())
    throw py::type_error("an argument cannot have the type " + name);
  return static_cast<ScalarType>(found - kSignatures.begin());
}

static TypeClass askPython(py::handle type) {
  py::tuple answer = getHelper("classify")(type);
  TypeClass result{static_cast<TypeClass::Kind>(answer[0].cast<int>()),
                   nullptr};
  if (!PyCapsule_IsValid(answer[1].ptr(), "dlpack_exchange_api"))
    return result;
  const auto *exchange = static_cast<const dlpack::Exchange *>(
      PyCapsule_GetPointer(answer[1].ptr(), "dlpack_exchange_api"));
  while (exchange && exchange->major != dlpack::kMajorVersion)
    exchange = exchange->older;
  if (exchange && exchange->describe && exchange->getCurrentStream)
    result.exchange = exchange;
  return result;
}

TypeClass tegula::python::classify(PyObject *value) {
  // A process passes a handful of types. The table owns them, so that an
  // address cannot come to mean another type.
  struct Known {
    PyObject *type;
    TypeClass typeClass;
  };
  static std::array<Known, 32> known{};
  static size_t next = 0;

  auto *type = reinterpret_cast<PyObject *>(Py_TYPE(value));
  for (const Known &entry : known)
    if (entry.type == type)
      return entry.typeClass;

  TypeClass typeClass = askPython(type);
  Known evicted = std::exchange(known[next++ % known.size()],
                                Known{Py_NewRef(type), typeClass});
  Py_XDECREF(evicted.type);
  return typeClass;
}

static std::optional<ScalarType> getElement(const dlpack::Tensor &tensor) {
  using Choices = std::array<std::optional<ScalarType>, 4>;
  auto byWidth = [&](const Choices &choices) -> std::optional<ScalarType> {
    for (unsigned i = 0; i < choices.size(); ++i)
      if (tensor.bits == 8U << i && tensor.lanes == 1)
        return choices[i];
    return std::nullopt;
  };
  using T = ScalarType;
  switch (tensor.code) {
  case dlpack::TypeCode::Int:
    return byWidth({T::I8, T::I16, T::I32, T::I64});
  case dlpack::TypeCode::UInt:
    return byWidth({T::U8, T::U16, T::U32, T::U64});
  case dlpack::TypeCode::Float:
    return byWidth({std::nullopt, T::F16, T::F32, T::F64});
  case dlpack::TypeCode::BFloat:
    return byWidth({std::nullopt, T::BF16});
  case dlpack::TypeCode::Bool:
    return byWidth({T::U1});
  case dlpack::TypeCode::Float8E4M3FN:
    return byWidth({T::F8E4});
  case dlpack::TypeCode::Float8E5M2:
    return byWidth({T::F8E5});
  }
  return std::nullopt;
}

/// Fails for a tensor that no kernel can take.
static std::optional<TensorView> getView(const dlpack::Tensor &tensor) {
  std::optional<ScalarType> element = getElement(tensor);
  const int64_t *shapeEnd = tensor.shape + tensor.rank;
  if (!element ||
      (!tensor.data && std::find(tensor.shape, shapeEnd, 0) == shapeEnd))
    return std::nullopt;
  uint64_t address =
      reinterpret_cast<uintptr_t>(tensor.data) + tensor.byteOffset;
  switch (tensor.deviceType) {
  case dlpack::DeviceType::Cpu:
  case dlpack::DeviceType::CudaHost:
    return TensorView{address, kHost, *element};
  case dlpack::DeviceType::Cuda:
  case dlpack::DeviceType::CudaManaged:
    return TensorView{address, tensor.device, *element};
  }
  return std::nullopt;
}

TensorView tegula::python::readTensor(PyObject *value,
                                      const dlpack::Exchange *exchange,
                                      PyObject *name) {
  if (exchange) {
    dlpack::Tensor tensor;
    if (exchange->describe(value, &tensor) != 0)
      PyErr_Clear(); // The helper explains it better.
    else if (std::optional<TensorView> view = getView(tensor))
      return *view;
  }
  py::tuple view =
      getHelper("read_tensor")(py::handle(value), py::handle(name));
  return {view[0].cast<uint64_t>(), view[1].cast<int32_t>(),
          parseSignature(view[2])};
}

/// Reads the result of `__dlpack__()`, which stays its producer's.
static py::object readCapsule(py::handle capsule) {
  // A managed tensor begins with its description.
  const auto *tensor = static_cast<const dlpack::Tensor *>(
      PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (!tensor)
    throw py::error_already_set();
  std::optional<TensorView> view = getView(*tensor);
  if (!view)
    return py::none();
  return py::make_tuple(view->address, view->device,
                        getSignature(view->element));
}

void tegula::python::bindTensors(py::module_ &module) {
  module.attr("HOST") = kHost;
  module.attr("ANY_DEVICE") = kAnyDevice;
  module.def("read_dlpack", readCapsule);
}
