//===- Tma.cpp - Loads and stores by the tensor memory accelerator --------===//

#include "BulkLoad.h"
#include "Multicast.h"
#include "SharedTransfer.h"
#include "TileOps.h"
#include "tegula/Dialect/Hw/Eviction.h"
#include "tegula/Layout/BulkStore.h"

namespace tegula::lowering {

/// The store buffer's one variable: the slot that its warp set fills next.
constexpr unsigned kNextSlot = 0;

/// What one copy moves: a panel of the block.
static RankedTensorType getBox(hw::BufferType block) {
  SmallVector<int64_t> box(block.getTile().getShape());
  box.back() =
      std::min<int64_t>(box.back(), block.getStorage().getPanelWidth());
  return block.getTile().clone(box);
}

static unsigned getMapSwizzle(hw::BufferType block) {
  return block.getSwizzle() > kMaxVectorBytes ? block.getSwizzle() : 0;
}

static Value getLaunchMap(Lowering &b, hw::GlobalTensorAttr tensor,
                          hw::BufferType block) {
  return b.getTensorMap(hw::TensorMapAttr::get(
      b.getContext(), tensor, getBox(block), getMapSwizzle(block)));
}

/// Calls `emit` for each panel of a block, with the panel's address and its
/// coordinates, innermost first.
static void forEachBox(Lowering &b, hw::BufferType block, int64_t panelBytes,
                       Value base, ArrayRef<Value> origin,
                       function_ref<void(Value, ArrayRef<Value>)> emit) {
  int64_t width = getBox(block).getShape().back();
  SmallVector<Value> coordinates(llvm::reverse(origin));
  for (int64_t panel = 0; panel < block.getStorage().getNumPanels(); ++panel) {
    coordinates.front() = b.add(origin.back(), b.i32(panel * width));
    emit(b.offsetPointer(base, panel * panelBytes), coordinates);
  }
}

static SmallVector<Value> readScalars(Lowering &b, ValueRange values) {
  return llvm::map_to_vector(values,
                             [&](Value value) { return b.readScalar(value); });
}

/// An address in the block's shared memory is also its address in the
/// cluster's. A cast between the address spaces would cost instructions.
static Value toClusterPointer(Lowering &b, Value pointer) {
  return LLVM::IntToPtrOp::create(
      b, b.getType<LLVM::LLVMPointerType>(thread::clusterAddressSpace),
      LLVM::PtrToIntOp::create(b, b.getI32Type(), pointer).getResult());
}

/// Only the descriptors that encode their own map are left by now.
void lower(Lowering &b, tile::MakeDescriptorOp op) {
  auto loads = op->getUsers();
  auto first = llvm::find_if(loads, llvm::IsaPred<hw::BulkLoadOp>);
  if (first == loads.end())
    return;
  hw::BufferType block = cast<hw::BulkLoadOp>(*first).getBuffer().getType();
  SmallVector<Value> strides = readScalars(b, op.getStrides().drop_back());
  for (Value &stride : strides)
    stride = b.mul(stride,
                   b.integer(b.getI64Type(), getElementBytes(block.getTile())));
  Value map = thread::TensorMapOp::create(
      b, b.getType<LLVM::LLVMPointerType>(), b.readScalar(op.getBase()),
      readScalars(b, op.getShape()), strides, b.isLeader(b.getRole().numWarps),
      getBox(block), getMapSwizzle(block), op.getNanFill());
  b.bind(op, map);
}

/// The dimension along which two blocks each copy half of a shared load: that
/// of its panels, or else that of its rows. Halves arrive sooner than wholes
/// that the two copy by turns, and leave neither block's TMA idle.
static std::optional<unsigned> findHalvedDim(hw::BulkLoadOp op) {
  hw::BufferType block = op.getBuffer().getType();
  ArrayRef<int64_t> shape = block.getTile().getShape();
  if (!op->hasAttr(hw::kMulticastAttr))
    return std::nullopt;
  if (block.getStorage().getNumPanels() % 2 == 0)
    return shape.size() - 1;
  // Each half starts a period of the swizzle, which has eight rows.
  bool hasRows = block.getSwizzle() && shape.size() > 1 &&
                 llvm::product_of(shape.drop_back(2)) == 1;
  return hasRows && shape.end()[-2] % 16 == 0
             ? std::optional<unsigned>(shape.size() - 2)
             : std::nullopt;
}

/// For each of its slots, an issuer keeps in this many bits how many boxes at
/// the buffer's end hold zeros.
constexpr unsigned kCountBits = 4;

namespace {
/// The boxes of a load that lie one after the other, both along a dimension of
/// the tensor and in the buffer.
struct BoxRow {
  /// Nothing unless an issuer may clear the outer ones.
  static std::optional<BoxRow> find(Lowering &b, hw::BulkLoadOp op);

