//===- LayoutCosts.h - What a layout costs ----------------------*- C++ -*-===//
//
// Costs are rough counts of the instructions that one thread issues.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PASSES_LAYOUTS_LAYOUTCOSTS_H
#define TEGULA_PASSES_LAYOUTS_LAYOUTCOSTS_H

#include "tegula/Layout/Layout.h"

namespace tegula {

double getConversionCost(const Layout &from, const Layout &to,
                         unsigned elementBytes);

double getReductionCost(const Layout &layout, unsigned axis);

/// An access of global memory, whose addresses are contiguous along `axis`.
struct AccessShape {
  unsigned axis;
  /// The elements that one instruction may move.
  unsigned width;
  unsigned elementBytes;

  /// The layout in which the access is cheapest.
  Layout getCoalesced(const TileShape &shape, unsigned numWarps) const;
  double getCost(const Layout &layout) const;

  /// The layout in which to make the access if its data has the layout `data`,
  /// and the cost of that, conversion included.
  std::pair<Layout, double> choose(const Layout &data) const;
};

} // namespace tegula

#endif // TEGULA_PASSES_LAYOUTS_LAYOUTCOSTS_H
