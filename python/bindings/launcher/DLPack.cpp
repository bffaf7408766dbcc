//===- DLPack.cpp - Reading DLPack's structures ---------------------------===//

#include "DLPack.h"

#include <algorithm>
#include <array>

using namespace tegula::python;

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

std::optional<TensorView> dlpack::getView(const Tensor &tensor) {
  std::optional<ScalarType> element = getElement(tensor);
  const int64_t *shapeEnd = tensor.shape + tensor.rank;
  if (!element ||
      (!tensor.data && std::find(tensor.shape, shapeEnd, 0) == shapeEnd))
    return std::nullopt;
  uint64_t address =
      reinterpret_cast<uintptr_t>(tensor.data) + tensor.byteOffset;
  switch (tensor.deviceType) {
  case DeviceType::Cpu:
    return TensorView{address, kHost, *element};
  case DeviceType::CudaHost:
    return TensorView{address, kHost, *element, /*isPinned=*/true};
  case DeviceType::Cuda:
  case DeviceType::CudaManaged:
    return TensorView{address, tensor.device, *element};
  }
  return std::nullopt;
}

template <typename Content>
static const Content *getContent(py::handle capsule, const char *name) {
  if (!PyCapsule_IsValid(capsule.ptr(), name))
    return nullptr;
  return static_cast<const Content *>(
      PyCapsule_GetPointer(capsule.ptr(), name));
}

std::pair<const dlpack::Tensor *, uint64_t>
dlpack::openCapsule(py::handle capsule) {
  // Before version 1.0, a managed tensor began with its description.
  if (const auto *tensor = getContent<Tensor>(capsule, "dltensor"))
    return {tensor, 0};
  const auto *managed =
      getContent<ManagedTensor>(capsule, "dltensor_versioned");
  if (!managed || managed->major != kMajorVersion)
    throw py::buffer_error("__dlpack__ gave no capsule of DLPack 0.x or 1.x");
  return {&managed->tensor, managed->flags};
}

const dlpack::Exchange *dlpack::openExchange(py::handle capsule) {
  const auto *exchange = getContent<Exchange>(capsule, "dlpack_exchange_api");
  while (exchange && exchange->major != kMajorVersion)
    exchange = exchange->older;
  return exchange && exchange->describe && exchange->getCurrentStream ? exchange
                                                                      : nullptr;
}
