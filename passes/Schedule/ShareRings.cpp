//===- ShareRings.cpp - One ring for loads that follow each other ---------===//
//
// Where memory is short, tiles of one shape that go straight to registers take
// turns with the same slots. The second tile's copy then starts when the first
// has been fetched, which is still earlier than without a ring.
//
//===----------------------------------------------------------------------===//

#include "PlannedLoad.h"

using namespace mlir;

namespace tegula {

/// The estimate leaves out the store buffer, which takes this for eight warps.
constexpr int64_t kStoreBufferBytes = 16384;

/// A dot's release is put off until the dot ends, which may be after the wait
/// for the next tile. That wait would then never end.
static bool isOnlyFetched(hw::RingOp ring) {
  bool only = ring.getBulk() && ring->hasAttr(hw::kForProducerAttr);
  hw::forEachUser(ring,
                  [&](Operation *user) { only &= !isa<hw::AsyncDotOp>(user); });
  return only;
}

/// Whether the steps of `later` that stand beside those of `earlier` come after
/// them, and all others in loops of their own.
static bool follows(hw::RingOp later, hw::RingOp earlier) {
  bool sharesBlock = false;
  for (Operation *first : earlier->getUsers()) {
    for (Operation *second : later->getUsers()) {
      if (first->getBlock() == second->getBlock()) {
        if (!first->isBeforeInBlock(second))
          return false;
        sharesBlock = true;
      } else if (first->getBlock()->findAncestorOpInBlock(*second) ||
                 second->getBlock()->findAncestorOpInBlock(*first)) {
        return false;
      }
    }
  }
  return sharesBlock;
}

void shareRings(func::FuncOp kernel) {
  int64_t bytes = estimateSharedBytes(kernel.front());
  if (!kernel.getOps<hw::StoreBufferOp>().empty())
    bytes += kStoreBufferBytes;
  if (bytes <= tile::getTarget(kernel).sharedBytesPerBlock)
    return;
  // Each ring was put in front of those of earlier loads.
  auto rings = llvm::to_vector(kernel.getOps<hw::RingOp>());
  SmallVector<hw::RingOp> kept;
  for (hw::RingOp ring : llvm::reverse(rings)) {
    if (!isOnlyFetched(ring))
      continue;
    auto *earlier = llvm::find_if(kept, [&](hw::RingOp other) {
      return other.getBuffers() == ring.getBuffers() &&
             other.getSlots() == ring.getSlots() && follows(ring, other);
    });
    if (earlier == kept.end()) {
      kept.push_back(ring);
      continue;
    }
    ring->replaceAllUsesWith(*earlier);
    ring.erase();
  }
}

} // namespace tegula
