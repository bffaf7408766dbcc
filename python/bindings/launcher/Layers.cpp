//===- Layers.cpp - The steps of a native launch --------------------------===//

#include "Layers.h"
#include "Specialization.h"

using namespace tegula::python;

using Grid = std::array<uint32_t, 3>;

/// Accepts the usual grid: a tuple of ints within CUDA's limits.
static bool readPlainGrid(PyObject *value, Grid &grid) {
  static constexpr std::array<long, 3> kLimits{(1L << 31) - 1, 65535, 65535};
  if (!PyTuple_Check(value))
    return false;
  size_t rank = PyTuple_GET_SIZE(value);
  if (rank < 1 || rank > grid.size())
    return false;
  for (size_t axis = 0; axis < rank; ++axis) {
    PyObject *item = PyTuple_GET_ITEM(value, axis);
    int overflow = 0;
    long extent = PyLong_CheckExact(item)
                      ? PyLong_AsLongAndOverflow(item, &overflow)
                      : -1;
    if (extent < 0 || extent > kLimits[axis])
      return false;
    grid[axis] = extent;
  }
  return true;
}

static Grid evaluateGrid(const Call &call, PyObject *given) {
  auto value = py::reinterpret_borrow<py::object>(given);
  if (!PyTuple_Check(given) && PyCallable_Check(given))
    value = steal(PyObject_CallOneArg(given, call.getParameters().ptr()));
  Grid grid{1, 1, 1};
  if (PyList_Check(value.ptr()))
    value = steal(PyList_AsTuple(value.ptr()));
  while (!readPlainGrid(value.ptr(), grid))
    value = getHelper("read_grid")(call.signature.kernelName, value);
  return grid;
}

namespace {

class JitLayer final : public Layer {
public:
  JitLayer(py::object owner, std::unique_ptr<Signature> signature)
      : Layer(std::move(owner), *signature),
        ownedSignature(std::move(signature)) {}

  py::object launch(Call &call, PyObject *givenGrid) override {
    call.applyDefaults();
    Grid grid = evaluateGrid(call, givenGrid);
    Specialization specialization(call);
    Placement placement = specialization.place();

    py::object entry = resolve(call, specialization, placement.device);
    auto kernel = py::reinterpret_borrow<py::object>(
        PyTuple_GET_ITEM(entry.ptr(), EntryKernel));
    if (!grid[0] || !grid[1] || !grid[2])
      return kernel;
    if (placement.device == kHost) {
      kernel.attr("_simulate")(py::make_tuple(grid[0], grid[1], grid[2]),
                               specialization.describeLeaves());
      return kernel;
    }

    std::pmr::vector<void *> arguments(specialization.leaves.size(),
                                       call.getMemory());
    for (size_t i = 0; i < arguments.size(); ++i)
      arguments[i] = &specialization.leaves[i].bits;
    std::vector<int64_t> bounds;
    if (PyTuple_GET_ITEM(entry.ptr(), EntryChecksBounds) == Py_True) {
      for (py::handle bound :
           kernel.attr("_bounds")(specialization.describeLeaves()))
        bounds.push_back(bound.cast<int64_t>());
      for (int64_t &bound : bounds)
        arguments.push_back(&bound);
    }
    const auto *function = static_cast<const tegula_function *>(
        PyLong_AsVoidPtr(PyTuple_GET_ITEM(entry.ptr(), EntryFunction)));
    // The driver blocks while the stream's queue is full.
    PyThreadState *thread = PyEval_SaveThread();
    tegula_status status = tegula_launch(function, grid.data(),
                                         placement.stream, arguments.data());
    PyEval_RestoreThread(thread);
    check(status);
    return kernel;
  }

  int traverse(visitproc visit, void *arg) const override {
    if (int result = cache.traverse(visit, arg))
      return result;
    return signature.traverse(visit, arg);
  }

private:
  enum EntryField : uint8_t { EntryKernel, EntryFunction, EntryChecksBounds };

  py::object resolve(const Call &call, Specialization &specialization,
                     int32_t device) {
    specialization.key.add(device);
    py::object key = specialization.key.toBytes();
    if (py::object entry = cache.find(key))
      return entry;
    py::tuple answer =
        owner.attr("_resolve")(call.getParameters(), call.getOptions(),
                               specialization.describeLeaves(), device);
    py::tuple entry =
        py::make_tuple(answer[0], answer[1], answer[0].attr("_checks_bounds"));
    cache.insert(key, entry, answer[2]);
    return std::move(entry);
  }

  std::unique_ptr<Signature> ownedSignature;
  Cache cache;
};

class HeuristicsLayer final : public Layer {
public:
  HeuristicsLayer(py::object owner, Layer &inner, py::dict values)
      : Layer(std::move(owner), inner.signature), inner(inner),
        values(std::move(values)) {}