  unsigned dim;
  int64_t count, boxExtent;
  /// How many of them TMA must copy. The first always counts, so that a
  /// misaligned block still faults.
  Value inside;
};
} // namespace

std::optional<BoxRow> BoxRow::find(Lowering &b, hw::BulkLoadOp op) {
  std::optional<unsigned> dim = findHalvedDim(op);
  if (!dim || countIssuers(op) == 1 || op.getTensorAttr().getNanFill())
    return std::nullopt;
  hw::BufferType block = op.getBuffer().getType();
  auto ring = cast<hw::RingOp>(hw::getOwner(op.getBuffer()));
  // No other load may write over the zeros.
  if (llvm::count_if(ring->getUsers(), llvm::IsaPred<hw::RingAcquireOp>) > 1 ||
      ring.getSlots() > countIssuers(op) * (32 / kCountBits))
    return std::nullopt;
  int64_t panels = block.getStorage().getNumPanels();
  bool isOfPanels = *dim + 1 == block.getTile().getRank();
  // The map of a block of pointers has constant extents.
  ArrayRef<hw::TermAttr> extent =
      op.getTensorAttr().getShape()[*dim].getTerms();
  if (panels >= (isOfPanels ? 1 << kCountBits : 2) || extent.size() != 1 ||
      !extent.front().getParameters().empty() ||
      extent.front().getCoefficient() < 1 ||
      extent.front().getCoefficient() > INT32_MAX)
    return std::nullopt;

  int64_t count = isOfPanels ? panels : 2;
  int64_t boxExtent = block.getTile().getDimSize(*dim) / count;
  Value last = b.i32(extent.front().getCoefficient() - 1);
  Value first =
      b.binary<LLVM::SMaxOp>(b.readScalar(op.getOffsets()[*dim]), b.i32(0));
  Value further = b.udiv(b.sub(last, b.binary<LLVM::SMinOp>(first, last)),
                         b.i32(boxExtent));
  // A block that starts before its tensor is left to TMA.
  Value isEarly = b.compare(LLVM::ICmpPredicate::slt,
                            b.readScalar(op.getOffsets()[*dim]), b.i32(0));
  Value inside = b.binary<LLVM::UMinOp>(b.add(further, b.i32(1)), b.i32(count));
  return BoxRow{*dim, count, boxExtent,
                b.select(isEarly, b.i32(count), inside)};
}

/// Notes that `count` boxes hold zeros in `slot`. Returns how many did before.
static Value exchangeCleared(Lowering &b, hw::BulkLoadOp op, Value slot,
                             Value count) {
  Value place = b.mul(b.udiv(slot, b.i32(countIssuers(op))), b.i32(kCountBits));
  Value counts = b.loadVariable(op, 0);
  Value before = b.bitAnd(b.binary<LLVM::LShrOp>(counts, place),
                          b.i32((1 << kCountBits) - 1));
  Value change = b.binary<LLVM::ShlOp>(b.bitXor(before, count), place);
  b.storeVariable(op, 0, b.bitXor(counts, change));
  return before;
}

void forgetClearedBoxes(Lowering &b, hw::ProducerOp producer) {
  if (countIssuers(producer) > 1)
    producer.walk([&](hw::BulkLoadOp op) { b.storeVariable(op, 0, b.i32(0)); });
}

Value clearOuterBoxes(Lowering &b, hw::BulkLoadOp op, Value slot) {
  std::optional<BoxRow> row = BoxRow::find(b, op);
  if (!row)
    return b.i32(0);
  hw::BufferType block = op.getBuffer().getType();
  RankedTensorType tile = block.getTile();
  int64_t pitch = row->dim + 1 == tile.getRank()
                      ? block.getStorage().getPanelBytes()
                      : row->boxExtent * block.getSwizzle();
  Value outside = b.sub(b.i32(row->count), row->inside);
  Value cleared = exchangeCleared(b, op, slot, outside);
  b.emitIf(b.compare(LLVM::ICmpPredicate::ugt, outside, cleared), [&] {
    Value lane = b.bitAnd(b.getThreadId(), b.i32(kWarpSize - 1));
    Value start = b.add(b.mul(row->inside, b.i32(pitch)),
                        b.mul(lane, b.i32(kMaxVectorBytes)));
    Value end = b.i32(row->count * pitch);
    Block *exit = b.appendBlock(), *body = b.appendBlock(b.getI32Type());
    auto goOn = [&](Value offset) {
      LLVM::CondBrOp::create(b,
                             b.compare(LLVM::ICmpPredicate::ult, offset, end),
                             body, offset, exit, ValueRange());
    };
    goOn(start);
    {
      Lowering::Scope scope(b);
      b.setInsertionPointToEnd(body);
      Value offset = body->getArgument(0);
      b.storeShared(b.offsetPointer(b.readScalar(op.getBuffer()), offset),
                    SmallVector<Value>(kMaxVectorBytes / 4, b.i32(0)));
      goOn(b.add(offset, b.i32(int64_t{kMaxVectorBytes} * kWarpSize)));
    }
    b.setInsertionPointToEnd(exit);
    emitProxyFence(b);
  });
  return b.mul(outside, b.i32(tile.getNumElements() * getElementBytes(tile) /
                              row->count));
}

void emitBulkLoad(Lowering &b, hw::BulkLoadOp op) {
  hw::BufferType block = op.getBuffer().getType();
  SwizzledLayout storage = block.getStorage();
  std::optional<unsigned> halved = findHalvedDim(op);
  SmallVector<int64_t> shape(block.getTile().getShape());
  int64_t halfBytes = 0;
  if (halved) {
    shape[*halved] /= 2;
    halfBytes = *halved + 1 == shape.size()
                    ? storage.getBytes() / 2
                    : shape[*halved] * block.getSwizzle();
  }
  auto part = hw::BufferType::get(b.getContext(), block.getTile().clone(shape),
                                  block.getOrder(), block.getSwizzle());
  Value map = op.getDescriptor() ? b.readScalar(op.getDescriptor())
                                 : getLaunchMap(b, op.getTensorAttr(), part);
  Value signal =
      getFillingSignal(b, cast<hw::RingOp>(hw::getOwner(op.getBuffer())));
  std::optional<BoxRow> row = BoxRow::find(b, op);
  auto copy = [&](Value half, Value multicastMask) {
    Value number = b.mul(half, b.i32(row ? row->count / 2 : 0));
    SmallVector<Value> origin = readScalars(b, op.getOffsets());
    if (halved)
      origin[*halved] =
          b.add(origin[*halved], b.mul(half, b.i32(shape[*halved])));
    Value base = b.offsetPointer(b.readScalar(op.getBuffer()),
                                 b.mul(half, b.i32(halfBytes)));
    forEachBox(
        b, part, storage.getPanelBytes(), base, origin,
        [&](Value address, ArrayRef<Value> coordinates) {
          Value isInside =
              row ? b.compare(LLVM::ICmpPredicate::ult, number, row->inside)
                  : nullptr;
          number = b.add(number, b.i32(1));
          b.emitIf(isInside, [&] {
            auto box = NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
                b, toClusterPointer(b, address), map, coordinates, signal,
                /*im2colOffsets=*/ValueRange(), multicastMask,
                /*l2CacheHint=*/Value(), NVVM::TMALoadMode::TILE,
                /*isCTAOnly=*/false, /*group=*/nullptr,
                /*predicate=*/Value());
            hw::passOnEviction(op, box);
          });
        });
  };
  auto copyAll = [&] {
    for (int64_t half : llvm::seq(halved ? 2 : 1))
      copy(b.i32(half), nullptr);
  };
  Value isLeader = b.isLeader(b.getRole().numWarps);
  if (!op->hasAttr(hw::kMulticastAttr))
    return b.emitIf(isLeader, copyAll);

