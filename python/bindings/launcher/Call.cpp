//===- Call.cpp - Binding a launch's arguments ----------------------------===//

#include "Call.h"
#include "Services.h"

using namespace tegula::python;

Signature::Signature(std::string kernelName, std::vector<Parameter> parameters,
                     py::tuple names, size_t positionalLimit, py::dict defaults,
                     py::object identify)
    : kernelName(std::move(kernelName)), parameters(std::move(parameters)),
      positionalLimit(positionalLimit), defaults(std::move(defaults)),
      names(std::move(names)), identifyInPython(std::move(identify)) {
  for (size_t slot = 0; slot < getSlotCount(); ++slot) {
    py::handle name = getName(slot);
    if (slots.contains(name))
      this->parameters[slots[name].cast<size_t>()].optionSlot = slot;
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
    callPython(services.refuseKeyword, kernelName, py::handle(name), names);
  throw py::error_already_set();
}

int64_t Signature::identify(PyObject *constant, size_t slot) {
  for (const auto &[object, number] : recent)
    if (object.ptr() == constant)
      return number;
  py::tuple answer = callPython(identifyInPython, py::handle(constant),
                                py::handle(getName(slot)));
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
  slots[slot].value = value;
  slots[slot].tensor.reset();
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

TensorView Call::getTensor(size_t slot, PyObject *value, TypeClass type) {
  bool isDirect = value == get(slot);
  std::optional<TensorView> &known = slots[slot].tensor;
  if (isDirect && known)
    return *known;
  TensorView view = readTensor(value, type, signature.getName(slot));
  if (view.details)
    keepAlive(steal(view.details));
  if (isDirect)
    known = view;
  return view;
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
