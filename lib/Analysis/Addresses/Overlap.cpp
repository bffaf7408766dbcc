//===- Overlap.cpp - Whether two addresses can be equal -------------------===//

#include "tegula/Analysis/Addresses.h"
#include "tegula/Dialect/Tile/Tile.h"

using namespace mlir;

namespace tegula {

constexpr int64_t kModulus = int64_t{1} << 32;

bool Distance::mayVanish(int64_t least, int64_t most) const {
  int64_t first = llvm::mod(offset + least, period);
  return first == 0 || first + (most - least) >= period;
}

static Distance getDistanceOf(const SymbolicSum &earlier,
                              const SymbolicSum &later, Operation *loop) {
  Distance distance = {0, kModulus};
  auto addUnknown = [&](const SymbolicSum::Term &term) {
    distance.period =
        static_cast<int64_t>(llvm::MinAlign(distance.period, term.coefficient));
  };
  // A term that varies does not cancel against itself.
  for (const SymbolicSum::Term &term : earlier.getTerms())
    if (llvm::any_of(term.factors,
                     [&](Value factor) { return variesIn(factor, loop); }))
      addUnknown(term);
  SymbolicSum difference = later - earlier;
  for (const SymbolicSum::Term &term : difference.getTerms()) {
    if (term.factors.empty())
      distance.offset = term.coefficient;
    else
      addUnknown(term);
  }
  return distance;
}

Distance AddressAnalysis::getDistance(Value earlier, Value later,
                                      Operation *loop) {
  std::optional<AffineForm> from = getForm(earlier), to = getForm(later);
  return from && to ? getDistanceOf(from->origin, to->origin, loop)
                    : Distance{0, 1};
}

/// The least and the greatest that the steps add to the origin, if multiples of
/// `period` are left out.
static std::optional<std::pair<int64_t, int64_t>>
getReach(const AffineForm &form, ArrayRef<int64_t> shape, int64_t period) {
  int64_t least = 0, most = 0;
  for (auto [step, extent] : llvm::zip_equal(form.steps, shape)) {
    if (extent == 1 ||
        llvm::all_of(step.getTerms(), [&](const SymbolicSum::Term &term) {
          return term.coefficient % period == 0;
        }))
      continue;
    std::optional<int32_t> constant = step.getConstant();
    if (!constant)
      return std::nullopt;
    (*constant < 0 ? least : most) += *constant * (extent - 1);
  }
  return std::pair(least, most);
}

/// Whether two tiles have the same constant steps, and these give each element
/// an offset of its own modulo `period`.
static bool haveDistinctOffsets(const AffineForm &a, const AffineForm &b,
                                ArrayRef<int64_t> shape, int64_t period) {
  SmallVector<std::pair<int64_t, int64_t>> dims;
  for (auto [left, right, extent] : llvm::zip_equal(a.steps, b.steps, shape)) {
    if (extent == 1)
      continue;
    std::optional<int32_t> step = left.getConstant();
    if (!step || step != right.getConstant())
      return false;
    dims.emplace_back(std::abs(int64_t{*step}), extent);
  }
  llvm::sort(dims);
  int64_t reach = 0;
  for (auto [step, extent] : dims) {
    if (step <= reach)
      return false;
    reach += step * (extent - 1);
  }
  return reach < period;
}

Overlap AddressAnalysis::getOverlap(Value earlier, Value later,
                                    Operation *loop) {
  std::optional<AffineForm> a = getForm(earlier), b = getForm(later);
  if (!a || !b || a->pointer != b->pointer || variesIn(a->pointer, loop))
    return Overlap::Anywhere;
  ArrayRef<int64_t> shape = tile::getShape(earlier.getType());
  ArrayRef<int64_t> laterShape = tile::getShape(later.getType());
  Distance distance = getDistanceOf(a->origin, b->origin, loop);

  // A shorter period ignores the outer steps, and so separates columns.
  for (Distance part = distance; part.period > 1; part.period /= 2) {
    auto from = getReach(*a, shape, part.period);
    auto to = getReach(*b, laterShape, part.period);
    if (from && to &&
        !part.mayVanish(to->first - from->second, to->second - from->first))
      return Overlap::Nowhere;
  }
  return shape == laterShape && distance.offset % distance.period == 0 &&
                 haveDistinctOffsets(*a, *b, shape, distance.period)
             ? Overlap::AtEqualIndices
             : Overlap::Anywhere;
}

} // namespace tegula