  constexpr int64_t kBothBlocks = 0b11;
  std::optional<Neighbour> neighbour =
      Neighbour::find(b, op.getBuffer().getDefiningOp());
  Value isShared = neighbour->wantsToo(op);
  Value isPrivate = b.bitXor(isShared, b.integer(b.getI1Type(), 1));
  b.emitIf(b.both(isLeader, isPrivate), copyAll);
  if (!halved)
    isShared = b.both(isShared, neighbour->isOwnTurn());
  b.emitIf(b.both(isLeader, isShared), [&] {
    copy(halved ? neighbour->getRank() : b.i32(0),
         b.integer(b.getI16Type(), kBothBlocks));
  });
}

void lower(Lowering &b, hw::BulkLoadOp op) {
  if (countIssuers(op) == 1)
    emitBulkLoad(b, op);
}

void lower(Lowering &b, hw::StoreBufferOp op) {
  b.storeVariable(op, kNextSlot, b.i32(0));
}

/// Waits until TMA has read all but the last `pending` chunks that this thread
/// sent. A thread that sent none goes straight on.
static void waitForChunks(Lowering &b, unsigned pending) {
  NVVM::CpAsyncBulkWaitGroupOp::create(b, pending, b.getUnitAttr());
}

void lower(Lowering &b, hw::StoreBufferFlushOp) { waitForChunks(b, 0); }

