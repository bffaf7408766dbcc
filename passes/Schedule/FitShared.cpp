//===- FitShared.cpp - Give up buffers until the kernel fits --------------===//

#include "LastWave.h"
#include "LoopOverPrograms.h"
#include "PlannedLoad.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

#include <thread>

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_FITSHARED
#include "tegula/Passes/Passes.h.inc"

namespace {
/// What a load loses with a slot, from the least to the most.
enum class Loss : uint8_t {
  /// An outer loop's ring, whose loads are few beside the inner loop's.
  OuterPipeline,
  SpareSlot,
  OperandSlot,
  WgmmaSlot,
  Pipeline,
  OperandPipeline
};
} // namespace

/// Whether TMA's copy overlaps some dots even without a second slot, since the
/// tile's first use comes after them.
static bool isAheadOfDots(const PlannedLoad &load) {
  if (!load.isBulk() || load.isStaged())
    return false;
  for (Operation *op = load.op->getNextNode(); op; op = op->getNextNode()) {
    if (llvm::any_of(load.op->getUsers(),
                     [&](Operation *user) { return op->isAncestor(user); }))
      return false;
    if (hasDot(op))
      return true;
  }
  return false;
}

static Loss getLoss(const PlannedLoad &load) {
  Operation *loop = load.op->getParentOfType<LoopLikeOpInterface>();
  if (holdsLoop(loop))
    return Loss::OuterPipeline;
  if (load.getSlots() == 2 && !isAheadOfDots(load))
    return load.isStaged() ? Loss::OperandPipeline : Loss::Pipeline;
  if (load.isReadByWgmma())
    return Loss::WgmmaSlot;
  return load.isStaged() ? Loss::OperandSlot : Loss::SpareSlot;
}

/// Takes the slot that is missed least, of those whose loss is from `least` to
/// `worst`. Returns whether it took one.
static bool giveUpSlot(func::FuncOp kernel, Loss least, Loss worst) {
  SmallVector<PlannedLoad> all, loads;
  kernel.walk([&](Operation *op) {
    if (canBuffer(op))
      all.emplace_back(op);
  });
  auto cannotGive = [&](const PlannedLoad &load) {
    return load.getSlots() < 2 || getLoss(load) < least ||
           getLoss(load) > worst;
  };
  llvm::erase_if(all, cannotGive);
  estimateSharedBytes(kernel.front(), &loads);
  llvm::erase_if(loads, cannotGive);
  if (all.empty())
    return false;

  auto rank = [](const PlannedLoad &load) {
    return std::tuple(getLoss(load), -int64_t{load.getSlots()},
                      -int64_t{load.buffer.getStorage().getBytes()});
  };
  PlannedLoad victim =
      *llvm::min_element(loads.empty() ? all : loads,
                         [&](auto &a, auto &b) { return rank(a) < rank(b); });
  unsigned slots = victim.getSlots();
  victim.setSlots(slots - 1);
  // A loop's cp.async groups land in order, so all run equally far ahead.
  auto isCounted = [](const PlannedLoad &load) {
    return !load.isBulk() && !load.isForProducer();
  };
  for (const PlannedLoad &load : all)
    if (slots > 2 && isCounted(victim) && isCounted(load) &&
        getHomeLoop(load.op) == getHomeLoop(victim.op))
      load.setSlots(slots - 1);
  return true;
}

/// In a loop over programs, gives a second slot to what producers load before
/// a program's own loops, so that it arrives during the previous program. That
/// is worth more than a third slot within them. Returns whether there was any.
static bool loadPrologueAhead(func::FuncOp kernel) {
  SmallVector<PlannedLoad> loads;
  kernel.walk([&](Operation *op) {
    if (canBuffer(op) && PlannedLoad(op).isForProducer())
      loads.emplace_back(op);
  });
  if (llvm::all_of(loads, std::mem_fn(&PlannedLoad::getSlots)))
    return false;
  for (const PlannedLoad &load : loads)
    if (!load.getSlots())
      load.setSlots(2);
  return true;
}

/// Stages each computed operand anew just before each dot, so that they can
/// take turns with their memory. Returns whether there was any.
static bool stageAtEachUse(func::FuncOp kernel) {
  SmallVector<OpOperand *> uses;
  kernel.walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands()) {
      if (!isa<hw::BufferType>(use.get().getType()) || isa<hw::ViewOp>(op))
        continue;
      auto stage = cast<hw::StageOp>(hw::getOwner(use.get()));
      if (!isa_and_present<tile::LoadOp, tile::DescriptorLoadOp>(
              stage.getTile().getDefiningOp()))
        uses.push_back(&use);
    }
  });
  for (OpOperand *use : uses) {
    do {
      Operation *copy =
          OpBuilder(use->getOwner()).clone(*use->get().getDefiningOp());
      use->set(copy->getResult(0));
      use = &copy->getOpOperand(0);
    } while (isa<hw::ViewOp>(use->getOwner()));
  }
  eraseDeadOps(kernel);
  return !uses.empty();
}

