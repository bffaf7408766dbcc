//===- GlobalMemory.cpp - Loads, stores and copies through pointers -------===//

#include "Collectives.h"
#include "SharedTransfer.h"
#include "TileOps.h"
#include "tegula/Analysis/Addresses.h"

namespace tegula::lowering {

namespace {
/// What one instruction accesses.
struct Vector {
  Value address;
  /// Whether the kernel asks for it, and whether it is not padding. May be
  /// null.
  Value isWanted, isValid;
  SmallVector<unsigned, 16> regs;

  SmallVector<Value> pack(Lowering &b, ArrayRef<Value> registers) const {
    return b.packWords(llvm::map_to_vector(
        regs, [&](unsigned reg) { return registers[reg]; }));
  }
};
} // namespace

/// Cuts an access into the widest vectors that its plan and its layout allow.
static void forEachVector(Lowering &b, tile::AccessOpInterface access,
                          function_ref<void(const Vector &)> emit) {
  Layout layout = getLayout(access.getPtr());
  const TileShape &shape = layout.getShape();
  uint32_t within = 0;
  if (std::optional<uint32_t> axis = access.getVectorAxis();
      axis && shape.getRank()) {
    unsigned width = std::min(access.getVectorWidth().value_or(1),
                              layout.getRunLength(*axis));
    within = layout.getRegister(shape.getIndex(*axis, width - 1));
    reportNarrowing(access, width, "the layout");
    expectVectors(b, access, width);
  }

  SmallVector<Element> pointers = b.readElements(access.getPtr());
  SmallVector<Value> masks = access.getMask()
                                 ? b.read(access.getMask())
                                 : SmallVector<Value>(pointers.size());
  for (auto [reg, pointer] : llvm::enumerate(pointers)) {
    if ((reg & within) || !pointer.base)
      continue;
    Vector vector = {b.materialize(pointer), masks[reg],
                     b.isValid(layout, reg)};
    for (uint32_t n = 0, end = 1u << llvm::popcount(within); n < end; ++n)
      vector.regs.push_back(reg | depositBits(n, within));
    emit(vector);
  }
}

void lower(Lowering &b, tile::LoadOp op) {
  Type type = b.getRegisterType(op.getType());
  SmallVector<Value> result(getLayout(op).getNumRegisters());
  SmallVector<Value> fill =
      op.getOther() ? b.read(op.getOther())
                    : SmallVector<Value>(result.size(), b.zero(type));
  forEachVector(b, op, [&](const Vector &vector) {
    Value predicate = b.both(vector.isWanted, vector.isValid);
    SmallVector<Type> words = b.getWordTypes(type, vector.regs.size());
    auto load = thread::LoadOp::create(
        b, words.front(), words.size(), vector.address, predicate,
        vector.isWanted ? vector.pack(b, fill) : SmallVector<Value>());
    load.setCacheAttr(op.getCacheAttr());
    load.setEvictAttr(op.getEvictAttr());
    load.setIsVolatile(op.getIsVolatile());
    for (auto [reg, value] :
         llvm::zip_equal(vector.regs, b.unpackWords(load.getWords(), type)))
      result[reg] = value;
  });
  if (op.getIsVolatile())
    takeFromFirstCopy(b, op, result);
  b.bind(op, result);
}

/// The launch's number for the memory that `store` writes, or null.
static Attribute findStorage(tile::StoreOp store) {
  std::optional<AffineForm> form = AddressAnalysis().getForm(store.getPtr());
  auto parameter = form ? dyn_cast<BlockArgument>(form->pointer) : nullptr;
  auto kernel = store->getParentOfType<func::FuncOp>();
  return parameter && parameter.getOwner() == &kernel.front()
             ? kernel.getArgAttr(parameter.getArgNumber(), tile::kStorageAttr)
             : nullptr;
}

/// How many stores like `store`, each to other memory, come just before it.
static unsigned countTwins(tile::StoreOp store) {
  constexpr unsigned kMaxTwins = 3;
  SmallVector<Attribute> storages;
  for (Operation *op = store->getPrevNode(); op; op = op->getPrevNode()) {
    if (op->hasTrait<OpTrait::Elementwise>() && isMemoryEffectFree(op))
      continue;
    if (isa<arith::ConstantOp, tile::SplatOp, tile::BroadcastOp,
            tile::ReshapeOp, tile::RangeOp>(op))
      continue;
    auto twin = dyn_cast<tile::StoreOp>(op);
    if (!twin || twin.getPtr().getType() != store.getPtr().getType() ||
        twin.getVectorWidth() != store.getVectorWidth() ||
        twin.getVectorAxis() != store.getVectorAxis())
      break;
    if (storages.empty())
      storages.push_back(findStorage(store));
    Attribute storage = findStorage(twin);
    if (!storage || !storages.front() || storages.size() > kMaxTwins ||
        llvm::is_contained(storages, storage))
      return 0;
    storages.push_back(storage);
  }
  return storages.empty() ? 0 : storages.size() - 1;
}

/// Has the last tiles' stores take turns with `vectors`. ptxas keeps stores in
/// order, so results that share their inputs would else wait in registers.
static void interleave(ArrayRef<thread::StoreOp> vectors, unsigned twins) {
  SmallVector<thread::StoreOp> earlier;
  thread::StoreOp first = vectors.front();
  for (Operation *op = first->getPrevNode();
       op && earlier.size() < twins * vectors.size(); op = op->getPrevNode())
    if (auto store = dyn_cast<thread::StoreOp>(op))
      earlier.push_back(store);
  if (earlier.size() < twins * vectors.size())
    return;
  for (thread::StoreOp vector : vectors)
    for (unsigned twin = 0; twin < twins; ++twin)
      earlier.pop_back_val()->moveBefore(vector);
  first.setContinues(true);
}

void lower(Lowering &b, tile::StoreOp op) {
  SmallVector<Value> values = b.read(op.getValue());
  Value isOwner = b.isFirstOf(getLayout(op.getPtr()).getCopyBits());
  SmallVector<thread::StoreOp> vectors;
  forEachVector(b, op, [&](const Vector &vector) {
    Value predicate = b.both(b.both(isOwner, vector.isValid), vector.isWanted);
    auto store = thread::StoreOp::create(b, vector.address,
                                         vector.pack(b, values), predicate);
    store.setCacheAttr(op.getCacheAttr());
    store.setEvictAttr(op.getEvictAttr());
    store.setContinues(!vectors.empty());
    vectors.push_back(store);
  });
  if (unsigned twins = vectors.size() > 1 ? countTwins(op) : 0)
    interleave(vectors, twins);
}

void lower(Lowering &b, hw::CopyOp op) {
  Layout layout = getLayout(op.getPtr());
  SwizzledLayout storage = op.getBuffer().getType().getStorage();
  SharedAddresses addresses(b, b.readScalar(op.getBuffer()), storage.getMap(),
                            layout.getColumns(), b.getThreadId());
  Value isOwner = b.both(b.isFirstOf(layout.getCopyBits()),
                         op.getPred() ? b.readScalar(op.getPred()) : nullptr);
  SmallVector<Value> counts;
  if (op.getCount())
    counts = b.read(op.getCount());
  unsigned elementBytes = storage.getMap().getElementBytes();
  forEachVector(b, op, [&](const Vector &vector) {
    unsigned bytes = vector.regs.size() * elementBytes;
    Value read = counts.empty()
                     ? nullptr
                     : b.mul(counts[vector.regs[0]], b.i32(elementBytes));
    if (vector.isWanted)
      read = b.select(vector.isWanted, read ? read : b.i32(bytes), b.i32(0));
    thread::CpAsyncOp::create(b, addresses.get(layout.getIndex(vector.regs[0])),
                              vector.address, read,
                              b.both(isOwner, vector.isValid), bytes);
  });
}

} // namespace tegula::lowering
