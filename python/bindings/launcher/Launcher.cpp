//===- Launcher.cpp - The Python face of a native launch ------------------===//
//
// `launcher[grid]` gives a Launch, and calling that runs the layers. Both are
// plain CPython types: pybind11's dispatch would cost as much as all the rest.
//
//===----------------------------------------------------------------------===//

#include "Layers.h"
#include "Specialization.h"

#include <structmember.h>

using namespace tegula::python;

namespace {

/// Neither type needs tp_clear: every cycle passes through the owner's dict.
struct Launcher {
  PyObject base;
  Layer *layer;
  /// The launcher that owns the layer below, or null.
  PyObject *inner;
  /// A tuple of lists: hooks and overrides. While one of them has an item,
  /// launches go through the owner's Python methods.
  PyObject *diversions;
};

struct Launch {
  PyObject base;
  vectorcallfunc vectorcall;
  Launcher *launcher;
  PyObject *grid;
};

} // namespace

static PyTypeObject *launcherType, *launchType;

template <typename To, typename From> static To *as(From *object) {
  return reinterpret_cast<To *>(object);
}

template <bool MayDivert>
static PyObject *callLaunch(PyObject *self, PyObject *const *arguments,
                            size_t count, PyObject *keywords) {
  const Launch &launch = *as<Launch>(self);
  Layer &layer = *launch.launcher->layer;
  try {
    PyObject *lists = launch.launcher->diversions;
    for (Py_ssize_t i = 0; MayDivert && i < PyTuple_GET_SIZE(lists); ++i) {
      if (PyList_GET_SIZE(PyTuple_GET_ITEM(lists, i)) == 0)
        continue;
      py::object slow = layer.owner.attr("_bind")(py::handle(launch.grid));
      return PyObject_Vectorcall(slow.ptr(), arguments, count, keywords);
    }
    Call call(layer.signature, arguments, PyVectorcall_NARGS(count), keywords);
    return layer.launch(call, launch.grid).release().ptr();
  } catch (const std::exception &) {
    py::detail::translate_exception(std::current_exception());
    return nullptr;
  }
}

template <bool MayDivert>
static PyObject *bindGrid(PyObject *self, PyObject *grid) {
  Launch *launch = PyObject_GC_New(Launch, launchType);
  if (!launch)
    return nullptr;
  launch->vectorcall = callLaunch<MayDivert>;
  launch->launcher = as<Launcher>(Py_NewRef(self));
  launch->grid = Py_NewRef(grid);
  PyObject_GC_Track(launch);
  return &launch->base;
}

static int traverseLaunch(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(as<Launch>(self)->launcher);
  Py_VISIT(as<Launch>(self)->grid);
  return 0;
}

static void destroyLaunch(PyObject *self) {
  PyObject_GC_UnTrack(self);
  Py_DECREF(as<Launch>(self)->launcher);
  Py_DECREF(as<Launch>(self)->grid);
  PyObject_GC_Del(self);
  Py_DECREF(launchType);
}

static int traverseLauncher(PyObject *self, visitproc visit, void *arg) {
  const Launcher &launcher = *as<Launcher>(self);
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(launcher.inner);
  Py_VISIT(launcher.diversions);
  Py_VISIT(launcher.layer->owner.ptr());
  return launcher.layer->traverse(visit, arg);
}

static void destroyLauncher(PyObject *self) {
  PyObject_GC_UnTrack(self);
  delete as<Launcher>(self)->layer;
  Py_XDECREF(as<Launcher>(self)->inner);
  Py_DECREF(as<Launcher>(self)->diversions);
  PyObject_GC_Del(self);
  Py_DECREF(launcherType);
}

static py::object createLauncher(std::unique_ptr<Layer> layer, py::handle inner,
                                 py::handle diversions) {
  py::object result =
      steal(as<PyObject>(PyObject_GC_New(Launcher, launcherType)));
  auto *launcher = as<Launcher>(result.ptr());
  launcher->layer = layer.release();
  launcher->inner = inner.inc_ref().ptr();
  launcher->diversions = diversions.inc_ref().ptr();
  PyObject_GC_Track(launcher);
  return result;
}

