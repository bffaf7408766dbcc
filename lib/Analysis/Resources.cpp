//===- Resources.cpp - What a kernel needs, and what takes its time -------===//

#include "tegula/Analysis/Resources.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Registers.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/SchedulingAttrs.h"
#include "tegula/Target/Architecture.h"

using namespace mlir;

namespace tegula {

//===----------------------------------------------------------------------===//
// Registers
//===----------------------------------------------------------------------===//

/// Scalars, addresses and the temporaries of instruction scheduling take a
/// fixed number of registers, and more where there are many tiles to work on.
constexpr unsigned kBaseRegisters = 24, kTilesPerTemporary = 8;

/// ptxas fetches the operands of `mma.sync` only a few steps ahead.
constexpr unsigned kMaxFragmentRegisters = 24;

unsigned countRegisters(Value value) {
  unsigned bytes = getElementBytes(value.getType());
  auto type = dyn_cast<RankedTensorType>(value.getType());
  unsigned warps = tile::getNumWarps(value.getParentBlock()->getParentOp());
  uint64_t elements = 1;
  if (type && type.getEncoding())
    elements = getLayout(value).getNumLiveRegisters();
  else if (type)
    elements = llvm::divideCeil(type.getNumElements(), warps * kWarpSize);
  return llvm::divideCeil(elements * bytes, sizeof(uint32_t));
}

static DenseSet<Value> findRebuilt(Operation *scope) {
  DenseSet<Value> rebuilt;
  scope->walk([&](Operation *op) {
    auto isRebuilt = [&](Value operand) {
      return !isTile(operand) || rebuilt.contains(operand);
    };
    bool isShapeOrMath =
        isa<tile::ReshapeOp, tile::PermuteOp>(op) ||
        (op->hasTrait<OpTrait::Elementwise>() && isMemoryEffectFree(op));
    if (isa<arith::ConstantOp, tile::RangeOp, tile::SplatOp, tile::BroadcastOp>(
            op) ||
        (isShapeOrMath && llvm::all_of(op->getOperands(), isRebuilt)))
      rebuilt.insert_range(op->getResults());
  });
  return rebuilt;
}

/// The one tile that `value` is computed from, element by element, if that is
/// in `block` and no larger. ptxas then needs registers for only one of them.
/// The same holds for a broadcast, a slice, and another shape in the same
/// registers.
static Value findSoleSource(Value value, Block *block,
                            const DenseSet<Value> &rebuilt) {
  Operation *op = value.getDefiningOp();
  if (auto broadcast = dyn_cast_if_present<tile::BroadcastOp>(op))
    return broadcast.getSrc();
  if (isa_and_present<tile::WindowOp>(op) && op->getBlock() == block &&
      countRegisters(op->getOperand(0)) > countRegisters(value))
    return op->getOperand(0);
  if (isa_and_present<tile::ReshapeOp, tile::PermuteOp>(op) &&
      op->getBlock() == block &&
      cast<RankedTensorType>(value.getType()).getEncoding() &&
      countRegisters(op->getOperand(0)) == countRegisters(value))
    return op->getOperand(0);
  if (!op || op->getBlock() != block || !op->hasTrait<OpTrait::Elementwise>())
    return nullptr;
  SmallVector<Value, 2> sources;
  for (Value operand : op->getOperands()) {
    // In `x * f(x)`, the second operand adds nothing.
    Operation *function = operand.getDefiningOp();
    if (function && function->getNumOperands() == 1 &&
        function->hasTrait<OpTrait::Elementwise>() &&
        llvm::is_contained(op->getOperands(), function->getOperand(0)))
      continue;
    if (!rebuilt.contains(operand) && !llvm::is_contained(sources, operand))
      sources.push_back(operand);
  }
  return sources.size() == 1 &&
                 countRegisters(sources.front()) <= countRegisters(value)
             ? sources.front()
             : nullptr;
}

struct RegisterPressure::Live {
  void add(Value value, Block *block, const DenseSet<Value> &rebuilt) {
    // The limit keeps long chains from taking quadratic time.
    for (unsigned depth = 0; depth < 16 && isTile(value); ++depth) {
      Value source = findSoleSource(value, block, rebuilt);
      if (!source)
        break;
      value = source;
    }
    if (!isTile(value) || rebuilt.contains(value) || values.contains(value))
      return;
    unsigned count = countRegisters(value);
    if (value.getDefiningOp<hw::FetchOp>() &&
        llvm::all_of(value.getUsers(), llvm::IsaPred<tile::DotOp>))
      count = std::min(count, kMaxFragmentRegisters);
    total += values[value] = count;
  }
  void remove(Value value) {
    total -= values.lookup(value);
    values.erase(value);
  }

  DenseMap<Value, unsigned> values;
  unsigned total = 0;
};

RegisterPressure::RegisterPressure(func::FuncOp kernel)
    : rebuilt(findRebuilt(kernel)) {
  unsigned peak = visit(kernel.front(), Live());
  peaks[kernel] = peak;
}

/// `live` is what is needed after the block. Returns the block's peak.
unsigned RegisterPressure::visit(Block &block, Live live) {
  unsigned peak = 0;
  for (Operation &op : llvm::reverse(block)) {
    // A dot's accumulator becomes its result, and its operands outlast that.
    if (isa<tile::DotOp, hw::AsyncDotOp>(op))
      for (Value operand : op.getOperands().take_front(2))
        live.add(operand, &block, rebuilt);
    peak = std::max(peak, live.total);
    for (Value result : op.getResults())
      live.remove(result);

    if (isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op)) {
      Live after = live;
      visitUsedValuesDefinedAbove(op.getRegions(), [&](OpOperand *use) {
        live.add(use->get(), nullptr, rebuilt);
      });
      unsigned inner = 0;
      for (Region &region : op.getRegions())
        for (Block &nested : region)
          inner =
              std::max(inner, visit(nested, isa<scf::IfOp>(op) ? after : live));
      peaks[&op] = inner;
      peak = std::max(peak, inner);
    }
    for (Value operand : op.getOperands())
      live.add(operand, &block, rebuilt);
  }
  return peak;
}