namespace {
struct FitShared : impl::FitSharedBase<FitShared> {
  FitShared() { buildPlacementPipeline(placement); }

  void getDependentDialects(DialectRegistry &registry) const override {
    placement.getDependentDialects(registry);
  }

  /// Places the kernel as it is planned. Returns the bytes that it lacks.
  FailureOr<int64_t> place() {
    func::FuncOp kernel = getOperation();
    remarks.clear();
    ScopedDiagnosticHandler holdBack(
        &getContext(),
        [&, thread = std::this_thread::get_id()](Diagnostic &diagnostic) {
          if (diagnostic.getSeverity() != DiagnosticSeverity::Remark ||
              thread != std::this_thread::get_id())
            return failure();
          remarks.push_back(
              std::make_shared<Diagnostic>(std::move(diagnostic)));
          return success();
        });
    splitLastWave(kernel);
    if (failed(runPipeline(placement, kernel)))
      return failure();
    return kernel->getAttrOfType<IntegerAttr>(hw::kSharedBytesAttr).getInt() -
           tile::getTarget(kernel).sharedBytesPerBlock;
  }

  FailureOr<int64_t> placeAgain(func::FuncOp plan) {
    OwningOpRef<func::FuncOp> copy = plan.clone();
    getOperation().getBody().takeBody(copy->getBody());
    getOperation()->setAttrs(plan->getAttrDictionary());
    return place();
  }

  /// Returns what the kernel still lacks when it fits, or can give up no more.
  FailureOr<int64_t> shrink(func::FuncOp plan, FailureOr<int64_t> lacking,
                            Loss worst, Loss least = Loss::OuterPipeline) {
    while (succeeded(lacking) && *lacking > 0) {
      int64_t goal = estimateSharedBytes(plan.front()) - *lacking;
      if (!giveUpSlot(plan, least, worst))
        break;
      while (estimateSharedBytes(plan.front()) > goal &&
             giveUpSlot(plan, least, worst))
        ;
      lacking = placeAgain(plan);
    }
    return lacking;
  }

  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    OwningOpRef<func::FuncOp> original;
    if (estimateSharedBytes(kernel.front()))
      original = kernel.clone();
    std::optional<int64_t> allowed =
        original ? loopOverPrograms(kernel) : std::nullopt;
    bool isPersistent = allowed.has_value();
    OwningOpRef<func::FuncOp> looping;
    if (isPersistent && loadPrologueAhead(kernel))
      looping = kernel.clone();
    FailureOr<int64_t> lacking = place();
    if (looping)
      lacking = shrink(*looping, lacking, Loss::WgmmaSlot, Loss::SpareSlot);
    // In a loop over programs, no ring leaves its memory to an epilogue.
    if (allowed && succeeded(lacking) &&
        *lacking + tile::getTarget(kernel).sharedBytesPerBlock > *allowed)
      lacking = placeAgain(*original);
    else if (isPersistent)
      remark(kernel.getLoc(), "persistent")
          << "each block runs several programs, and loads ahead for the next";

    if (original && succeeded(lacking) && *lacking > 0) {
      remark(kernel, "frugal")
          << "the kernel gives up buffers: its fastest form needs "
          << field("bytes",
                   *lacking + tile::getTarget(kernel).sharedBytesPerBlock)
          << " bytes of shared memory";
      OwningOpRef<func::FuncOp> plan = original->clone();
      lacking = shrink(*plan, lacking, Loss::WgmmaSlot);
      if (succeeded(lacking) && *lacking > 0 && stageAtEachUse(*original)) {
        plan = std::move(original);
        lacking = placeAgain(*plan);
      }
      lacking = shrink(*plan, lacking, Loss::OperandPipeline);
    }

    // A kernel that still does not fit is refused with the other resources.
    if (failed(lacking))
      signalPassFailure();
    for (const auto &kept : std::exchange(remarks, {}))
      getContext().getDiagEngine().emit(std::move(*kept));
  }

  OpPassManager placement{func::FuncOp::getOperationName()};
  /// Those of the last placement. Earlier ones describe code that is gone.
  SmallVector<std::shared_ptr<Diagnostic>> remarks;
};
} // namespace
} // namespace tegula
