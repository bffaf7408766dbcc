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
  return isa<tile::BarrierOp, tile::AtomicRMWOp, tile::AtomicCASOp>(op);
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

bool mayPrecede(Operation *first, Operation *second) {
  for (Operation *op = first; op->getBlock(); op = op->getParentOp()) {
    if (Operation *other = op->getBlock()->findAncestorOpInBlock(*second))
      return (op != other && op->isBeforeInBlock(other)) ||
             (op == other && isa<LoopLikeOpInterface>(op)) ||
             op->getParentOfType<LoopLikeOpInterface>();
  }
  return true;
}

bool isSameStore(Operation *a, Operation *b) {
  return a == b ||
         (a->getName() == b->getName() && a->getLoc() == b->getLoc() &&
          !isa<UnknownLoc>(a->getLoc()));
}

MemoryOrder::MemoryOrder(func::FuncOp kernel) : provenance(kernel) {
  kernel.walk([&](Operation *op) {
    if (std::optional<GlobalAccess> access = getGlobalAccess(op))
      (access->writes ? writes : reads).push_back(*access);
    if (isFence(op))
      fences.push_back(op);
  });
}

bool MemoryOrder::canPrefetch(Operation *load, Operation *scope) const {
  std::optional<GlobalAccess> access = getGlobalAccess(load);
  if (!access || isFence(load))
    return false;
  auto isInTheWay = [&](Operation *op) {
    return scope->isAncestor(op) && mayPrecede(op, load);
  };
  return llvm::none_of(fences, isInTheWay) &&
         llvm::none_of(writes, [&](const GlobalAccess &write) {
           return isInTheWay(write.op) &&
                  provenance.mayAlias(write.address, access->address);
         });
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