  py::object launch(Call &call, PyObject *grid) override {
    py::dict arguments = call.getAll();
    size_t slot = 0;
    for (auto [borrowedName, borrowedFunction] : values) {
      auto name = py::reinterpret_borrow<py::object>(borrowedName);
      auto function = py::reinterpret_borrow<py::object>(borrowedFunction);
      py::object value =
          steal(PyObject_CallOneArg(function.ptr(), arguments.ptr()));
      checkPython(PyDict_SetItem(arguments.ptr(), name.ptr(), value.ptr()));
      slot = signature.findSlot(name.ptr(), slot + 1);
      call.set(slot, value.ptr());
      call.keepAlive(std::move(value));
    }
    return inner.launch(call, grid);
  }

  int traverse(visitproc visit, void *arg) const override {
    Py_VISIT(values.ptr());
    return 0;
  }

private:
  Layer &inner;
  py::dict values;
};

class TunerLayer final : public Layer {
public:
  TunerLayer(py::object owner, Layer &inner, const py::list &keys)
      : Layer(std::move(owner), inner.signature), inner(inner),
        isKey(signature.getSlotCount()) {
    for (size_t slot = 0; slot < signature.parameters.size(); ++slot)
      isKey[slot] = keys.contains(py::handle(signature.getName(slot)));
  }

  py::object launch(Call &call, PyObject *grid) override {
    py::object entry = select(call, grid);
    auto field = [&](Py_ssize_t index) {
      return PyTuple_GET_ITEM(entry.ptr(), index);
    };
    for (Py_ssize_t i = EntryValues; i < PyTuple_GET_SIZE(entry.ptr()); i += 2)
      call.set(PyLong_AsSize_t(field(i)), field(i + 1));

    static PyObject *const kBestConfig = intern("best_config");
    checkPython(PyObject_SetAttr(owner.ptr(), kBestConfig, field(EntryConfig)));
    if (field(EntryPreHook) != Py_None) {
      steal(PyObject_CallOneArg(field(EntryPreHook), call.getAll().ptr()));
      call.forgetTensors();
    }
    return inner.launch(call, grid);
  }

  int traverse(visitproc visit, void *arg) const override {
    return cache.traverse(visit, arg);
  }

private:
  /// The values alternate with their slots.
  enum EntryField : uint8_t { EntryConfig, EntryPreHook, EntryValues };

  /// Tells apart at least the launches that `Autotuner._key` does.
  py::object getKey(Call &call) const {
    Key key(call);
    for (size_t slot = 0; slot < isKey.size(); ++slot) {
      PyObject *value = call.get(slot);
      if (!value) {
        key.add(Key::Absent);
        continue;
      }
      TypeClass type{TypeClass::Number, nullptr};
      if (!PyLong_CheckExact(value))
        type = classify(value);
      if (type.kind == TypeClass::Tensor) {
        const TensorView &view = call.getTensor(slot, type.exchange);
        key.add(Key::Value, view.element, view.device == kHost);
      } else if (type.kind == TypeClass::Descriptor) {
        py::object base = py::handle(value).attr("base");
        TensorView view = readTensor(base.ptr(), classify(base.ptr()).exchange,
                                     signature.getName(slot));
        key.add(Key::Descriptor, view.element, view.device == kHost);
      } else if (isKey[slot]) {
        key.addConstant(value, slot);
      } else {
        key.add(Key::Present);
      }
    }
    return key.toBytes();
  }

  py::object select(Call &call, PyObject *grid) {
    py::object key = getKey(call);
    if (py::object entry = cache.find(key))
      return entry;
    py::tuple answer = owner.attr("_select")(
        py::handle(grid), call.getPositional(), call.getKeywords());
    py::object config = answer[0], guards = answer[1];
    py::list fields;
    fields.append(config);
    fields.append(config.attr("pre_hook"));
    for (auto [name, value] : py::dict(config.attr("all_kwargs")())) {
      fields.append(signature.findSlot(name.ptr()));
      fields.append(value);
    }
    py::tuple entry(fields);
    if (!guards.is_none())
      cache.insert(key, entry, guards);
    return std::move(entry);
  }

  Layer &inner;
  std::vector<bool> isKey;
  Cache cache;
};

} // namespace

std::unique_ptr<Layer> tegula::python::createJitLayer(py::object owner,
                                                      py::handle signature) {
  return std::make_unique<JitLayer>(std::move(owner),
                                    std::make_unique<Signature>(signature));
}

std::unique_ptr<Layer> tegula::python::createHeuristicsLayer(py::object owner,
                                                             Layer &inner,
                                                             py::dict values) {
  return std::make_unique<HeuristicsLayer>(std::move(owner), inner,
                                           std::move(values));
}

std::unique_ptr<Layer> tegula::python::createTunerLayer(py::object owner,
                                                        Layer &inner,
                                                        const py::list &keys) {
  return std::make_unique<TunerLayer>(std::move(owner), inner, keys);
}
