//===- MulticastLoads.cpp - Share operands with the neighbouring program --===//
//
// Lowering/Multicast.h describes how two producers find out what they share.
//
//===----------------------------------------------------------------------===//

#include "LastWave.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/Assumptions.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Loops.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/Resources.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Dialect/SchedulingAttrs.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_MULTICASTLOADS
#include "tegula/Passes/Passes.h.inc"

constexpr int32_t kClusterSize = 2;
constexpr int64_t kBothMailboxesBytes = int64_t{2} * hw::kMailboxBytes;

/// L2 takes a request for each line that a box's row touches. Rows that start
/// at multiples of this keep up with the dots, and gain nothing. Others take
/// this many times as long, as measured on an H100 and an H200.
constexpr int64_t kRowAlignment = 64;
constexpr double kUnalignedCost = 1.6;
/// Producers exchange a message for each slot, which a shorter iteration does
/// not hide.
constexpr double kLeastCycles = 500;

static hw::RingAcquireOp getAcquire(hw::BulkLoadOp load) {
  return load.getBuffer().getDefiningOp<hw::RingAcquireOp>();
}

/// Whether wgmma reads the buffer that `load` fills.
static bool isDotOperand(hw::BulkLoadOp load) {
  unsigned index = cast<OpResult>(load.getBuffer()).getResultNumber();
  bool isRead = false;
  for (Operation *step : getAcquire(load).getRing().getUsers())
    if (isa<hw::RingWaitOp>(step))
      hw::forEachUser(step->getResult(index), [&](Operation *user) {
        isRead |= isa<hw::AsyncDotOp>(user);
      });
  return isRead;
}

/// The operands of dots that the producer loads, as many as a message can name.
static SmallVector<hw::BulkLoadOp> findCandidates(hw::ProducerOp producer) {
  SmallVector<hw::BulkLoadOp> loads;
  DenseMap<Operation *, size_t> coordinates;
  producer.walk([&](hw::BulkLoadOp load) {
    hw::RingAcquireOp acquire = getAcquire(load);
    bool isPlain = llvm::all_of(acquire->getUsers(), [&](Operation *user) {
      return isa<hw::BulkLoadOp>(user) &&
             user->getBlock() == acquire->getBlock();
    });
    // Equal coordinates mean the same box only in the launch's own tensors.
    if (isPlain && load.getTensor() && isDotOperand(load) &&
        (coordinates[acquire] += load.getOffsets().size()) < hw::kMailboxWords)
      loads.push_back(load);
  });
  return loads;
}

/// The terms of the strides of `load` that may make its rows unaligned.
static SmallVector<hw::TermAttr> findOddTerms(hw::BulkLoadOp load) {
  SmallVector<hw::TermAttr> terms;
  ArrayRef<int64_t> box = load.getBuffer().getType().getTile().getShape();
  for (auto [stride, extent] :
       llvm::zip(load.getTensorAttr().getStrides(), box))
    for (hw::TermAttr term : stride.getTerms())
      if (extent > 1 && term.getCoefficient() % kRowAlignment)
        terms.push_back(term);
  return terms;
}

/// Has the launch check that the rows of `loads` are aligned. One that
/// finds otherwise gets the kernel again. Returns false if they never do.
static bool assumeAlignedRows(func::FuncOp kernel,
                              ArrayRef<hw::BulkLoadOp> loads) {
  auto b =
      ImplicitLocOpBuilder::atBlockTerminator(kernel.getLoc(), &kernel.front());
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(b, value, /*width=*/64);
  };
  SmallVector<hw::TermAttr> terms;
  for (hw::BulkLoadOp load : loads)
    terms.append(findOddTerms(load));
  if (isRefuted(kernel, kSectorGroup) || llvm::any_of(terms, [](auto term) {
        return term.getParameters().empty();
      }))
    return false;

  SmallVector<Value> strides;
  for (hw::TermAttr term : terms) {
    Value bytes = constant(llvm::mod(term.getCoefficient(), kRowAlignment));
    for (unsigned index : term.getParameters()) {
      Value factor = kernel.getArgument(index);
      if (factor.getType().isInteger(32))
        factor = arith::ExtSIOp::create(b, b.getI64Type(), factor);
      if (factor.getType().isInteger(64))
        bytes = arith::MulIOp::create(b, bytes, factor);
    }
    strides.push_back(bytes);
  }
  Assumptions assumptions(kernel);
  for (Value bytes : strides)
    if (assumptions.canCheck(bytes))
      assumptions.requireMultiple(kSectorGroup, bytes, kRowAlignment);
  assumptions.save();
  eraseDeadOps(kernel);
  return true;
}

