//===- Multicast.h - Two producers that share their loads -------*- C++ -*-===//
//
// The two blocks of a cluster run the same code, but nothing proves that they
// load the same boxes, or equally many. So for each slot that it fills, a
// producer sends the other a message: which acquire it is at, which slot it
// got, and the coordinates of its loads. The message is complete once the slot
// is free. Both then reach the same verdict:
//
// - Of a box that both want, each loads half for both. If it has no halves,
//   they load it by turns.
// - Any other box is loaded as usual.
// - If they are not at the same acquire and slot, they part for good. One that
//   ends says so in a last message, which matches no acquire.
//
// Each message is waited for, so no block is written to after it has ended. The
// consumers take no part.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PASSES_LOWERING_MULTICAST_H
#define TEGULA_PASSES_LOWERING_MULTICAST_H

#include "Lowering.h"

namespace tegula::lowering {

/// How many warps take turns with the slots of the producer that is or holds
/// `op`. Each has a link of its own with its like in the other block.
unsigned countIssuers(Operation *op);

/// A producer's link with that of the neighbouring block.
class Neighbour {
public:
  /// Returns nothing unless `op`, a producer or an acquire, has multicast
  /// loads.
  static std::optional<Neighbour> find(Lowering &b, Operation *op);

  /// Prepares the mailboxes. All threads of the block must be here.
  void greet();
  /// Starts the message for an acquire that is about to wait for `slot`.
  void announce(hw::RingAcquireOp acquire, Value slot);
  /// Completes the message, and compares it with the neighbour's. The warp must
  /// have synchronized since the last comparison.
  void compare();
  void takeLeave();

  /// Whether both blocks want the box of `load`.
  Value wantsToo(hw::BulkLoadOp load);
  /// Whether this block makes the current slot's shared loads that have no
  /// halves.
  Value isOwnTurn();
  /// The block's number in its cluster.
  Value getRank();

private:
  Neighbour(Lowering &b, hw::ProducerOp producer);

  void send(SmallVector<Value> words);
  Value getLane() { return b.bitAnd(b.getThreadId(), b.i32(kWarpSize - 1)); }
  Value getIssuer();
  Value getOtherRank() { return b.bitXor(getRank(), b.i32(1)); }
  Value agreesOn(uint32_t words);
  Value getSignal(Value mailbox);
  Value getCurrentMailbox();
  Value getWordAddress();

  Lowering &b;
  hw::ProducerOp producer;
  /// Those with multicast loads. A message names one by its place, from 1.
  SmallVector<hw::RingAcquireOp> acquires;
  /// The words in every message.
  unsigned length = 1;
  /// This lane's word of the message that is under way.
  Value ownWord;
};

} // namespace tegula::lowering

#endif // TEGULA_PASSES_LOWERING_MULTICAST_H