static const Launcher &toLauncher(py::handle object) {
  if (!Py_IS_TYPE(object.ptr(), launcherType))
    throw py::type_error("expected a Launcher");
  return *as<Launcher>(object.ptr());
}

/// Binds and specializes as a launch would.
static py::tuple specialize(py::handle launcher, const py::tuple &positional,
                            const py::dict &keywords) {
  Signature &signature = toLauncher(launcher).layer->signature;
  Call call(signature, PySequence_Fast_ITEMS(positional.ptr()),
            positional.size(), nullptr);
  for (auto [name, value] : keywords)
    call.set(signature.findSlot(name.ptr()), value.ptr());
  call.applyDefaults();
  return py::make_tuple(call.getParameters(), call.getOptions(),
                        Specialization(call).describeLeaves());
}

static PyTypeObject *addType(py::module_ &module, const char *name, int size,
                             unsigned flags, PyType_Slot *slots) {
  PyType_Spec spec{name, size, 0,
                   static_cast<unsigned>(flags | Py_TPFLAGS_DEFAULT |
                                         Py_TPFLAGS_HAVE_GC |
                                         Py_TPFLAGS_IMMUTABLETYPE |
                                         Py_TPFLAGS_DISALLOW_INSTANTIATION),
                   slots};
  auto *type = as<PyTypeObject>(steal(PyType_FromSpec(&spec)).release().ptr());
  checkPython(PyModule_AddType(module.ptr(), type));
  return type;
}

static void addTypes(py::module_ &module) {
  static PyMemberDef launchMembers[] = {{"__vectorcalloffset__", T_PYSSIZET,
                                         offsetof(Launch, vectorcall),
                                         READONLY},
                                        {}};
  PyType_Slot launchSlots[] = {{Py_tp_call, as<void>(PyVectorcall_Call)},
                               {Py_tp_members, launchMembers},
                               {Py_tp_traverse, as<void>(traverseLaunch)},
                               {Py_tp_dealloc, as<void>(destroyLaunch)},
                               {}};
  launchType = addType(module, "tegula._core.Launch", sizeof(Launch),
                       Py_TPFLAGS_HAVE_VECTORCALL, launchSlots);

  static PyMethodDef launcherMethods[] = {
      {"direct", bindGrid<false>, METH_O,
       "Like launcher[grid], but ignores hooks and overrides."},
      {}};
  PyType_Slot launcherSlots[] = {{Py_mp_subscript, as<void>(&bindGrid<true>)},
                                 {Py_tp_methods, launcherMethods},
                                 {Py_tp_traverse, as<void>(traverseLauncher)},
                                 {Py_tp_dealloc, as<void>(destroyLauncher)},
                                 {}};
  launcherType = addType(module, "tegula._core.Launcher", sizeof(Launcher), 0,
                         launcherSlots);
}

void tegula::python::bindLauncher(py::module_ &module) {
  addTypes(module);
  module.def("jit_launcher", [](py::object owner, py::handle signature,
                                const py::list &hooks,
                                const py::list &overrides) {
    return createLauncher(createJitLayer(std::move(owner), signature), {},
                          py::make_tuple(hooks, overrides));
  });
  module.def("heuristics_launcher", [](py::object owner, py::handle inner,
                                       py::dict values) {
    const Launcher &below = toLauncher(inner);
    return createLauncher(createHeuristicsLayer(std::move(owner), *below.layer,
                                                std::move(values)),
                          inner, below.diversions);
  });
  module.def("tuner_launcher",
             [](py::object owner, py::handle inner, const py::list &keys) {
               const Launcher &below = toLauncher(inner);
               return createLauncher(
                   createTunerLayer(std::move(owner), *below.layer, keys),
                   inner, below.diversions);
             });
  module.def("specialize", specialize);
}