unsigned RegisterPressure::getPeak(Operation *op) const {
  unsigned tiles = peaks.lookup(op);
  return kBaseRegisters + tiles + tiles / kTilesPerTemporary;
}

//===----------------------------------------------------------------------===//
// Occupancy
//===----------------------------------------------------------------------===//

unsigned Footprint::countResident(Operation *kernel) const {
  const Architecture &gpu = *findArchitecture(tile::getTarget(kernel).name);
  unsigned allotted = llvm::alignTo(std::min(registers, kMaxRegisters), 8);
  return std::max(1u,
                  gpu.countResident(warps * kWarpSize, sharedBytes, allotted));
}

unsigned countResidentWithProducers(func::FuncOp kernel, int64_t sharedBytes) {
  // Only a lone consumer warpgroup needs a second program to overlap with.
  unsigned warps = 2 * kWarpsPerGroup;
  bool fitsTwice = tile::getNumWarps(kernel) == kWarpsPerGroup &&
                   Footprint{warps, 1, sharedBytes}.countResident(kernel) > 1 &&
                   fitsLaunchRegisters(kernel, 2 * warps);
  return fitsTwice ? 2 : 1;
}

unsigned getRegisterBudget(func::FuncOp kernel, unsigned programs,
                           bool hasProducer) {
  if (hasProducer)
    return splitRegisters(kernel, programs).consumer;
  return getLaunchRegisters(kernel, programs * tile::getNumWarps(kernel));
}

unsigned getRegisterBudget(func::FuncOp kernel, Footprint footprint) {
  bool hasProducer = llvm::any_of(kernel.front(), [](Operation &op) {
    return isa<hw::ProducerOp>(op) || op.hasAttr(hw::kForProducerAttr);
  });
  unsigned programs =
      hasProducer ? countResidentWithProducers(kernel, footprint.sharedBytes)
                  : footprint.countResident(kernel);
  return getRegisterBudget(kernel, programs, hasProducer);
}

//===----------------------------------------------------------------------===//
// Time
//===----------------------------------------------------------------------===//

// What a multiprocessor does in a cycle. The bytes are its share of L2's.
constexpr double kWgmmaProducts = 2048, kMmaProducts = 1024;
constexpr double kSpecialFunctions = 16, kInstructions = 128, kBytes = 56;

static double countElements(Value value) {
  return static_cast<double>(getShape(value).getNumElements());
}

static double countBytes(Type tile) {
  return static_cast<double>(ShapedType::getNumElements(tile::getShape(tile)) *
                             getElementBytes(tile));
}

LoopTime::LoopTime(Operation *loop) {
  DenseSet<Value> rebuilt = findRebuilt(loop);
  auto addDot = [&](Operation *dot, RankedTensorType lhs, DotEngine engine) {
    double products = countElements(dot->getResult(0)) *
                      static_cast<double>(lhs.getShape().back());
    double rate = engine == DotEngine::Wgmma ? kWgmmaProducts : kMmaProducts;
    if (engine == DotEngine::Fma)
      instructions += products;
    else
      tensorCores += products * getElementBytes(lhs) / (2 * rate);
  };
  loop->walk([&](Operation *op) {
    if (op->getParentOp()->hasAttr(hw::kHiddenAttr))
      return;
    if (auto dot = dyn_cast<hw::AsyncDotOp>(op)) {
      addDot(op, dot.getLhsTile(), DotEngine::Wgmma);
    } else if (auto plain = dyn_cast<tile::DotOp>(op)) {
      addDot(op, plain.getA().getType(), getEngine(plain));
    } else if (auto wait = dyn_cast<hw::RingWaitOp>(op)) {
      memory += wait.getRingOp().getSlotBytes() / kBytes;
    } else if (isa<tile::LoadOp, tile::AtomicRMWOp>(op)) {
      memory += countBytes(op->getResult(0).getType()) / kBytes;
    } else if (isa<tile::StoreOp, hw::BulkStoreOp>(op)) {
      memory += countBytes(op->getOperand(1).getType()) / kBytes;
    } else if (isa<tile::ReduceOp, tile::ScanOp>(op)) {
      instructions += countElements(op->getOperand(0));
    } else if (op->hasTrait<OpTrait::Elementwise>() &&
               isTile(op->getResult(0)) &&
               (!rebuilt.contains(op->getResult(0)) ||
                !isa<tile::AddPtrOp>(op))) {
      double elements = countElements(op->getResult(0));
      instructions += elements;
      if (isa<math::ExpOp, math::Exp2Op, math::LogOp, math::Log2Op,
              math::SqrtOp, math::RsqrtOp, math::SinOp, math::CosOp,
              arith::DivFOp>(op))
        specialFunctions += elements / kSpecialFunctions;
    }
  });
}

std::pair<StringRef, double> LoopTime::getBound() const {
  std::pair<StringRef, double> units[] = {
      {"tensor cores", tensorCores},
      {"special functions", specialFunctions},
      {"instruction issue", instructions / kInstructions},
      {"memory", memory}};
  return *llvm::max_element(units, llvm::less_second());
}

} // namespace tegula
