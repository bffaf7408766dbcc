//===- SharedMemory.cpp - Buffers, conversions and barriers ---------------===//

#include "SharedTransfer.h"
#include "Shuffle.h"
#include "TileOps.h"
#include "tegula/Analysis/Scratch.h"

namespace tegula::lowering {

/// A dot whose depth is divided among the warps takes its operands as batches.
static bool isOperand(Operation *op) {
  return llvm::any_of(op->getUsers(), [&](Operation *user) {
    bool makesBatch = isa<tile::ReshapeOp>(user) ||
                      (isa<tile::ReshapeOp>(op) && isa<tile::PermuteOp>(user));
    return makesBatch ? isOperand(user)
                      : isa<tile::DotOp, hw::AsyncDotOp>(user);
  });
}

void lower(Lowering &b, tile::ConvertLayoutOp op) {
  if (isLocalRearrangement(op))
    return b.bindElements(op, b.readElements(op.getSrc()));
  if (std::optional<Shuffles> plan = Shuffles::plan(
          getLayout(op.getSrc()), getLayout(op), getElementBytes(op.getType())))
    return convertByShuffles(b, op, *plan);

  Exchange exchange = planExchange(op);
  unsigned warpsPerSet = exchange.warpsPerSet;
  bool hasSets = warpsPerSet < b.getRole().numWarps;
  Value base = b.getSharedMemory(op);
  if (hasSets) {
    Value warpSet =
        b.lshr(b.getThreadId(), llvm::Log2_32(warpsPerSet * kWarpSize));
    base = b.offsetPointer(base, b.mul(warpSet, b.i32(exchange.bytesPerSet)));
  }
  uint32_t copyBits = exchange.from.getCopyBits() % (warpsPerSet * kWarpSize);

  // The exchange may move padding too, to leave nothing unwritten.
  Type type = b.getRegisterType(op.getType());
  SmallVector<Value> source = b.read(op.getSrc());
  llvm::replace(source, Value(), b.zero(type));
  SmallVector<Value> result(exchange.to.getNumRegisters());
  TileShape shape = getShape(op);
  for (uint32_t n = 0, end = 1u << llvm::popcount(exchange.roundMask); n < end;
       ++n) {
    RegisterPart part = {exchange.roundMask,
                         depositBits(n, exchange.roundMask)};
    if (shape.isPadding(part.value))
      continue;
    // insert-barriers leaves it to a warp set to wait for its own earlier
    // reads.
    if (n || hasSets)
      b.barrier(warpsPerSet);
    storeTile(b, exchange.from, source, exchange.map, base, copyBits, part);
    b.barrier(warpsPerSet);
    loadTile(b, exchange.to, result, type, exchange.map, base, part,
             isOperand(op));
  }

  Layout layout = getLayout(op);
  for (auto [reg, value] : llvm::enumerate(result))
    if (layout.isDead(reg))
      value = nullptr;
  b.bind(op, result);
}

void lower(Lowering &b, hw::StageOp op) {
  Layout layout = getLayout(op.getTile());
  Value base = b.getSharedMemory(op);
  storeTile(b, layout, b.read(op.getTile()), op.getType().getStorage().getMap(),
            base, layout.getCopyBits());
  b.bind(op, base);
}

void lower(Lowering &b, hw::FetchOp op) {
  Layout layout = getLayout(op);
  SmallVector<Value> registers(layout.getNumRegisters());
  loadTile(b, layout, registers, b.getRegisterType(op.getType()),
           op.getBuffer().getType().getStorage().getMap(),
           b.readScalar(op.getBuffer()), {}, isOperand(op));
  b.bind(op, registers);
}

void lower(Lowering &b, hw::ViewOp op) {
  b.bind(op, b.readScalar(op.getSource()));
}

void lower(Lowering &b, tile::BarrierOp) { b.barrier(); }

void lower(Lowering &b, hw::BarrierOp op) {
  b.barrier(op.getWithinWarp() ? 1 : 0);
}

void lower(Lowering &b, hw::ProxyFenceOp op) {
  if (op.getGlobal())
    NVVM::FenceProxyOp::create(b, NVVM::ProxyKind::async_global, nullptr);
  else
    emitProxyFence(b);
}

void emitProxyFence(Lowering &b) {
  NVVM::FenceProxyOp::create(
      b, NVVM::ProxyKind::async_shared,
      NVVM::SharedSpaceAttr::get(b.getContext(),
                                 NVVM::SharedSpace::shared_cta));
}

} // namespace tegula::lowering
