//===- Exchange.h - Moving a tile between layouts ---------------*- C++ -*-===//

#ifndef TEGULA_LAYOUT_EXCHANGE_H
#define TEGULA_LAYOUT_EXCHANGE_H

#include "tegula/Layout/AddressMap.h"

namespace tegula {

/// How a tile passes through shared memory from one layout to another, with
/// the widest instructions that both allow and without bank conflicts.
struct Exchange {
  /// Elements move only within sets of this many consecutive warps.
  unsigned warpsPerSet;
  /// The layouts to write and read with: the given ones, with the padding
  /// counted in where the two disagree about which registers are dead.
  Layout from, to;
  /// Addresses within a warp set's memory.
  AddressMap map;
  unsigned bytesPerSet = 0;
  /// The index bits, registers on both sides, that are taken one value at a
  /// time in order to need less memory.
  uint32_t roundMask = 0;

  static Exchange plan(const Layout &from, const Layout &to,
                       unsigned elementBytes, bool hasStoreMatrix);

  unsigned getBytes() const {
    return bytesPerSet * (from.getNumWarps() / warpsPerSet);
  }
};

/// The register index bits of `layout`, in the order in which its likely user
/// wants them packed: a vector's first, and then those within one operand of a
/// tensor core. ptxas copies registers that arrive in another order.
llvm::SmallVector<uint32_t> orderRegisterBits(const Layout &layout);

/// The smallest sets of consecutive warps, of at least `minimum`, that the
/// hardware has enough barriers for.
unsigned roundUpWarpSet(unsigned minimum, unsigned numWarps);

/// The smallest warp sets within which the elements stay between two layouts.
unsigned getWarpsPerSet(const Layout &from, const Layout &to);

/// Whether each thread already holds, in registers known at compile time, the
/// elements at `offsets` from those that `to` gives it.
bool isLocalWindow(const Layout &from, const Layout &to,
                   llvm::ArrayRef<int64_t> offsets);

/// The index in `from` that thread 0 needs for `index` of such a window.
uint32_t getWindowSource(const TileShape &from, const TileShape &to,
                         llvm::ArrayRef<int64_t> offsets, uint32_t index);

} // namespace tegula

#endif // TEGULA_LAYOUT_EXCHANGE_H
