//===- Hazards.cpp - Accesses that only a barrier can order ---------------===//

#include "tegula/Analysis/Hazards.h"
#include "tegula/Layout/AddressMap.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Dialect/SchedulingAttrs.h"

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

/// Whether a thread that fetches `buffer` in `layout` touches only elements
/// that no other holds. One that holds padding reads the first element, and
/// `ldmatrix` reads for other lanes.
static bool fetchesOwn(const Layout &layout, hw::BufferType buffer) {
  return !layout.getCopyBits() && !layout.hasRaggedRegisters() &&
         Transfer::plan(layout, buffer.getStorage().getMap(),
                        /*allowMatrix=*/true)
                 .kind == Transfer::Vector;
}

/// Whether `ring` can do without barriers, as each thread reads from it just
/// what it copied there itself.
static bool isPrivate(hw::RingOp ring) {
  SmallVector<std::optional<Layout>> layouts(ring.getBuffers().size());
  bool hasCopy = false;
  for (Operation *step : ring->getUsers()) {
    // A loop that asks for stages tends to run at memory's speed. On an H100,
    // it was 2% faster with its warps in step.
    if (isa<scf::ForOp>(step->getParentOp()) &&
        step->getParentOp()->hasAttr(tile::kNumStagesAttr))
      return false;
    for (OpResult buffer : step->getResults()) {
      for (Operation *user : buffer.getUsers()) {
        auto copy = dyn_cast<hw::CopyOp>(user);
        hasCopy |= static_cast<bool>(copy);
        if (!copy && !isa<hw::FetchOp>(user))
          return false;
        Layout layout =
            copy ? getLayout(copy.getPtr()) : getLayout(user->getResult(0));
        std::optional<Layout> &common = layouts[buffer.getResultNumber()];
        if (common
                ? layout != *common
                : !fetchesOwn(layout, cast<hw::BufferType>(buffer.getType())))
          return false;
        common = layout;
      }
    }
  }
  return hasCopy;
}

static bool conflict(const SharedAccess &earlier, const SharedAccess &later) {
  if (earlier.end <= later.begin || later.end <= earlier.begin)
    return false;
  if (auto ring = dyn_cast<hw::RingOp>(earlier.owner);
      ring && ring == later.owner && isPrivate(ring))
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
  return first.getLanes() == second.getLanes() && !copies
             ? Synchronization::None
             : Synchronization::Warp;
}

/// Whether both are atomics whose order leaves no trace.
static bool commute(Operation *first, Operation *second) {
  auto a = dyn_cast<tile::AtomicRMWOp>(first);
  auto b = dyn_cast<tile::AtomicRMWOp>(second);
  return a && b && a->use_empty() && b->use_empty() &&
         a.getKind() == b.getKind() && a.getKind() != tile::AtomicKind::Xchg &&
         getElementTypeOrSelf(a.getType()) == getElementTypeOrSelf(b.getType());
}

Synchronization GlobalHazards::getNeeds(const GlobalAccess &earlier,
                                        const GlobalAccess &later,
                                        Operation *loop) {
  if ((!earlier.writes && !later.writes) || commute(earlier.op, later.op) ||
      !provenance.mayAlias(earlier.address, later.address))
    return Synchronization::None;
  if (Attribute whole = earlier.op->getAttr(hw::kPieceOfAttr);
      whole && whole == later.op->getAttr(hw::kPieceOfAttr))
    return Synchronization::None;
  if (loop && loop->hasAttr(tile::kIndependentAttr) &&
      loop->isAncestor(later.op))
    return Synchronization::None;
  // A barrier cannot wait for a bulk store, so select-tma has ordered whatever
  // follows one.
  if (isa<hw::BulkStoreOp>(earlier.op))
    return Synchronization::None;
  // A bulk store names no addresses, and a pipelined copy names those of a
  // later iteration.
  if (isa<hw::BulkStoreOp>(later.op) || isa<hw::CopyOp>(earlier.op))
    return Synchronization::Block;

  Overlap overlap = addresses.getOverlap(earlier.address, later.address, loop);
  if (overlap == Overlap::Nowhere)
    return Synchronization::None;
  bool areSingle = getShape(earlier.address).getNumElements() == 1 &&
                   getShape(later.address).getNumElements() == 1;
  return areSingle || overlap == Overlap::AtEqualIndices
             ? orderElementwise(earlier, later)
             : Synchronization::Block;
}

Synchronization PendingAccesses::getNeeds(const GlobalAccess &next,
                                          GlobalHazards &hazards) const {
  if (acquired || global.size() > kMaxPendingAccesses)
    return Synchronization::Block;
  Synchronization needs = Synchronization::None;
  for (auto [op, loop] : global)
    needs = std::max(needs, hazards.getNeeds(*getGlobalAccess(op), next, loop));
  return needs;
}

void PendingAccesses::add(const GlobalAccess &access,
                          const GlobalHazards &hazards) {
  touchedGlobal = true;
  if (!hazards.isHarmless(access))
    global.insert({access.op, nullptr});
}

bool PendingAccesses::merge(const PendingAccesses &other, Operation *loop) {
  auto summarize = [&] {
    return std::tuple(shared.size(), global.size(), touchedGlobal, acquired);
  };
  auto before = summarize();
  for (const SharedAccess &access : other.shared)
    add(access);
  for (auto [op, inner] : other.global) {
    bool isOutermost =
        loop && loop->isAncestor(op) && (!inner || loop->isAncestor(inner));
    global.insert({op, isOutermost ? loop : inner});
  }
  touchedGlobal |= other.touchedGlobal;
  acquired |= other.acquired;
  return summarize() != before;
}

} // namespace tegula
