//===- Emitter.h - A builder for one thread's scalar code -------*- C++ -*-===//

#ifndef TEGULA_PASSES_LOWERING_EMITTER_H
#define TEGULA_PASSES_LOWERING_EMITTER_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "tegula/Dialect/Thread/Thread.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "llvm/ADT/DenseMap.h"

namespace tegula::lowering {

using namespace mlir;

/// Builds LLVM-dialect code. The named helpers fold constants and reuse what
/// they have already built, so callers may ask for an address or a predicate
/// once for each element without bloating the code.
class Emitter : public ImplicitLocOpBuilder {
public:
  Emitter(Location loc, Block *entry, tile::Target target);

  /// Values built while a scope lives are not reused after it. Open one
  /// wherever the insertion point enters code that may not run.
  class Scope {
  public:
    explicit Scope(Emitter &emitter)
        : emitter(emitter), numKeys(emitter.keys.size()) {}
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope();

  private:
    Emitter &emitter;
    size_t numKeys;
  };

  const tile::Target &getTarget() const { return target; }

  /// The type in which a thread holds one element of a tile or scalar type.
  Type getRegisterType(Type type);
  Type getSharedPointerType();

  /// Constants live in the entry block. `type` may be a vector, for a splat.
  Value constant(TypedAttr value);
  Value integer(Type type, int64_t value);
  Value floating(Type type, double value);
  Value i32(int64_t value) { return integer(getI32Type(), value); }
  Value zero(Type type);
  /// The attribute of a constant, or null.
  static Attribute getConstantAttr(Value value);
  /// The value of an integer constant, sign-extended unless it is an i1.
  static std::optional<int64_t> getConstant(Value value);

  Value add(Value lhs, Value rhs);
  Value sub(Value lhs, Value rhs);
  Value mul(Value lhs, Value rhs);
  Value udiv(Value lhs, Value rhs);
  Value urem(Value lhs, Value rhs);
  Value bitAnd(Value lhs, Value rhs);
  Value bitOr(Value lhs, Value rhs);
  Value bitXor(Value lhs, Value rhs);
  Value shl(Value value, unsigned amount);
  Value lshr(Value value, unsigned amount);
  Value compare(LLVM::ICmpPredicate predicate, Value lhs, Value rhs);
  Value compare(LLVM::FCmpPredicate predicate, Value lhs, Value rhs);
  Value select(Value condition, Value onTrue, Value onFalse);
  /// The conjunction of two predicates, where null stands for true.
  Value both(Value lhs, Value rhs);
  /// Extends or truncates an integer.
  Value resize(Value value, Type type, bool isSigned);
  /// Reinterprets between types of one size, pointers included.
  Value bitcast(Value value, Type type);
  Value offsetPointer(Value pointer, Value bytes);
  Value offsetPointer(Value pointer, int64_t bytes);

  /// The XOR of `columns[i]` over the set bits i of `value`, an i32.
  Value applyMatrix(ArrayRef<uint32_t> columns, Value value);

  /// Joins scalars into a vector, or takes one apart. A single scalar stands
  /// for itself, and a null element for zero.
  Value makeVector(ArrayRef<Value> elements);
  SmallVector<Value> splitVector(Value vector);

  /// Packs a power-of-two number of elements as memory holds them: into one
  /// i8 or i16, or into i32 words (i64 for 64-bit elements). An i1 takes a
  /// byte. A null element stands for zero, but one must be given.
  SmallVector<Value> packWords(ArrayRef<Value> elements);
  SmallVector<Value> unpackWords(ValueRange words, Type elementType);
  SmallVector<Type> getWordTypes(Type elementType, unsigned count);

  /// Moves consecutive elements from or to shared memory in one access.
  SmallVector<Value> loadShared(Value address, Type elementType,
                                unsigned count = 1);
  void storeShared(Value address, ArrayRef<Value> elements,
                   Value predicate = nullptr);

  /// The `value`, of any register type, of another lane. The whole warp must
  /// take part.
  Value shuffle(NVVM::ShflKind kind, Value value, Value lane);

  /// Calls one of LLVM's intrinsics that has no op of its own.
  Value callIntrinsic(StringRef name, Type result, ValueRange arguments);

  /// Declares an external function, once, and calls it.
  Value callExternal(StringRef name, Type result, ValueRange arguments);

  /// Makes an empty block after the current one, without moving into it.
  Block *appendBlock(TypeRange argumentTypes = {});

  /// Runs `body` in the threads where `condition` holds (all, if it is null).
  void emitIf(Value condition, function_ref<void()> body);
  /// The same, with results, which are zero where `body` does not run.
  SmallVector<Value> computeIf(Value condition,
                               function_ref<SmallVector<Value>()> body);

  /// Builds a pure op, or finds that it was built before.
  template <typename OpT> Value binary(Value lhs, Value rhs) {
    return reuse(getKey<OpT>(lhs, rhs),
                 [&] { return OpT::create(*this, lhs.getType(), lhs, rhs); });
  }
  template <typename OpT> Value convert(Value value, Type type) {
    return reuse(getKey<OpT>(value, nullptr, type),
                 [&] { return OpT::create(*this, type, value); });
  }

  /// Names a computation: its kind, up to two operands, and a detail.
  using Key = std::tuple<const void *, Value, Value, int64_t>;
  template <typename KindT>
  static Key getKey(Value first, Value second = nullptr, int64_t detail = 0) {
    return {TypeID::get<KindT>().getAsOpaquePointer(), first, second, detail};
  }
  template <typename KindT>
  static Key getKey(Value first, Value second, Type type) {
    return getKey<KindT>(first, second,
                         reinterpret_cast<intptr_t>(type.getAsOpaquePointer()));
  }
  /// Calls `build` unless its result for `key` is still in scope.
  Value reuse(const Key &key, function_ref<Value()> build);

private:
  Value packWord(ArrayRef<Value> elements, Type elementType);
  void unpackWord(Value word, Type elementType, SmallVectorImpl<Value> &out);

  Block *entry;
  tile::Target target;
  DenseMap<Attribute, Value> constants;
  DenseMap<std::pair<Type, int64_t>, Value> integers;
  DenseMap<Key, Value> memo;
  /// The keys of `memo`, oldest first.
  SmallVector<Key> keys;
};

} // namespace tegula::lowering

#endif // TEGULA_PASSES_LOWERING_EMITTER_H
