//===- Launching.cpp - Bindings of the native launcher --------------------===//

#include "launcher/DLPack.h"
#include "launcher/Launcher.h"
#include "launcher/Services.h"
#include "launcher/Specialization.h"

#include <pybind11/stl.h>

using namespace tegula::python;
using namespace pybind11::literals;

/// `_core.Parameter`.
using ParameterFields =
    std::tuple<py::str, bool, bool, bool, std::optional<std::string>, bool>;

static py::object createJitLauncher(std::string name,
                                    const std::vector<ParameterFields> &fields,
                                    const py::tuple &options,
                                    size_t positionalLimit, py::dict defaults,
                                    py::function identify, py::function resolve,
                                    const py::object &divert,
                                    const std::vector<py::list> &diversions) {
  py::list names;
  std::vector<Parameter> parameters;
  for (const auto &[parameterName, isConstexpr, onValue, onAlignment, type,
                    isPointer] : fields) {
    names.append(parameterName);
    Parameter &parameter = parameters.emplace_back();
    parameter.isConstexpr = isConstexpr;
    parameter.specializeValue = onValue;
    parameter.specializeAlignment = onAlignment;
    parameter.fixedPointer = isPointer;
    if (type)
      parameter.fixedType = parseSignature(*type);
  }
  auto signature = std::make_unique<Signature>(
      std::move(name), std::move(parameters),
      py::tuple(py::tuple(names) + options), positionalLimit,
      std::move(defaults), std::move(identify));
  return createLauncher(
      createJitLayer(std::move(signature), std::move(resolve)), divert,
      py::tuple(py::cast(diversions)));
}

static Call &bindKeywords(Call &call, const py::dict &keywords) {
  for (auto [name, value] : keywords)
    call.set(call.signature.findSlot(name.ptr()), value.ptr());
  call.applyDefaults();
  return call;
}

/// Binds and specializes as a launch would.
static py::object specialize(py::handle launcher, const py::tuple &positional,
                             const py::dict &keywords) {
  Call call(getLayer(launcher).signature,
            PySequence_Fast_ITEMS(positional.ptr()), positional.size(),
            nullptr);
  return Specialization(bindKeywords(call, keywords)).describe();
}

static py::list findTensors(const py::dict &arguments) {
  Parameter parameter;
  parameter.onlyTensors = true;
  Signature signature("kernel", std::vector(arguments.size(), parameter),
                      py::tuple(arguments), 0, py::dict(), py::none());
  Call call(signature, nullptr, 0, nullptr);
  return Specialization(bindKeywords(call, arguments)).describeLeaves();
}

static py::object readCapsule(py::handle capsule) {
  auto [tensor, flags] = dlpack::openCapsule(capsule);
  std::optional<TensorView> view = dlpack::getView(*tensor);
  if (!view)
    return py::none();
  auto copy = [rank = tensor->rank](const int64_t *values) {
    return values ? std::vector(values, values + rank) : std::vector<int64_t>();
  };
  return py::make_tuple(view->address, view->device,
                        getSignature(view->element), copy(tensor->shape),
                        copy(tensor->strides), tensor->bits / 8, view->isPinned,
                        (flags & dlpack::kReadOnly) != 0,
                        (flags & dlpack::kCopied) != 0);
}

static void setServices(py::function classify, py::function readTensor,
                        py::function readNumber, py::function narrowFloat,
                        py::function refuseKeyword, py::function place,
                        py::function joinStreams, py::function leaf,
                        py::function node, py::function arguments,
                        py::object missing) {
  services = {
      classify.release(),    readTensor.release(),    readNumber.release(),
      narrowFloat.release(), refuseKeyword.release(), place.release(),
      joinStreams.release(), leaf.release(),          node.release(),
      arguments.release(),   missing.release()};
}

void tegula::python::bindLauncher(py::module_ &module) {
  module.attr("HOST") = kHost;
  module.attr("ANY_DEVICE") = kAnyDevice;
  addLauncherTypes(module);
  module.def("set_services", setServices, py::kw_only(), "classify"_a,
             "read_tensor"_a, "read_number"_a, "narrow_float"_a,
             "refuse_keyword"_a, "place"_a, "join_streams"_a, "leaf"_a,
             "node"_a, "arguments"_a, "missing"_a);
  module.def("jit_launcher", createJitLauncher, "name"_a, "parameters"_a,
             py::kw_only(), "options"_a, "positional_limit"_a, "defaults"_a,
             "identify"_a, "resolve"_a, "divert"_a = py::none(),
             "diversions"_a = py::tuple());
  module.def("heuristics_launcher", [](py::handle inner, py::dict values,
                                       const py::function &divert) {
    return wrapLauncher(
        inner, createHeuristicsLayer(getLayer(inner), std::move(values)),
        divert);
  });
  module.def("tuner_launcher", [](py::handle inner, py::object tuner,
                                  const py::list &keys, py::function select,
                                  const py::function &divert) {
    return wrapLauncher(inner,
                        createTunerLayer(getLayer(inner), std::move(tuner),
                                         keys, std::move(select)),
                        divert);
  });
  module.def("specialize", specialize);
  module.def("find_tensors", findTensors);
  module.def("read_dlpack", readCapsule);
}
