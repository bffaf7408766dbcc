//===- Emitter.cpp - A builder for one thread's scalar code ---------------===//

#include "Emitter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

namespace tegula::lowering {

Emitter::Emitter(Location loc, Block *entry, tile::Target target)
    : ImplicitLocOpBuilder(loc, loc.getContext()), entry(entry),
      target(target) {
  setInsertionPointToEnd(entry);
}

Emitter::Scope::~Scope() {
  while (emitter.keys.size() > numKeys)
    emitter.memo.erase(emitter.keys.pop_back_val());
}

Value Emitter::reuse(const Key &key, function_ref<Value()> build) {
  if (Value known = memo.lookup(key))
    return known;
  Value value = build();
  memo[key] = value;
  keys.push_back(key);
  return value;
}

Type Emitter::getRegisterType(Type type) {
  Type element = getElementTypeOrSelf(type);
  if (isa<tile::PointerType>(element))
    return LLVM::LLVMPointerType::get(getContext(), thread::globalAddressSpace);
  if (tile::isFp8(element))
    return getI8Type();
  return element;
}

Type Emitter::getSharedPointerType() {
  return LLVM::LLVMPointerType::get(getContext(), thread::sharedAddressSpace);
}

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

Value Emitter::constant(TypedAttr value) {
  if (auto real = dyn_cast<FloatAttr>(value);
      real && real.getType().getIntOrFloatBitWidth() == 8)
    value = getIntegerAttr(getI8Type(), real.getValue().bitcastToAPInt());
  Value &known = constants[value];
  if (!known) {
    OpBuilder top = OpBuilder::atBlockBegin(entry);
    known =
        LLVM::ConstantOp::create(top, getUnknownLoc(), value.getType(), value);
  }
  return known;
}

/// `scalar`, repeated if `type` is a vector.
static TypedAttr splatTo(Type type, TypedAttr scalar) {
  if (auto vector = dyn_cast<VectorType>(type))
    return DenseElementsAttr::get(vector, ArrayRef<Attribute>(scalar));
  return scalar;
}

Value Emitter::integer(Type type, int64_t value) {
  // Uniquing an attribute costs several times as much as this look-up.
  Value &known = integers[{type, value}];
  if (!known) {
    Type element = getElementTypeOrSelf(type);
    APInt bits(element.getIntOrFloatBitWidth(), value, /*isSigned=*/true,
               /*implicitTrunc=*/true);
    known = constant(splatTo(type, getIntegerAttr(element, bits)));
  }
  return known;
}

Value Emitter::floating(Type type, double value) {
  return constant(
      splatTo(type, getFloatAttr(getElementTypeOrSelf(type), value)));
}

Value Emitter::zero(Type type) {
  if (isa<IntegerType>(type))
    return integer(type, 0);
  if (!isa<LLVM::LLVMPointerType>(type))
    return constant(getZeroAttr(type));
  Value &known = integers[{type, 0}];
  if (!known) {
    OpBuilder top = OpBuilder::atBlockBegin(entry);
    known = LLVM::ZeroOp::create(top, getUnknownLoc(), type);
  }
  return known;
}

Attribute Emitter::getConstantAttr(Value value) {
  auto op = value.getDefiningOp<LLVM::ConstantOp>();
  return op ? op.getValue() : nullptr;
}

static std::optional<APInt> getBits(Value value) {
  if (auto attr =
          dyn_cast_if_present<IntegerAttr>(Emitter::getConstantAttr(value)))
    return attr.getValue();
  return std::nullopt;
}

std::optional<int64_t> Emitter::getConstant(Value value) {
  std::optional<APInt> bits = getBits(value);
  if (!bits)
    return std::nullopt;
  return bits->getBitWidth() == 1 ? bits->isOne() : bits->getSExtValue();
}

//===----------------------------------------------------------------------===//
// Integers and pointers
//===----------------------------------------------------------------------===//

namespace {
/// Two integer operands, with the values of those that are constants.
struct Operands {
  Operands(Value lhs, Value rhs)
      : lhs(lhs), rhs(rhs), left(getBits(lhs)), right(getBits(rhs)) {}

