//===- SchedulingAttrs.h - What the scheduler hears and says ----*- C++ -*-===//

#ifndef TEGULA_DIALECT_SCHEDULINGATTRS_H
#define TEGULA_DIALECT_SCHEDULINGATTRS_H

#include "llvm/ADT/StringRef.h"

namespace tegula::tile {
/// On a kernel, true or false: whether a block runs several programs, one after
/// the other. Without it the compiler decides.
inline constexpr llvm::StringLiteral kPersistentAttr = "tile.persistent";
} // namespace tegula::tile

namespace tegula::hw {
/// On a kernel: its last three parameters, tensor maps aside, are the extents
/// of the grid. Any number of blocks along axis 0 share out the programs.
inline constexpr llvm::StringLiteral kTakesGridAttr = "hw.takes_grid";

/// On such a kernel: it may also get rows of blocks along axis 1. Each row but
/// the first runs one of the last rounds, which have a program for each block.
inline constexpr llvm::StringLiteral kLeavesRoundsAttr = "hw.leaves_rounds";

/// On a store, a number: it is a piece of a wider store, and needs no barrier
/// against the pieces with the same number.
inline constexpr llvm::StringLiteral kPieceOfAttr = "hw.piece_of";

/// On a `scf.if`: it runs in one trip of its loop, to hide beside the dots, and
/// none of its work may be hoisted.
inline constexpr llvm::StringLiteral kHiddenAttr = "hw.hidden";

/// On a hidden branch that tests a countdown for equality: the odd warpgroups
/// may take it a trip later, unless they meet the others in it.
inline constexpr llvm::StringLiteral kStaggeredAttr = "hw.staggered";
} // namespace tegula::hw

#endif // TEGULA_DIALECT_SCHEDULINGATTRS_H
