//===- ThreadOps.cpp - Verifiers and syntax of the instructions -----------===//

#include "tegula/Dialect/Thread/Thread.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace tegula::thread;

constexpr unsigned maxAccessBits = 128;

unsigned tegula::thread::getRegisterBits(char constraint) {
  switch (constraint) {
  case 'b':
    return 1;
  case 'c':
  case 'h':
    return 16;
  case 'r':
  case 'f':
    return 32;
  case 'l':
  case 'd':
    return 64;
  case 'q':
    return 128;
  default:
    return 0;
  }
}

unsigned tegula::thread::getValueBits(Type type) {
  if (isa<LLVM::LLVMPointerType>(type))
    return 64;
  if (auto vector = dyn_cast<VectorType>(type))
    return vector.getElementType().isIntOrFloat()
               ? vector.getNumElements() * vector.getElementTypeBitWidth()
               : 0;
  return type.isIntOrFloat() ? type.getIntOrFloatBitWidth() : 0;
}

//===----------------------------------------------------------------------===//
// Syntax
//===----------------------------------------------------------------------===//

/// `128 x f32` gives the results, and the type of any accumulators.
static ParseResult
parseAccumulators(OpAsmParser &parser,
                  ArrayRef<OpAsmParser::UnresolvedOperand> accumulators,
                  SmallVectorImpl<Type> &accumulatorTypes,
                  SmallVectorImpl<Type> &outputTypes) {
  uint8_t count = 0;
  Type type;
  if (parser.parseInteger(count) || parser.parseKeyword("x") ||
      parser.parseType(type))
    return failure();
  accumulatorTypes.assign(accumulators.size(), type);
  outputTypes.assign(count, type);
  return success();
}

static void printAccumulators(OpAsmPrinter &printer, Operation *, ValueRange,
                              TypeRange, TypeRange outputTypes) {
  printer << outputTypes.size() << " x " << outputTypes.front();
}

/// `: f32, f32`, or nothing, gives the types of both operands and results.
static ParseResult parseCarried(OpAsmParser &parser,
                                SmallVectorImpl<Type> &inputTypes,
                                SmallVectorImpl<Type> &outputTypes) {
  if (parser.parseOptionalColonTypeList(inputTypes))
    return failure();
  outputTypes.assign(inputTypes);
  return success();
}

static void printCarried(OpAsmPrinter &printer, Operation *,
                         TypeRange inputTypes, TypeRange) {
  if (!inputTypes.empty())
    printer << " : " << inputTypes;
}

#define GET_OP_CLASSES
#include "tegula/Dialect/Thread/ThreadOps.cpp.inc"

#include "tegula/Dialect/Thread/ThreadDialect.cpp.inc"
#include "tegula/Dialect/Thread/ThreadEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "tegula/Dialect/Thread/ThreadAttributes.cpp.inc"

void ThreadDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "tegula/Dialect/Thread/ThreadAttributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "tegula/Dialect/Thread/ThreadOps.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

static LogicalResult verifyVector(Operation *op, TypeRange types,
                                  unsigned maxCount) {
  if (!llvm::isPowerOf2_64(types.size()) || types.size() > maxCount)
    return op->emitOpError("needs a power of two of values, up to ")
           << maxCount;
  if (!llvm::all_equal(types))
    return op->emitOpError("needs values of one type");
  if (types.size() * getValueBits(types.front()) > maxAccessBits)
    return op->emitOpError("accesses more than 16 bytes");
  return success();
}

LogicalResult LoadOp::verify() {
  if (failed(verifyVector(*this, getResultTypes(), 4)))
    return failure();
  if (getFill().empty())
    return success();
  if (!getPred())
    return emitOpError("has fill values but no predicate");
  if (!llvm::equal(getFill().getTypes(), getResultTypes()))
    return emitOpError("needs a fill value of the same type for each result");
  return success();
}

void LoadOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  effects.emplace_back(MemoryEffects::Read::get());
  if (getIsVolatile())
    effects.emplace_back(MemoryEffects::Write::get());
}

LogicalResult StoreOp::verify() {
  if (isShared(getAddress()) && (getCache() || getEvict()))
    return emitOpError("cannot have cache hints in shared memory");
  return verifyVector(*this, getWords().getTypes(), 4);
}

LogicalResult AtomicOp::verify() {
  TypeRange types(getValues());
  using tegula::tile::AtomicKind;
  if (getKind() == AtomicKind::FMax || getKind() == AtomicKind::FMin)
    return emitOpError("has no instruction for ") << stringifyEnum(getKind());
  bool isFloatAdd = getKind() == AtomicKind::FAdd;
  if (failed(verifyVector(*this, types, isFloatAdd ? 8 : 1)))
    return failure();
  if (isa<FloatType>(types.front()) != isFloatAdd)
    return emitOpError("takes floats for fadd, and integers for other kinds");
  if (!getOld().empty() && !llvm::equal(types, getResultTypes()))
    return emitOpError("needs no results, or one of each value's type");
  if (types.size() > 1 && types.front().isF64())
    return emitOpError("has no vector form for f64");
  if (types.size() > 1 && isShared(getAddress()) &&
      types.size() * getValueBits(types.front()) > 32)
    return emitOpError("has no vector form in shared memory");
  return success();
}

