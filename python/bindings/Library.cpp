//===- Library.cpp - Bindings of tegula.h ---------------------------------===//
//
// One Python function for each C function. Whatever may take long gives up the
// GIL. Addresses, streams and loaded functions travel as integers.
//
//===----------------------------------------------------------------------===//

#include "Module.h"

#include <pybind11/stl.h>

#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

using namespace tegula::python;
using namespace pybind11::literals;

namespace {

struct Kernel {
  explicit Kernel(tegula_kernel *kernel)
      : handle(kernel, tegula_kernel_destroy) {}

  std::unique_ptr<tegula_kernel, void (*)(tegula_kernel *)> handle;
};

using OptionalText = std::optional<std::string>;

} // namespace

template <typename Function, typename... Arguments>
static void callWithoutGil(Function function, Arguments... arguments) {
  tegula_status status;
  {
    WithoutGil released;
    status = function(arguments...);
  }
  check(status);
}

static void *toPointer(uintptr_t address) {
  return reinterpret_cast<void *>(address); // NOLINT(performance-no-int-to-ptr)
}

/// Decodes text that may quote a path, which need not be UTF-8.
static py::object decode(const char *text) {
  if (!text)
    return py::none();
  return steal(PyUnicode_DecodeUTF8(
      text, static_cast<Py_ssize_t>(std::strlen(text)), "surrogateescape"));
}

static py::list convert(const tegula_diagnostic *diagnostics, size_t count) {
  static constexpr std::array kSeverities{"error", "warning", "remark"};
  py::list result;
  for (const auto *it = diagnostics; it != diagnostics + count; ++it) {
    py::list stack;
    for (const auto *at = it->stack; at != it->stack + it->stack_size; ++at)
      stack.append(py::make_tuple(decode(at->file), at->line, at->column));
    py::dict fields;
    for (const auto *at = it->fields; at != it->fields + it->field_count; ++at)
      fields[at->name] = at->value;
    result.append(py::make_tuple(kSeverities[it->severity], decode(it->message),
                                 stack, it->id, fields));
  }
  return result;
}

/// Makes an exception from the parts of a failure. It is never released.
static py::handle makeException;

void tegula::python::throwLastError() {
  const tegula_error &error = *tegula_last_error();
  if (error.status == TEGULA_ERROR_INTERRUPTED && PyErr_Occurred())
    throw py::error_already_set();

  py::object details = py::none();
  if (const tegula_resource *resource = error.resource)
    details =
        py::make_tuple(resource->required, resource->limit, resource->name);
  if (const tegula_fault *fault = error.fault) {
    const uint32_t *id = fault->program_id;
    details = py::make_tuple(fault->kind, py::make_tuple(id[0], id[1], id[2]),
                             fault->parameter, fault->offset);
  }
  py::tuple parts = py::make_tuple(
      static_cast<int>(error.status), decode(error.message),
      convert(error.diagnostics, error.diagnostic_count), details);
  py::object exception = makeException(*parts);
  py::set_error(py::type::handle_of(exception), exception);
  throw py::error_already_set();
}

static Kernel compile(std::string_view text, const OptionalText &architecture,
                      const OptionalText &ptxas, const OptionalText &libdevice,
                      const OptionalText &dumpDir, bool simulate, int lastStage,
                      bool keepStages) {
  auto orNull = [](const OptionalText &value) {
    return value ? value->c_str() : nullptr;
  };
  tegula_compile_options options{};
  options.last_stage = static_cast<tegula_stage>(lastStage);
  options.keep_stages = keepStages ? TEGULA_ALL_STAGES : 0;
  options.architecture = orNull(architecture);
  options.ptxas = orNull(ptxas);
  options.libdevice = orNull(libdevice);
  options.dump_dir = orNull(dumpDir);
  options.simulate = simulate;
  tegula_kernel *kernel = nullptr;
  callWithoutGil(tegula_compile_interruptibly, text.data(), text.size(),
                 &options, shouldStop, nullptr, &kernel);
  return Kernel(kernel);
}

static Kernel deserialize(std::string_view bytes) {
  tegula_kernel *kernel = nullptr;
  callWithoutGil(tegula_kernel_deserialize, bytes.data(), bytes.size(),
                 &kernel);
  return Kernel(kernel);
}

static py::bytes serialize(const Kernel &kernel) {
  size_t size = 0;
  const char *bytes = tegula_kernel_serialize(kernel.handle.get(), &size);
  return {bytes, size};
}

static std::string getLaunchJson(const Kernel &kernel) {
  return tegula_kernel_get_launch_json(kernel.handle.get());
}

static py::object getStage(const Kernel &kernel, int stage) {
  size_t size = 0;
  const char *bytes = tegula_kernel_get_stage(
      kernel.handle.get(), static_cast<tegula_stage>(stage), &size);
  if (!bytes)
    return py::none();
  return py::bytes(bytes, size);
}

