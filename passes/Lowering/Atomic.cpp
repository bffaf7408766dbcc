//===- Atomic.cpp - Lowering of tile.atomic_rmw and tile.atomic_cas -------===//
//
// Of the threads that hold an element, the first makes the access and passes
// the old value on. The barriers that extend an ordering to the whole program
// come from insert-barriers.
//
//===----------------------------------------------------------------------===//

#include "Cast.h"
#include "Collectives.h"
#include "Combiner.h"
#include "TileOps.h"
#include "tegula/Dialect/Thread/Thread.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tegula::lowering {

using tile::AtomicKind;

/// The one op in `loop` with any effect, barriers aside, if that is an atomic
/// that each trip makes on the same scalar.
static Operation *findSpinning(Operation *loop) {
  auto spin = dyn_cast<scf::WhileOp>(loop);
  if (!spin)
    return nullptr;
  SmallVector<Operation *, 1> effects;
  for (Block *block : {spin.getBeforeBody(), spin.getAfterBody()})
    for (Operation &op : block->without_terminator())
      if (!isMemoryEffectFree(&op) && !isa<hw::BarrierOp>(op))
        effects.push_back(&op);
  Operation *atomic = effects.size() == 1 ? effects.front() : nullptr;
  return isa_and_present<tile::AtomicRMWOp, tile::AtomicCASOp>(atomic) &&
                 atomic->getBlock() == spin.getBeforeBody() &&
                 !isTile(atomic->getResult(0)) &&
                 !spin->isAncestor(
                     atomic->getOperand(0).getParentBlock()->getParentOp())
             ? atomic
             : nullptr;
}

static void emitFence(Lowering &b, tile::MemoryScope scope) {
  LLVM::FenceOp::create(b, LLVM::AtomicOrdering::acq_rel,
                        scope == tile::MemoryScope::Cta   ? "block"
                        : scope == tile::MemoryScope::Gpu ? "device"
                                                          : "");
}

void releaseBeforeSpinning(Lowering &b, Operation *loop) {
  if (Operation *op = findSpinning(loop))
    TypeSwitch<Operation *>(op).Case<tile::AtomicRMWOp, tile::AtomicCASOp>(
        [&](auto atomic) {
          if (!tile::releases(atomic.getSem()))
            return;
          b.barrier();
          b.emitIf(b.isFirstOf(getLayout(atomic.getResult()).getCopyBits()),
                   [&] { emitFence(b, atomic.getScope()); });
        });
}

/// What is left of the ordering `sem` for the instructions of `op`. A fence in
/// each attempt would delay a lock's next holder.
static tile::Ordering getOwnOrdering(Operation *op, tile::Ordering sem) {
  if (findSpinning(op->getParentOp()) != op)
    return sem;
  return tile::acquires(sem) ? tile::Ordering::Acquire
                             : tile::Ordering::Relaxed;
}

namespace {

/// The instructions that one thread runs for an atomic op.
class Atomics {
public:
  /// Each instruction takes `width` elements along `axis`.
  Atomics(Lowering &b, Operation *op, tile::Ordering sem,
          tile::MemoryScope scope, unsigned axis = 0, unsigned width = 1)
      : b(b), op(op), layout(getLayout(op->getResult(0))),
        sem(getOwnOrdering(op, sem)), scope(scope), axis(axis), width(width) {}

  /// Calls `access` for each run of registers, and binds the op's result to the
  /// old values that it returns.
  using Access = function_ref<SmallVector<Value>(ArrayRef<unsigned> registers,
                                                 Value address, Value runs)>;
  void forEachRun(Value pointers, Value mask, Access access);

  SmallVector<Value> update(AtomicKind kind, Type type, Value address,
                            ArrayRef<Value> values, Value runs);
  Value compareAndSwap(Value address, Value expected, Value value, Value runs);

private:
  bool isOldValueUsed() const { return !op->use_empty(); }
  SmallVector<Value> emit(AtomicKind kind, Value address,
                          ArrayRef<Value> values, Value runs);
  Value updateFloatExtreme(bool isMax, Value address, Value value, Value runs);
  Value apply(AtomicKind kind, Type type, Value old, Value value);
  Value updateInLoop(AtomicKind kind, Type type, Value address, Value value);

  Lowering &b;
  Operation *op;
  Layout layout;
  tile::Ordering sem;
  tile::MemoryScope scope;
  unsigned axis;
  unsigned width;
};

} // namespace

static Type getBitsType(Emitter &b, Value value) {
  return b.getIntegerType(value.getType().getIntOrFloatBitWidth());
}

