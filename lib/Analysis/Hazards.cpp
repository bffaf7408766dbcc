//===- Hazards.cpp - Accesses that only a barrier can order ---------------===//

#include "tegula/Analysis/Hazards.h"

#include "tegula/Analysis/Scratch.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/Hw/HwOps.h"

using namespace mlir;

namespace tegula {

//===----------------------------------------------------------------------===//
// Shared memory
//===----------------------------------------------------------------------===//

static SharedAccess describe(Operation *owner, SharedAccess::Kind kind) {
  auto get = [&](StringRef name) {
    auto attr = owner->getAttrOfType<IntegerAttr>(name);
    return attr ? attr.getInt() : 0;
  };
  int64_t begin = get(hw::kSharedOffsetAttr);
  return {owner, kind, begin, begin + get(hw::kSharedBytesAttr)};
}

bool usesScratch(Operation *op) {
  return op->hasAttr(hw::kSharedOffsetAttr) &&
         !isa<hw::HwDialect>(op->getDialect());
}

SmallVector<SharedAccess, 2> getSharedAccesses(Operation *op) {
  SmallVector<SharedAccess, 2> accesses;
  auto ring = op->getNumOperands()
                  ? op->getOperand(0).getDefiningOp<hw::RingOp>()
                  : nullptr;
  if (ring && !ring.getSignalled() && !isa<hw::RingCommitOp>(op))
    accesses.push_back(
        describe(ring, isa<hw::RingWaitOp>(op)      ? SharedAccess::Landed
                       : isa<hw::RingReleaseOp>(op) ? SharedAccess::Released
                                                    : SharedAccess::Acquired));

  SmallVector<MemoryEffects::EffectInstance> effects;
  if (auto interface = dyn_cast<MemoryEffectOpInterface>(op))
    interface.getEffectsOnResource(hw::SharedMemory::get(), effects);
  for (const MemoryEffects::EffectInstance &effect : effects) {
    Operation *owner = hw::getOwner(effect.getValue());
    if (!owner || isa<MemoryEffects::Allocate>(effect.getEffect()))
      continue;
    bool reads = isa<MemoryEffects::Read>(effect.getEffect());
    accesses.push_back(
        describe(owner, reads ? SharedAccess::Read : SharedAccess::Write));
  }

  if (usesScratch(op)) {
    accesses.push_back(describe(op, SharedAccess::Write));
    accesses.back().warpsPerSet = getScratch(op).warpsPerSet;
  }
  return accesses;
}

static bool conflict(const SharedAccess &earlier, const SharedAccess &later) {
  if (earlier.end <= later.begin || later.end <= earlier.begin)
    return false;
  // A ring keeps its slots apart, and a store buffer synchronizes by itself.
  // The barrier that readers need after a wait may as well precede an acquire,
  // where it also covers the release of the iteration before.
  if (earlier.owner == later.owner &&
      isa<hw::RingOp, hw::StoreBufferOp>(earlier.owner))
    return (earlier.kind == SharedAccess::Landed &&
            (later.kind == SharedAccess::Read ||
             later.kind == SharedAccess::Acquired)) ||
           (earlier.kind == SharedAccess::Released &&
            later.kind == SharedAccess::Acquired);
  // Each warp set comes back to its own part, and synchronizes first.
  if (earlier.warpsPerSet && earlier.warpsPerSet == later.warpsPerSet &&
      earlier.begin == later.begin && earlier.end == later.end)
    return false;
  return earlier.kind != SharedAccess::Read || later.kind != SharedAccess::Read;
}

bool PendingAccesses::conflictsWith(const SharedAccess &next) const {
  return llvm::any_of(shared, [&](const SharedAccess &earlier) {
    return conflict(earlier, next);
  });
}

void PendingAccesses::add(const SharedAccess &access) {
  if (!llvm::is_contained(shared, access))
    shared.push_back(access);
}

//===----------------------------------------------------------------------===//
// Global memory
//===----------------------------------------------------------------------===//

/// Beyond this many, a barrier is cheaper than comparing them all.
constexpr unsigned kMaxPendingAccesses = 256;

/// What orders two accesses that touch the same memory element for element.
static Synchronization orderElementwise(const GlobalAccess &earlier,
                                        const GlobalAccess &later) {
  Layout first = getLayout(earlier.address), second = getLayout(later.address);
  // Of the threads that hold an element, all read it and the first writes it.
  uint32_t copies = earlier.writes && later.writes ? 0 : first.getCopyBits();
  if (first.getWarps() != second.getWarps() || copies >= kWarpSize)
    return Synchronization::Block;
  return first == second && !copies ? Synchronization::None
                                    : Synchronization::Warp;
}

/// Whether `tile` is made of ranges and scalars by sums and products alone.
/// Such addresses differ from each other, unless a stride makes them overlap.
static bool isStrided(Value tile) {
  SetVector<Value> terms;
  terms.insert(tile);
  for (size_t next = 0; next < terms.size(); ++next) {
    Value term = terms[next];
    if (!isa<RankedTensorType>(term.getType()) || tile::isSplat(term))
      continue;
    Operation *op = term.getDefiningOp();
    if (!isa_and_present<tile::RangeOp, tile::AddPtrOp, tile::PtrCastOp,
                         tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp,
                         tile::ConvertLayoutOp, arith::AddIOp, arith::SubIOp,
                         arith::MulIOp, arith::ExtSIOp, arith::ExtUIOp>(op))
      return false;
    terms.insert_range(op->getOperands());
  }
  return true;
}

/// Whether two accesses through one tile of addresses meet only element for
/// element. Strided addresses are taken to differ wherever a plain store writes
/// them all, since it would otherwise race with itself.
static bool meetElementwise(const GlobalAccess &earlier,
                            const GlobalAccess &later) {
  if (getShape(earlier.address).getNumElements() == 1)
    return true;
  auto covers = [](const GlobalAccess &writer, const GlobalAccess &other) {
    auto store = dyn_cast<tile::StoreOp>(writer.op);
    auto access = dyn_cast<tile::AccessOpInterface>(other.op);
    return store && access &&
           (!store.getMask() || store.getMask() == access.getMask());
  };
  return (covers(earlier, later) || covers(later, earlier)) &&
         isStrided(earlier.address);
}

static Synchronization getNeedsOf(const GlobalAccess &earlier,
                                  const GlobalAccess &later,
                                  const Provenance &provenance) {
  if (!earlier.writes && !later.writes)
    return Synchronization::None;
  if (earlier.writes && later.writes && isSameStore(earlier.op, later.op))
    return Synchronization::None;
  if (provenance.mayAlias(earlier.address, later.address)) {
    // Around a loop, one value can stand for different addresses.
    bool isUnchanged = !earlier.isFromEarlierIteration ||
                       !Value(earlier.address)
                            .getParentRegion()
                            ->getParentOfType<LoopLikeOpInterface>();
    return earlier.address == later.address && isUnchanged &&
                   meetElementwise(earlier, later)
               ? orderElementwise(earlier, later)
               : Synchronization::Block;
  }
  // Different parameters may be one tensor that the kernel updates in place.
  if (!earlier.writes && !earlier.isFromEarlierIteration &&
      getShape(earlier.address) == getShape(later.address) &&
      getElementBytes(tile::getPointeeType(earlier.address.getType())) ==
          getElementBytes(tile::getPointeeType(later.address.getType())))
    return orderElementwise(earlier, later);
  return Synchronization::None;
}

Synchronization PendingAccesses::getNeeds(const GlobalAccess &next,
                                          const Provenance &provenance) const {
  if (acquired || global.size() > kMaxPendingAccesses)
    return Synchronization::Block;
  Synchronization needs = Synchronization::None;
  for (const auto &[earlier, isReadOnly] : global)
    needs = std::max(needs, getNeedsOf(earlier, next, provenance));
  return needs;
}

bool PendingAccesses::insert(const GlobalAccess &access, bool isReadOnly) {
  // Of a read that no write can follow, only the layout matters.
  for (const auto &[other, isOtherReadOnly] : global)
    if (other.isFromEarlierIteration == access.isFromEarlierIteration &&
        (other.op == access.op ||
         (isReadOnly && isOtherReadOnly &&
          other.address.getType() == access.address.getType())))
      return false;
  global.emplace_back(access, isReadOnly);
  return true;
}

void PendingAccesses::add(const GlobalAccess &access,
                          const Provenance &provenance) {
  llvm::SmallBitVector parameters = provenance.getParameters(access.address);
  insert(access, llvm::none_of(parameters.set_bits(), [&](unsigned parameter) {
           return provenance.mayBeWritten(parameter);
         }));
}

bool PendingAccesses::merge(const PendingAccesses &other, bool isBackEdge) {
  size_t numShared = shared.size();
  for (const SharedAccess &access : other.shared)
    add(access);
  bool changed = shared.size() != numShared || (other.acquired && !acquired);
  acquired |= other.acquired;
  for (auto [access, isReadOnly] : other.global) {
    access.isFromEarlierIteration |= isBackEdge;
    changed |= insert(access, isReadOnly);
  }
  return changed;
}

} // namespace tegula