static py::dict getInfo(const Kernel &kernel) {
  const tegula_kernel_info &info = *tegula_kernel_get_info(kernel.handle.get());
  py::list written;
  for (size_t i = 0; i < info.parameter_count; ++i)
    written.append(info.parameters[i].written);
  return py::dict(
      "identifier"_a = info.name, "written"_a = written,
      "threads"_a = info.threads, "shared_bytes"_a = info.shared_bytes,
      "registers"_a = info.registers, "stack_bytes"_a = info.stack_bytes,
      "spill_store_bytes"_a = info.spill_store_bytes,
      "writes_untraced"_a = info.writes_untraced,
      "wgmma_serialized"_a = info.wgmma_serialized,
      "ptxas_log"_a = decode(info.ptxas_log),
      "diagnostics"_a = convert(info.diagnostics, info.diagnostic_count));
}

/// Issues a RuntimeWarning at the kernel's line. If a filter makes it an
/// exception, that stays set.
static void warnAtLine(void *, const tegula_diagnostic *warning) {
  py::gil_scoped_acquire acquire;
  static PyObject *alreadyShown = PyDict_New();
  tegula_location where = warning->stack_size
                              ? warning->stack[warning->stack_size - 1]
                              : tegula_location{"<kernel>", 1, 0};
  if (!PyErr_Occurred())
    PyErr_WarnExplicit(PyExc_RuntimeWarning, warning->message, where.file,
                       static_cast<int>(where.line), nullptr, alreadyShown);
}

/// Calls the Python function `context`. If that raises, the exception stays
/// set.
static bool passProbe(void *context, const tegula_probe *probe) {
  PyGILState_STATE state = enterPython(PyGILState_Ensure);
  try {
    py::list values;
    for (size_t i = 0; i < probe->value_count; ++i)
      values.append(py::bytes(static_cast<const char *>(probe->values[i].begin),
                              probe->values[i].size));
    const uint32_t *id = probe->program_id;
    callPython(static_cast<PyObject *>(context), probe->id,
               py::make_tuple(id[0], id[1], id[2]), values);
  } catch (const std::exception &) {
    py::detail::translate_exception(std::current_exception());
  }
  bool goesOn = !PyErr_Occurred();
  PyGILState_Release(state);
  return goesOn;
}

static void simulate(const Kernel &kernel, std::array<uint32_t, 3> grid,
                     std::vector<uint64_t> values,
                     const std::vector<std::pair<uintptr_t, size_t>> &bounds,
                     const py::object &probe) {
  size_t count = tegula_kernel_get_info(kernel.handle.get())->parameter_count;
  if (values.size() != count || bounds.size() != count)
    throw py::value_error("expected a value and a storage for each parameter");
  std::vector<void *> arguments(count);
  std::vector<tegula_storage> storages(count);
  for (size_t i = 0; i < count; ++i) {
    arguments[i] = &values[i];
    storages[i] = {toPointer(bounds[i].first), bounds[i].second};
  }
  tegula_simulate_options options{};
  options.storages = storages.data();
  options.should_stop = shouldStop;
  options.warn = warnAtLine;
  options.context = probe.ptr();
  options.probe = probe.is_none() ? nullptr : passProbe;
  tegula_status status;
  {
    WithoutGil released;
    status = tegula_simulate(kernel.handle.get(), grid.data(), arguments.data(),
                             &options);
  }
  if (PyErr_Occurred())
    throw py::error_already_set();
  check(status);
}

static py::dict load(const Kernel &kernel, int device) {
  tegula_function *function = nullptr;
  callWithoutGil(tegula_function_load, kernel.handle.get(), device, &function);
  const tegula_function_info &info = *tegula_function_get_info(function);
  return py::dict(
      "address"_a = reinterpret_cast<uintptr_t>(function),
      "handle"_a = reinterpret_cast<uintptr_t>(info.handle),
      "registers"_a = info.registers, "local_bytes"_a = info.local_bytes,
      "programs_per_multiprocessor"_a = info.programs_per_multiprocessor);
}

static py::dict getDeviceInfo(int device) {
  tegula_device_info info{};
  callWithoutGil(tegula_device_get_info, device, &info);
  return py::dict(
      "name"_a = decode(info.name), "major"_a = info.major,
      "minor"_a = info.minor, "architecture"_a = decode(info.architecture),
      "multiprocessors"_a = info.multiprocessors,
      "registers_per_multiprocessor"_a = info.registers_per_multiprocessor,
      "max_shared_bytes"_a = info.max_shared_bytes,
      "l2_bytes"_a = info.l2_bytes, "clock_khz"_a = info.clock_khz,
      "memory_clock_khz"_a = info.memory_clock_khz,
      "memory_bus_bits"_a = info.memory_bus_bits);
}