void Atomics::forEachRun(Value pointers, Value mask, Access access) {
  SmallVector<Value> addresses = b.read(pointers);
  SmallVector<Value> masks =
      mask ? b.read(mask) : SmallVector<Value>(addresses.size());
  Value owns = b.isFirstOf(layout.getCopyBits());
  uint32_t steps =
      width == 1
          ? 0
          : layout.getRegister(layout.getShape().getIndex(axis, width - 1));

  // An ordered instruction is a fence and a relaxed one. Several share a fence.
  tile::Ordering ordering = layout.getNumLiveRegisters() > width
                                ? std::exchange(sem, tile::Ordering::Relaxed)
                                : tile::Ordering::Relaxed;
  if (tile::releases(ordering))
    emitFence(b, scope);
  SmallVector<Value> old(addresses.size());
  for (unsigned first = 0; first < addresses.size(); ++first) {
    if (first & steps || !addresses[first])
      continue;
    SmallVector<unsigned> run;
    for (unsigned step = 0; step < width; ++step)
      run.push_back(first | depositBits(step, steps));
    Value runs = b.both(b.both(owns, b.isValid(layout, first)), masks[first]);
    for (auto [reg, value] :
         llvm::zip(run, access(run, addresses[first], runs)))
      old[reg] = value;
  }
  if (tile::acquires(ordering))
    emitFence(b, scope);

  if (!isOldValueUsed())
    return;
  takeFromFirstCopy(b, op, old);
  b.bind(op->getResult(0), old);
}

void takeFromFirstCopy(Lowering &b, Operation *op,
                       SmallVector<Value> &registers) {
  if (op->use_empty())
    return;
  auto live = llvm::make_filter_range(registers, [](Value old) { return old; });
  if (std::optional<GroupExchange> plan = planAtomicResult(op->getResult(0))) {
    SmallVector<Item> items;
    for (Value old : live)
      items.push_back({old});
    auto shared = exchangeItems(b, *plan, b.getSharedMemory(op), items);
    for (auto [old, members] : llvm::zip(live, shared))
      old = members.front().front();
  } else if (uint32_t copyBits = getLayout(op->getResult(0)).getCopyBits()) {
    Value owner = b.bitAnd(b.getThreadId(), b.i32(kLaneMask & ~copyBits));
    for (Value &old : live)
      old = b.shuffle(NVVM::ShflKind::idx, old, owner);
  }
}

SmallVector<Value> Atomics::emit(AtomicKind kind, Value address,
                                 ArrayRef<Value> values, Value runs) {
  TypeRange types = isOldValueUsed() ? TypeRange(values) : TypeRange();
  return thread::AtomicOp::create(b, types, address, values, runs, kind, sem,
                                  scope)
      .getOld();
}

Value Atomics::compareAndSwap(Value address, Value expected, Value value,
                              Value runs) {
  Type bits = getBitsType(b, value);
  Value old =
      thread::AtomicCASOp::create(b, bits, address, b.bitcast(expected, bits),
                                  b.bitcast(value, bits), runs, sem, scope);
  return b.bitcast(old, value.getType());
}

/// The bits of floats are in the order of signed integers, but in reverse among
/// the negative ones. Null if the old value is unused.
Value Atomics::updateFloatExtreme(bool isMax, Value address, Value value,
                                  Value runs) {
  Value bits = b.bitcast(value, getBitsType(b, value));
  Value zero = b.zero(bits.getType());
  Value isNegative = b.compare(LLVM::ICmpPredicate::slt, bits, zero);
  Value isPositive = b.compare(LLVM::ICmpPredicate::sge, bits, zero);
  SmallVector<Value> ifPositive =
      emit(isMax ? AtomicKind::Max : AtomicKind::Min, address, bits,
           b.both(runs, isPositive));
  SmallVector<Value> ifNegative =
      emit(isMax ? AtomicKind::UMin : AtomicKind::UMax, address, bits,
           b.both(runs, isNegative));
  if (!isOldValueUsed())
    return nullptr;
  return b.bitcast(b.select(isNegative, ifNegative.front(), ifPositive.front()),
                   value.getType());
}

/// What memory holds after `kind`, for elements of `type`.
Value Atomics::apply(AtomicKind kind, Type type, Value old, Value value) {
  if (kind == AtomicKind::Xchg)
    return value;
  if (isa<FloatType>(type)) {
    Cast widen{type, b.getF32Type()}, narrow{b.getF32Type(), type};
    Value x = widen.emit(b, old), y = widen.emit(b, value);
    return narrow.emit(
        b, kind == AtomicKind::FAdd   ? b.binary<LLVM::FAddOp>(x, y)
           : kind == AtomicKind::FMax ? b.binary<LLVM::MaximumOp>(x, y)
                                      : b.binary<LLVM::MinimumOp>(x, y));
  }
  switch (kind) {
  case AtomicKind::Add:
    return b.add(old, value);
  case AtomicKind::And:
    return b.bitAnd(old, value);
  case AtomicKind::Or:
    return b.bitOr(old, value);
  case AtomicKind::Xor:
    return b.bitXor(old, value);
  case AtomicKind::Max:
    return b.binary<LLVM::SMaxOp>(old, value);
  case AtomicKind::Min:
    return b.binary<LLVM::SMinOp>(old, value);
  case AtomicKind::UMax:
    return b.binary<LLVM::UMaxOp>(old, value);
  case AtomicKind::UMin:
    return b.binary<LLVM::UMinOp>(old, value);
  default:
    llvm_unreachable("the verifier allows the other kinds only on floats");
  }
}