/// Whether a loop that only accumulates would then wait for what `load` brings.
static bool mayStarveDots(hw::BulkLoadOp load) {
  return !findOddTerms(load).empty() &&
         llvm::any_of(getAcquire(load).getRing().getUsers(), [](Operation *op) {
           scf::ForOp loop = getHomeLoop(op);
           if (!isa<hw::RingWaitOp>(op) || !loop || holdsLoop(loop) ||
               !llvm::all_of(loop.getOps<hw::AsyncDotOp>(), canStayInFlight))
             return false;
           LoopTime time(loop);
           return time.tensorCores >= kLeastCycles &&
                  kUnalignedCost * time.memory > time.tensorCores;
         });
}

/// Whether the consumers may wait for another program before they have freed
/// all slots. That program could be the neighbour, which waits for this one.
static bool mayWaitForOthers(func::FuncOp kernel) {
  SmallVector<Operation *> waits;
  kernel.walk([&](Operation *op) {
    auto assembly = dyn_cast<tile::InlineAsmOp>(op);
    if (isa<scf::WhileOp>(op) || (assembly && !assembly.getPure()))
      waits.push_back(op);
  });
  WalkResult search = kernel.walk([&](hw::RingReleaseOp release) {
    bool follows = llvm::any_of(waits, [&](Operation *wait) {
      return wait->isAncestor(release) || mayPrecede(wait, release);
    });
    return follows ? WalkResult::interrupt() : WalkResult::advance();
  });
  return search.wasInterrupted();
}

static int64_t getSharedBytes(func::FuncOp kernel) {
  auto bytes = kernel->getAttrOfType<IntegerAttr>(hw::kSharedBytesAttr);
  return bytes ? llvm::alignToPowerOf2(bytes.getInt(), hw::kMBarrierBytes) : 0;
}

/// Why the kernel cannot share any load. Empty if it can.
static StringRef findObstacle(func::FuncOp kernel, hw::ProducerOp producer) {
  if (!tile::getTarget(kernel).hasWgmma)
    return "it needs Hopper";
  if (!producer)
    return "it needs producer warps, which warp_specialize=True asks for";
  if (tile::getNumWarps(producer) != 1)
    return "the producer warps also make loads without TMA";
  if (kernel->hasAttr(tile::kCooperativeAttr))
    return "the grid is cooperative";
  if (mayWaitForOthers(kernel))
    return "a program may wait for another between its loads";
  if (getSharedBytes(kernel) + kBothMailboxesBytes >
      tile::getTarget(kernel).sharedBytesPerBlock)
    return "shared memory is too small";
  return "";
}

static bool costsResident(func::FuncOp kernel, int64_t extraBytes) {
  Footprint alone{tile::getNumWarps(kernel) + kWarpsPerGroup, /*registers=*/1,
                  getSharedBytes(kernel)};
  Footprint paired = alone;
  paired.sharedBytes += extraBytes;
  return paired.sharedBytes > tile::getTarget(kernel).sharedBytesPerBlock ||
         paired.countResident(kernel) < alone.countResident(kernel);
}

/// Whether clusters would cost a resident program, or mix the prints of two.
static bool hasDrawback(func::FuncOp kernel) {
  return costsResident(kernel, kBothMailboxesBytes) ||
         kernel.walk([](tile::ProbeOp) { return WalkResult::interrupt(); })
             .wasInterrupted();
}

