//===- CollectivePlan.cpp - How threads combine their values --------------===//

#include "tegula/Analysis/CollectivePlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "tegula/Analysis/TileLayout.h"

using namespace mlir;

namespace tegula {

Operation *getSoleOp(Region &combiner) {
  Block &body = combiner.front();
  Operation *op = &body.front();
  if (body.getNumArguments() != 2 || op->getNextNode() != &body.back() ||
      !op->hasTrait<OpTrait::IsCommutative>() || op->getNumResults() != 1 ||
      body.back().getOperand(0) != op->getResult(0))
    return nullptr;
  bool usesBoth = llvm::all_of(body.getArguments(), [&](Value argument) {
    return llvm::is_contained(op->getOperands(), argument);
  });
  return usesBoth ? op : nullptr;
}

bool flagsPadding(Operation *op) {
  if (!isa<tile::ReduceOp, tile::ScanOp>(op) ||
      !getLayout(op->getOperand(0)).hasRaggedRegisters())
    return false;
  return !isMemoryEffectFree(op) || op->walk([](LoopLikeOpInterface) {
                                        return WalkResult::interrupt();
                                      }).wasInterrupted();
}

unsigned GroupExchange::getBytes(Operation *op) const {
  SmallVector<Type> types(op->getResultTypes());
  if (flagsPadding(op))
    types.push_back(IntegerType::get(op->getContext(), 1));
  unsigned bytes = 0;
  for (Type type : types)
    bytes += llvm::alignTo(getElementBytes(type) * numItems * getNumGroups() *
                               getNumMembers(),
                           kMaxVectorBytes);
  return bytes;
}

/// The thread bits that select any of `indexBits`.
static uint32_t getThreadBits(const Layout &layout, uint32_t indexBits) {
  uint32_t bits = 0;
  for (auto [bit, column] : llvm::enumerate(layout.getColumns()))
    if (column & indexBits)
      bits |= 1u << bit;
  return bits;
}

/// The number of live registers whose index has none of `indexBits`.
static unsigned countRegisters(const Layout &layout, uint32_t indexBits) {
  return llvm::count_if(llvm::seq(layout.getNumRegisters()), [&](unsigned reg) {
    return !(layout.getIndex(reg) & indexBits) && !layout.isDead(reg);
  });
}

static bool hasReduxInstruction(Region &combiner) {
  Operation *op = getSoleOp(combiner);
  return isa_and_present<arith::AddIOp, arith::AndIOp, arith::OrIOp,
                         arith::XOrIOp, arith::MinSIOp, arith::MinUIOp,
                         arith::MaxSIOp, arith::MaxUIOp>(op) &&
         op->getResult(0).getType().getIntOrFloatBitWidth() <= 32;
}

ReducePlan::ReducePlan(tile::ReduceOp op) {
  Layout layout = getLayout(op.getSrcs().front());
  uint32_t axisBits = layout.getShape().getMask(op.getAxis());
  GroupExchange warps;
  for (uint32_t indexBit : splitBits(axisBits & layout.getThreadMask())) {
    uint32_t bit = getThreadBits(layout, indexBit);
    (bit & kLaneMask ? laneBits : warps.memberBits).push_back(bit);
  }
  warps.groupBits = getThreadBits(layout, ~axisBits);
  warps.copyBits = layout.getCopyBits();
  warps.numItems = countRegisters(layout, axisBits);

  // It takes whole warps, and has the latency of two shuffles.
  usesRedux = laneBits.size() > 1 && !(warps.groupBits & kLaneMask) &&
              hasReduxInstruction(op.getCombiner());
  // Split rows cost selects, and a shuffle each to return to all lanes.
  if (!usesRedux && laneBits.size() >= (warps.memberBits.empty() ? 3 : 1) &&
      warps.numItems > 2)
    numSplits =
        std::min<unsigned>(laneBits.size(), llvm::Log2_32_Ceil(warps.numItems));

  if (warps.memberBits.empty())
    return;
  for (auto [step, bit] : llvm::enumerate(laneBits))
    (step < numSplits ? warps.groupBits : warps.copyBits) |= bit;
  warps.numItems = llvm::divideCeil(warps.numItems, 1u << numSplits);
  exchange = std::move(warps);
}

ScanPlan::ScanPlan(tile::ScanOp op) {
  Layout layout = getLayout(op.getSrcs().front());
  uint32_t axisBits = layout.getShape().getMask(op.getAxis());
  auto continues = [](uint32_t previous, uint32_t next) {
    if (previous & kLaneMask)
      return next == 2 * llvm::bit_floor(previous) && next < kWarpSize;
    return previous ? next >= kWarpSize : !next;
  };
  for (uint32_t indexBit : splitBits(axisBits)) {
    uint32_t threadBit = getThreadBits(layout, indexBit);
    if (levels.empty() || !continues(levels.back().threadBits, threadBit))
      levels.emplace_back();
    levels.back().indexBits |= indexBit;
    levels.back().threadBits |= threadBit;
  }

  // Each level has scratch of its own, so that one barrier each is enough.
  uint32_t lowerBits = 0;
  for (Level &level : levels) {
    if (level.threadBits >= kWarpSize) {
      GroupExchange &warps = level.exchange.emplace();
      for (uint32_t indexBit : splitBits(level.indexBits))
        warps.memberBits.push_back(getThreadBits(layout, indexBit));
      warps.groupBits = getThreadBits(layout, ~(lowerBits | level.indexBits));
      warps.copyBits = layout.getCopyBits() | getThreadBits(layout, lowerBits);
      warps.numItems = countRegisters(layout, lowerBits);
      level.scratchOffset = scratchBytes;
      scratchBytes += warps.getBytes(op);
    }
    lowerBits |= level.indexBits;
  }
}

bool gathersByShuffles(tile::GatherOp op) {
  constexpr unsigned kMaxShufflesPerElement = 4;
  Layout source = getLayout(op.getSrc()), result = getLayout(op.getResult());
  const TileShape &from = source.getShape(), &to = result.getShape();
  uint32_t axisBits = from.getMask(op.getAxis());
  for (auto [have, want] : llvm::zip(source.getColumns(), result.getColumns()))
    if (from.moveIndex(have & ~axisBits, to) !=
        (want & ~to.getMask(op.getAxis())))
      return false;
  return getThreadBits(source, axisBits) < kWarpSize &&
         countRegisters(source, ~axisBits) <= kMaxShufflesPerElement;
}

std::optional<GroupExchange> planAtomicResult(Value result) {
  if (result.use_empty())
    return std::nullopt;
  Layout layout = getLayout(result);
  if (layout.getCopyBits() < kWarpSize)
    return std::nullopt;
  return GroupExchange{/*memberBits=*/{}, getThreadBits(layout, ~0u),
                       layout.getCopyBits(), layout.getNumLiveRegisters()};
}

} // namespace tegula
