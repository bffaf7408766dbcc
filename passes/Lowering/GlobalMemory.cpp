//===- GlobalMemory.cpp - Loads, stores and copies through pointers -------===//

#include "Collectives.h"
#include "SharedTransfer.h"
#include "TileOps.h"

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

void lower(Lowering &b, tile::StoreOp op) {
  SmallVector<Value> values = b.read(op.getValue());
  Value isOwner = b.isFirstOf(getLayout(op.getPtr()).getCopyBits());
  bool continues = false;
  forEachVector(b, op, [&](const Vector &vector) {
    Value predicate = b.both(b.both(isOwner, vector.isValid), vector.isWanted);
    auto store = thread::StoreOp::create(b, vector.address,
                                         vector.pack(b, values), predicate);
    store.setCacheAttr(op.getCacheAttr());
    store.setEvictAttr(op.getEvictAttr());
    if (std::exchange(continues, true))
      store.setContinues(true);
  });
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
