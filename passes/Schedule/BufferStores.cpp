//===- BufferStores.cpp - Send TMA stores through the store buffer --------===//

#include "tegula/Dialect/Hw/Eviction.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_BUFFERSTORES
#include "tegula/Passes/Passes.h.inc"

static Value createStoreBuffer(func::FuncOp kernel) {
  auto b = OpBuilder::atBlockBegin(&kernel.front());
  Value storeBuffer =
      hw::StoreBufferOp::create(b, kernel.getLoc(), nullptr, nullptr, nullptr);
  b.setInsertionPoint(kernel.front().getTerminator());
  hw::StoreBufferFlushOp::create(b, kernel.getLoc(), storeBuffer);
  return storeBuffer;
}

namespace {
struct BufferStores : impl::BufferStoresBase<BufferStores> {
  void runOnOperation() override {
    Value storeBuffer;
    getOperation().walk([&](tile::DescriptorStoreOp store) {
      hw::GlobalTensorAttr tensor = hw::getTmaTensor(store.getDescriptor());
      if (!tensor)
        return;
      if (!storeBuffer)
        storeBuffer = createStoreBuffer(getOperation());
      OpBuilder b(store);
      auto bulk = hw::BulkStoreOp::create(
          b, store.getLoc(), storeBuffer, store.getValue(),
          store.getDescriptor()
              .getDefiningOp<tile::MakeDescriptorOp>()
              .getBase(),
          store.getOffsets(), tensor);
      if (Attribute policy = store.getEvictAttr())
        bulk->setAttr(hw::kEvictAttr, policy);
      store.erase();
    });
    if (storeBuffer)
      eraseDeadOps(getOperation());
  }
};
} // namespace
} // namespace tegula
