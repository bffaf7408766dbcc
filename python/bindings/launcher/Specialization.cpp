//===- Specialization.cpp - From arguments to a kernel's parameters -------===//

#include "Specialization.h"
#include "Services.h"

#include <algorithm>
#include <limits>

using namespace tegula::python;

template <typename Float> static uint64_t getBits(Float value) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(value));
  return bits;
}

template <typename Integer> static bool fits(uint64_t bits, bool negative) {
  using Limits = std::numeric_limits<Integer>;
  return negative ? static_cast<int64_t>(bits) >= int64_t{Limits::min()}
                  : bits <= uint64_t{Limits::max()};
}

static bool isInteger(ScalarType type) {
  return type >= ScalarType::I8 && type <= ScalarType::U64;
}

static bool fits(ScalarType type, uint64_t bits, bool negative) {
  switch (type) {
  case ScalarType::I8:
    return fits<int8_t>(bits, negative);
  case ScalarType::I16:
    return fits<int16_t>(bits, negative);
  case ScalarType::I32:
    return fits<int32_t>(bits, negative);
  case ScalarType::I64:
    return fits<int64_t>(bits, negative);
  case ScalarType::U8:
    return fits<uint8_t>(bits, negative);
  case ScalarType::U16:
    return fits<uint16_t>(bits, negative);
  case ScalarType::U32:
    return fits<uint32_t>(bits, negative);
  default:
    return !negative;
  }
}

static unsigned getAlignmentFlag(uint64_t bits, const Parameter &parameter) {
  if (!parameter.specializeAlignment || bits % 4)
    return 0;
  return bits % 8    ? Leaf::MultipleOf4
         : bits % 16 ? Leaf::MultipleOf8
                     : Leaf::MultipleOf16;
}

static unsigned getDivisor(const Leaf &leaf) {
  return leaf.flags & Leaf::MultipleOf16  ? 16
         : leaf.flags & Leaf::MultipleOf8 ? 8
         : leaf.flags & Leaf::MultipleOf4 ? 4
                                          : 1;
}

Specialization::Specialization(Call &call)
    : key(call), leaves(call.getMemory()), call(call), nodes(call.getMemory()) {
  const std::vector<Parameter> &parameters = call.signature.parameters;
  leaves.reserve(parameters.size());
  nodes.reserve(parameters.size());
  for (size_t slot = 0; slot < parameters.size(); ++slot) {
    if (parameters[slot].isConstexpr)
      addConstant(call.get(slot), slot);
    else
      addArgument(call.get(slot), slot, parameters[slot]);
  }
  for (size_t slot = parameters.size(); slot < call.signature.getSlotCount();
       ++slot) {
    if (PyObject *option = call.get(slot))
      key.addConstant(option, slot);
    else
      key.add(Key::Absent);
  }
  groupByStorage();
}

void Specialization::groupByStorage() {
  std::pmr::vector<Leaf *> sorted(call.getMemory());
  sorted.reserve(leaves.size());
  for (Leaf &leaf : leaves)
    if (leaf.bounds.begin < leaf.bounds.end && !leaf.bounds.isUnknown())
      sorted.push_back(&leaf);
  std::sort(sorted.begin(), sorted.end(), [](const Leaf *a, const Leaf *b) {
    return a->bounds.begin < b->bounds.begin;
  });

  bool overlap = false;
  for (auto first = sorted.begin(), last = first; first != sorted.end();) {
    uint64_t end = (*first)->bounds.end;
    uint32_t storage = (*first)->storage;
    for (++last; last != sorted.end() && (*last)->bounds.begin < end; ++last) {
      end = std::max(end, (*last)->bounds.end);
      storage = std::min(storage, (*last)->storage);
      overlap = true;
    }
    for (; first != last; ++first)
      (*first)->storage = storage;
  }
  if (overlap)
    for (const Leaf &leaf : leaves)
      key.add(Key::Storages, leaf.storage);
}

void Specialization::addLeaf(PyObject *source, size_t slot, ScalarType type,
                             uint64_t bits, unsigned flags,
                             const TensorView &view) {
  flags |= (view.isReadOnly ? Leaf::ReadOnly : 0) |
           (view.bounds.isUnknown() ? Leaf::Unbounded : 0);
  leaves.push_back({bits, source, static_cast<uint32_t>(slot), type,
                    static_cast<uint8_t>(flags),
                    static_cast<uint32_t>(leaves.size()), view.device,
                    view.bounds, view.details});
  nodes.push_back(
      {flags & Leaf::Pointer ? Kind::Tensor : Kind::Number, 0, source});
  key.add(Key::Value, type, static_cast<uint8_t>(flags));
}

void Specialization::addConstant(PyObject *value, size_t slot) {
  nodes.push_back({Kind::Constant, 0, value});
  key.addConstant(value, slot);
}

