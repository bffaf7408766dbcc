//===- EmitterWords.cpp - Packing elements, and moving the words ----------===//

#include "Emitter.h"

#include "tegula/Dialect/Thread/Thread.h"
#include "tegula/Layout/Layout.h"

namespace tegula::lowering {

//===----------------------------------------------------------------------===//
// Vectors and words
//===----------------------------------------------------------------------===//

static Type getCommonType(ArrayRef<Value> elements) {
  return llvm::find_if(elements, [](Value element) { return element; })
      ->getType();
}

/// The vector that `elements` were split from, if they are all of it in order.
static Value findWholeVector(ArrayRef<Value> elements) {
  Value whole;
  for (auto [position, element] : llvm::enumerate(elements)) {
    auto extract = element ? element.getDefiningOp<LLVM::ExtractElementOp>()
                           : LLVM::ExtractElementOp();
    if (!extract || (whole && whole != extract.getVector()) ||
        Emitter::getConstant(extract.getPosition()) != int64_t(position) ||
        extract.getVector().getType().getNumElements() !=
            int64_t(elements.size()))
      return nullptr;
    whole = extract.getVector();
  }
  return whole;
}

Value Emitter::makeVector(ArrayRef<Value> elements) {
  if (elements.size() == 1)
    return elements.front();
  if (Value whole = findWholeVector(elements))
    return whole;

  // The constant elements make the vector into which the others go.
  Type elementType = getCommonType(elements);
  SmallVector<Attribute> initial;
  for (Value element : elements) {
    Attribute known = element ? getConstantAttr(element) : nullptr;
    initial.push_back(known ? known : getZeroAttr(elementType));
  }
  Value vector = constant(DenseElementsAttr::get(
      VectorType::get(elements.size(), elementType), initial));
  for (size_t position = 0; position < elements.size(); ++position) {
    Value element = elements[position];
    if (!element || getConstantAttr(element))
      continue;
    vector =
        reuse(getKey<LLVM::InsertElementOp>(vector, element, position), [&] {
          return LLVM::InsertElementOp::create(*this, vector.getType(), vector,
                                               element, i32(position));
        });
  }
  return vector;
}

/// The element at `position`, if `vector` was visibly put together from it.
static Value findElement(Emitter &b, Value vector, int64_t position) {
  while (auto insert = vector.getDefiningOp<LLVM::InsertElementOp>()) {
    if (Emitter::getConstant(insert.getPosition()) == position)
      return insert.getValue();
    vector = insert.getVector();
  }
  if (auto known = dyn_cast_if_present<DenseElementsAttr>(
          Emitter::getConstantAttr(vector)))
    return b.constant(cast<TypedAttr>(known.getValues<Attribute>()[position]));
  return nullptr;
}

SmallVector<Value> Emitter::splitVector(Value vector) {
  auto type = dyn_cast<VectorType>(vector.getType());
  if (!type)
    return {vector};
  SmallVector<Value> elements;
  for (int64_t position = 0; position < type.getNumElements(); ++position) {
    Value element = findElement(*this, vector, position);
    if (!element)
      element =
          reuse(getKey<LLVM::ExtractElementOp>(vector, nullptr, position), [&] {
            return LLVM::ExtractElementOp::create(*this, type.getElementType(),
                                                  vector, i32(position));
          });
    elements.push_back(element);
  }
  return elements;
}

static unsigned getBytes(Type registerType) {
  if (isa<LLVM::LLVMPointerType>(registerType))
    return 8;
  return llvm::divideCeil(registerType.getIntOrFloatBitWidth(), 8);
}

SmallVector<Type> Emitter::getWordTypes(Type elementType, unsigned count) {
  unsigned elementBytes = getBytes(getRegisterType(elementType));
  unsigned bytes = elementBytes * count;
  unsigned wordBytes = std::max(elementBytes, std::min(bytes, 4u));
  return SmallVector<Type>(bytes / wordBytes, getIntegerType(8 * wordBytes));
}

// Words are joined and split in halves, so that a pair of neighbours, which
// is what the packed instructions take, is a vector of its own.

Value Emitter::packWord(ArrayRef<Value> elements, Type elementType) {
  Type word = getIntegerType(8 * getBytes(elementType) * elements.size());
  if (llvm::none_of(elements, [](Value element) { return element; }))
    return zero(word);
  if (elements.size() == 1 && elementType.isInteger(1))
    return resize(elements.front(), word, /*isSigned=*/false);
  if (elements.size() <= 2 && !elementType.isInteger(1))
    return bitcast(makeVector(elements), word);
  size_t half = elements.size() / 2;
  return bitcast(makeVector({packWord(elements.take_front(half), elementType),
                             packWord(elements.drop_front(half), elementType)}),
                 word);
}

void Emitter::unpackWord(Value word, Type elementType,
                         SmallVectorImpl<Value> &out) {
  unsigned bytes = getBytes(word.getType());
  unsigned count = bytes / getBytes(elementType);
  if (count == 1) {
    out.push_back(elementType.isInteger(1) ? compare(LLVM::ICmpPredicate::ne,
                                                     word, zero(word.getType()))
                                           : bitcast(word, elementType));
    return;
  }
  Type half = count == 2 && !elementType.isInteger(1)
                  ? elementType
                  : getIntegerType(4 * bytes);
  for (Value part : splitVector(bitcast(word, VectorType::get(2, half))))
    unpackWord(part, elementType, out);
}

SmallVector<Value> Emitter::packWords(ArrayRef<Value> elements) {
  Type elementType = getCommonType(elements);
  size_t perWord =
      std::clamp<size_t>(4 / getBytes(elementType), 1, elements.size());
  SmallVector<Value> words;
  for (; !elements.empty(); elements = elements.drop_front(perWord))
    words.push_back(packWord(elements.take_front(perWord), elementType));
  return words;
}

SmallVector<Value> Emitter::unpackWords(ValueRange words, Type elementType) {
  elementType = getRegisterType(elementType);
  SmallVector<Value> elements;
  for (Value word : words)
    unpackWord(word, elementType, elements);
  return elements;
}

//===----------------------------------------------------------------------===//
// Shared memory and shuffles
//===----------------------------------------------------------------------===//

SmallVector<Value> Emitter::loadShared(Value address, Type elementType,
                                       unsigned count) {
  SmallVector<Type> words = getWordTypes(elementType, count);
  Type type = words.front();
  unsigned alignment = getBytes(type) * words.size();
  if (words.size() > 1)
    type = VectorType::get(words.size(), type);
  Value loaded = LLVM::LoadOp::create(*this, type, address, alignment);
  return unpackWords(splitVector(loaded), elementType);
}

void Emitter::storeShared(Value address, ArrayRef<Value> elements,
                          Value predicate) {
  std::optional<int64_t> runs = predicate ? getConstant(predicate) : 1;
  if (runs == 0)
    return;
  SmallVector<Value> words = packWords(elements);
  if (runs)
    LLVM::StoreOp::create(*this, makeVector(words), address,
                          getBytes(words.front().getType()) * words.size());
  else
    thread::StoreOp::create(*this, address, words, predicate);
}

Value Emitter::shuffle(NVVM::ShflKind kind, Value value, Value lane) {
  if (getConstantAttr(value))
    return value;
  Type type = value.getType();
  Type word = getI32Type();
  auto shuffleWord = [&](Value bits) -> Value {
    int64_t lastLane = kind == NVVM::ShflKind::up ? 0 : kWarpSize - 1;
    return NVVM::ShflOp::create(*this, word, i32(-1), bits, lane, i32(lastLane),
                                kind, UnitAttr());
  };
  if (getBytes(type) == 8) {
    SmallVector<Value> halves =
        splitVector(bitcast(value, VectorType::get(2, word)));
    return bitcast(makeVector(llvm::map_to_vector(halves, shuffleWord)), type);
  }
  Type bits = getIntegerType(type.getIntOrFloatBitWidth());
  Value moved =
      shuffleWord(resize(bitcast(value, bits), word, /*isSigned=*/false));
  return bitcast(resize(moved, bits, /*isSigned=*/false), type);
}

} // namespace tegula::lowering
