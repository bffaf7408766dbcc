//===- BulkStoreOrder.cpp - Keeping TMA's stores in order -----------------===//

#include "BulkStoreOrder.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/Addresses.h"
#include "tegula/Dialect/Hw/HwOps.h"

using namespace mlir;

namespace tegula {

namespace {
/// Whose earlier stores must be complete. Later values include earlier ones.
enum class Wait : uint8_t { None, OwnWarps, AllWarps };
} // namespace

/// Compares coordinates, which tell about memory only if no rows overlap.
static Wait compare(tile::DescriptorStoreOp earlier,
                    tile::DescriptorStoreOp later, Operation *loop,
                    AddressAnalysis &addresses) {
  if (earlier.getDescriptor() != later.getDescriptor() ||
      variesIn(later.getDescriptor(), loop))
    return Wait::AllWarps;
  // If one store's blocks lie on a grid, the same warps write an element again.
  bool isOnGrid = earlier == later;
  for (auto [from, to, extent] :
       llvm::zip_equal(earlier.getOffsets(), later.getOffsets(),
                       later.getValue().getType().getShape())) {
    Distance distance = addresses.getDistance(from, to, loop);
    if (!distance.mayVanish(1 - extent, extent - 1))
      return Wait::None;
    isOnGrid &= distance.period >= extent;
  }
  return isOnGrid ? Wait::OwnWarps : Wait::AllWarps;
}

/// The outermost loop that can go round between two dependent accesses.
static Operation *findCarryingLoop(Operation *earlier, Operation *later) {
  Operation *found = nullptr;
  for (Operation *op = later; op; op = op->getParentOp())
    if (isa<LoopLikeOpInterface>(op) && op->isAncestor(earlier) &&
        !op->hasAttr(tile::kIndependentAttr))
      found = op;
  return found;
}

/// Whether each stride is the size of the dimensions inside it, in some order.
static bool isDense(tile::MakeDescriptorOp descriptor,
                    AddressAnalysis &addresses) {
  auto sum = [&](Value value) { return addresses.getForm(value)->origin; };
  SmallVector<Value> strides(descriptor.getStrides().drop_back());
  SmallVector<Value> extents(descriptor.getShape().drop_back());
  SymbolicSum size = sum(descriptor.getShape().back());
  while (!strides.empty()) {
    auto *next = llvm::find_if(
        strides, [&](Value stride) { return (sum(stride) - size).isZero(); });
    if (next == strides.end())
      return false;
    auto *extent = extents.begin() + (next - strides.begin());
    size = size * sum(*extent);
    extents.erase(extent);
    strides.erase(next);
  }
  return true;
}

/// True unless, of any two dimensions, one fits into a step of the other.
static Value mayRowsOverlap(ImplicitLocOpBuilder &b,
                            tile::MakeDescriptorOp descriptor) {
  auto exceeds = [&](unsigned inner, unsigned outer) -> Value {
    Value extent = b.createOrFold<arith::ExtSIOp>(b.getI64Type(),
                                                  descriptor.getShape()[inner]);
    Value size =
        b.createOrFold<arith::MulIOp>(extent, descriptor.getStrides()[inner]);
    return b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::sgt, size,
                                         descriptor.getStrides()[outer]);
  };
  // A dimension with a stride of zero has no size, and yet overlaps itself.
  Value zero = arith::ConstantIntOp::create(b, 0, /*width=*/64);
  Value overlap = arith::ConstantIntOp::create(b, 0, /*width=*/1);
  for (unsigned first : llvm::seq<unsigned>(descriptor.getShape().size())) {
    overlap = b.createOrFold<arith::OrIOp>(
        overlap,
        b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq,
                                      descriptor.getStrides()[first], zero));
    for (unsigned second : llvm::seq(first)) {
      Value forward = exceeds(first, second);
      overlap = b.createOrFold<arith::OrIOp>(
          overlap,
          b.createOrFold<arith::AndIOp>(forward, exceeds(second, first)));
    }
  }
  return overlap;
}

static void emitWait(OpBuilder &b, Location loc, Wait wait) {
  if (wait >= Wait::OwnWarps)
    hw::BulkWaitOp::create(b, loc);
  if (wait == Wait::AllWarps)
    hw::BarrierOp::create(b, loc);
}

void orderBulkStores(ArrayRef<tile::DescriptorStoreOp> stores,
                     const MemoryOrder &order) {
  AddressAnalysis addresses;
  // A wait earlier in a block has covered the loops' earlier iterations.
  DenseMap<Block *, Wait> waited;
  for (auto [position, entry] : llvm::enumerate(stores)) {
    tile::DescriptorStoreOp store = entry;
    Wait needed = Wait::None, &covered = waited[store->getBlock()];
    bool followsAny = false;
    for (auto [otherPosition, otherEntry] : llvm::enumerate(stores)) {
      tile::DescriptorStoreOp other = otherEntry;
      if (!order.mayAlias(other.getDescriptor(), store.getDescriptor()) ||
          !mayLeadTo(other, store))
        continue;
      followsAny = true;
      if (otherPosition < position)
        needed = std::max(needed, compare(other, store, nullptr, addresses));
      if (Operation *loop = findCarryingLoop(other, store))
        if (Wait wait = compare(other, store, loop, addresses); wait > covered)
          needed = std::max(needed, wait);
    }

    ImplicitLocOpBuilder b(store.getLoc(), store);
    emitWait(b, store.getLoc(), needed);
    covered = std::max(covered, needed);
    auto descriptor =
        store.getDescriptor().getDefiningOp<tile::MakeDescriptorOp>();
    if (!followsAny || needed == Wait::AllWarps ||
        isDense(descriptor, addresses))
      continue;
    OpBuilder nested = scf::IfOp::create(b, mayRowsOverlap(b, descriptor),
                                         /*withElseRegion=*/false)
                           .getThenBodyBuilder();
    emitWait(nested, store.getLoc(), Wait::AllWarps);
  }
}

} // namespace tegula
