//===- Combiner.cpp - What reductions, scans and atomics share ------------===//

#include "Combiner.h"

#include "ScalarOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>

namespace tegula::lowering {

Item selectItem(Emitter &b, Value condition, const Item &onTrue,
                const Item &onFalse) {
  Item result;
  for (auto [first, second] : llvm::zip(onTrue, onFalse))
    result.push_back(b.select(condition, first, second));
  return result;
}

Item shuffleItem(Emitter &b, NVVM::ShflKind kind, const Item &item,
                 Value lane) {
  return llvm::map_to_vector<2>(
      item, [&](Value value) { return b.shuffle(kind, value, lane); });
}

Value hasThreadBit(Lowering &b, uint32_t bit) {
  return b.compare(LLVM::ICmpPredicate::ne,
                   b.bitAnd(b.getThreadId(), b.i32(bit)), b.i32(0));
}

Value gatherThreadBits(Lowering &b, ArrayRef<uint32_t> bits) {
  SmallVector<uint32_t> columns(kLaneBits +
                                llvm::Log2_32(b.getRole().numWarps));
  for (auto [position, bit] : llvm::enumerate(bits))
    columns[llvm::Log2_32(bit)] = 1u << position;
  return b.applyMatrix(columns, b.getThreadId());
}

Value isInside(Lowering &b, const Layout &layout, unsigned axis,
               uint32_t threadBits, uint32_t index) {
  const TileShape &shape = layout.getShape();
  int64_t room =
      int64_t(shape.getExtent(axis)) - shape.getCoordinate(index, axis);
  uint32_t varying =
      shape.getCoordinate(layout.getThreadMask() & threadBits, axis);
  if (varying < room)
    return nullptr;
  Value own = b.bitAnd(b.getThreadCoordinate(layout, axis), b.i32(varying));
  return b.compare(LLVM::ICmpPredicate::slt, own, b.i32(room));
}

SmallVector<SmallVector<Item>>
exchangeItems(Lowering &b, const GroupExchange &plan, Value scratch,
              ArrayRef<Item> items, ArrayRef<uint32_t> sharingBits) {
  // Each value of the items has an array [item][run][group][member in run],
  // where a run is as many members as one access loads.
  struct Array {
    Type type;
    unsigned runLength;
    unsigned runBytes;
    Value start;
  };
  unsigned numMembers = plan.getNumMembers();
  unsigned share = numMembers >> sharingBits.size();
  Value group = gatherThreadBits(b, splitBits(plan.groupBits));
  Value member = gatherThreadBits(b, plan.memberBits);
  Value writes = b.isFirstOf(plan.copyBits);

  SmallVector<Array, 2> arrays;
  unsigned offset = 0;
  for (auto [position, first] : llvm::enumerate(items.front())) {
    Type type = first.getType();
    unsigned bytes =
        isa<LLVM::LLVMPointerType>(type) ? 8 : getElementBytes(type);
    unsigned runLength = std::min(share, kMaxVectorBytes / bytes);
    unsigned runBytes = plan.getNumGroups() * runLength * bytes;
    unsigned itemBytes = numMembers / runLength * runBytes;
    Value start = b.offsetPointer(
        b.offsetPointer(scratch, b.mul(group, b.i32(runLength * bytes))),
        offset);
    arrays.push_back({type, runLength, runBytes, start});
    offset += llvm::alignTo(items.size() * itemBytes, kMaxVectorBytes);

    Value own = b.offsetPointer(
        start, b.add(b.mul(b.udiv(member, b.i32(runLength)), b.i32(runBytes)),
                     b.mul(b.urem(member, b.i32(runLength)), b.i32(bytes))));
    for (auto [number, item] : llvm::enumerate(items))
      b.storeShared(b.offsetPointer(own, number * itemBytes), item[position],
                    writes);
  }
  b.barrier();

  SmallVector<SmallVector<Item>> results(items.size(),
                                         SmallVector<Item>(share));
  Value sharer = gatherThreadBits(b, sharingBits);
  for (const Array &array : arrays) {
    int64_t shareBytes = int64_t{share / array.runLength} * array.runBytes;
    Value start =
        b.offsetPointer(array.start, b.mul(sharer, b.i32(shareBytes)));
    for (auto [number, members] : llvm::enumerate(results)) {
      int64_t at =
          static_cast<int64_t>(number << sharingBits.size()) * shareBytes;
      for (Item *next = members.begin(); next != members.end();
           at += array.runBytes)
        for (Value value : b.loadShared(b.offsetPointer(start, at), array.type,
                                        array.runLength))
          next++->push_back(value);
    }
  }
  return results;
}

SmallVector<Item> Combiner::readSources() {
  Layout layout = getLayout(op->getOperand(0));
  SmallVector<Item> items(layout.getNumRegisters());
  for (Value source : op->getOperands())
    for (auto [item, value] : llvm::zip(items, b.read(source)))
      if (value)
        item.push_back(value);
  if (hasFlags)
    for (auto [reg, item] : llvm::enumerate(items))
      if (!item.empty())
        item.push_back(
            b.both(b.isValid(layout, reg), b.integer(b.getI1Type(), 1)));
  return items;
}

LogicalResult Combiner::bindResults(ArrayRef<Item> items) {
  for (OpResult result : op->getResults())
    b.bind(result, llvm::map_to_vector(items, [&](const Item &item) {
             return item.empty() ? Value() : item[result.getResultNumber()];
           }));
  return status;
}

Item Combiner::apply(ArrayRef<Value> lhs, ArrayRef<Value> rhs) {
  if (failed(status))
    return Item(lhs);
  SmallVector<Value, 4> arguments(lhs);
  llvm::append_range(arguments, rhs);
  if (soleOp) {
    if (auto results = emitScalarOp(b, soleOp, arguments); succeeded(results))
      return Item(std::move(*results));
  } else if (auto results = b.inlineRegion(op->getRegion(0), arguments);
             succeeded(results)) {
    return Item(std::move(*results));
  }
  status = failure();
  return Item(lhs);
}

Item Combiner::operator()(const Item &lhs, const Item &rhs) {
  if (!hasFlags)
    return apply(lhs, rhs);
  Value bothReal = b.bitAnd(lhs.back(), rhs.back());
  Item combined = b.computeIf(bothReal, [&]() -> SmallVector<Value> {
    return apply(ArrayRef(lhs).drop_back(), ArrayRef(rhs).drop_back());
  });
  combined.push_back(bothReal);
  return selectItem(b, bothReal, combined, selectItem(b, lhs.back(), lhs, rhs));
}

Item Combiner::combineSymmetrically(const Item &lhs, const Item &rhs) {
  // Fused with the product that made its own operand, each thread's addition
  // would round differently.
  if (isa<arith::AddFOp>(soleOp))
    return {b.binary<LLVM::FAddOp>(lhs.front(), rhs.front())};
  return (*this)(lhs, rhs);
}

Item Combiner::getIdentity() {
  if (!soleOp)
    return {};
  Type type = soleOp->getResult(0).getType();
  // Upstream's are +0 and an infinity, which would replace a -0 and a NaN.
  if (isa<arith::AddFOp>(soleOp))
    return {b.floating(type, -0.0)};
  if (isa<arith::MinNumFOp, arith::MaxNumFOp>(soleOp))
    return {b.floating(type, NAN)};
  if (std::optional<TypedAttr> identity = arith::getNeutralElement(soleOp))
    return {b.constant(*identity)};
  return {};
}

} // namespace tegula::lowering
