//===- SelectTma.cpp - Find the descriptor accesses that TMA can make -----===//

#include "TensorMaps.h"
#include "mlir/IR/Matchers.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Dialect/Hw/HwDialect.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_SELECTTMA
#include "tegula/Passes/Passes.h.inc"

/// An offset as a value, which may be null, plus a constant.
static std::pair<Value, int64_t> splitOffset(Value offset) {
  APInt constant;
  if (matchPattern(offset, m_ConstantInt(&constant)))
    return {nullptr, constant.getSExtValue()};
  auto sum = offset.getDefiningOp<arith::AddIOp>();
  if (sum && matchPattern(sum.getRhs(), m_ConstantInt(&constant)))
    return {sum.getLhs(), constant.getSExtValue()};
  return {offset, 0};
}

/// Whether the order of `store` and `other` does not matter.
static bool commutes(tile::DescriptorStoreOp store, Operation *other) {
  auto second = dyn_cast<tile::DescriptorStoreOp>(other);
  if (!second || second.getDescriptor() != store.getDescriptor())
    return false;
  if (isSameStore(store, second))
    return true;
  auto loop = store->getParentOfType<LoopLikeOpInterface>();
  for (auto [first, next, extent] :
       llvm::zip_equal(store.getOffsets(), second.getOffsets(),
                       store.getValue().getType().getShape())) {
    auto [base, offset] = splitOffset(first);
    auto [nextBase, nextOffset] = splitOffset(next);
    // A base that changes could bring the two together in different iterations.
    bool isFixed = !base || !loop ||
                   isa<func::FuncOp>(base.getParentBlock()->getParentOp());
    if (base == nextBase && isFixed && std::abs(offset - nextOffset) >= extent)
      return true;
  }
  return false;
}

/// Why TMA cannot make `access`; empty if it can.
static StringRef findObstacle(const GlobalAccess &access,
                              tile::MakeDescriptorOp descriptor,
                              const MemoryOrder &order) {
  if (!descriptor || !(describeTensor(descriptor) || canRebase(descriptor)))
    return "the launch cannot compute its descriptor from the arguments";
  if (!isLegalBox(descriptor.getType().getBlock()))
    return "its block is not a box that TMA can move";
  auto store = dyn_cast<tile::DescriptorStoreOp>(access.op);
  if (!store)
    return order.canPrefetch(access.op,
                             access.op->getParentOfType<func::FuncOp>())
               ? ""
               : "a store to its tensor, an atomic or a barrier may precede it";
  if (!hasWholeRows(descriptor))
    return "its tensor's last extent may not be a multiple of 16 bytes";
  if (order.precedesFence(store))
    return "an atomic or a barrier may follow it";
  for (const GlobalAccess &other : order.getAliases(access))
    if (!commutes(store, other.op))
      return "it must keep its order with another access to its tensor";
  return "";
}

namespace {
struct SelectTma : impl::SelectTmaBase<SelectTma> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    SmallVector<GlobalAccess> accesses;
    kernel.walk([&](Operation *op) {
      if (isa<tile::DescriptorLoadOp, tile::DescriptorStoreOp>(op))
        accesses.push_back(*getGlobalAccess(op));
    });
    if (accesses.empty() || !tile::getTarget(kernel).hasTma)
      return;

    MemoryOrder order(kernel);
    llvm::erase_if(accesses, [&](const GlobalAccess &access) {
      StringRef obstacle = findObstacle(
          access, access.address.getDefiningOp<tile::MakeDescriptorOp>(),
          order);
      RemarkField kind = field("access", access.writes ? "store" : "load");
      if (obstacle.empty())
        remark(access.op, "tma") << kind << " uses TMA";
      else
        remark(access.op, "no-tma")
            << kind << " does not use TMA: " << field("reason", obstacle);
      return !obstacle.empty();
    });

    for (const GlobalAccess &access : accesses)
      giveToTma(access.op);
  }
};
} // namespace
} // namespace tegula
