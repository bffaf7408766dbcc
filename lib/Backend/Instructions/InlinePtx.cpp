//===- InlinePtx.cpp - Builds one inline PTX statement --------------------===//

#include "InlinePtx.h"

#include "../Marker.h"
#include "tegula/Dialect/Thread/Thread.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace tegula;

Value tegula::reinterpret(ImplicitLocOpBuilder &builder, Value value,
                          Type type) {
  if (value.getType() == type)
    return value;
  IntegerType from =
      builder.getIntegerType(thread::getValueBits(value.getType()));
  IntegerType to = builder.getIntegerType(thread::getValueBits(type));
  if (isa<LLVM::LLVMPointerType>(value.getType()))
    value = LLVM::PtrToIntOp::create(builder, from = to, value);
  else if (value.getType() != from)
    value = LLVM::BitcastOp::create(builder, from, value);
  if (from.getWidth() < to.getWidth())
    value = LLVM::ZExtOp::create(builder, to, value);
  else if (from != to)
    value = LLVM::TruncOp::create(builder, to, value);
  if (isa<LLVM::LLVMPointerType>(type))
    return LLVM::IntToPtrOp::create(builder, type, value);
  return type == to ? value : LLVM::BitcastOp::create(builder, type, value);
}

static Value createIndex(ImplicitLocOpBuilder &builder, int64_t index) {
  return LLVM::ConstantOp::create(builder, builder.getI32Type(), index);
}

Value tegula::packVector(ImplicitLocOpBuilder &builder, ValueRange elements) {
  if (elements.size() == 1)
    return elements.front();
  auto count = static_cast<int64_t>(elements.size());
  Value vector = LLVM::PoisonOp::create(
      builder, VectorType::get(count, elements.front().getType()));
  for (int64_t i = 0; i < count; ++i)
    vector = LLVM::InsertElementOp::create(builder, vector, elements[i],
                                           createIndex(builder, i));
  return vector;
}

SmallVector<Value> tegula::unpackVector(ImplicitLocOpBuilder &builder,
                                        Value vector) {
  auto type = dyn_cast<VectorType>(vector.getType());
  if (!type)
    return {vector};
  SmallVector<Value> elements;
  for (int64_t i = 0; i < type.getNumElements(); ++i)
    elements.push_back(LLVM::ExtractElementOp::create(builder, vector,
                                                      createIndex(builder, i)));
  return elements;
}

SmallVector<Value> tegula::createInlineAsm(ImplicitLocOpBuilder &builder,
                                           TypeRange results, ValueRange inputs,
                                           StringRef text,
                                           StringRef constraints,
                                           bool hasSideEffects,
                                           StringRef mark) {
  Type type = results.empty() ? Type() : results.front();
  if (results.size() > 1)
    type = LLVM::LLVMStructType::getLiteral(builder.getContext(),
                                            llvm::to_vector(results));
  auto op = LLVM::InlineAsmOp::create(
      builder, type, inputs, text, constraints, hasSideEffects,
      /*is_align_stack=*/false, LLVM::TailCallKind::None,
      LLVM::AsmDialectAttr(), ArrayAttr());
  if (!mark.empty())
    op->setAttr(marker::kAttr, builder.getStringAttr(mark));
  if (results.size() <= 1)
    return op->getResults();
  SmallVector<Value> values;
  for (int64_t i : llvm::seq(static_cast<int64_t>(results.size())))
    values.push_back(LLVM::ExtractValueOp::create(builder, op.getRes(), i));
  return values;
}

/// PTX has no 8-bit registers.
static Type getRegisterType(Type type) {
  return type.isInteger(8) ? IntegerType::get(type.getContext(), 16) : type;
}

static char getConstraint(Type type) {
  switch (thread::getValueBits(type)) {
  case 1:
    return 'b';
  case 8:
  case 16:
    return 'h';
  case 32:
    return type.isF32() ? 'f' : 'r';
  default:
    return type.isF64() ? 'd' : 'l';
  }
}

static std::string formatList(size_t first, size_t count) {
  std::string text;
  for (size_t i = first; i < first + count; ++i)
    text += (i == first ? "$" : ", $") + std::to_string(i);
  return count == 1 ? text : "{" + text + "}";
}

InlinePtx::InlinePtx(ImplicitLocOpBuilder &builder, TypeRange results)
    : builder(builder), resultTypes(results) {
  for (Type type : results)
    constraints += {'=', getConstraint(type), ','};
}

std::string InlinePtx::results() const {
  return formatList(0, resultTypes.size());
}

void InlinePtx::tieResults(ValueRange initial) {
  for (auto [index, value] : llvm::enumerate(initial)) {
    inputs.push_back(
        reinterpret(builder, value, getRegisterType(value.getType())));
    constraints += std::to_string(index) + ",";
  }
}

std::string InlinePtx::operand(Value value) { return operands(value); }

std::string InlinePtx::operands(ValueRange values) {
  size_t first = resultTypes.size() + inputs.size();
  for (Value value : values) {
    inputs.push_back(
        reinterpret(builder, value, getRegisterType(value.getType())));
    constraints += {getConstraint(value.getType()), ','};
  }
  return formatList(first, values.size());
}

/// The bytes that `gep` adds, if they are constant.
static std::optional<int64_t> getConstantOffset(LLVM::GEPOp gep) {
  if (gep.getIndices().size() != 1 || !gep.getElemType().isIntOrFloat())
    return std::nullopt;
  int64_t index = gep.getRawConstantIndices().front();
  if (APInt constant; !gep.getDynamicIndices().empty()) {
    if (!matchPattern(gep.getDynamicIndices()[0], m_ConstantInt(&constant)) ||
        !constant.isSignedIntN(32))
      return std::nullopt;
    index = constant.getSExtValue();
  }
  return index * ((thread::getValueBits(gep.getElemType()) + 7) / 8);
}

std::string InlinePtx::address(Value pointer) {
  // LLVM cannot see into the statement to fold an offset as it does for loads.
  int64_t offset = 0;
  while (auto gep = pointer.getDefiningOp<LLVM::GEPOp>()) {
    std::optional<int64_t> bytes = getConstantOffset(gep);
    if (!bytes || !llvm::isInt<24>(offset + *bytes))
      break;
    offset += *bytes;
    pointer = gep.getBase();
  }
  if (thread::isShared(pointer))
    pointer = reinterpret(builder, pointer, builder.getI32Type());
  return "[" + operand(pointer) + (offset ? "+" + std::to_string(offset) : "") +
         "]";
}

std::string InlinePtx::guard(Value predicate) {
  return predicate ? "@" + operand(predicate) + " " : "";
}

SmallVector<Value> InlinePtx::emit(const Twine &text, StringRef mark) {
  SmallVector<Value> values = createInlineAsm(
      builder, llvm::map_to_vector(resultTypes, getRegisterType), inputs,
      text.str(), constraints + "~{memory}", /*hasSideEffects=*/true, mark);
  for (auto [value, type] : llvm::zip_equal(values, resultTypes))
    value = reinterpret(builder, value, type);
  return values;
}