void lower(Lowering &b, hw::BulkWaitOp) {
  NVVM::CpAsyncBulkWaitGroupOp::create(b, 0u, /*read=*/UnitAttr());
}

/// Returns the address of the slot that the warp set fills next, and moves on.
static Value takeSlot(Lowering &b, hw::StoreBufferOp storeBuffer,
                      Value warpSet) {
  Value slots = b.i32(storeBuffer.getSlots().value_or(1));
  Value slot = b.loadVariable(storeBuffer, kNextSlot),
        next = b.add(slot, b.i32(1));
  b.storeVariable(storeBuffer, kNextSlot,
                  b.select(b.compare(LLVM::ICmpPredicate::eq, next, slots),
                           b.i32(0), next));
  return b.offsetPointer(b.getSharedMemory(storeBuffer),
                         b.mul(b.add(b.mul(warpSet, slots), slot),
                               b.i32(storeBuffer.getChunkBytes().value_or(0))));
}

void lower(Lowering &b, hw::BulkStoreOp op) {
  auto storeBuffer = op.getStoreBuffer().getDefiningOp<hw::StoreBufferOp>();
  unsigned warpsPerSet =
      storeBuffer.getWarpsPerSet().value_or(b.getRole().numWarps);
  unsigned slots = storeBuffer.getSlots().value_or(1);
  RankedTensorType tile = op.getValue().getType();
  Layout layout = getLayout(op.getValue());
  const TileShape &shape = layout.getShape();
  BulkStore plan = BulkStore::plan(layout, getElementBytes(tile), warpsPerSet);
  auto order =
      llvm::to_vector(llvm::reverse(llvm::seq<int32_t>(tile.getRank())));
  auto chunk = hw::BufferType::get(
      b.getContext(),
      RankedTensorType::get(plan.chunk.getExtents(), tile.getElementType()),
      order, plan.swizzleBytes);

  // The index bits within a chunk give addresses; the others tell chunks apart.
  AddressMap map(getElementBytes(tile));
  uint32_t chunkMask = 0;
  for (uint32_t bit : splitBits(shape.getNumIndices() - 1)) {
    uint32_t inChunk = shape.moveIndex(bit, plan.chunk);
    map.setOffset(bit, plan.storage.getMap().getOffset(inChunk));
    if (!inChunk)
      chunkMask |= bit & layout.getRegisterMask();
  }

  unsigned bitsWithinSet = llvm::Log2_32(warpsPerSet);
  Value warpSet = warpsPerSet == b.getRole().numWarps
                      ? b.i32(0)
                      : b.lshr(b.getWarpId(), bitsWithinSet);
  SmallVector<Value> origin = readScalars(b, op.getOffsets());
  for (auto [dim, coordinate] : llvm::enumerate(origin)) {
    SmallVector<uint32_t> steps;
    for (uint32_t column : layout.getWarps().drop_front(bitsWithinSet))
      steps.push_back(shape.getCoordinate(column, dim));
    coordinate = b.add(coordinate, b.applyMatrix(steps, warpSet));
  }

  Value tensorMap = getLaunchMap(b, op.getTensor(), chunk);
  SmallVector<Value> registers = b.read(op.getValue());
  for (uint32_t n = 0, end = 1u << llvm::popcount(chunkMask); n < end; ++n) {
    RegisterPart part = {chunkMask, depositBits(n, chunkMask)};
    if (shape.isPadding(part.value))
      continue;
    if (slots == 1) {
      waitForChunks(b, 0);
      b.barrier(warpsPerSet);
    }
    Value base = takeSlot(b, storeBuffer, warpSet);
    storeTile(b, layout, registers, map, base, layout.getCopyBits(), part);
    emitProxyFence(b);
    // One barrier says both that this slot is full and that the next is free.
    if (slots > 1)
      waitForChunks(b, slots - 2);
    b.barrier(warpsPerSet);

    SmallVector<Value> corner;
    for (auto [dim, coordinate] : llvm::enumerate(origin))
      corner.push_back(
          b.add(coordinate, b.i32(shape.getCoordinate(part.value, dim))));
    b.emitIf(b.isLeader(warpsPerSet), [&] {
      forEachBox(b, chunk, chunk.getStorage().getPanelBytes(), base, corner,
                 [&](Value address, ArrayRef<Value> coordinates) {
                   auto box =
                       NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
                           b, tensorMap, address, coordinates,
                           /*l2CacheHint=*/Value(), NVVM::TMAStoreMode::TILE,
                           /*predicate=*/Value());
                   hw::passOnEviction(op, box);
                 });
      NVVM::CpAsyncBulkCommitGroupOp::create(b);
    });
  }
}

} // namespace tegula::lowering