  /// Moves a lone constant to the right.
  static Operands commuted(Value lhs, Value rhs) {
    return Emitter::getConstantAttr(lhs) ? Operands(rhs, lhs)
                                         : Operands(lhs, rhs);
  }

  bool areConstant() const { return left && right; }
  bool rightIs(uint64_t value) const { return right && *right == value; }
  bool rightIsAllOnes() const { return right && right->isAllOnes(); }
  bool rightIsPowerOf2() const { return right && right->isPowerOf2(); }
  Value fold(Emitter &b, const APInt &result) const {
    return b.integer(lhs.getType(), result.getSExtValue());
  }

  Value lhs, rhs;
  std::optional<APInt> left, right;
};
} // namespace

Value Emitter::add(Value lhs, Value rhs) {
  auto x = Operands::commuted(lhs, rhs);
  if (x.areConstant())
    return x.fold(*this, *x.left + *x.right);
  return x.rightIs(0) ? x.lhs : binary<LLVM::AddOp>(x.lhs, x.rhs);
}

Value Emitter::sub(Value lhs, Value rhs) {
  Operands x(lhs, rhs);
  if (x.right)
    return add(lhs, x.fold(*this, -*x.right));
  return lhs == rhs ? zero(lhs.getType()) : binary<LLVM::SubOp>(lhs, rhs);
}

Value Emitter::mul(Value lhs, Value rhs) {
  auto x = Operands::commuted(lhs, rhs);
  if (x.areConstant())
    return x.fold(*this, *x.left * *x.right);
  if (x.rightIs(0))
    return x.rhs;
  if (x.rightIsPowerOf2())
    return shl(x.lhs, x.right->logBase2());
  return binary<LLVM::MulOp>(x.lhs, x.rhs);
}

Value Emitter::udiv(Value lhs, Value rhs) {
  Operands x(lhs, rhs);
  if (x.areConstant() && !x.rightIs(0))
    return x.fold(*this, x.left->udiv(*x.right));
  if (x.rightIsPowerOf2())
    return lshr(lhs, x.right->logBase2());
  return binary<LLVM::UDivOp>(lhs, rhs);
}

Value Emitter::urem(Value lhs, Value rhs) {
  Operands x(lhs, rhs);
  if (x.areConstant() && !x.rightIs(0))
    return x.fold(*this, x.left->urem(*x.right));
  if (x.rightIsPowerOf2())
    return bitAnd(lhs, x.fold(*this, *x.right - 1));
  return binary<LLVM::URemOp>(lhs, rhs);
}

Value Emitter::bitAnd(Value lhs, Value rhs) {
  auto x = Operands::commuted(lhs, rhs);
  if (x.areConstant())
    return x.fold(*this, *x.left & *x.right);
  if (x.rightIs(0))
    return x.rhs;
  if (x.rightIsAllOnes() || lhs == rhs)
    return x.lhs;
  return binary<LLVM::AndOp>(x.lhs, x.rhs);
}

Value Emitter::bitOr(Value lhs, Value rhs) {
  auto x = Operands::commuted(lhs, rhs);
  if (x.areConstant())
    return x.fold(*this, *x.left | *x.right);
  if (x.rightIsAllOnes())
    return x.rhs;
  if (x.rightIs(0) || lhs == rhs)
    return x.lhs;
  return binary<LLVM::OrOp>(x.lhs, x.rhs);
}

Value Emitter::bitXor(Value lhs, Value rhs) {
  auto x = Operands::commuted(lhs, rhs);
  if (x.areConstant())
    return x.fold(*this, *x.left ^ *x.right);
  return x.rightIs(0) ? x.lhs : binary<LLVM::XOrOp>(x.lhs, x.rhs);
}

Value Emitter::shl(Value value, unsigned amount) {
  Type type = value.getType();
  if (amount == 0)
    return value;
  if (amount >= type.getIntOrFloatBitWidth())
    return zero(type);
  if (std::optional<APInt> bits = getBits(value))
    return integer(type, bits->shl(amount).getSExtValue());
  return binary<LLVM::ShlOp>(value, integer(type, amount));
}

Value Emitter::lshr(Value value, unsigned amount) {
  Type type = value.getType();
  if (amount == 0)
    return value;
  if (amount >= type.getIntOrFloatBitWidth())
    return zero(type);
  if (std::optional<APInt> bits = getBits(value))
    return integer(type, bits->lshr(amount).getSExtValue());
  return binary<LLVM::LShrOp>(value, integer(type, amount));
}

static bool holds(LLVM::ICmpPredicate predicate, const APInt &lhs,
                  const APInt &rhs) {
  // The two dialects give their predicates the same names.
  return arith::applyCmpPredicate(
      *arith::symbolizeCmpIPredicate(stringifyEnum(predicate)), lhs, rhs);
}

Value Emitter::compare(LLVM::ICmpPredicate predicate, Value lhs, Value rhs) {
  if (Operands x(lhs, rhs); x.areConstant())
    return integer(getI1Type(), holds(predicate, *x.left, *x.right));
  return reuse(
      getKey<LLVM::ICmpOp>(lhs, rhs, static_cast<int64_t>(predicate)),
      [&] { return LLVM::ICmpOp::create(*this, predicate, lhs, rhs); });
}

Value Emitter::compare(LLVM::FCmpPredicate predicate, Value lhs, Value rhs) {
  return reuse(
      getKey<LLVM::FCmpOp>(lhs, rhs, static_cast<int64_t>(predicate)),
      [&] { return LLVM::FCmpOp::create(*this, predicate, lhs, rhs); });
}

Value Emitter::select(Value condition, Value onTrue, Value onFalse) {
  if (!condition || onTrue == onFalse)
    return onTrue;
  if (std::optional<int64_t> known = getConstant(condition))
    return *known ? onTrue : onFalse;
  auto detail = reinterpret_cast<intptr_t>(condition.getAsOpaquePointer());
  return reuse(getKey<LLVM::SelectOp>(onTrue, onFalse, detail), [&] {
    return LLVM::SelectOp::create(*this, onTrue.getType(), condition, onTrue,
                                  onFalse);
  });
}

Value Emitter::both(Value lhs, Value rhs) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  return bitAnd(lhs, rhs);
}

