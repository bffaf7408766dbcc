//===- Cast.h - Conversions to and from floating point ----------*- C++ -*-===//

#ifndef TEGULA_PASSES_LOWERING_CAST_H
#define TEGULA_PASSES_LOWERING_CAST_H

#include "Emitter.h"

namespace tegula::lowering {

/// A conversion between two element types, with the meaning of tile.cast.
struct Cast {
  Type from;
  Type to;
  bool isUnsigned = false;
  bool towardZero = false;

  bool prefersPairs(const tile::Target &target) const;

  /// Converts one element, or a vector of two.
  Value emit(Emitter &b, Value value) const;
};

} // namespace tegula::lowering

#endif // TEGULA_PASSES_LOWERING_CAST_H