LogicalResult CpAsyncOp::verify() {
  if (!llvm::is_contained({4u, 8u, 16u}, getBytes()))
    return emitOpError("copies 4, 8 or 16 bytes");
  return success();
}

LogicalResult TensorMapOp::verify() {
  constexpr size_t maxRank = 5;
  auto box = cast<ShapedType>(getBox());
  size_t rank = box.getRank();
  if (rank > maxRank || getShape().size() != rank ||
      getStrides().size() + 1 != rank)
    return emitOpError("needs an extent for each of at most 5 dimensions, and "
                       "a stride for all but the last");
  if (!box.getElementType().isIntOrFloat() ||
      !llvm::is_contained({8u, 16u, 32u, 64u}, box.getElementTypeBitWidth()))
    return emitOpError("needs elements of 1, 2, 4 or 8 bytes");
  if (!llvm::is_contained({0u, 32u, 64u, 128u}, getSwizzle()))
    return emitOpError("needs a swizzle of 0, 32, 64 or 128 bytes");
  return success();
}

//===----------------------------------------------------------------------===//
// Tensor cores
//===----------------------------------------------------------------------===//

static LogicalResult verifyProduct(Operation *op, Type a, Type b,
                                   TypeRange accumulators) {
  auto isFp8 = llvm::IsaPred<Float8E4M3FNType, Float8E5M2Type>;
  bool isInteger = a.isSignlessInteger(8);
  bool isFloat = isa<Float16Type, BFloat16Type, FloatTF32Type, Float32Type>(a);
  if (!(isFp8(a) && isFp8(b)) && !(a == b && (isInteger || isFloat)))
    return op->emitOpError("cannot multiply ") << a << " by " << b;
  for (Type type : op->getResultTypes())
    if (isa<IntegerType>(type) != isInteger || getValueBits(type) != 32)
      return op->emitOpError("accumulates i8 in i32, and floats in f32");
  if (!accumulators.empty() && !llvm::equal(accumulators, op->getResultTypes()))
    return op->emitOpError("needs an accumulator like each result");
  return success();
}

LogicalResult MmaOp::verify() {
  if (getA().size() != 4 || getB().size() != 2 || getAccumulators().size() != 4)
    return emitOpError("needs 4 words of a, 2 of b, and 4 accumulators");
  if (!getAType().isF64())
    return verifyProduct(*this, getAType(), getBType(),
                         getAccumulators().getTypes());
  auto areF64 = [](TypeRange types) {
    return llvm::all_of(types, llvm::IsaPred<Float64Type>);
  };
  if (!getBType().isF64() || !areF64(getAccumulators().getTypes()) ||
      !areF64(getResultTypes()))
    return emitOpError("multiplies f64 only by f64, and accumulates in f64");
  return success();
}

LogicalResult WgmmaOp::verify() {
  Type word = IntegerType::get(getContext(), hasRegisterA() ? 32 : 64);
  if (llvm::count(getA().getTypes(), word) != (hasRegisterA() ? 4 : 1) ||
      getA().size() > 4)
    return emitOpError("needs one i64 descriptor or four i32 words for a");
  if (getN() == 0 || getN() % 8 != 0 || getN() > 256)
    return emitOpError("needs N to be a multiple of 8, up to 256");
  if (failed(verifyProduct(*this, getAType(), getBType(),
                           getAccumulators().getTypes())))
    return failure();
  if (getAType().isInteger() && getN() > 24 && getN() % 16 != 0)
    return emitOpError("needs N above 24 to be a multiple of 16 for i8");
  if ((getTransposeA() || getTransposeB()) && getValueBits(getAType()) != 16)
    return emitOpError("can transpose only 16-bit elements");
  if (getTransposeA() && hasRegisterA())
    return emitOpError("cannot transpose registers");
  return success();
}

static LogicalResult verifyCarried(Operation *op) {
  if (!llvm::equal(op->getOperandTypes(), op->getResultTypes()))
    return op->emitOpError("needs a result like each operand");
  return success();
}

LogicalResult WgmmaFenceOp::verify() { return verifyCarried(*this); }

LogicalResult WgmmaWaitOp::verify() { return verifyCarried(*this); }

//===----------------------------------------------------------------------===//
// Arithmetic and printing
//===----------------------------------------------------------------------===//

LogicalResult ApproxOp::verify() {
  if (getInputs().size() != (getKind() == ApproxKind::Div ? 2u : 1u))
    return emitOpError("takes two operands for div, and one for other kinds");
  if (getFtz() && getKind() == ApproxKind::Tanh)
    return emitOpError("has no ftz form of tanh");
  return success();
}

