//===- BufferLoads.cpp - Make loads into copies through rings -------------===//

#include "Invariants.h"
#include "LastWave.h"
#include "PlannedLoad.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Edges.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/Hw/Eviction.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_BUFFERLOADS
#include "tegula/Passes/Passes.h.inc"

/// The op in `block` that first uses one of `values`, however deep inside it.
static Operation *findFirstUser(Block *block, ValueRange values) {
  Operation *first = block->getTerminator();
  for (Value value : values) {
    for (Operation *user : value.getUsers()) {
      Operation *op = block->findAncestorOpInBlock(*user);
      if (op->isBeforeInBlock(first))
        first = op;
    }
  }
  return first;
}

/// Whether `next` can share a slot with `run`, whose copies then wait for it.
static bool canJoin(ArrayRef<PlannedLoad> run, const PlannedLoad &next) {
  const PlannedLoad &first = run.front();
  Block *block = next.op->getBlock();
  if (first.op->getBlock() != block || first.isBulk() != next.isBulk() ||
      first.getSlots() != next.getSlots() ||
      first.isForProducer() != next.isForProducer())
    return false;
  for (Operation *op = run.back().op; op != next.op; op = op->getNextNode())
    if (disturbsLoads(op))
      return false;

  bool isUsedEarlier = false;
  auto check = [&](Operation *user) {
    isUsedEarlier |=
        !next.op->isBeforeInBlock(block->findAncestorOpInBlock(*user));
  };
  for (const PlannedLoad &load : run) {
    for (Operation *user : load.op->getUsers()) {
      if (load.isRedundantStage(user))
        hw::forEachUser(user->getResult(0), check);
      else
        check(user);
    }
  }
  return !isUsedEarlier;
}

static void startCopy(OpBuilder &b, const PlannedLoad &planned, Value buffer) {
  Location loc = planned.op->getLoc();
  if (auto load = dyn_cast<tile::DescriptorLoadOp>(planned.op)) {
    hw::GlobalTensorAttr tensor = hw::getTmaTensor(load.getDescriptor());
    auto copy =
        hw::BulkLoadOp::create(b, loc, buffer, load.getOffsets(),
                               tensor ? Value() : load.getDescriptor(), tensor);
    hw::passOnEviction(load, copy);
    return;
  }
  auto load = cast<tile::LoadOp>(planned.op);
  planned.erasePlan();
  unsigned axis = planned.buffer.getFastestDim();
  unsigned width = planned.getCopyWidth();
  Value count;
  if (load->removeAttr(hw::kCopyWidthAttr)) {
    ImplicitLocOpBuilder located(loc, b);
    count = countToEdges(located, load.getMask(), axis, width);
    load->removeAttr(hw::kPromisedAttr);
    remark(load, "ragged-copy")
        << "load copies "
        << field("bytes", int64_t{width} * getElementBytes(load.getType()))
        << " bytes at a time, and fewer at the mask's edge";
  }
  auto copy = hw::CopyOp::create(
      b, loc, load.getPtr(), buffer, load.getMask(), count, /*pred=*/nullptr,
      load.getVectorAxisAttr(), b.getI32IntegerAttr(static_cast<int>(width)));
  copy->setDiscardableAttrs(load->getDiscardableAttrDictionary());
}

static void replaceLoad(const PlannedLoad &load, Value buffer) {
  for (Operation *user : llvm::make_early_inc_range(load.op->getUsers())) {
    if (load.isRedundantStage(user)) {
      user->getResult(0).replaceAllUsesWith(buffer);
      user->erase();
    }
  }
  Value loaded = load.op->getResult(0);
  if (!loaded.use_empty()) {
    OpBuilder b(findFirstUser(load.op->getBlock(), loaded));
    Location loc = load.op->getLoc();
    Value tile = hw::FetchOp::create(b, loc, buffer);
    if (Value fill = load.getFill())
      tile = arith::SelectOp::create(
          b, loc, cast<tile::LoadOp>(load.op).getMask(), tile, fill);
    loaded.replaceAllUsesWith(tile);
  }
  load.op->erase();
}

/// The last load of a row or a column, such as a bias, that follows `loop` and
/// can start while its dots still run. `loop` if there is none.
static Operation *skipVectorLoads(scf::ForOp loop) {
  Operation *last = loop;
  for (Operation *op = loop->getNextNode();
       op && !op->getNumRegions() && !llvm::is_contained(loop->getUsers(), op);
       op = op->getNextNode()) {
    auto load = dyn_cast<tile::LoadOp>(op);
    if (load && !load.getIsVolatile() &&
        llvm::count_if(tile::getShape(load.getType()),
                       [](int64_t extent) { return extent > 1; }) <= 1)
      last = op;
    else if (!isMemoryEffectFree(op))
      break;
  }
  return last;
}