void Specialization::addArgument(PyObject *value, size_t slot,
                                 const Parameter &parameter) {
  if (!parameter.onlyTensors &&
      (PyLong_CheckExact(value) || PyFloat_CheckExact(value) ||
       PyBool_Check(value)))
    return addNumber(value, slot, parameter);

  TypeClass type = classify(value);
  if (type.kind == Kind::Tensor)
    return addTensor(value, slot, parameter, type);
  if (type.kind == Kind::Tuple)
    return addTuple(value, slot, parameter);
  if (type.kind == Kind::Descriptor)
    return addDescriptor(value, slot, parameter);
  if (parameter.onlyTensors)
    return;
  if (type.kind == Kind::Constant)
    return addConstant(value, slot);
  if (type.kind == Kind::Number) {
    py::object number = callPython(services.readNumber, py::handle(value));
    call.keepAlive(number);
    return addNumber(number.ptr(), slot, parameter);
  }
  throw py::type_error(
      call.signature.describe(slot) + " has the unsupported type " +
      Py_TYPE(value)->tp_name +
      ". Pass a tensor, a number, None or a tuple of these, or annotate the "
      "parameter as tl.constexpr");
}

void Specialization::addNumber(PyObject *value, size_t slot,
                               const Parameter &parameter) {
  const std::optional<ScalarType> &fixed = parameter.fixedType;
  bool isFloat = PyFloat_Check(value);
  if (fixed ? isInteger(*fixed) || parameter.fixedPointer
            : !isFloat && !PyBool_Check(value))
    return addInteger(value, slot, parameter);

  ScalarType type = fixed.value_or(isFloat ? ScalarType::F32 : ScalarType::U1);
  if (type == ScalarType::U1)
    return addLeaf(value, slot, type, PyObject_IsTrue(value));
  double number = PyFloat_AsDouble(value);
  if (number == -1 && PyErr_Occurred())
    throw py::error_already_set();
  if (type == ScalarType::F32)
    return addLeaf(value, slot, type, getBits(static_cast<float>(number)));
  if (type == ScalarType::F64)
    return addLeaf(value, slot, type, getBits(number));
  py::object bits = callPython(services.narrowFloat, number, getSignature(type),
                               call.signature.describe(slot));
  addLeaf(value, slot, type, bits.cast<uint64_t>());
}

void Specialization::addInteger(PyObject *value, size_t slot,
                                const Parameter &parameter) {
  if (!PyLong_Check(value))
    throw py::type_error(call.signature.describe(slot) +
                         " must be an integer, not " + Py_TYPE(value)->tp_name);
  int overflow = 0;
  int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
  bool negative = !overflow && number < 0;
  uint64_t bits = overflow ? PyLong_AsUnsignedLongLong(value) : number;

  ScalarType type = ScalarType::U64;
  if (parameter.fixedType && !parameter.fixedPointer)
    type = *parameter.fixedType;
  else if (!overflow && !parameter.fixedPointer)
    type = fits<int32_t>(bits, negative) ? ScalarType::I32 : ScalarType::I64;
  if ((overflow && PyErr_Occurred()) || !fits(type, bits, negative)) {
    PyErr_Clear();
    throw std::overflow_error(call.signature.describe(slot) + " is " +
                              std::string(py::str(value)) +
                              ", which does not fit in " + getSignature(type));
  }

  unsigned flags = getAlignmentFlag(bits, parameter);
  if (parameter.fixedType && parameter.fixedPointer) {
    TensorView view;
    if (bits)
      view.bounds = Bounds::getUnknown();
    return addLeaf(value, slot, *parameter.fixedType, bits,
                   flags | Leaf::Pointer, view);
  }
  if (parameter.specializeValue && !negative)
    flags |= Leaf::Nonnegative | (bits == 1 ? Leaf::One : 0);
  addLeaf(value, slot, type, bits, flags);
}

void Specialization::addTensor(PyObject *value, size_t slot,
                               const Parameter &parameter, TypeClass type) {
  if (parameter.fixedType && !parameter.fixedPointer)
    throw py::type_error(call.signature.describe(slot) + " is annotated as " +
                         getSignature(*parameter.fixedType) +
                         ", so it cannot be a tensor");
  TensorView view = call.getTensor(slot, value, type);
  // Python also sees to pinned tensors, and refuses stand-ins.
  foreign |= view.isForeign || (view.details && view.device < 0);
  addLeaf(value, slot, parameter.fixedType.value_or(view.element), view.address,
          Leaf::Pointer | getAlignmentFlag(view.address, parameter), view);
}

void Specialization::addTuple(PyObject *value, size_t slot,
                              const Parameter &parameter) {
  RecursionGuard guard;
  key.add(Key::Tuple, PyTuple_GET_SIZE(value));
  nodes.push_back(
      {Kind::Tuple, static_cast<uint32_t>(PyTuple_GET_SIZE(value)), value});
  // A named tuple's type holds its fields.
  if (!PyTuple_CheckExact(value) && !parameter.onlyTensors)
    key.addConstant(reinterpret_cast<PyObject *>(Py_TYPE(value)), slot);
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(value); ++i)
    addArgument(PyTuple_GET_ITEM(value, i), slot, parameter);
}

