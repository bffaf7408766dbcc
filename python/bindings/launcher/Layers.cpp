//===- Layers.cpp - The steps of a native launch --------------------------===//

#include "Layers.h"
#include "Grid.h"
#include "Services.h"
#include "Specialization.h"

using namespace tegula::python;

namespace {

class JitLayer final : public Layer {
public:
  JitLayer(std::unique_ptr<Signature> signature, py::object resolve)
      : Layer(*signature), ownedSignature(std::move(signature)),
        resolveInPython(std::move(resolve)) {}

  py::object launch(Call &call, PyObject *givenGrid) override {
    call.applyDefaults();
    Grid grid = evaluateGrid(call, givenGrid);
    Specialization specialization(call);
    Placement placement = specialization.place();
    auto code = resolve(specialization, placement.device);
    if (!grid[0] || !grid[1] || !grid[2])
      return code->kernel;

    py::object finish = py::none();
    if (specialization.hasForeignTensor())
      finish = callPython(services.joinStreams, specialization.describeLeaves(),
                          placement.device,
                          reinterpret_cast<uintptr_t>(placement.stream));
    if (placement.device == kHost)
      callPython(code->simulate, py::make_tuple(grid[0], grid[1], grid[2]),
                 specialization.describeLeaves());
    else
      enqueue(*code, grid, placement.stream, specialization.leaves);
    if (!finish.is_none())
      callPython(finish);
    return code->kernel;
  }

  int traverse(visitproc visit, void *arg) const override {
    Py_VISIT(resolveInPython.ptr());
    if (int result = cache.traverse(visit, arg))
      return result;
    return signature.traverse(visit, arg);
  }

private:
  /// `_core.Code`, less its guards.
  struct Code {
    py::object kernel, simulate;
    const tegula_function *function;
    /// Whether the bounds of each pointer follow the kernel's own parameters.
    bool checksBounds;

    int traverse(visitproc visit, void *arg) const {
      Py_VISIT(kernel.ptr());
      Py_VISIT(simulate.ptr());
      return 0;
    }
  };

  std::shared_ptr<const Code> resolve(Specialization &specialization,
                                      int32_t device) {
    specialization.key.add(device);
    if (auto code = cache.find(specialization.key))
      return code;
    auto [kernel, simulate, address, checksBounds, guards] =
        callPython(resolveInPython, specialization.describe(), device)
            .cast<std::tuple<py::object, py::object, py::int_, bool,
                             py::object>>();
    const auto *function =
        static_cast<const tegula_function *>(PyLong_AsVoidPtr(address.ptr()));
    return cache.insert(specialization.key,
                        {kernel, simulate, function, checksBounds}, guards);
  }

  static void enqueue(const Code &code, const Grid &grid, void *stream,
                      std::pmr::vector<Leaf> &leaves) {
    std::pmr::vector<void *> arguments(leaves.size(), leaves.get_allocator());
    for (size_t i = 0; i < leaves.size(); ++i)
      arguments[i] = &leaves[i].bits;
    if (code.checksBounds)
      for (Leaf &leaf : leaves)
        if (leaf.flags & Leaf::Pointer)
          arguments.insert(arguments.end(),
                           {&leaf.bounds.begin, &leaf.bounds.end});
    // The driver blocks while the stream's queue is full.
    PyThreadState *thread = PyEval_SaveThread();
    tegula_status status =
        tegula_launch(code.function, grid.data(), stream, arguments.data());
    enterPython(PyEval_RestoreThread, thread);
    check(status);
  }

  std::unique_ptr<Signature> ownedSignature;
  py::object resolveInPython;
  Cache<Code> cache;
};

class HeuristicsLayer final : public Layer {
public:
  HeuristicsLayer(Layer &inner, py::dict values)
      : Layer(inner.signature), inner(inner), values(std::move(values)) {}

