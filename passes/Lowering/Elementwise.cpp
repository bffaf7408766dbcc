//===- Elementwise.cpp - One op for each register -------------------------===//

#include "Comparison.h"
#include "Division.h"
#include "ScalarOps.h"
#include "TileOps.h"
#include "tegula/Analysis/Assumptions.h"
#include "tegula/Layout/Exchange.h"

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

/// The bits of a register's number that the results of `op` do not depend on.
/// `i < n` is the same for four neighbours, for one, if `n` is a multiple of 4.
static unsigned getIdleBits(Lowering &b, Operation *op, const Layout &layout) {
  const TileShape &shape = layout.getShape();
  AxisFacts facts = b.getFacts(op->getResult(0));
  uint32_t bits = 0;
  for (unsigned dim = 0; dim < shape.getRank(); ++dim)
    bits |= shape.getIndex(dim, facts.axes[dim].constancy - 1);
  return op->getNumResults() == 1 ? layout.getRegister(bits) : 0;
}

/// The bit in which the numbers of two registers differ that share a word: as
/// an operand arrived, or else as the result is likely to leave.
static unsigned getPairBit(const Layout &layout,
                           ArrayRef<SmallVector<Value>> operands) {
  auto getVector = [](Value element) -> Value {
    auto extract =
        element ? element.getDefiningOp<LLVM::ExtractElementOp>() : nullptr;
    return extract ? extract.getVector() : nullptr;
  };
  for (ArrayRef<Value> operand : operands)
    if (Value vector = getVector(operand[0]);
        vector && operand[0].getType().isFloat(16))
      for (unsigned bit = 1; bit < operand.size(); bit *= 2)
        if (operand[bit] != operand[0] && getVector(operand[bit]) == vector)
          return bit;
  SmallVector<uint32_t> order = orderRegisterBits(layout);
  return order.empty() ? 0 : layout.getRegister(order.front());
}

LogicalResult lowerElementwise(Lowering &b, Operation *op) {
  if (lowerAddressArithmetic(b, op))
    return success();

  Layout layout = getLayout(op->getResult(0));
  unsigned count = layout.getNumRegisters();
  unsigned idleBits = count > 1 ? getIdleBits(b, op, layout) : 0;
  if (auto compare = dyn_cast<arith::CmpIOp>(op);
      compare && compareWithConstants(b, compare, idleBits))
    return success();
  if (divideByReciprocal(b, op, idleBits))
    return success();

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
      inputs.push_back(operand[reg & ~idleBits]);
    auto [found, isNew] =
        firstWith.try_emplace(ArrayRef(inputs).take_back(operands.size()), reg);
    origin[reg] = found->second;
    if (isNew)
      fresh.push_back(reg);
  }

  // Two halves are selected as one word where they share their condition.
  bool selectsHalves = isa<arith::SelectOp>(op) &&
                       tile::getElementBitWidth(op->getResultTypes()[0]) == 16;
  unsigned pairBit = selectsHalves || prefersPairs(op, b.getTarget())
                         ? getPairBit(layout, operands)
                         : 0;
  for (unsigned first : fresh) {
    SmallVector<unsigned, 2> regs = {first};
    if (unsigned other = first ^ pairBit;
        pairBit && origin[other] == other && !layout.isDead(other) &&
        (!selectsHalves || operands[0][other] == operands[0][first])) {
      if (other < first)
        continue;
      regs.push_back(other);
    }
    SmallVector<Value, 3> arguments;
    for (ArrayRef<Value> operand : operands)
      arguments.push_back(b.makeVector(llvm::map_to_vector<2>(
          regs, [&](unsigned reg) { return operand[reg]; })));
    if (selectsHalves)
      arguments[0] = operands[0][first];
    FailureOr<SmallVector<Value, 1>> computed = emitScalarOp(b, op, arguments);
    if (failed(computed))
      return failure();
    for (auto [result, value] : llvm::zip_equal(results, *computed))
      for (auto [reg, element] : llvm::zip_equal(regs, b.splitVector(value)))
        result[reg] = element;
  }

  for (auto [result, registers] : llvm::zip_equal(op->getResults(), results)) {
    for (unsigned reg = 0; reg < count; ++reg)
      registers[reg] = registers[origin[reg]];
    b.bind(result, registers);
  }
  return success();
}

} // namespace tegula::lowering
