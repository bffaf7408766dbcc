//===- Call.cpp - Binding a launch's arguments ----------------------------===//

#include "Call.h"

using namespace tegula::python;

Signature::Signature(py::handle description)
    : kernelName(description.attr("kernel_name").cast<std::string>()),
      positionalLimit(description.attr("positional_limit").cast<size_t>()),
      defaults(description.attr("defaults")), names(description.attr("names")),
      identifyInPython(description.attr("identify")) {
  for (py::handle each : description.attr("parameters")) {
    Parameter parameter{};
    parameter.isConstexpr = each.attr("is_constexpr").cast<bool>();
    parameter.specializeValue = !each.attr("do_not_specialize").cast<bool>();
    parameter.specializeAlignment =
        parameter.specializeValue &&
        !each.attr("do_not_specialize_on_alignment").cast<bool>();
    if (py::object type = each.attr("dtype"); !type.is_none()) {
      parameter.fixedPointer = type.attr("is_ptr")().cast<bool>();
      if (parameter.fixedPointer)
        type = type.attr("element_ty");
      parameter.fixedType = parseSignature(type.attr("signature"));
    }
    parameters.push_back(parameter);
  }
  for (size_t slot = 0; slot < names.size(); ++slot) {
    py::handle name = getName(slot);
    if (slots.contains(name))
      parameters[slots[name].cast<size_t>()].optionSlot = slot;
    else
      slots[name] = slot;
  }
}

size_t Signature::findSlot(PyObject *name, size_t guess) const {
  if (guess < parameters.size() && getName(guess) == name)
    return guess;
  if (PyObject *slot = PyDict_GetItemWithError(slots.ptr(), name))
    return PyLong_AsSize_t(slot);
  if (!PyErr_Occurred())
    getHelper("refuse_keyword")(kernelName, py::handle(name), names);
  throw py::error_already_set();
}

int64_t Signature::identify(PyObject *constant, size_t slot) {
  for (const auto &[object, number] : recent)
    if (object.ptr() == constant)
      return number;
  py::tuple answer =
      identifyInPython(py::handle(constant), py::handle(getName(slot)));
  auto number = answer[0].cast<int64_t>();
  if (answer[1].cast<bool>()) {
    // Releasing the old object may run any code, so it comes last.
    std::pair entry(py::reinterpret_borrow<py::object>(constant), number);
    recent[nextRecent++ % recent.size()].swap(entry);
  }
  return number;
}

std::string Signature::describe(size_t slot) const {
  return kernelName + "(): argument '" +
         py::handle(getName(slot)).cast<std::string>() + "'";
}

int Signature::traverse(visitproc visit, void *arg) const {
  Py_VISIT(defaults.ptr());
  Py_VISIT(identifyInPython.ptr());
  for (const auto &entry : recent)
    Py_VISIT(entry.first.ptr());
  return 0;
}

Call::Call(Signature &signature, PyObject *const *arguments,
           size_t positionalCount, PyObject *keywords)
    : signature(signature), slots(signature.getSlotCount(), &memory),
      positionalCount(positionalCount) {
  if (positionalCount > signature.positionalLimit)
    throw py::type_error(signature.kernelName + "() takes " +
                         std::to_string(signature.positionalLimit) +
                         " positional arguments, but " +
                         std::to_string(positionalCount) + " were given");
  for (size_t slot = 0; slot < positionalCount; ++slot)
    slots[slot].value = arguments[slot];

  // Keywords mostly come in the order of the parameters.
  size_t next = positionalCount;
  Py_ssize_t keywordCount = keywords ? PyTuple_GET_SIZE(keywords) : 0;
  for (Py_ssize_t i = 0; i < keywordCount; ++i) {
    size_t slot = signature.findSlot(PyTuple_GET_ITEM(keywords, i), next);
    set(slot, arguments[positionalCount + i]);
    next = slot + 1;
  }
}

void Call::set(size_t slot, PyObject *value) {
  if (slot < positionalCount)
    throw py::type_error(signature.describe(slot) + " was given twice");
  slots[slot] = {value, std::nullopt};
  if (slot < signature.parameters.size())
    if (size_t option = signature.parameters[slot].optionSlot)
      slots[option].value = value;
}

void Call::applyDefaults() {
  for (size_t slot = positionalCount; slot < signature.parameters.size();
       ++slot) {
    PyObject *&value = slots[slot].value;
    if (!value)
      value = PyDict_GetItem(signature.defaults.ptr(), signature.getName(slot));
    if (!value)
      throw py::type_error(signature.describe(slot) + " is missing");
  }
}

const TensorView &Call::getTensor(size_t slot,
                                  const dlpack::Exchange *exchange) {
  std::optional<TensorView> &tensor = slots[slot].tensor;
  if (!tensor)
    tensor = readTensor(get(slot), exchange, signature.getName(slot));
  return *tensor;
}

void Call::forgetTensors() {
  for (Slot &slot : slots)
    slot.tensor.reset();
}

py::dict Call::toDict(size_t begin, size_t end) const {
  py::dict result;
  for (size_t slot = begin; slot < end; ++slot)
    if (PyObject *value = get(slot))
      checkPython(PyDict_SetItem(result.ptr(), signature.getName(slot), value));
  return result;
}

py::tuple Call::getPositional() const {
  py::tuple result(positionalCount);
  for (size_t slot = 0; slot < positionalCount; ++slot)
    result[slot] = py::handle(get(slot));
  return result;
}
