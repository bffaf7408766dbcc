//===- RecognizeBlocks.cpp - Give loads through pointers to TMA -----------===//

#include "TensorMaps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "tegula/Analysis/AffineTiles.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Loops.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/Hw/Eviction.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_RECOGNIZEBLOCKS
#include "tegula/Passes/Passes.h.inc"

/// TMA takes strides below this.
constexpr int64_t kStrideBytesLimit = int64_t{1} << 40;

/// Half of the tensor maps that a launch can pass. The kernel's own descriptors
/// keep the rest.
constexpr unsigned kMaxBlocks = 32;

/// A smaller tile is cheaper to prefetch into registers. A larger one might not
/// fit, and a block cannot do without its buffer.
constexpr int64_t kMinStreamBytes = 2048, kMaxStreamBytes = 32768;

static bool onlyFeedsWgmma(Value tile) {
  return llvm::all_of(tile.getUses(), [](OpOperand &use) {
    if (auto permute = dyn_cast<tile::PermuteOp>(use.getOwner()))
      return onlyFeedsWgmma(permute);
    auto dot = dyn_cast<tile::DotOp>(use.getOwner());
    return dot && dot.getEngine() == DotEngine::Wgmma &&
           &use != &dot.getAccMutable();
  });
}

static bool hasZeroFill(tile::LoadOp load) {
  Value other = load.getOther();
  return !other || matchPattern(other, m_Zero()) ||
         matchPattern(other, m_PosZeroFloat());
}

/// Whether the tile is one that threads read from its buffer, such as a bias
/// or quantized weights, in an innermost loop of `wgmma`.
static bool streamsBesideWgmma(tile::LoadOp load, scf::ForOp loop) {
  int64_t bytes =
      getShape(load).getNumElements() * getElementBytes(load.getType());
  bool hasWgmma = false;
  loop.walk([&](tile::DotOp dot) {
    hasWgmma |= dot.getEngine() == DotEngine::Wgmma;
  });
  return hasWgmma && !holdsLoop(loop) &&
         !loop.isDefinedOutsideOfLoop(load.getPtr()) &&
         bytes >= kMinStreamBytes && bytes <= kMaxStreamBytes;
}

/// Whether `load` is small, and threads must copy another operand of its loop
/// anyway. They then pay for the barrier and the fence already, and a few more
/// vectors cost them less than working out a block's coordinates.
static bool joinsCopies(tile::LoadOp load, scf::ForOp loop) {
  constexpr int64_t kMaxVectors = 4;
  int64_t bytes =
      getShape(load).getNumElements() * getElementBytes(load.getType());
  AddressAnalysis addresses;
  return bytes <= kMaxVectors * kMaxVectorBytes * kWarpSize *
                      tile::getNumWarps(load) &&
         llvm::any_of(loop.getOps<tile::LoadOp>(), [&](tile::LoadOp other) {
           return !other->use_empty() && onlyFeedsWgmma(other) &&
                  !addresses.getForm(other.getPtr());
         });
}

/// Whether `load` is a small operand beside quantized weights that are left to
/// `cp.async`. One or two more copies for each thread then cost less than TMA's
/// bookkeeping.
static bool joinsWeights(tile::LoadOp load) {
  int64_t threads = int64_t{tile::getNumWarps(load)} * kWarpSize;
  scf::ForOp loop = getHomeLoop(load);
  return getShape(load).getNumElements() <=
             2 * threads * *load.getVectorWidth() &&
         llvm::any_of(loop.getOps<tile::LoadOp>(), [&](tile::LoadOp other) {
           return isTile(other) && isQuantized(other.getType()) &&
                  !onlyFeedsWgmma(other) && feedsDot(other) &&
                  streamsBesideWgmma(other, loop);
         });
}

/// A tensor map costs the launch something, which only a loop of dots repays.
static bool isCandidate(tile::LoadOp load, const MemoryOrder &order) {
  auto type = dyn_cast<RankedTensorType>(load.getType());
  scf::ForOp loop = getHomeLoop(load);
  return type && type.getRank() == 2 && loop && tile::getNumStages(load) > 1 &&
         load.getVectorWidth().value_or(1) * getElementBytes(type) ==
             kMaxVectorBytes &&
         (onlyFeedsWgmma(load) ? hasZeroFill(load)
                               : streamsBesideWgmma(load, loop)) &&
         !joinsCopies(load, loop) &&
         order.canCopyAhead(load, load->getParentOfType<func::FuncOp>());
}

/// Whether `load` is an operand, like attention's queries, that precedes the
/// kernel's only loop of TMA's loads. With several warpgroups that loop gets
/// producers, which can fetch the next program's operand during this one's
/// dots.
static bool opensLoop(tile::LoadOp load, ArrayRef<Operation *> loops,
                      const MemoryOrder &order) {
  auto type = dyn_cast<RankedTensorType>(load.getType());
  Operation *kernel = load->getParentOp();
  return type && type.getRank() == 2 && loops.size() == 1 &&
         loops.front()->getParentOp() == kernel &&
         tile::getNumWarps(kernel) > kWarpsPerGroup &&
         load.getVectorWidth().value_or(1) * getElementBytes(type) ==
             kMaxVectorBytes &&
         onlyFeedsWgmma(load) && hasZeroFill(load) &&
         llvm::all_of(load->getUsers(),
                      [&](Operation *user) {
                        return loops.front()->isAncestor(user);
                      }) &&
         order.canCopyAhead(load, kernel);
}

