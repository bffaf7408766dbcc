//===- MemoryOrder.cpp - Which global accesses may change places ----------===//

#include "tegula/Analysis/MemoryOrder.h"

#include "mlir/Interfaces/LoopLikeInterface.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Dialect/Tile/Tile.h"

using namespace mlir;

namespace tegula {

std::optional<GlobalAccess> getGlobalAccess(Operation *op) {
  auto interface = dyn_cast<MemoryEffectOpInterface>(op);
  // select-tma gives TMA only the stores that need no order with any access.
  if (!interface || isa<hw::BulkStoreOp>(op))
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
  });
}

bool MemoryOrder::isUndisturbed(Operation *load, Operation *scope,
                                Precedence &precedes) const {
  std::optional<GlobalAccess> access = getGlobalAccess(load);
  if (!access || isFence(load))
    return false;
  return llvm::none_of(fences,
                       [&](Operation *fence) {
                         return mayPrecede(fence, load, scope);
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
