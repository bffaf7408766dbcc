//===- SelectTma.cpp - Find the descriptor accesses that TMA can make -----===//

#include "BulkStoreOrder.h"
#include "TensorMaps.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_SELECTTMA
#include "tegula/Passes/Passes.h.inc"

static tile::MakeDescriptorOp getDescriptor(const GlobalAccess &access) {
  return access.address.getDefiningOp<tile::MakeDescriptorOp>();
}

/// Why the kernel should not encode the descriptor's map itself. That takes a
/// microsecond, which only a loop of loads repays.
static StringRef findObstacleToEncoding(const GlobalAccess &access) {
  tile::MakeDescriptorOp descriptor = getDescriptor(access);
  auto loop = access.op->getParentOfType<LoopLikeOpInterface>();
  // `tensormap.replace` is as particular to one architecture as `wgmma`.
  if (!descriptor || access.writes || !tile::getTarget(access.op).hasWgmma)
    return "the launch cannot compute its descriptor from the arguments";
  if (!loop || loop->isAncestor(descriptor))
    return "its descriptor is made at run time, and serves no loop of loads";
  return "";
}

/// The kernel or the outermost loop within which `load` may run ahead, or null.
static Operation *findUndisturbedScope(Operation *load,
                                       const MemoryOrder &order) {
  Operation *found = nullptr;
  for (Operation *op = load; (op = op->getParentOp());)
    if (isa<LoopLikeOpInterface, func::FuncOp>(op) &&
        order.canCopyAhead(load, op))
      found = op;
  return found;
}

/// TMA reads through the async proxy, which sees the threads' earlier stores
/// only after a fence.
static void showStoresToTma(ArrayRef<GlobalAccess> accesses,
                            const MemoryOrder &order) {
  SetVector<Operation *> loops;
  for (const GlobalAccess &access : accesses)
    if (!access.writes)
      if (Operation *scope = findUndisturbedScope(access.op, order);
          !isa<func::FuncOp>(scope))
        loops.insert(scope);
  for (Operation *loop : loops) {
    OpBuilder b(loop);
    hw::ProxyFenceOp::create(b, loop->getLoc(), /*global=*/true);
    hw::BarrierOp::create(b, loop->getLoc());
  }
}

/// Why TMA cannot make `access`, whatever it does with the kernel's other
/// stores. Empty if it can.
static StringRef findObstacle(const GlobalAccess &access,
                              const MemoryOrder &order) {
  tile::MakeDescriptorOp descriptor = getDescriptor(access);
  if (!descriptor || !canLaunchEncode(descriptor))
    if (StringRef obstacle = findObstacleToEncoding(access); !obstacle.empty())
      return obstacle;
  if (mayBeMisaligned(access.op))
    return "a branch may keep misaligned arguments from it";
  if (!isLegalBox(descriptor.getType().getBlock()))
    return "its block is not a box that TMA can move";
  if (!access.writes)
    return findUndisturbedScope(access.op, order)
               ? ""
               : "a store to its tensor, an atomic or a barrier may precede it";
  if (!hasWholeRows(descriptor))
    return "its tensor's last extent may not be a multiple of 16 bytes";
  if (order.precedesFence(access.op))
    return "an atomic or a barrier may follow it";
  return "";
}

using Obstacles = llvm::MapVector<Operation *, StringRef>;

/// A store by TMA can be ordered after reads, and after others of its kind.
static bool needsThreadsOrder(Operation *store, const Obstacles &obstacles,
                              const MemoryOrder &order) {
  return llvm::any_of(order.getAliases(*getGlobalAccess(store)),
                      [&](GlobalAccess other) {
                        if (other.writes && obstacles.contains(other.op) &&
                            obstacles.lookup(other.op).empty())
                          return false;
                        return mayLeadTo(store, other.op) ||
                               (other.writes && mayLeadTo(other.op, store));
                      });
}

static Obstacles findObstacles(ArrayRef<GlobalAccess> accesses,
                               const MemoryOrder &order) {
  Obstacles obstacles;
  for (const GlobalAccess &access : accesses)
    obstacles[access.op] = findObstacle(access, order);
  // A store that is left to the threads may take others with it.
  for (bool changed = true; std::exchange(changed, false);) {
    for (auto &[op, obstacle] : obstacles) {
      if (obstacle.empty() && isa<tile::DescriptorStoreOp>(op) &&
          needsThreadsOrder(op, obstacles, order)) {
        obstacle = "it must keep its order with another access to its tensor";
        changed = true;
      }
    }
  }
  return obstacles;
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
    Obstacles obstacles = findObstacles(accesses, order);
    llvm::erase_if(accesses, [&](const GlobalAccess &access) {
      StringRef obstacle = obstacles[access.op];
      RemarkField kind = field("access", access.writes ? "store" : "load");
      if (obstacle.empty())
        remark(access.op, "tma") << kind << " uses TMA";
      else
        remark(access.op, "no-tma")
            << kind << " does not use TMA: " << field("reason", obstacle);
      return !obstacle.empty();
    });

    Assumptions assumptions(kernel);
    SmallVector<tile::DescriptorStoreOp> stores;
    for (const GlobalAccess &access : accesses) {
      if (canLaunchEncode(getDescriptor(access)))
        assumeNoWrapping(getDescriptor(access), assumptions);
      assumeAligned(access.op, assumptions);
      if (auto store = dyn_cast<tile::DescriptorStoreOp>(access.op))
        stores.push_back(store);
    }
    assumptions.save();
    showStoresToTma(accesses, order);
    orderBulkStores(stores, order);
    for (const GlobalAccess &access : accesses)
      giveToTma(access.op);
  }
};
} // namespace
} // namespace tegula