static py::list getArchitectures() {
  py::list rows;
  for (size_t i = 0; i < tegula_architecture_count(); ++i) {
    tegula_architecture_info info{};
    check(tegula_architecture_get_info(i, &info));
    rows.append(py::dict(
        "name"_a = info.name, "major"_a = info.major, "minor"_a = info.minor,
        "target"_a = info.target, "has_tma"_a = info.has_tma,
        "has_wgmma"_a = info.has_wgmma, "max_threads"_a = info.max_threads,
        "max_shared_bytes"_a = info.max_shared_bytes,
        "max_threads_per_multiprocessor"_a =
            info.max_threads_per_multiprocessor,
        "max_programs_per_multiprocessor"_a =
            info.max_programs_per_multiprocessor,
        "registers_per_multiprocessor"_a = info.registers_per_multiprocessor,
        "shared_bytes_per_multiprocessor"_a =
            info.shared_bytes_per_multiprocessor,
        "card"_a = info.card, "multiprocessors"_a = info.multiprocessors,
        "clock_khz"_a = info.clock_khz,
        "memory_clock_khz"_a = info.memory_clock_khz,
        "memory_bus_bits"_a = info.memory_bus_bits));
  }
  return rows;
}

static py::object findTool(int tool, const std::vector<std::string> &folders) {
  std::vector<const char *> paths;
  paths.reserve(folders.size());
  for (const std::string &folder : folders)
    paths.push_back(folder.c_str());
  return decode(tegula_find_tool(static_cast<tegula_tool>(tool), paths.data(),
                                 paths.size()));
}

/// Calls a function whose last parameter receives its result.
template <typename Result, typename Function, typename... Arguments>
static Result query(Function function, Arguments... arguments) {
  Result result{};
  callWithoutGil(function, arguments..., &result);
  return result;
}

static void bindDevices(py::module_ &module) {
  module.def("allocate", [](int device, size_t size) {
    return reinterpret_cast<uintptr_t>(
        query<void *>(tegula_memory_allocate, device, size));
  });
  module.def("free", [](int device, uintptr_t address) {
    callWithoutGil(tegula_memory_free, device, toPointer(address));
  });
  module.def("fill", [](int device, uintptr_t stream, uintptr_t destination,
                        uint8_t value, size_t size) {
    callWithoutGil(tegula_memory_fill, device, toPointer(stream),
                   toPointer(destination), value, size);
  });
  module.def("driver_version",
             [] { return query<int32_t>(tegula_driver_version); });
  module.def("device_count",
             [] { return query<int32_t>(tegula_device_count); });
  module.def("current_device",
             [] { return query<int32_t>(tegula_current_device); });
  module.def("device_info", getDeviceInfo);
  module.def("pointer_device", [](uintptr_t address) {
    return query<int32_t>(tegula_pointer_device, toPointer(address));
  });
  module.def("is_pinned", [](uintptr_t address) {
    return tegula_pointer_is_pinned(toPointer(address));
  });
  module.def("copy", [](int device, uintptr_t stream, uintptr_t destination,
                        uintptr_t source, size_t size) {
    callWithoutGil(tegula_memory_copy, device, toPointer(stream),
                   toPointer(destination), toPointer(source), size);
  });
  module.def("synchronize", [](int device, uintptr_t stream) {
    callWithoutGil(tegula_stream_synchronize, device, toPointer(stream));
  });
  module.def("stream_wait", [](int device, uintptr_t stream, uintptr_t other) {
    callWithoutGil(tegula_stream_wait, device, toPointer(stream),
                   toPointer(other));
  });
  module.def("is_capturing", [](int device, uintptr_t stream) {
    return query<bool>(tegula_stream_is_capturing, device, toPointer(stream));
  });
}

void tegula::python::bindLibrary(py::module_ &module) {
  module.attr("VERSION") = tegula_version();
  module.def("set_exception_factory",
             [](py::function factory) { makeException = factory.release(); });
  module.def("build_hash", tegula_build_hash);
  module.def("architectures", getArchitectures);
  module.def("find_tool", findTool);
  module.def("tensor_map_source", tegula_tensor_map_source);
  module.def("assumption_source", tegula_assumption_source);

  py::class_<Kernel>(module, "Kernel")
      .def("info", getInfo)
      .def("launch_json", getLaunchJson)
      .def("stage", getStage)
      .def("serialize", serialize)
      .def("simulate", simulate, "grid"_a, "values"_a, "storages"_a,
           "probe"_a = py::none())
      .def("load", load);
  module.def("compile", compile, "text"_a, py::kw_only(),
             "architecture"_a = py::none(), "ptxas"_a = py::none(),
             "libdevice"_a = py::none(), "dump_dir"_a = py::none(),
             "simulate"_a = false, "last_stage"_a = 0, "keep_stages"_a = false);
  module.def("deserialize", deserialize);
  bindDevices(module);
}
