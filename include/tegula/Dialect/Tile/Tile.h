//===- Tile.h - The tile dialect --------------------------------*- C++ -*-===//
//
// The .td files beside this one specify the types, attributes and ops.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_DIALECT_TILE_TILE_H
#define TEGULA_DIALECT_TILE_TILE_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TensorEncoding.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "tegula/Layout/DotEngine.h"

#include "tegula/Dialect/Tile/TileDialect.h.inc"
#include "tegula/Dialect/Tile/TileEnums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "tegula/Dialect/Tile/TileTypes.h.inc"
#define GET_ATTRDEF_CLASSES
#include "tegula/Dialect/Tile/TileAttributes.h.inc"

namespace tegula::tile {

//===----------------------------------------------------------------------===//
// Attributes of modules, kernels, loops and parameters
//===----------------------------------------------------------------------===//

inline constexpr llvm::StringLiteral kTargetAttr = "tile.target";
inline constexpr llvm::StringLiteral kSharedLimitAttr = "tile.shared_limit";
inline constexpr llvm::StringLiteral kNumWarpsAttr = "tile.num_warps";
inline constexpr llvm::StringLiteral kNumStagesAttr = "tile.num_stages";
inline constexpr llvm::StringLiteral kMaxNRegAttr = "tile.maxnreg";
inline constexpr llvm::StringLiteral kDependentAttr = "tile.dependent";
inline constexpr llvm::StringLiteral kCooperativeAttr = "tile.cooperative";
inline constexpr llvm::StringLiteral kMulticastAttr = "tile.multicast";
inline constexpr llvm::StringLiteral kNoFpFusionAttr = "tile.no_fp_fusion";
inline constexpr llvm::StringLiteral kCheckBoundsAttr = "tile.check_bounds";
inline constexpr llvm::StringLiteral kUnrollAttr = "tile.unroll";
inline constexpr llvm::StringLiteral kWarpSpecializeAttr =
    "tile.warp_specialize";
inline constexpr llvm::StringLiteral kFlattenAttr = "tile.flatten";
inline constexpr llvm::StringLiteral kNoLicmAttr = "tile.no_licm";
inline constexpr llvm::StringLiteral kIndependentAttr = "tile.independent";
inline constexpr llvm::StringLiteral kFallbackAttr = "tile.fallback";
inline constexpr llvm::StringLiteral kAssumptionsAttr = "tile.assumptions";
inline constexpr llvm::StringLiteral kRefutedAttr = "tile.refuted";
inline constexpr llvm::StringLiteral kBoundedAttr = "tile.bounded";
inline constexpr llvm::StringLiteral kNameAttr = "tile.name";
inline constexpr llvm::StringLiteral kDivisibilityAttr = "tile.divisibility";
inline constexpr llvm::StringLiteral kNonNegativeAttr = "tile.nonnegative";
inline constexpr llvm::StringLiteral kStorageAttr = "tile.storage";
inline constexpr llvm::StringLiteral kWrittenAttr = "tile.written";
inline constexpr llvm::StringLiteral kWritesUntracedAttr =
    "tile.writes_untraced";

/// What code generation needs to know about an architecture.
struct Target {
  llvm::StringRef name;
  /// 80 for sm_80, and so on.
  unsigned computeCapability;
  bool hasWgmma;
  bool hasTma;
  /// The most shared memory that one block may use, in bytes.
  int64_t sharedBytesPerBlock;
};

std::optional<Target> lookUpTarget(llvm::StringRef name);

// These take the attribute from `op`, or else from the nearest op around it.

/// sm_90a where none is stated.
Target getTarget(mlir::Operation *op);
/// 4 where none is stated.
unsigned getNumWarps(mlir::Operation *op);
/// 3 where none is stated.
unsigned getNumStages(mlir::Operation *op);
bool allowsFpFusion(mlir::Operation *op);
bool checksBounds(mlir::Operation *op);

//===----------------------------------------------------------------------===//
// Types and values
//===----------------------------------------------------------------------===//

inline constexpr int64_t kMaxTileElements = int64_t{1} << 20;
inline constexpr int64_t kMaxTileRank = 32;

/// Whether `type` is one of the language's integer or floating-point types.
bool isNumber(mlir::Type type);
/// Whether `type` is a number or a pointer.
bool isScalar(mlir::Type type);
/// Whether `type` is an 8-bit float.
bool isFp8(mlir::Type type);

/// The bits in a scalar, or in an element of a tile. A pointer has 64.
unsigned getElementBitWidth(mlir::Type type);

/// The extents of a tile; none for a scalar.
llvm::ArrayRef<int64_t> getShape(mlir::Type type);

/// A scalar or tile type like `type`, layout included, with another element.
mlir::Type withElementType(mlir::Type type, mlir::Type element);
/// The type of a mask for values of `type`.
mlir::Type getMaskType(mlir::Type type);
/// The type of what a pointer, or a tile of pointers, points to.
mlir::Type getPointeeType(mlir::Type pointers);

/// Whether `tile` is the result of `tile.splat`, or a constant splat.
bool isSplat(mlir::Value tile);
/// The scalar of which `tile`, which satisfies `isSplat`, is made.
mlir::Value getSplatScalar(mlir::OpBuilder &builder, mlir::Value tile);

//===----------------------------------------------------------------------===//
// Traits and effects
//===----------------------------------------------------------------------===//

inline bool acquires(Ordering ordering) {
  return ordering == Ordering::Acquire || ordering == Ordering::AcqRel;
}
inline bool releases(Ordering ordering) {
  return ordering == Ordering::Release || ordering == Ordering::AcqRel;
}

struct GlobalMemory : mlir::SideEffects::Resource::Base<GlobalMemory> {
  llvm::StringRef getName() final { return "GlobalMemory"; }
};

namespace detail {
mlir::LogicalResult
verifyLimits(llvm::function_ref<mlir::InFlightDiagnostic()> emitError,
             llvm::ArrayRef<int64_t> shape);
mlir::LogicalResult verifyWithinLimits(mlir::Operation *op);
mlir::LogicalResult verifySameShapeAndLayout(mlir::Operation *op);
mlir::LogicalResult verifyAccess(mlir::Operation *op);
} // namespace detail

/// Every tile that the op uses or makes is within the limits on rank and size.
template <typename Op>
struct WithinLimits : mlir::OpTrait::TraitBase<Op, WithinLimits> {
  static mlir::LogicalResult verifyTrait(mlir::Operation *op) {
    return detail::verifyWithinLimits(op);
  }
};

/// Operands and results are all scalars, or all tiles of one shape and layout.
template <typename Op>
struct SameShapeAndLayout : mlir::OpTrait::TraitBase<Op, SameShapeAndLayout> {
  static mlir::LogicalResult verifyTrait(mlir::Operation *op) {
    return detail::verifySameShapeAndLayout(op);
  }
};

} // namespace tegula::tile

#include "tegula/Dialect/Tile/TileInterfaces.h.inc"
#define GET_OP_CLASSES
#include "tegula/Dialect/Tile/TileOps.h.inc"

#endif // TEGULA_DIALECT_TILE_TILE_H