/// Updates an 8-bit or 16-bit element by swapping the 16 bits around it, until
/// nobody else has changed them.
Value Atomics::updateInLoop(AtomicKind kind, Type type, Value address,
                            Value value) {
  Type i16 = b.getI16Type();
  Type bits = getBitsType(b, value);
  Value shift = b.zero(i16);
  if (bits != i16) {
    Type i64 = b.getI64Type();
    Value odd = b.bitAnd(b.bitcast(address, i64), b.integer(i64, 1));
    address = b.offsetPointer(address, b.sub(b.zero(i64), odd));
    shift = b.shl(b.resize(odd, i16, /*isSigned=*/false), 3);
  }

  Block *done = b.appendBlock();
  Block *loop = b.appendBlock(i16);
  LLVM::BrOp::create(b, b.zero(i16), loop);
  b.setInsertionPointToEnd(loop);
  Value guess = loop->getArgument(0);
  Value oldBits =
      b.resize(b.binary<LLVM::LShrOp>(guess, shift), bits, /*isSigned=*/false);
  Value old = b.bitcast(oldBits, value.getType());
  Value change =
      b.bitXor(oldBits, b.bitcast(apply(kind, type, old, value), bits));
  change =
      b.binary<LLVM::ShlOp>(b.resize(change, i16, /*isSigned=*/false), shift);
  Value found =
      compareAndSwap(address, guess, b.bitXor(guess, change), nullptr);
  LLVM::CondBrOp::create(b, b.compare(LLVM::ICmpPredicate::eq, found, guess),
                         done, ValueRange(), loop, found);
  b.setInsertionPointToEnd(done);
  return old;
}

static bool addsNatively(Type type, const tile::Target &target) {
  return type.isBF16() ? target.computeCapability >= 90 : !tile::isFp8(type);
}

SmallVector<Value> Atomics::update(AtomicKind kind, Type type, Value address,
                                   ArrayRef<Value> values, Value runs) {
  if (kind == AtomicKind::FAdd && addsNatively(type, b.getTarget()))
    return emit(kind, address, values, runs);
  Value value = values.front();
  if (type.getIntOrFloatBitWidth() < 32)
    return b.computeIf(runs, [&] {
      return SmallVector<Value>{updateInLoop(kind, type, address, value)};
    });
  if (kind == AtomicKind::FMax || kind == AtomicKind::FMin)
    return {updateFloatExtreme(kind == AtomicKind::FMax, address, value, runs)};
  return llvm::map_to_vector(
      emit(kind, address, b.bitcast(value, getBitsType(b, value)), runs),
      [&](Value old) { return b.bitcast(old, type); });
}

/// How many elements one instruction of `op` can take.
static unsigned getWidth(tile::AtomicRMWOp op, const tile::Target &target) {
  Type type = getElementTypeOrSelf(op.getType());
  std::optional<uint32_t> axis = op.getVectorAxis();
  if (!axis || !isTile(op) || op.getKind() != AtomicKind::FAdd ||
      type.isF64() || !addsNatively(type, target))
    return 1;
  Layout layout = getLayout(op);
  unsigned maxBytes = target.computeCapability >= 90 ? kMaxVectorBytes : 4;
  return std::min({op.getVectorWidth().value_or(1), layout.getRunLength(*axis),
                   lowestBit(layout.getShape().getExtent(*axis)),
                   maxBytes / getElementBytes(type)});
}

LogicalResult lower(Lowering &b, tile::AtomicRMWOp op) {
  unsigned axis = op.getVectorAxis().value_or(0);
  unsigned width = getWidth(op, b.getTarget());
  if (isTile(op))
    reportNarrowing(op, width,
                    width < getLayout(op).getRunLength(axis) ? "the instruction"
                                                             : "the layout");
  expectVectors(b, op, width);
  Atomics atomics(b, op, op.getSem(), op.getScope(), axis, width);
  SmallVector<Value> values = b.read(op.getValue());
  atomics.forEachRun(
      op.getPtr(), op.getMask(),
      [&](ArrayRef<unsigned> registers, Value address, Value runs) {
        SmallVector<Value> run = llvm::map_to_vector(
            registers, [&](unsigned reg) { return values[reg]; });
        return atomics.update(op.getKind(), getElementTypeOrSelf(op.getType()),
                              address, run, runs);
      });
  return success();
}

LogicalResult lower(Lowering &b, tile::AtomicCASOp op) {
  Atomics atomics(b, op, op.getSem(), op.getScope());
  SmallVector<Value> expected = b.read(op.getExpected());
  SmallVector<Value> values = b.read(op.getValue());
  atomics.forEachRun(
      op.getPtr(), /*mask=*/nullptr,
      [&](ArrayRef<unsigned> registers, Value address, Value runs) {
        unsigned reg = registers.front();
        return SmallVector<Value>{
            atomics.compareAndSwap(address, expected[reg], values[reg], runs)};
      });
  return success();
}

} // namespace tegula::lowering