/// Releases the slot after its last reader. If that is a dot that stays in
/// flight, each iteration releases the slot of the one before instead.
static void release(hw::RingWaitOp wait) {
  Block *block = wait->getBlock();
  Operation *last = wait;
  bool lags = wait.getRingOp().getSlots() > 1;
  for (Value buffer : wait.getBuffers()) {
    hw::forEachUser(buffer, [&](Operation *user) {
      Operation *op = block->findAncestorOpInBlock(*user);
      if (last->isBeforeInBlock(op))
        last = op;
      auto dot = dyn_cast<hw::AsyncDotOp>(op);
      lags &= isa<hw::ViewOp>(op) || (dot && canStayInFlight(dot));
    });
  }

  OpBuilder b(last->getNextNode());
  Location loc = wait.getLoc();
  auto loop = dyn_cast<scf::ForOp>(block->getParentOp());
  if (!lags || !loop) {
    hw::RingReleaseOp::create(b, loc, wait.getRing(), nullptr);
    return;
  }
  Value isLater =
      arith::CmpIOp::create(b, loc, arith::CmpIPredicate::ne,
                            loop.getInductionVar(), loop.getLowerBound());
  hw::RingReleaseOp::create(b, loc, wait.getRing(), isLater, /*lagging=*/true);
  b.setInsertionPointAfter(skipVectorLoads(loop));
  Value hasRun =
      arith::CmpIOp::create(b, loc, arith::CmpIPredicate::slt,
                            loop.getLowerBound(), loop.getUpperBound());
  hw::RingReleaseOp::create(b, loc, wait.getRing(), hasRun);
}

/// Whether the ring's other loops all end before `load`'s begins, or begin
/// after.
static bool isIdleAt(hw::RingOp ring, Operation *load) {
  return llvm::all_of(ring->getUsers(), [&](Operation *user) {
    return followEachOther(user, load);
  });
}

/// A producer runs ahead into the next loop, so its rings cannot take turns
/// with their memory. Instead, loops that follow each other share the rings.
static hw::RingOp getRing(const PlannedLoad &last, ArrayRef<Type> types) {
  OpBuilder b(last.op->getContext());
  unsigned slots = std::max(1u, last.getSlots());
  auto kernel = last.op->getParentOfType<func::FuncOp>();
  ArrayAttr buffers = b.getTypeArrayAttr(types);
  for (auto ring : kernel.getOps<hw::RingOp>())
    if (last.isForProducer() && ring->hasAttr(hw::kForProducerAttr) &&
        ring.getBuffers() == buffers && ring.getSlots() == slots &&
        ring.getBulk() == last.isBulk() && isIdleAt(ring, last.op) &&
        findLastWave(ring) == findLastWave(last.op))
      return ring;
  bool signalled = last.isBulk() || last.isForProducer();
  if (signalled)
    b.setInsertionPointToStart(&kernel.front());
  else
    b.setInsertionPoint(getHomeLoop(last.op));
  auto ring = hw::RingOp::create(b, last.op->getLoc(), slots, buffers,
                                 signalled, last.isBulk());
  if (last.isForProducer())
    ring->setAttr(hw::kForProducerAttr, b.getUnitAttr());
  return ring;
}

static hw::RingWaitOp buffer(ArrayRef<PlannedLoad> run) {
  SmallVector<Type> types;
  for (const PlannedLoad &load : run)
    types.push_back(load.buffer);
  hw::RingOp ring = getRing(run.back(), types);

  OpBuilder b(run.back().op);
  Location loc = run.back().op->getLoc();
  auto acquire = hw::RingAcquireOp::create(b, loc, types, ring);
  for (auto [load, buffer] : llvm::zip_equal(run, acquire.getBuffers()))
    startCopy(b, load, buffer);
  hw::RingCommitOp::create(b, loc, ring);
  auto wait = hw::RingWaitOp::create(b, loc, types, ring);
  for (auto [load, buffer] : llvm::zip_equal(run, wait.getBuffers()))
    replaceLoad(load, buffer);
  return wait;
}

/// Lets the copies overlap with whatever precedes their first use.
static void sink(hw::RingWaitOp wait) {
  Operation *user = findFirstUser(wait->getBlock(), wait.getBuffers());
  Operation *before = wait->getNextNode();
  while (before != user && !disturbsLoads(before))
    before = before->getNextNode();
  wait->moveBefore(before);
}

static void report(const PlannedLoad &load) {
  unsigned slots = load.getSlots();
  if (slots == 1 && !load.isForProducer())
    remark(load.op, "not-pipelined")
        << "load is not pipelined: "
        << field("reason", "shared memory is too small");
  else if (slots)
    remark(load.op, "pipelined")
            .with("by", load.isForProducer() ? "producers" : "all")
        << "load is pipelined through " << field("buffers", slots)
        << (slots == 1 ? " buffer" : " buffers")
        << (load.isForProducer() ? " by producer warps" : "");
}

/// The loads that get rings, in program order.
static SmallVector<PlannedLoad> readPlan(func::FuncOp kernel) {
  SmallVector<PlannedLoad> loads;
  kernel.walk([&](Operation *op) {
    if (!canBuffer(op))
      return;
    PlannedLoad load(op);
    report(load);
    if (load.hasRing())
      loads.push_back(load);
    else
      load.erasePlan();
  });
  return loads;
}

namespace {
struct BufferLoads : impl::BufferLoadsBase<BufferLoads> {
  void runOnOperation() override {
    SmallVector<SmallVector<PlannedLoad>> runs;
    for (const PlannedLoad &load : readPlan(getOperation())) {
      if (runs.empty() || !canJoin(runs.back(), load))
        runs.emplace_back();
      runs.back().push_back(load);
    }
    // Whether a dot can stay in flight depends on all of its loop's rings.
    auto waits = llvm::map_to_vector(runs, buffer);
    fetchAgain(getOperation(), waits);
    for (hw::RingWaitOp wait : waits) {
      sink(wait);
      release(wait);
    }
    shareRings(getOperation());
    if (!runs.empty())
      eraseDeadOps(getOperation());
    placeInvariants(getOperation());
  }
};
} // namespace
} // namespace tegula
