//===- Shuffles.h - Changing a layout without shared memory -----*- C++ -*-===//
//
// A conversion needs no memory if each warp already holds what it will need.
// An index bit that stays in lanes, or goes from lanes to registers, only says
// which lane a shuffle reads. One that leaves the registers is harder: the lane
// that sends must select the register, without knowing who reads it.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_LAYOUT_SHUFFLES_H
#define TEGULA_LAYOUT_SHUFFLES_H

#include "tegula/Layout/Layout.h"

#include <optional>

namespace tegula {

/// Roughly the instructions of one thread for a conversion by way of shared
/// memory, with its waiting.
double getExchangeCost(const Layout &from, const Layout &to,
                       unsigned elementBytes);

struct Shuffles {
  /// Of the threads that hold copies, those with `threadBit` keep the registers
  /// with `indexBit`, and the others the rest.
  struct Pick {
    uint32_t indexBit, threadBit;
  };
  /// The index bit `given` goes from registers to the lane bit `receiverBit`,
  /// and `taken` from the lane bit `senderBit` to registers. Each lane sends
  /// first the registers whose `given` equals its own `taken`, then the others.
  struct Trade {
    uint32_t given, taken, senderBit, receiverBit;
  };

  /// The index bits, registers on both sides, that share a word.
  uint32_t packedMask = 0;
  llvm::SmallVector<Pick, 2> picks;
  llvm::SmallVector<Trade, 2> trades;
  /// The lane that a thread's first register reads, as a column for each bit of
  /// its id. Empty if every thread has its elements already.
  llvm::SmallVector<uint32_t, 10> sourceLane;
  /// In the unit of getExchangeCost.
  double cost = 0;

  /// None if shared memory is needed, or is cheaper.
  static std::optional<Shuffles> plan(const Layout &from, const Layout &to,
                                      unsigned elementBytes);
};

/// The lane bits that select any of the index bits in `index`.
uint32_t getLaneBits(const Layout &layout, uint32_t index);

} // namespace tegula

#endif // TEGULA_LAYOUT_SHUFFLES_H
