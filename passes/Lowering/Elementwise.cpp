//===- Elementwise.cpp - One op for each register -------------------------===//

#include "ScalarOps.h"
#include "TileOps.h"
#include "tegula/Analysis/Assumptions.h"

namespace tegula::lowering {

//===----------------------------------------------------------------------===//
// Address arithmetic, which keeps constants apart
//===----------------------------------------------------------------------===//

static Element makeElement(Value base, uint64_t offset) {
  return {base,
          llvm::SignExtend64(offset, base.getType().getIntOrFloatBitWidth())};
}

static std::optional<int64_t> getConstant(Element element) {
  std::optional<int64_t> base = Lowering::getConstant(element.base);
  if (!base)
    return std::nullopt;
  return makeElement(element.base, uint64_t(*base) + element.offset).offset;
}

/// Moves a constant base into the offset.
static Element normalize(Lowering &b, Element element) {
  std::optional<int64_t> constant = getConstant(element);
  return constant ? Element{b.zero(element.base.getType()), *constant}
                  : element;
}

static Element multiply(Lowering &b, Element lhs, Element rhs) {
  if (getConstant(lhs))
    std::swap(lhs, rhs);
  std::optional<int64_t> factor = getConstant(rhs);
  if (!factor)
    return {b.mul(b.materialize(lhs), b.materialize(rhs))};
  return makeElement(b.mul(lhs.base, b.materialize(rhs)),
                     uint64_t(lhs.offset) * *factor);
}

/// Widens the 32-bit operand of `op`. Its parts may be extended one by one if
/// neither their sum nor the base can have wrapped.
static Element extend(Lowering &b, Operation *op, Element element) {
  if (!op->hasAttr(tile::kBoundedAttr) || element.offset < 0 ||
      element.offset > -kLeastOffset)
    element = {b.materialize(element)};
  return {b.resize(element.base, b.getI64Type(), /*isSigned=*/true),
          element.offset};
}

/// Returns false if `op` is no such arithmetic.
static bool lowerAddressArithmetic(Lowering &b, Operation *op) {
  auto apply = [&](auto compute) {
    SmallVector<Element> lhs = b.readElements(op->getOperand(0));
    SmallVector<Element> rhs = b.readElements(op->getOperands().back());
    for (auto [left, right] : llvm::zip_equal(lhs, rhs))
      if (left.base)
        left = compute(left, right);
    b.bindElements(op->getResult(0), std::move(lhs));
    return true;
  };
  auto same = [](Element element, Element) { return element; };
  if (isa<tile::PtrCastOp, tile::HintOp>(op))
    return apply(same);
  if (isa<tile::PtrToIntOp, tile::IntToPtrOp>(op)) {
    Type type = b.getRegisterType(op->getResult(0).getType());
    return apply([&](Element element, Element) {
      return Element{b.bitcast(b.materialize(element), type)};
    });
  }
  if (isa<tile::AddPtrOp>(op)) {
    int64_t size =
        getElementBytes(tile::getPointeeType(op->getResult(0).getType()));
    return apply([&](Element pointer, Element index) {
      index = normalize(b, index);
      if (!index.base.getType().isInteger(64))
        index = normalize(b, extend(b, op, index));
      Element bytes = multiply(b, index, {b.integer(b.getI64Type(), size)});
      bytes = normalize(b, bytes);
      return Element{
          b.offsetPointer(pointer.base, bytes.base),
          makeElement(bytes.base, uint64_t(pointer.offset) + bytes.offset)
              .offset};
    });
  }

  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::ExtSIOp>(op) ||
      tile::getElementBitWidth(op->getOperand(0).getType()) < 32)
    return false;
  if (isa<arith::ExtSIOp>(op))
    return apply(
        [&](Element element, Element) { return extend(b, op, element); });
  return apply([&](Element lhs, Element rhs) {
    lhs = normalize(b, lhs);
    rhs = normalize(b, rhs);
    if (isa<arith::AddIOp>(op))
      return makeElement(b.add(lhs.base, rhs.base),
                         uint64_t(lhs.offset) + rhs.offset);
    if (isa<arith::SubIOp>(op))
      return makeElement(b.sub(lhs.base, rhs.base),
                         uint64_t(lhs.offset) - rhs.offset);
    return multiply(b, lhs, rhs);
  });
}

//===----------------------------------------------------------------------===//
// Everything else
//===----------------------------------------------------------------------===//

LogicalResult lowerElementwise(Lowering &b, Operation *op) {
  if (lowerAddressArithmetic(b, op))
    return success();

  Layout layout = getLayout(op->getResult(0));
  unsigned count = layout.getNumRegisters();
  SmallVector<SmallVector<Value>, 3> operands;
  for (Value operand : op->getOperands()) {
    operands.push_back(b.read(operand));
    // A select may choose between tiles by a scalar.
    operands.back().resize(count, operands.back().front());
  }
  SmallVector<SmallVector<Value>, 1> results(op->getNumResults(),
                                             SmallVector<Value>(count));

  // Registers that a broadcast filled alike share their results.
  SmallVector<Value> inputs;
  inputs.reserve(count * operands.size());
  DenseMap<ArrayRef<Value>, unsigned> firstWith;
  SmallVector<unsigned> origin(count), fresh;
  for (unsigned reg = 0; reg < count; ++reg) {
    origin[reg] = reg;
    if (layout.isDead(reg))
      continue;
    for (ArrayRef<Value> operand : operands)
      inputs.push_back(operand[reg]);
    auto [found, isNew] =
        firstWith.try_emplace(ArrayRef(inputs).take_back(operands.size()), reg);
    origin[reg] = found->second;
    if (isNew)
      fresh.push_back(reg);
  }

  bool pairs = prefersPairs(op, b.getTarget());
  for (ArrayRef<unsigned> rest = fresh; !rest.empty();) {
    bool isPair = pairs && rest.size() > 1 && rest[1] == (rest[0] ^ 1);
    ArrayRef<unsigned> regs = rest.take_front(isPair ? 2 : 1);
    rest = rest.drop_front(regs.size());
    SmallVector<Value, 3> arguments;
    for (ArrayRef<Value> operand : operands)
      arguments.push_back(
          b.makeVector(operand.slice(regs.front(), regs.size())));
    FailureOr<SmallVector<Value, 1>> computed = emitScalarOp(b, op, arguments);
    if (failed(computed))
      return failure();
    for (auto [result, value] : llvm::zip_equal(results, *computed))
      llvm::copy(b.splitVector(value), result.begin() + regs.front());
  }

  for (auto [result, registers] : llvm::zip_equal(op->getResults(), results)) {
    for (unsigned reg = 0; reg < count; ++reg)
      registers[reg] = registers[origin[reg]];
    b.bind(result, registers);
  }
  return success();
}

} // namespace tegula::lowering
