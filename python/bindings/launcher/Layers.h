//===- Layers.h - The steps of a native launch ------------------*- C++ -*-===//
//
// Each decorator on a kernel has one layer. `heuristics` and `autotune` fill in
// slots and call the layer below; `jit` specializes and launches. A layer asks
// Python about whatever it has not seen before.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PYTHON_LAUNCHER_LAYERS_H
#define TEGULA_PYTHON_LAUNCHER_LAYERS_H

#include "Call.h"

#include <memory>

namespace tegula::python {

class Layer {
public:
  explicit Layer(Signature &signature) : signature(signature) {}
  virtual ~Layer() = default;

  /// Returns the compiled kernel.
  virtual py::object launch(Call &call, PyObject *grid) = 0;
  /// Visits the Python objects that the layer owns.
  virtual int traverse(visitproc visit, void *arg) const = 0;

  Signature &signature;
};

/// `resolve` finds the kernel for arguments of a new kind.
std::unique_ptr<Layer> createJitLayer(std::unique_ptr<Signature> signature,
                                      py::object resolve);
/// `values` maps names to functions of the arguments.
std::unique_ptr<Layer> createHeuristicsLayer(Layer &inner, py::dict values);
/// `keys` names the arguments whose values select a config, and `select` finds
/// the config for new values. Each launch sets the tuner's `best_config`.
std::unique_ptr<Layer> createTunerLayer(Layer &inner, py::object tuner,
                                        const py::list &keys,
                                        py::object select);

} // namespace tegula::python

#endif // TEGULA_PYTHON_LAUNCHER_LAYERS_H
