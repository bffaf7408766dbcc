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

/// On a kernel that takes its grid, a number: up to this many blocks can share
/// one program.
inline constexpr llvm::StringLiteral kProgramPartsAttr = "hw.program_parts";
inline constexpr int kMaxProgramParts = 4;

/// On a `scf.if` after the loop over programs: it runs a part of a program. A
/// block takes at most one such branch, and uses no other ring from then on.
/// Its producer enters once all slots of the other rings are free, so the
/// branch's own rings may have their memory.
inline constexpr llvm::StringLiteral kLastWaveAttr = "hw.last_wave";

/// On a producer of one warp, 2 or 4: this many warps each run all of it, but
/// fill only the slots whose number they have as a remainder. The producer has
/// no tiles and fills one ring at a time, of at least that many slots. The
/// loads of an acquire follow it directly.
inline constexpr llvm::StringLiteral kIssuersAttr = "hw.issuers";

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
