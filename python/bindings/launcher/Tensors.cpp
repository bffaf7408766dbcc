//===- Tensors.cpp - Recognizing and reading arguments --------------------===//

#include "Tensors.h"
#include "Services.h"
#include "Torch.h"

#include <algorithm>
#include <array>

using namespace tegula::python;

static constexpr std::array kSignatures{
    "u1",  "i8",      "i16",   "i32",  "i64",  "u8",   "u16",  "u32",
    "u64", "fp8e4nv", "fp8e5", "fp16", "bf16", "fp32", "fp64", "fp8e4b15"};

const char *tegula::python::getSignature(ScalarType type) {
  return kSignatures[static_cast<size_t>(type)];
}

ScalarType tegula::python::parseSignature(const std::string &text) {
  const auto *found = std::find(kSignatures.begin(), kSignatures.end(), text);
  if (found == kSignatures.end())
    throw py::type_error("an argument cannot have the type " + text);
  return static_cast<ScalarType>(found - kSignatures.begin());
}

static TorchReader torchReader;

static TypeClass askPython(PyObject *value) {
  auto [kind, exchange, implementation] =
      callPython(services.classify, py::handle(value))
          .cast<std::tuple<int, py::object, py::int_>>();
  std::optional<TorchReader> reader = TorchReader::create(
      exchange, value, PyLong_AsVoidPtr(implementation.ptr()));
  if (reader)
    torchReader = *reader;
  return {static_cast<Kind>(kind), reader.has_value()};
}

static TypeClass classifyType(PyObject *value) {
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

  TypeClass typeClass = askPython(value);
  Known evicted = std::exchange(known[next++ % known.size()],
                                Known{Py_NewRef(type), typeClass});
  Py_XDECREF(evicted.type);
  return typeClass;
}

/// Some arrays set their interface on each instance. The `__getattr__` of an
/// unknown class is not asked.
static bool hasOwnInterface(PyObject *value) {
  static PyObject *const kNames[] = {intern("__cuda_array_interface__"),
                                     intern("__array_interface__")};
  if (!Py_TYPE(value)->tp_dictoffset || PyType_Check(value))
    return false;
  auto attributes = py::reinterpret_steal<py::object>(
      PyObject_GenericGetDict(value, nullptr));
  if (!attributes)
    throw py::error_already_set();
  return std::any_of(std::begin(kNames), std::end(kNames), [&](PyObject *name) {
    return PyDict_Contains(attributes.ptr(), name) == 1;
  });
}

TypeClass tegula::python::classify(PyObject *value) {
  TypeClass type = classifyType(value);
  if (type.kind == Kind::Other && hasOwnInterface(value))
    type.kind = Kind::Tensor;
  return type;
}

static TensorView readInPython(PyObject *value, PyObject *name) {
  py::tuple details =
      callPython(services.readTensor, py::handle(value), py::handle(name));
  TensorView view{details[0].cast<uint64_t>(),
                  details[1].cast<int32_t>(),
                  parseSignature(details[2].cast<std::string>()),
                  details[3].cast<bool>(),
                  details[4].cast<bool>(),
                  !details[6].is_none()};
  if (!details[5].is_none())
    std::tie(view.bounds.begin, view.bounds.end) =
        details[5].cast<std::pair<uint64_t, uint64_t>>();
  else if (view.address)
    view.bounds = Bounds::getUnknown();
  view.details = details.release().ptr();
  return view;
}

TensorView tegula::python::readTensor(PyObject *value, TypeClass type,
                                      PyObject *name) {
  if (type.isNative)
    if (std::optional<TensorView> view = torchReader.read(value))
      return *view;
  return readInPython(value, name);
}

void *tegula::python::getTorchStream(int32_t device) {
  return torchReader.getCurrentStream(device);
}
