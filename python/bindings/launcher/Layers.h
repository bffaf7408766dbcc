//===- Layers.h - The steps of a native launch ------------------*- C++ -*-===//
//
// Each decorator on a kernel has one layer. `heuristics` and `autotune` fill in
// slots and call the layer below; `jit` specializes and launches. A layer asks
// its Python owner about whatever it has not seen before.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PYTHON_LAYERS_H
#define TEGULA_PYTHON_LAYERS_H

#include "Call.h"

#include <memory>

namespace tegula::python {

class Layer {
public:
  Layer(py::object owner, Signature &signature)
      : owner(std::move(owner)), signature(signature) {}
  virtual ~Layer() = default;

  /// Returns the compiled kernel.
  virtual py::object launch(Call &call, PyObject *grid) = 0;
  /// Visits the Python objects that the layer owns, besides `owner`.
  virtual int traverse(visitproc visit, void *arg) const = 0;

  const py::object owner;
  Signature &signature;
};

std::unique_ptr<Layer> createJitLayer(py::object owner, py::handle signature);
/// `values` maps names to functions of the arguments.
std::unique_ptr<Layer> createHeuristicsLayer(py::object owner, Layer &inner,
                                             py::dict values);
/// `keys` names the arguments whose values select a config.
std::unique_ptr<Layer> createTunerLayer(py::object owner, Layer &inner,
                                        const py::list &keys);

} // namespace tegula::python

#endif // TEGULA_PYTHON_LAYERS_H
