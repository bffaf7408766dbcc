//===- HwDialect.h - The hw dialect and its attributes ----------*- C++ -*-===//

#ifndef TEGULA_DIALECT_HW_HWDIALECT_H
#define TEGULA_DIALECT_HW_HWDIALECT_H

#include "mlir/IR/Dialect.h"
#include "tegula/Dialect/Tile/Tile.h"

#include "tegula/Dialect/Hw/HwDialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "tegula/Dialect/Hw/HwAttributes.h.inc"

namespace tegula::hw {

// HwDialect.td says what each of these means.
inline constexpr llvm::StringLiteral kSimulatedAttr = "hw.simulated";
inline constexpr llvm::StringLiteral kPromisedAttr = "hw.promised";
inline constexpr llvm::StringLiteral kTmaTensorAttr = "hw.tma_tensor";
inline constexpr llvm::StringLiteral kEncodesMapAttr = "hw.encodes_map";
inline constexpr llvm::StringLiteral kTensorMapAttr = "hw.tensor_map";
inline constexpr llvm::StringLiteral kCopyWidthAttr = "hw.copy_width";
inline constexpr llvm::StringLiteral kSlotsAttr = "hw.slots";
inline constexpr llvm::StringLiteral kForProducerAttr = "hw.for_producer";
inline constexpr llvm::StringLiteral kSharedOffsetAttr = "hw.shared_offset";
inline constexpr llvm::StringLiteral kSharedBytesAttr = "hw.shared_bytes";
inline constexpr llvm::StringLiteral kSignalOffsetAttr = "hw.signal_offset";
inline constexpr llvm::StringLiteral kMulticastAttr = "hw.multicast";
inline constexpr llvm::StringLiteral kClusterSizeAttr = "hw.cluster_size";

/// The most blocks in a cluster that every GPU with clusters can run.
inline constexpr unsigned kMaxClusterSize = 8;

/// The producers of a pair of blocks compare their loads through two mailboxes
/// in each block. One has an mbarrier, and a word for each lane.
inline constexpr unsigned kMailboxWords = 32;
inline constexpr unsigned kMailboxBytes = 8 + 4 * kMailboxWords;

/// The most dimensions that a tensor map can have.
inline constexpr unsigned kMaxTensorRank = 5;

} // namespace tegula::hw

#endif // TEGULA_DIALECT_HW_HWDIALECT_H