/// Where a block of `extent` starts in its map, so that just what is not kept
/// falls off an edge.
static Value findOffset(ImplicitLocOpBuilder &b, AffineTiles &affine,
                        const Kept &kept, int64_t extent) {
  if (kept.side == Kept::Window) {
    Value isEmpty = arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                          kept.count, affine.constant(0));
    return arith::SelectOp::create(b, isEmpty, affine.constant(-extent),
                                   kept.place);
  }
  Value dropped = affine.subtract(affine.constant(extent), kept.count);
  return kept.side == Kept::Last ? affine.subtract(affine.constant(0), dropped)
                                 : dropped;
}

/// The map has the extents of the block. A mask that keeps the first n rows
/// moves the block down until the others fall off the map's edge, and the base
/// up by as much. One that keeps the last rows does the opposite. So the launch
/// needs to know only the stride. A window may cut both ends of a block, so the
/// map is as long as the window, which the launch must then know too.
static bool recognize(tile::LoadOp load, Assumptions &assumptions) {
  ImplicitLocOpBuilder b(load.getLoc(), load);
  AffineTiles affine(b, tile::getShape(load.getType()), assumptions);
  std::optional<AffineTile> address = affine.decompose(load.getPtr());
  std::optional<SmallVector<Kept>> kept = affine.countKept(load.getMask());
  int32_t inner = static_cast<int32_t>(*load.getVectorAxis()),
          outer = 1 - inner;
  if (!address || !kept || !matchPattern(address->steps[inner], m_One()))
    return false;
  // TMA's columns start at multiples of 16 bytes from the window's start.
  if ((*kept)[inner].side == Kept::Window &&
      (*kept)[inner].divisor * getElementBytes(load.getType()) <
          kMaxVectorBytes)
    return false;

  // A constant gets no check from the launch.
  for (const Kept &own : *kept)
    if (APInt length; own.length &&
                      matchPattern(own.length, m_ConstantInt(&length)) &&
                      !length.isSignedIntN(32))
      return false;

  SmallVector<int64_t> extents;
  SmallVector<Value> shape, strides, offsets;
  Value start = address->origin;
  for (int32_t dim : {outer, inner}) {
    extents.push_back(tile::getShape(load.getType())[dim]);
    const Kept &own = (*kept)[dim];
    shape.push_back(b.createOrFold<arith::TruncIOp>(
        b.getI32Type(),
        own.length ? own.length : affine.constant(extents.back())));
    strides.push_back(address->steps[dim]);
    Value offset = findOffset(b, affine, own, extents.back());
    start = affine.subtract(start, affine.multiply(offset, strides.back()));
    offsets.push_back(b.createOrFold<arith::TruncIOp>(b.getI32Type(), offset));
  }
  auto block =
      RankedTensorType::get(extents, getElementTypeOrSelf(load.getType()));
  auto descriptor = tile::MakeDescriptorOp::create(
      b, tile::DescriptorType::get(block),
      tile::AddPtrOp::create(b, address->pointer, start), shape, strides,
      /*nan_fill=*/false);
  if (!isLegalBox(block) || !canLaunchEncode(descriptor) ||
      !hasProvenStrides(descriptor))
    return false;

  assumeNoWrapping(descriptor, assumptions);
  assumptions.require(kTensorMapGroup, strides.front(), 0,
                      (kStrideBytesLimit - 1) / getElementBytes(block));
  // Elements 2^32 apart are no block. A misaligned column makes TMA fault.
  offsets.back() = b.createOrFold<arith::AddIOp>(
      offsets.back(), b.createOrFold<arith::ExtUIOp>(
                          b.getI32Type(), affine.guardAgainstWrapping(*kept)));

  auto copy = tile::DescriptorLoadOp::create(b, block, descriptor, offsets);
  if (Attribute policy = load.getEvictAttr())
    copy->setAttr(hw::kEvictAttr, policy);
  Value result = copy;
  if (inner == 0)
    result = tile::PermuteOp::create(b, result, ArrayRef<int32_t>{1, 0});
  if (!hasZeroFill(load))
    result =
        arith::SelectOp::create(b, load.getMask(), result, load.getOther());
  load.replaceAllUsesWith(result);
  remark(load, "tma") << field("access", "load") << " uses TMA";
  giveToTma(copy);
  return true;
}

namespace {
struct RecognizeBlocks : impl::RecognizeBlocksBase<RecognizeBlocks> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (!tile::getTarget(kernel).hasTma || tile::checksBounds(kernel) ||
        isRefuted(kernel, kTensorMapGroup))
      return;
    MemoryOrder order(kernel);
    SmallVector<tile::LoadOp> loads;
    kernel.walk([&](tile::LoadOp load) {
      if (isCandidate(load, order))
        loads.push_back(load);
    });
    if (loads.empty())
      return;
    Assumptions assumptions(kernel);
    unsigned blocks = 0;
    SetVector<Operation *> loops;
    auto tryBlock = [&](tile::LoadOp load) {
      if (blocks < kMaxBlocks && recognize(load, assumptions)) {
        ++blocks;
        loops.insert(getHomeLoop(load));
      }
    };
    SmallVector<tile::LoadOp> undecided;
    for (tile::LoadOp load : loads) {
      if (onlyFeedsWgmma(load) && joinsWeights(load))
        undecided.push_back(load);
      else
        tryBlock(load);
    }
    // TMA may have taken their weights meanwhile.
    for (tile::LoadOp load : undecided)
      if (!joinsWeights(load))
        tryBlock(load);
    for (auto load : kernel.getOps<tile::LoadOp>())
      blocks += blocks < kMaxBlocks &&
                opensLoop(load, loops.getArrayRef(), order) &&
                recognize(load, assumptions);
    assumptions.save();
    eraseDeadOps(kernel);
  }
};
} // namespace
} // namespace tegula