LogicalResult CvtFp8Op::verify() {
  Type i16 = IntegerType::get(getContext(), 16);
  TypeRange wide = packs() ? TypeRange(getInputs()) : TypeRange(getOutputs());
  TypeRange pair = packs() ? TypeRange(getOutputs()) : TypeRange(getInputs());
  if (pair.size() != 1 || pair[0] != i16 || wide.size() != 2 ||
      wide[0] != wide[1] || wide[0] == i16)
    return emitOpError("converts between one i16 and two floats of one type");
  return success();
}

LogicalResult PrintOp::verify() {
  if (getArgs().size() > 32)
    return emitOpError("prints at most 32 values");
  TypeRange types(getArgs());
  StringRef rest = getFormat();
  while (rest = rest.drop_until([](char c) { return c == '%'; }),
         rest.consume_front("%")) {
    if (rest.consume_front("%"))
      continue;
    rest = rest.ltrim("-+ #.0123456789");
    bool isLong = rest.consume_front("ll");
    char conversion = rest.empty() ? '\0' : rest.front();
    if (types.empty())
      return emitOpError("has more conversions than values");
    Type type = types.front();
    types = types.drop_front();
    bool matches = false;
    if (StringRef("diux").contains(conversion))
      matches = type.isInteger(isLong ? 64 : 32);
    else if (StringRef("feg").contains(conversion))
      matches = !isLong && isa<FloatType>(type);
    else if (conversion == 'p')
      matches = !isLong && !type.isF64() && getValueBits(type) == 64;
    if (!matches)
      return emitOpError("has a conversion that cannot print ") << type;
  }
  if (!types.empty())
    return emitOpError("has more values than conversions");
  return success();
}

LogicalResult ProbeValueOp::verify() {
  size_t rank = getExtents().size();
  if (getElements().empty() || !llvm::all_equal(getElements().getTypes()))
    return emitOpError("needs elements of one type");
  if (getOrigin().size() != rank ||
      getOffsets().size() != rank * getElements().size())
    return emitOpError("needs a coordinate for each extent");
  if (rank == 0)
    return success();
  return tegula::tile::detail::verifyLimits(
      [&] { return emitOpError(); }, llvm::to_vector_of<int64_t>(getExtents()));
}

//===----------------------------------------------------------------------===//
// The user's assembly
//===----------------------------------------------------------------------===//

// These messages reach users, so they name no op.

static LogicalResult verifyAsmText(UserAsmOp op, unsigned valueCount) {
  StringRef rest = op.getAsmText();
  if (rest.contains('\0'))
    return op.emitError("inline assembly contains a zero byte");
  while (rest = rest.drop_until([](char c) { return c == '$'; }),
         rest.consume_front("$")) {
    if (rest.consume_front("$") || rest.consume_front("{:uid}"))
      continue;
    bool braced = rest.consume_front("{");
    unsigned index = 0;
    if (rest.consumeInteger(10, index) || (braced && !rest.consume_front("}")))
      return op.emitError("in inline assembly, '$' must begin an operand's "
                          "number; write '$$' for the character itself");
    if (index >= valueCount)
      return op.emitError("inline assembly mentions $")
             << index << " but has " << valueCount << " operands";
  }
  return success();
}

LogicalResult UserAsmOp::verify() {
  SmallVector<StringRef> constraints;
  if (!getConstraints().empty())
    getConstraints().split(constraints, ',');
  if (!constraints.empty() && constraints.back() == "~{memory}")
    constraints.pop_back();
  SmallVector<Type> types(getResultTypes());
  llvm::append_range(types, getOperandTypes());
  if (constraints.size() != types.size())
    return emitError("inline assembly has ")
           << constraints.size() << " constraints for " << getNumResults()
           << " results and " << getNumOperands() << " inputs";

  SmallVector<unsigned> untiedBits; // For each result; 0 once an input uses it.
  for (auto [index, spelling, type] : llvm::enumerate(constraints, types)) {
    StringRef code = spelling;
    bool isResult = index < getNumResults();
    bool earlyClobber = isResult && code.consume_front("=&");
    if (isResult && !earlyClobber && !code.consume_front("="))
      return emitError("the constraint of a result must begin with '=', but '")
             << spelling << "' does not";
    unsigned bits = code.size() == 1 ? getRegisterBits(code.front()) : 0;
    unsigned tied = 0;
    if (isResult)
      untiedBits.push_back(earlyClobber ? 0 : bits);
    else if (!code.getAsInteger(10, tied) && tied < untiedBits.size())
      bits = std::exchange(untiedBits[tied], 0);
    if (bits == 0)
      return emitError("unsupported constraint '")
             << spelling
             << "': use one of the letters b, c, h, r, f, l, d and q, or for "
                "one input the number of a result";
    unsigned valueBits = getValueBits(type);
    if (valueBits == 0 || valueBits > bits)
      return emitError("constraint '")
             << spelling << "' names a register of " << bits
             << " bits, which cannot hold " << type;
  }
  return verifyAsmText(*this, types.size());
}

void UserAsmOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (getPure())
    return;
  effects.emplace_back(MemoryEffects::Read::get());
  effects.emplace_back(MemoryEffects::Write::get());
}