  py::object launch(Call &call, PyObject *grid) override {
    py::dict arguments = call.getAll();
    size_t slot = 0;
    for (auto [borrowedName, borrowedFunction] : values) {
      auto name = py::reinterpret_borrow<py::object>(borrowedName);
      auto function = py::reinterpret_borrow<py::object>(borrowedFunction);
      py::object value = callPython(function, arguments);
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
  TunerLayer(Layer &inner, py::object tuner, const py::list &keys,
             py::object select)
      : Layer(inner.signature), inner(inner), tuner(std::move(tuner)),
        selectInPython(std::move(select)), isKey(signature.getSlotCount()) {
    for (size_t slot = 0; slot < signature.parameters.size(); ++slot)
      isKey[slot] = keys.contains(py::handle(signature.getName(slot)));
  }

  py::object launch(Call &call, PyObject *grid) override {
    auto choice = select(call, grid);
    for (const auto &[slot, value] : choice->values)
      call.set(slot, value.ptr());
    static PyObject *const kBestConfig = intern("best_config");
    checkPython(
        PyObject_SetAttr(tuner.ptr(), kBestConfig, choice->config.ptr()));
    if (!choice->preHook.is_none()) {
      callPython(choice->preHook, call.getAll());
      call.forgetTensors();
    }
    return inner.launch(call, grid);
  }

  int traverse(visitproc visit, void *arg) const override {
    Py_VISIT(tuner.ptr());
    Py_VISIT(selectInPython.ptr());
    return cache.traverse(visit, arg);
  }

private:
  /// `_core.Choice`, less its guards.
  struct Choice {
    py::object config, preHook;
    /// By slot.
    std::vector<std::pair<size_t, py::object>> values;

    int traverse(visitproc visit, void *arg) const {
      Py_VISIT(config.ptr());
      Py_VISIT(preHook.ptr());
      for (const auto &entry : values)
        Py_VISIT(entry.second.ptr());
      return 0;
    }
  };

  /// Adds the element type and the kind of device of each tensor in `value`.
  static void addTensors(Key &key, Call &call, size_t slot, PyObject *value,
                         TypeClass type) {
    if (type.kind == Kind::Tensor) {
      TensorView view = call.getTensor(slot, value, type);
      key.add(Key::Value, view.element, view.device == kHost && !view.isPinned);
    } else if (type.kind == Kind::Descriptor) {
      static PyObject *const kBase = intern("base");
      py::object base = steal(PyObject_GetAttr(value, kBase));
      addTensors(key, call, slot, base.ptr(), classify(base.ptr()));
    } else if (type.kind == Kind::Tuple) {
      RecursionGuard guard;
      for (py::handle item : py::reinterpret_borrow<py::tuple>(value))
        addTensors(key, call, slot, item.ptr(), classify(item.ptr()));
    }
  }

  /// The tuner's own key decides. This one only remembers its answers, so it
  /// must tell apart all that they can depend on.
  Key getKey(Call &call) const {
    Key key(call);
    for (size_t slot = 0; slot < isKey.size(); ++slot) {
      PyObject *value = call.get(slot);
      key.add(value ? Key::Present : Key::Absent);
      if (!value)
        continue;
      TypeClass type =
          PyLong_CheckExact(value) ? TypeClass{Kind::Number} : classify(value);
      addTensors(key, call, slot, value, type);
      if (isKey[slot] && type.kind != Kind::Tensor &&
          type.kind != Kind::Descriptor)
        key.addConstant(value, slot);
    }
    return key;
  }

  std::shared_ptr<const Choice> select(Call &call, PyObject *grid) {
    Key key = getKey(call);
    if (auto choice = cache.find(key))
      return choice;
    auto [config, values, preHook, guards] =
        callPython(selectInPython, py::handle(grid), call.getPositional(),
                   call.getKeywords())
            .cast<std::tuple<py::object, py::dict, py::object, py::object>>();
    Choice choice{config, preHook, {}};
    for (auto [name, value] : values)
      choice.values.emplace_back(signature.findSlot(name.ptr()),
                                 py::reinterpret_borrow<py::object>(value));
    return cache.insert(key, std::move(choice), guards);
  }

  Layer &inner;
  py::object tuner, selectInPython;
  std::vector<bool> isKey;
  Cache<Choice> cache;
};

} // namespace

std::unique_ptr<Layer>
tegula::python::createJitLayer(std::unique_ptr<Signature> signature,
                               py::object resolve) {
  return std::make_unique<JitLayer>(std::move(signature), std::move(resolve));
}

std::unique_ptr<Layer> tegula::python::createHeuristicsLayer(Layer &inner,
                                                             py::dict values) {
  return std::make_unique<HeuristicsLayer>(inner, std::move(values));
}

std::unique_ptr<Layer> tegula::python::createTunerLayer(Layer &inner,
                                                        py::object tuner,
                                                        const py::list &keys,
                                                        py::object select) {
  return std::make_unique<TunerLayer>(inner, std::move(tuner), keys,
                                      std::move(select));
}
