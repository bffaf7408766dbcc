//===- CollectivePlan.h - How threads combine their values ------*- C++ -*-===//
//
// The plans from which both an op's scratch size and its code follow. A set of
// *thread bits* is a mask over the bits of the thread id.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_ANALYSIS_COLLECTIVEPLAN_H
#define TEGULA_ANALYSIS_COLLECTIVEPLAN_H

#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Layout/Layout.h"

namespace tegula {

constexpr uint32_t kLaneMask = kWarpSize - 1;

/// The commutative op that is all of `combiner`, or null.
mlir::Operation *getSoleOp(mlir::Region &combiner);

/// Whether the combiner of a reduction or scan must not even run on padding,
/// because it loops or has effects. Each item then ends in a flag that tells
/// whether it is real.
bool flagsPadding(mlir::Operation *op);

/// One trip through scratch, after which each thread has the items of all the
/// members of its group.
struct GroupExchange {
  /// The thread bits that number a group's members, lowest first, each alone.
  llvm::SmallVector<uint32_t> memberBits;
  /// The thread bits that tell groups apart.
  uint32_t groupBits = 0;
  /// The other thread bits, in which threads have equal items.
  uint32_t copyBits = 0;
  unsigned numItems = 0;

  unsigned getNumMembers() const { return 1u << memberBits.size(); }
  unsigned getNumGroups() const { return 1u << llvm::popcount(groupBits); }
  /// The bytes for items that have one value for each result of `op`.
  unsigned getBytes(mlir::Operation *op) const;
};

/// A reduction combines registers, then lanes, then warps. A *row* is what one
/// register of the result is reduced from.
struct ReducePlan {
  explicit ReducePlan(tile::ReduceOp op);

  /// The lane bits along the axis, in the order of their coordinates.
  llvm::SmallVector<uint32_t> laneBits;
  /// Whether `redux.sync` combines the lanes.
  bool usesRedux = false;
  /// At this many of the first lane bits, the two lanes each keep half of their
  /// rows, which halves the shuffles of the later steps.
  unsigned numSplits = 0;
  std::optional<GroupExchange> exchange;
};

/// A scan works through the axis in levels, lowest index bits first.
struct ScanPlan {
  explicit ScanPlan(tile::ScanOp op);

  /// Consecutive index bits that all select registers, all select warps, or
  /// are selected by consecutive lane bits.
  struct Level {
    uint32_t indexBits = 0;
    /// Zero for registers.
    uint32_t threadBits = 0;
    /// Only for warps.
    std::optional<GroupExchange> exchange;
    unsigned scratchOffset = 0;
  };

  llvm::SmallVector<Level> levels;
  unsigned scratchBytes = 0;
};

/// Whether each warp holds all that its indices can pick, in so few registers
/// that shuffles cost less than scratch.
bool gathersByShuffles(tile::GatherOp op);

/// How the copies in other warps learn the result of an atomic op, if any must.
std::optional<GroupExchange> planAtomicResult(mlir::Value result);

} // namespace tegula

#endif // TEGULA_ANALYSIS_COLLECTIVEPLAN_H