Value Emitter::resize(Value value, Type type, bool isSigned) {
  if (value.getType() == type)
    return value;
  if (std::optional<APInt> bits = getBits(value))
    return integer(type, isSigned ? bits->getSExtValue()
                                  : static_cast<int64_t>(bits->getZExtValue()));
  if (type.getIntOrFloatBitWidth() < value.getType().getIntOrFloatBitWidth())
    return convert<LLVM::TruncOp>(value, type);
  return isSigned ? convert<LLVM::SExtOp>(value, type)
                  : convert<LLVM::ZExtOp>(value, type);
}

Value Emitter::bitcast(Value value, Type type) {
  if (value.getType() == type)
    return value;
  Operation *source = value.getDefiningOp();
  if (isa_and_present<LLVM::BitcastOp, LLVM::IntToPtrOp, LLVM::PtrToIntOp>(
          source))
    if (Value original = source->getOperand(0);
        isa<LLVM::BitcastOp>(source) || original.getType() == type)
      return bitcast(original, type);

  if (isa<LLVM::LLVMPointerType>(type)) {
    if (!isa<IntegerType>(value.getType()))
      value = bitcast(value, getI64Type());
    return convert<LLVM::IntToPtrOp>(value, type);
  }
  if (isa<LLVM::LLVMPointerType>(value.getType())) {
    Type bits = isa<IntegerType>(type) ? type : getI64Type();
    return bitcast(convert<LLVM::PtrToIntOp>(value, bits), type);
  }
  if (auto real = dyn_cast_if_present<FloatAttr>(getConstantAttr(value));
      real && isa<IntegerType>(type))
    return integer(type, real.getValue().bitcastToAPInt().getSExtValue());
  return convert<LLVM::BitcastOp>(value, type);
}

Value Emitter::offsetPointer(Value pointer, Value bytes) {
  if (std::optional<int64_t> known = getConstant(bytes))
    return offsetPointer(pointer, *known);
  return reuse(getKey<LLVM::GEPOp>(pointer, bytes), [&] {
    return LLVM::GEPOp::create(*this, pointer.getType(), getI8Type(), pointer,
                               ValueRange(bytes));
  });
}

