//===- Launcher.cpp - The Python face of a native launch ------------------===//

#include "Launcher.h"

#include <structmember.h>

using namespace tegula::python;

namespace {

/// Neither type needs tp_clear: every cycle passes through a kernel's dict.
struct Launcher {
  PyObject base;
  Layer *layer;
  /// The launcher that owns the layer below, or null.
  PyObject *inner;
  PyObject *divert, *diversions;
};

struct Launch {
  PyObject base;
  vectorcallfunc vectorcall;
  Launcher *launcher;
  PyObject *grid;
  bool hasStream;
  void *stream;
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
      py::object slow =
          callPython(launch.launcher->divert, py::handle(launch.grid));
      return enterPython(PyObject_Vectorcall, slow.ptr(), arguments, count,
                         keywords);
    }
    Call call(layer.signature, arguments, PyVectorcall_NARGS(count), keywords);
    if (launch.hasStream)
      call.stream = launch.stream;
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
  launch->hasStream = false;
  PyObject_GC_Track(launch);
  return &launch->base;
}

static PyObject *bindStream(PyObject *self, PyObject *arguments) {
  PyObject *grid = nullptr, *stream = nullptr;
  if (!PyArg_UnpackTuple(arguments, "on_stream", 2, 2, &grid, &stream))
    return nullptr;
  void *handle = PyLong_AsVoidPtr(stream);
  PyObject *launch = PyErr_Occurred() ? nullptr : bindGrid<false>(self, grid);
  if (launch) {
    as<Launch>(launch)->hasStream = true;
    as<Launch>(launch)->stream = handle;
  }
  return launch;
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
  Py_VISIT(launcher.divert);
  return launcher.layer->traverse(visit, arg);
}

static void destroyLauncher(PyObject *self) {
  PyObject_GC_UnTrack(self);
  delete as<Launcher>(self)->layer;
  Py_XDECREF(as<Launcher>(self)->inner);
  Py_DECREF(as<Launcher>(self)->divert);
  Py_DECREF(as<Launcher>(self)->diversions);
  PyObject_GC_Del(self);
  Py_DECREF(launcherType);
}

static py::object allocateLauncher(std::unique_ptr<Layer> layer,
                                   py::handle inner, py::handle divert,
                                   py::handle diversions) {
  py::object result =
      steal(as<PyObject>(PyObject_GC_New(Launcher, launcherType)));
  auto *launcher = as<Launcher>(result.ptr());
  launcher->layer = layer.release();
  launcher->inner = inner.inc_ref().ptr();
  launcher->divert = divert.inc_ref().ptr();
  launcher->diversions = diversions.inc_ref().ptr();
  PyObject_GC_Track(launcher);
  return result;
}

static const Launcher &toLauncher(py::handle object) {
  if (!Py_IS_TYPE(object.ptr(), launcherType))
    throw py::type_error("expected a Launcher");
  return *as<Launcher>(object.ptr());
}

py::object tegula::python::createLauncher(std::unique_ptr<Layer> layer,
                                          py::handle divert,
                                          const py::tuple &diversions) {
  return allocateLauncher(std::move(layer), {}, divert, diversions);
}

py::object tegula::python::wrapLauncher(py::handle inner,
                                        std::unique_ptr<Layer> layer,
                                        py::handle divert) {
  return allocateLauncher(std::move(layer), inner, divert,
                          toLauncher(inner).diversions);
}

Layer &tegula::python::getLayer(py::handle launcher) {
  return *toLauncher(launcher).layer;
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

void tegula::python::addLauncherTypes(py::module_ &module) {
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
      {"on_stream", bindStream, METH_VARARGS,
       "Like direct(grid), on a given stream."},
      {}};
  PyType_Slot launcherSlots[] = {{Py_mp_subscript, as<void>(&bindGrid<true>)},
                                 {Py_tp_methods, launcherMethods},
                                 {Py_tp_traverse, as<void>(traverseLauncher)},
                                 {Py_tp_dealloc, as<void>(destroyLauncher)},
                                 {}};
  launcherType = addType(module, "tegula._core.Launcher", sizeof(Launcher), 0,
                         launcherSlots);
}
