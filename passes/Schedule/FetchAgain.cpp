//===- FetchAgain.cpp - Leave a tile in its slot while dots run -----------===//
//
// A tile that is needed before some dots and again after them would take
// registers just when they are fewest. It can wait in its ring's slot instead:
//
//   %x = hw.fetch %slot               %x = hw.fetch %slot
//   use %x                            use %x
//   hw.async_dot ...          ->      hw.async_dot ...
//   use %x                            %y = hw.fetch %slot
//                                     use %y
//
//===----------------------------------------------------------------------===//

#include "PlannedLoad.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Resources.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {

/// Holding a slot delays its next load, and the model may be this much too
/// high.
constexpr unsigned kTolerance = 28;

/// `fetch`, and the ops that only rearrange or convert its tile, sources first.
static SetVector<Operation *> findForms(hw::FetchOp fetch) {
  SetVector<Operation *> forms;
  forms.insert(fetch);
  for (size_t next = 0; next < forms.size(); ++next)
    for (Operation *user : forms[next]->getUsers())
      if (isa<tile::ReshapeOp, tile::PermuteOp, tile::CastOp>(user) &&
          user->getBlock() == fetch->getBlock() && user->getNumOperands() == 1)
        forms.insert(user);
  return forms;
}

/// Gives the users that follow the next dot a fetch of their own, if `gains`.
static void fetchAfterDots(hw::FetchOp fetch, function_ref<bool()> gains) {
  Operation *dot = fetch;
  while (dot && !hasDot(dot))
    dot = dot->getNextNode();
  if (!dot)
    return;

  SetVector<Operation *> forms = findForms(fetch);
  SmallVector<OpOperand *> lateUses;
  Operation *firstLate = nullptr;
  bool isUsedEarly = false;
  for (Operation *form : forms) {
    for (OpOperand &use : form->getUses()) {
      Operation *user = dot->getBlock()->findAncestorOpInBlock(*use.getOwner());
      if (forms.contains(user))
        continue;
      if (!dot->isBeforeInBlock(user)) {
        isUsedEarly = true;
        continue;
      }
      lateUses.push_back(&use);
      if (!firstLate || user->isBeforeInBlock(firstLate))
        firstLate = user;
    }
  }
  if (!isUsedEarly || !firstLate || !gains())
    return;

  remark(fetch, "fetched-again")
      << "the tile waits in shared memory during the dots";
  OpBuilder b(firstLate);
  IRMapping copies;
  for (Operation *form : forms)
    b.clone(*form, copies);
  for (OpOperand *use : lateUses)
    use->set(copies.lookup(use->get()));
}

void fetchAgain(func::FuncOp kernel, ArrayRef<hw::RingWaitOp> waits) {
  std::optional<RegisterPressure> pressure;
  for (hw::RingWaitOp wait : waits) {
    hw::RingOp ring = wait.getRingOp();
    bool isForProducer = ring->hasAttr(hw::kForProducerAttr);
    // Only these rings keep their memory throughout the loop in any case.
    if (!ring.getBulk() || !isa<scf::ForOp>(wait->getParentOp()) ||
        (ring.getSlots() == 1 && !isForProducer))
      continue;
    auto lacksRegisters = [&] {
      if (!pressure)
        pressure.emplace(kernel);
      return pressure->getPeak(wait->getParentOp()) >
             getRegisterBudget(kernel, 1, isForProducer) + kTolerance;
    };
    for (Value buffer : wait.getBuffers()) {
      SmallVector<hw::FetchOp> fetches;
      bool isHeldForDot = false;
      hw::forEachUser(buffer, [&](Operation *user) {
        isHeldForDot |= isa<hw::AsyncDotOp>(user);
        if (auto fetch = dyn_cast<hw::FetchOp>(user))
          fetches.push_back(fetch);
      });
      for (hw::FetchOp fetch : fetches)
        fetchAfterDots(fetch, [&] { return isHeldForDot || lacksRegisters(); });
    }
  }
}

} // namespace tegula
