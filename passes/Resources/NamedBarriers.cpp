//===- NamedBarriers.cpp - An allocator for a block's barriers ------------===//

#include "NamedBarriers.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

namespace tegula {

std::optional<unsigned> NamedBarriers::allocate(Use use, unsigned count) {
  if (auto known = firstIds.find({use, count}); known != firstIds.end())
    return known->second;
  // As in a buddy allocator, a range starts at a multiple of its size. Ranges
  // of 1, 2, 4 and 8 ids then fit in whatever order they are asked for.
  for (unsigned first = 0; first + count <= kNumNamedBarriers; first += count) {
    if (llvm::any_of(llvm::seq(first, first + count),
                     [&](unsigned id) { return taken.test(id); }))
      continue;
    taken.set(first, first + count);
    return firstIds[{use, count}] = first;
  }
  return std::nullopt;
}

} // namespace tegula