void Specialization::addDescriptor(PyObject *value, size_t slot,
                                   const Parameter &parameter) {
  static PyObject *const kBase = intern("base"),
                         *const kShape = intern("shape"),
                         *const kStrides = intern("strides"),
                         *const kBlockShape = intern("block_shape"),
                         *const kPadding = intern("padding");
  auto get = [&](PyObject *name, bool asTuple) {
    py::object field = steal(PyObject_GetAttr(value, name));
    if (asTuple)
      field = steal(PySequence_Tuple(field.ptr()));
    call.keepAlive(field);
    return field.ptr();
  };
  size_t node = nodes.size();
  auto addIntegers = [&](PyObject *name, ScalarType type,
                         bool isLastSpecialized) {
    PyObject *items = get(name, true);
    Py_ssize_t count = PyTuple_GET_SIZE(items);
    key.add(Key::Tuple, count);
    nodes[node].childCount += count;
    for (Py_ssize_t i = 0; i < count; ++i) {
      Parameter integer;
      integer.fixedType = type;
      integer.specializeAlignment = isLastSpecialized && i + 1 == count;
      addArgument(PyTuple_GET_ITEM(items, i), slot, integer);
    }
  };

  key.add(Key::Descriptor);
  nodes.push_back({Kind::Descriptor, 1, value});
  PyObject *base = get(kBase, false);
  Parameter pointer;
  pointer.specializeAlignment = true;
  addTensor(base, slot, pointer, classify(base));
  if (parameter.onlyTensors)
    return;
  key.addConstant(get(kBlockShape, true), slot);
  key.addConstant(get(kPadding, false), slot);
  // The descriptors of older Tritons lack this field.
  static PyObject *const kRounds = intern("round_f32_to_tf32");
  bool rounds = py::getattr(value, kRounds, Py_False).ptr() == Py_True;
  key.addConstant(rounds ? Py_True : Py_False, slot);
  // Only whole vectors at the end of a row can be stored by TMA, or be vectors.
  addIntegers(kShape, ScalarType::I32, /*isLastSpecialized=*/true);
  addIntegers(kStrides, ScalarType::I64, /*isLastSpecialized=*/false);
}

Placement Specialization::place() const {
  // An empty tensor may be a placeholder from any device.
  int32_t device = kAnyDevice;
  bool isUsual = !foreign, hasNativeTensor = false;
  for (const Leaf &leaf : leaves) {
    if (leaf.device == kAnyDevice || !leaf.bits)
      continue;
    isUsual &= device == kAnyDevice || device == leaf.device;
    device = leaf.device;
    hasNativeTensor |= !leaf.details;
  }
  if (isUsual && hasNativeTensor)
    return {device, call.stream ? *call.stream : getTorchStream(device)};
  auto [chosen, stream] =
      callPython(services.place, call.signature.kernelName, describeLeaves())
          .cast<std::pair<int32_t, py::int_>>();
  return {chosen, call.stream.value_or(PyLong_AsVoidPtr(stream.ptr()))};
}

py::list Specialization::describeLeaves() const {
  if (described)
    return described;
  py::list result;
  for (const Leaf &leaf : leaves) {
    auto has = [&](Leaf::Flag flag) { return (leaf.flags & flag) != 0; };
    py::object storage = py::none(), bounds = py::none();
    if (has(Leaf::Pointer) && !has(Leaf::Unbounded)) {
      storage = py::int_(leaf.storage);
      bounds = py::make_tuple(leaf.bounds.begin, leaf.bounds.end);
    }
    result.append(callPython(
        services.leaf, py::handle(call.signature.getName(leaf.slot)),
        py::handle(leaf.source), leaf.bits, leaf.device,
        getSignature(leaf.type), has(Leaf::Pointer), getDivisor(leaf),
        has(Leaf::Nonnegative), has(Leaf::One), storage, bounds,
        py::handle(leaf.details ? leaf.details : Py_None)));
  }
  described = result;
  return result;
}

py::object Specialization::describeNode(const Node *&node, PyObject **&leaf) {
  const Node &root = *node++;
  if (root.kind == Kind::Tensor || root.kind == Kind::Number)
    return py::reinterpret_borrow<py::object>(*leaf++);
  py::list children;
  for (uint32_t i = 0; i < root.childCount; ++i)
    children.append(describeNode(node, leaf));
  return callPython(services.node, static_cast<int>(root.kind),
                    py::handle(root.value), children);
}

py::object Specialization::describe() const {
  py::list trees, flat = describeLeaves();
  PyObject **leaf = PySequence_Fast_ITEMS(flat.ptr());
  for (const Node *node = nodes.data(); node != nodes.data() + nodes.size();)
    trees.append(describeNode(node, leaf));
  return callPython(services.arguments, trees, flat, call.getOptions());
}
