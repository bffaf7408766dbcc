//===- BufferStores.cpp - Send TMA's stores through the outbox ------------===//

#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_BUFFERSTORES
#include "tegula/Passes/Passes.h.inc"

static Value createOutbox(func::FuncOp kernel) {
  auto b = OpBuilder::atBlockBegin(&kernel.front());
  Value outbox =
      hw::OutboxOp::create(b, kernel.getLoc(), nullptr, nullptr, nullptr);
  b.setInsertionPoint(kernel.front().getTerminator());
  hw::OutboxFlushOp::create(b, kernel.getLoc(), outbox);
  return outbox;
}

namespace {
struct BufferStores : impl::BufferStoresBase<BufferStores> {
  void runOnOperation() override {
    Value outbox;
    getOperation().walk([&](tile::DescriptorStoreOp store) {
      DictionaryAttr tensor = hw::getTensorMap(store.getDescriptor());
      if (!tensor)
        return;
      if (!outbox)
        outbox = createOutbox(getOperation());
      OpBuilder b(store);
      hw::BulkStoreOp::create(b, store.getLoc(), outbox, store.getValue(),
                              store.getOffsets(), tensor);
      store.erase();
    });
    if (outbox)
      eraseDeadOps(getOperation());
  }
};
} // namespace
} // namespace tegula
