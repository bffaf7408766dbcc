//===- NamedBarriers.h - An allocator for a block's barriers ----*- C++ -*-===//

#ifndef TEGULA_PASSES_RESOURCES_NAMEDBARRIERS_H
#define TEGULA_PASSES_RESOURCES_NAMEDBARRIERS_H

#include "tegula/Layout/Layout.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SmallBitVector.h"

#include <optional>

namespace tegula {

/// Gives out the ids of the 16 named barriers. Two uses may be in progress at
/// the same time, in different warps, so no two share an id.
class NamedBarriers {
public:
  enum class Use : uint8_t {
    /// The consumers split into equal sets, each with a barrier of its own.
    WarpSets,
    /// Each consumer warpgroup has a barrier at which it waits for its turn.
    PingPong,
  };

  /// The barrier of all threads. Once the roles have parted, the whole block
  /// never meets again, and the producers take this one over.
  static constexpr unsigned kBlock = 0;

  NamedBarriers() { taken.set(kBlock); }

  /// The first of `count` consecutive ids, or nothing if too few are left.
  /// Asking again for the same use and count gives the same ids. `count` is a
  /// power of two.
  std::optional<unsigned> allocate(Use use, unsigned count);

private:
  llvm::SmallBitVector taken{kNumNamedBarriers};
  llvm::SmallDenseMap<std::pair<Use, unsigned>, unsigned> firstIds;
};

} // namespace tegula

#endif // TEGULA_PASSES_RESOURCES_NAMEDBARRIERS_H
