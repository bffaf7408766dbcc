//===- MemoryOrder.cpp - Which global accesses may change places ----------===//

#include "tegula/Analysis/MemoryOrder.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/CollectivePlan.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Dialect/Tile/Tile.h"

using namespace mlir;

namespace tegula {

std::optional<GlobalAccess> getGlobalAccess(Operation *op) {
  auto interface = dyn_cast<MemoryEffectOpInterface>(op);
  if (!interface)
    return std::nullopt;
  SmallVector<MemoryEffects::EffectInstance> effects;
  interface.getEffectsOnResource(tile::GlobalMemory::get(), effects);
  std::optional<GlobalAccess> access;
  for (const MemoryEffects::EffectInstance &effect : effects) {
    if (!effect.getValue())
      continue;
    if (!access)
      access = {op, effect.getValue(), false};
    // A volatile load claims to write only in order to stay where it is.
    access->writes |=
        isa<MemoryEffects::Write>(effect.getEffect()) && !isa<tile::LoadOp>(op);
  }
  return access;
}

bool isFence(Operation *op) {
  if (auto load = dyn_cast<tile::LoadOp>(op))
    return load.getIsVolatile();
  if (auto assembly = dyn_cast<tile::InlineAsmOp>(op))
    return !assembly.getPure();
  return isa<tile::BarrierOp, tile::GridWaitOp, tile::AtomicRMWOp,
             tile::AtomicCASOp>(op);
}

bool disturbsLoads(Operation *op) {
  return op
      ->walk([](Operation *nested) {
        std::optional<GlobalAccess> access = getGlobalAccess(nested);
        return isFence(nested) || (access && access->writes)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Whether `first` comes before `second` in the text, or a loop for which
/// `counts` holds can go round between them.
static bool precedesThrough(Operation *first, Operation *second,
                            Operation *scope,
                            function_ref<bool(Operation *)> counts) {
  if (scope && !scope->isAncestor(first))
    return false;
  Operation *op = first;
  while (!op->getBlock()->findAncestorOpInBlock(*second))
    op = op->getParentOp();
  Operation *other = op->getBlock()->findAncestorOpInBlock(*second);
  if (op != other && op->isBeforeInBlock(other))
    return true;
  for (op = op == other ? op : op->getParentOp(); op; op = op->getParentOp()) {
    if (isa<LoopLikeOpInterface>(op) && counts(op))
      return true;
    if (op == scope)
      break;
  }
  return false;
}

bool mayPrecede(Operation *first, Operation *second, Operation *scope) {
  return precedesThrough(first, second, scope,
                         [](Operation *) { return true; });
}

bool mayLeadTo(Operation *first, Operation *second, Operation *scope) {
  return precedesThrough(first, second, scope, [](Operation *loop) {
    return !loop->hasAttr(tile::kIndependentAttr);
  });
}

MemoryOrder::MemoryOrder(func::FuncOp kernel) : provenance(kernel) {
  kernel.walk([&](Operation *op) {
    if (std::optional<GlobalAccess> access = getGlobalAccess(op))
      (access->writes ? writes : reads).push_back(*access);
    // A grid wait outside all loops holds up neither TMA nor producers, which
    // make the wait themselves.
    bool precedesAllCopies = isa<tile::GridWaitOp>(op) &&
                             !op->getParentOfType<LoopLikeOpInterface>();
    if (isFence(op) && !precedesAllCopies)
      fences.push_back(op);
    usesAtomicsResult |=
        isa<tile::AtomicRMWOp, tile::AtomicCASOp>(op) && !op->use_empty();
  });
}

/// A relaxed atomic orders only its own memory. Any other orders a load against
/// another program's store, but that shows only if there is such a store, or if
/// some program learns from an atomic what has happened elsewhere.
bool MemoryOrder::mayOvertake(Value address, Operation *fence) const {
  auto atomic = dyn_cast<tile::AtomicRMWOp>(fence);
  return atomic &&
         (atomic.getSem() == tile::Ordering::Relaxed ||
          (!usesAtomicsResult && !provenance.mayBeOverwritten(address)));
}

bool MemoryOrder::isUndisturbed(Operation *load, Operation *scope,
                                Precedence &precedes) const {
  std::optional<GlobalAccess> access = getGlobalAccess(load);
  if (!access || isFence(load))
    return false;
  return llvm::none_of(fences,
                       [&](Operation *fence) {
                         return !mayOvertake(access->address, fence) &&
                                mayPrecede(fence, load, scope);
                       }) &&
         llvm::none_of(writes, [&](const GlobalAccess &write) {
           return provenance.mayAlias(write.address, access->address) &&
                  precedes(write.op, load, scope);
         });
}

bool MemoryOrder::canPrefetch(Operation *load, Operation *scope) const {
  return isUndisturbed(load, scope, mayPrecede);
}

bool MemoryOrder::canCopyAhead(Operation *load, Operation *scope) const {
  return isUndisturbed(load, scope, mayLeadTo);
}

/// Whether two copies of `op` may give different results. The order of a sum,
/// and the ties of a custom combiner, follow the layout. A product may or may
/// not be fused into an addition.
static bool mayVary(Operation *op) {
  if (isa<tile::ReduceOp, tile::ScanOp>(op)) {
    Operation *combiner = getSoleOp(op->getRegion(0));
    return !combiner || isa<arith::AddFOp, arith::MulFOp>(combiner);
  }
  if (isa<arith::AddFOp, arith::SubFOp>(op))
    return tile::allowsFpFusion(op) &&
           llvm::any_of(op->getOperands(), [](Value operand) {
             return operand.getDefiningOp<arith::MulFOp>();
           });
  return llvm::any_of(op->getRegions(), [](Region &region) {
    return llvm::any_of(llvm::make_pointer_range(region.getOps()), mayVary);
  });
}

bool MemoryOrder::canRepeatAhead(Operation *op, Operation *scope) const {
  if (isa<tile::LoadOp>(op))
    return canPrefetch(op, scope);
  // A slice takes only its own part of these.
  if (isa<scf::ForOp, scf::IfOp>(op))
    return true;
  // Producer warps have layouts of their own, and must agree with the consumers
  // on what is loaded.
  if (isa<func::FuncOp>(scope) && mayVary(op))
    return false;
  return isMemoryEffectFree(op) && !hasDot(op);
}

bool MemoryOrder::precedesFence(Operation *op) const {
  return llvm::any_of(fences,
                      [&](Operation *fence) { return mayPrecede(op, fence); });
}

SmallVector<GlobalAccess>
MemoryOrder::getAliases(const GlobalAccess &access) const {
  SmallVector<GlobalAccess> aliases;
  for (const GlobalAccess &other :
       llvm::concat<const GlobalAccess>(reads, writes))
    if (other.op != access.op &&
        provenance.mayAlias(other.address, access.address))
      aliases.push_back(other);
  return aliases;
}

} // namespace tegula
