//===- Atomics.h - How atomics and reductions combine -----------*- C++ -*-===//

#ifndef TEGULA_SIMULATOR_RUNTIME_ATOMICS_H
#define TEGULA_SIMULATOR_RUNTIME_ATOMICS_H

#include "Program.h"

#include <algorithm>

namespace tegula::sim {

template <typename Unsigned>
Unsigned combineIntegers(Combiner combiner, Unsigned old, Unsigned value) {
  using Signed = std::make_signed_t<Unsigned>;
  switch (combiner) {
  case Combiner::Add:
    return old + value;
  case Combiner::And:
    return old & value;
  case Combiner::Or:
    return old | value;
  case Combiner::Xor:
    return old ^ value;
  case Combiner::Max:
    return std::max<Signed>(old, value);
  case Combiner::Min:
    return std::min<Signed>(old, value);
  case Combiner::UnsignedMax:
    return std::max(old, value);
  case Combiner::UnsignedMin:
    return std::min(old, value);
  default:
    return value;
  }
}

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_RUNTIME_ATOMICS_H
