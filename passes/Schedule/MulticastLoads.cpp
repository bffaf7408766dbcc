//===- MulticastLoads.cpp - Share operands with the neighbouring program --===//
//
// Lowering/Multicast.h describes how two producers find out what they share.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"
#include "tegula/Target/Architecture.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_MULTICASTLOADS
#include "tegula/Passes/Passes.h.inc"

constexpr int32_t kClusterSize = 2;
constexpr int64_t kBothMailboxesBytes = int64_t{2} * hw::kMailboxBytes;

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

/// How many programs fit on a multiprocessor, if each needs `bytes`.
static int64_t countResident(func::FuncOp kernel, int64_t bytes) {
  return (tile::getTarget(kernel).sharedBytesPerBlock + reservedSharedBytes) /
         (bytes + reservedSharedBytes);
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
  if (!countResident(kernel, getSharedBytes(kernel) + kBothMailboxesBytes))
    return "shared memory is too small";
  return "";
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
  producer->setAttr(hw::kSharedOffsetAttr, b.getI64IntegerAttr(end));
  kernel->setAttr(hw::kSharedBytesAttr,
                  b.getI64IntegerAttr(end + kBothMailboxesBytes));
  kernel->setAttr(hw::kClusterSizeAttr, b.getI32IntegerAttr(kClusterSize));
}

namespace {
struct MulticastLoads : impl::MulticastLoadsBase<MulticastLoads> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    auto wish = kernel->getAttrOfType<BoolAttr>(tile::kMulticastAttr);
    if (!wish || !wish.getValue())
      return;
    auto producers = kernel.getOps<hw::ProducerOp>();
    hw::ProducerOp producer = producers.empty() ? nullptr : *producers.begin();
    StringRef obstacle = findObstacle(kernel, producer);
    SmallVector<hw::BulkLoadOp> loads;
    if (obstacle.empty())
      loads = findCandidates(producer);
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