/// Moves an acquire and its loads together, since its message holds their
/// coordinates.
static void gatherLoads(hw::RingAcquireOp acquire) {
  auto loads = llvm::to_vector(acquire->getUsers());
  llvm::sort(loads,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  for (Operation *load : llvm::drop_end(loads))
    load->moveBefore(loads.back());
  acquire->moveBefore(loads.front());
}

/// How many warps can take turns with the producer's slots. One alone needs
/// some 950 cycles for a slot's coordinates and its message.
static unsigned countIssuers(hw::ProducerOp producer) {
  unsigned issuers = kWarpsPerGroup;
  // Messages for two rings could wait for each other in a circle.
  DenseMap<Operation *, Value> rings;
  producer.getRegion().walk([&](Operation *op) {
    if (auto acquire = dyn_cast<hw::RingAcquireOp>(op)) {
      Value ring = acquire.getRing();
      bool isOnly =
          rings.try_emplace(findLastWave(op), ring).first->second == ring;
      issuers = std::min(issuers, isOnly ? acquire.getRingOp().getSlots() : 1);
      if (!llvm::all_of(op->getUsers(), [&](Operation *user) {
            return isa<hw::BulkLoadOp>(user) &&
                   user->getBlock() == op->getBlock();
          }))
        issuers = 1;
    }
    // These would need scratch memory, or a map, for each warp.
    if (llvm::any_of(op->getResultTypes(),
                     llvm::IsaPred<RankedTensorType, tile::DescriptorType>))
      issuers = 1;
  });
  return llvm::bit_floor(issuers);
}

static void share(func::FuncOp kernel, hw::ProducerOp producer,
                  ArrayRef<hw::BulkLoadOp> loads) {
  Builder b(kernel);
  for (hw::BulkLoadOp load : loads) {
    gatherLoads(getAcquire(load));
    load->setAttr(hw::kMulticastAttr, b.getUnitAttr());
    remark(load, "multicast")
        << "load is made once for two neighbouring programs, whenever both ask "
           "for the same block";
  }
  int64_t end = getSharedBytes(kernel);
  unsigned issuers = countIssuers(producer);
  while (issuers > 1 && costsResident(kernel, issuers * kBothMailboxesBytes))
    issuers /= 2;
  if (issuers > 1) {
    SmallVector<hw::RingAcquireOp> acquires;
    producer.walk([&](hw::RingAcquireOp op) { acquires.push_back(op); });
    llvm::for_each(acquires, gatherLoads);
    producer->setAttr(hw::kIssuersAttr,
                      b.getI32IntegerAttr(static_cast<int32_t>(issuers)));
  }
  producer->setAttr(hw::kSharedOffsetAttr, b.getI64IntegerAttr(end));
  kernel->setAttr(hw::kSharedBytesAttr,
                  b.getI64IntegerAttr(end + issuers * kBothMailboxesBytes));
  kernel->setAttr(hw::kClusterSizeAttr, b.getI32IntegerAttr(kClusterSize));
}

namespace {
struct MulticastLoads : impl::MulticastLoadsBase<MulticastLoads> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    auto wish = kernel->getAttrOfType<BoolAttr>(tile::kMulticastAttr);
    if (wish && !wish.getValue())
      return;
    auto producers = kernel.getOps<hw::ProducerOp>();
    hw::ProducerOp producer = producers.empty() ? nullptr : *producers.begin();
    StringRef obstacle = findObstacle(kernel, producer);
    SmallVector<hw::BulkLoadOp> loads;
    if (obstacle.empty())
      loads = findCandidates(producer);
    if (!wish) {
      auto starving = llvm::filter_to_vector(loads, mayStarveDots);
      if (starving.empty() || hasDrawback(kernel))
        return;
      if (!assumeAlignedRows(kernel, starving))
        return share(kernel, producer, loads);
      remark(starving.front(), "multicast-if-unaligned")
          << "a launch whose rows are not aligned to 64 bytes compiles a "
             "second "
             "form, in which neighbouring programs share their loads";
      return;
    }
    if (!loads.empty())
      return share(kernel, producer, loads);
    if (obstacle.empty())
      obstacle = "no operand of wgmma comes straight from a producer's TMA";
    remark(kernel.getLoc(), "no-multicast")
        << "programs do not share their loads: " << field("reason", obstacle);
  }
};
} // namespace
} // namespace tegula