Value Emitter::offsetPointer(Value pointer, int64_t bytes) {
  if (bytes == 0)
    return pointer;
  return reuse(getKey<LLVM::GEPOp>(pointer, nullptr, bytes), [&] {
    LLVM::GEPArg index = llvm::isInt<LLVM::kGEPConstantBitWidth>(bytes)
                             ? LLVM::GEPArg(static_cast<int32_t>(bytes))
                             : LLVM::GEPArg(integer(getI64Type(), bytes));
    return LLVM::GEPOp::create(*this, pointer.getType(), getI8Type(), pointer,
                               ArrayRef(index));
  });
}

Value Emitter::applyMatrix(ArrayRef<uint32_t> columns, Value value) {
  // The bits that move by one distance share one mask and one shift.
  constexpr int kMaxDistance = 31;
  std::array<uint32_t, 2 * kMaxDistance + 1> diagonals = {};
  for (auto [from, column] : llvm::enumerate(columns))
    for (uint32_t rest = column; rest; rest &= rest - 1)
      diagonals[kMaxDistance + llvm::countr_zero(rest) - from] |= 1u << from;

  Value result = i32(0);
  uint32_t written = 0;
  for (auto [index, mask] : llvm::enumerate(diagonals)) {
    if (!mask)
      continue;
    int distance = static_cast<int>(index) - kMaxDistance;
    Value term = bitAnd(value, i32(mask));
    term = distance < 0 ? lshr(term, -distance) : shl(term, distance);
    uint32_t bits = distance < 0 ? mask >> -distance : mask << distance;
    result = written & bits ? bitXor(result, term) : bitOr(result, term);
    written |= bits;
  }
  return result;
}

//===----------------------------------------------------------------------===//
// Calls and control flow
//===----------------------------------------------------------------------===//

Value Emitter::callIntrinsic(StringRef name, Type result,
                             ValueRange arguments) {
  return LLVM::CallIntrinsicOp::create(*this, result, getStringAttr(name),
                                       arguments)
      .getResult(0);
}

Value Emitter::callExternal(StringRef name, Type result, ValueRange arguments) {
  auto module = entry->getParentOp()->getParentOfType<ModuleOp>();
  auto callee = module.lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!callee) {
    OpBuilder top = OpBuilder::atBlockBegin(module.getBody());
    callee = LLVM::LLVMFuncOp::create(
        top, getUnknownLoc(), name,
        LLVM::LLVMFunctionType::get(result,
                                    llvm::to_vector(arguments.getTypes())));
  }
  return LLVM::CallOp::create(*this, callee, arguments).getResult();
}

Block *Emitter::appendBlock(TypeRange argumentTypes) {
  InsertionGuard guard(*this);
  Block *current = getInsertionBlock();
  return createBlock(current->getParent(), std::next(current->getIterator()),
                     argumentTypes,
                     SmallVector<Location>(argumentTypes.size(), getLoc()));
}

void Emitter::emitIf(Value condition, function_ref<void()> body) {
  computeIf(condition, [&] {
    body();
    return SmallVector<Value>();
  });
}

SmallVector<Value> Emitter::computeIf(Value condition,
                                      function_ref<SmallVector<Value>()> body) {
  if (!condition || getConstant(condition) == 1)
    return body();

  Block *before = getInsertionBlock();
  Block *inside = appendBlock();
  setInsertionPointToEnd(inside);
  SmallVector<Value> results;
  {
    Scope scope(*this);
    results = body();
  }
  Block *after = appendBlock(ValueRange(results).getTypes());
  LLVM::BrOp::create(*this, results, after);

  setInsertionPointToEnd(before);
  SmallVector<Value> zeros = llvm::map_to_vector(
      results, [&](Value result) { return zero(result.getType()); });
  LLVM::CondBrOp::create(*this, condition, inside, ValueRange(), after, zeros);
  setInsertionPointToEnd(after);
  return SmallVector<Value>(after->getArguments());
}

} // namespace tegula::lowering
