//===- Faults.cpp - The faults of ptxas, by version -----------------------===//
//
// docs/internals/ptxas.md describes each fault, and those that earlier stages
// of the compiler avoid.
//
//===----------------------------------------------------------------------===//

#include "Faults.h"

#include <climits>

namespace tegula {

namespace {
struct Workaround {
  /// The first version of ptxas that needs it no more, as 10 * major + minor.
  unsigned unneededFrom;
  void (*apply)(llvm::Function &kernel);
};
} // namespace

constexpr unsigned notYet = UINT_MAX;

/// In the order in which they are applied.
static constexpr Workaround workarounds[] = {
    // Before 13.1, a wgmma operand that a loop holds in registers is
    // overwritten. Before 13.2, the second of two equal wgmma is lost, and so
    // are the initial sums of a wgmma that cannot be reached.
    {132, avoidWgmmaFaults},
    // A function of a wgmma's sums is reused after a later wgmma changed them.
    {notYet, avoidAccumulatorFaults},
    // A constant fp8 is widened to a wrong value.
    {notYet, avoidFp8Faults},
};

/// Any supported driver may come to compile the PTX with its own copy of ptxas,
/// so the version that we happen to find does not decide.
constexpr unsigned oldestPtxas = 122;

void avoidPtxasFaults(llvm::Function &kernel) {
  for (const Workaround &workaround : workarounds)
    if (oldestPtxas < workaround.unneededFrom)
      workaround.apply(kernel);
}

} // namespace tegula
