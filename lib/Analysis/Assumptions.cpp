//===- Assumptions.cpp - Bounds that the launch will check ----------------===//

#include "tegula/Analysis/Assumptions.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "tegula/Analysis/Addresses.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace tegula {

/// Bounds the recursion on generated code.
constexpr unsigned kMaxDepth = 64;

bool isRefuted(Operation *op, unsigned group) {
  auto groups = op->getParentOfType<ModuleOp>()->getAttrOfType<IntegerAttr>(
      tile::kRefutedAttr);
  return groups && groups.getValue()[group];
}

Assumptions::Assumptions(func::FuncOp kernel) : kernel(kernel), facts(kernel) {
  auto saved = kernel->getAttrOfType<DenseI64ArrayAttr>(tile::kAssumptionsAttr);
  if (!saved)
    return;
  for (const IntervalStep &step : decodeIntervals(saved.asArrayRef()))
    append(step);
}

void Assumptions::save() {
  if (!steps.empty())
    kernel->setAttr(
        tile::kAssumptionsAttr,
        DenseI64ArrayAttr::get(kernel.getContext(), encodeIntervals(steps)));
}

//===----------------------------------------------------------------------===//
// How the launch would compute a value's range
//===----------------------------------------------------------------------===//

const Assumptions::Recipe *Assumptions::makeConstant(int64_t least,
                                                     int64_t most) {
  return &recipes.emplace_back(Recipe{
      {kIntervalConstant, 64, least, most}, nullptr, nullptr, least < 0});
}

const Assumptions::Recipe *Assumptions::combine(IntervalKind kind,
                                                unsigned width, const Recipe *a,
                                                const Recipe *b) {
  if (!a || !b)
    return nullptr;
  bool involvesNegatives =
      kind == kIntervalSubtract || a->involvesNegatives || b->involvesNegatives;
  return &recipes.emplace_back(Recipe{{kind, width}, a, b, involvesNegatives});
}

const Assumptions::Recipe *Assumptions::deriveArithmetic(Operation *op,
                                                         unsigned depth) {
  unsigned width = tile::getElementBitWidth(op->getResult(0).getType());
  auto apply = [&](IntervalKind kind) {
    ValueRange operands = op->getOperands().take_back(2);
    const Recipe *first = lookUp(operands.front(), depth);
    return combine(kind, width, first, lookUp(operands.back(), depth));
  };
  auto shift = [&](IntervalKind kind) -> const Recipe * {
    AxisFacts amount = facts.lookUp(op->getOperand(1));
    if (!amount.getConstant() || amount.getConstant()->uge(width - 1))
      return nullptr;
    int64_t scale = int64_t{1} << amount.getConstant()->getZExtValue();
    return combine(kind, width, lookUp(op->getOperand(0), depth),
                   makeConstant(scale, scale));
  };
  return llvm::TypeSwitch<Operation *, const Recipe *>(op)
      .Case([&](arith::AddIOp) { return apply(kIntervalAdd); })
      .Case([&](arith::SubIOp) { return apply(kIntervalSubtract); })
      .Case([&](arith::MulIOp) { return apply(kIntervalMultiply); })
      .Case([&](arith::DivSIOp) { return apply(kIntervalDivide); })
      .Case([&](arith::DivUIOp) { return apply(kIntervalDivideUnsigned); })
      .Case([&](arith::RemSIOp) { return apply(kIntervalRemainder); })
      .Case([&](arith::RemUIOp) { return apply(kIntervalRemainderUnsigned); })
      .Case([&](arith::MinSIOp) { return apply(kIntervalMinimum); })
      .Case([&](arith::MaxSIOp) { return apply(kIntervalMaximum); })
      .Case<arith::SelectOp, arith::TruncIOp>(
          [&](auto) { return apply(kIntervalEither); })
      .Case([&](arith::ShLIOp) { return shift(kIntervalMultiply); })
      .Case<arith::ShRSIOp, arith::ShRUIOp>(
          [&](auto) { return shift(kIntervalDivideUnsigned); })
      .Default([](Operation *) { return nullptr; });
}

/// A counter is its first value plus at most as many increments as trips.
const Assumptions::Recipe *Assumptions::deriveCarried(BlockArgument carried,
                                                      unsigned depth) {
  std::optional<SmallVector<Value, 2>> increments = getIncrements(carried);
  if (!increments)
    return nullptr;
  auto loop = cast<scf::ForOp>(carried.getOwner()->getParentOp());
  const Recipe *length =
      combine(kIntervalSubtract, 64, lookUp(loop.getUpperBound(), depth),
              lookUp(loop.getLowerBound(), depth));
  const Recipe *whole =
      combine(kIntervalDivide, 64, length, lookUp(loop.getStep(), depth));
  const Recipe *trips =
      combine(kIntervalIndex, 64, makeConstant(0, 0),
              combine(kIntervalAdd, 64, whole, makeConstant(2, 2)));
  const Recipe *sum = lookUp(loop.getTiedLoopInit(carried)->get(), depth);
  for (Value increment : *increments)
    sum = combine(
        kIntervalAdd, tile::getElementBitWidth(carried.getType()), sum,
        combine(kIntervalMultiply, 64, trips, lookUp(increment, depth)));
  return sum;
}

const Assumptions::Recipe *Assumptions::derive(Value value, unsigned depth) {
  unsigned width = tile::getElementBitWidth(value.getType());
  auto makeLeaf = [&](IntervalKind kind, int64_t index) {
    return &recipes.emplace_back(Recipe{{kind, width, index, 0}});
  };
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    if (argument.getOwner()->getParentOp() == kernel)
      return makeLeaf(kIntervalArgument, argument.getArgNumber());
    auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
    if (!loop || argument != loop.getInductionVar())
      return deriveCarried(argument, depth);
    const Recipe *first = lookUp(loop.getLowerBound(), depth);
    return combine(kIntervalIndex, width, first,
                   lookUp(loop.getUpperBound(), depth));
  }

  Operation *op = value.getDefiningOp();
  auto result = cast<OpResult>(value);
  if (APInt constant; matchPattern(op, m_ConstantInt(&constant)))
    return makeConstant(constant.getSExtValue(), constant.getSExtValue());
  if (auto id = dyn_cast<tile::ProgramIdOp>(op))
    return makeLeaf(kIntervalProgramId, id.getAxis());
  if (auto count = dyn_cast<tile::NumProgramsOp>(op))
    return makeLeaf(kIntervalNumPrograms, count.getAxis());
  if (isa<arith::ExtSIOp, tile::HintOp, tile::SplatOp, tile::BroadcastOp,
          tile::ReshapeOp, tile::PermuteOp>(op))
    return lookUp(op->getOperand(0), depth);
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return lookUp(loop.getTiedLoopRegionIterArg(loop.getTiedLoopInit(result)),
                  depth);
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    unsigned index = result.getResultNumber();
    const Recipe *first = lookUp(branch.thenYield().getOperand(index), depth);
    return combine(kIntervalEither, width, first,
                   lookUp(branch.elseYield().getOperand(index), depth));
  }
  return deriveArithmetic(op, depth);
}

const Assumptions::Recipe *Assumptions::lookUp(Value value, unsigned depth) {
  // A value that depends on itself meets the null that stands for it meanwhile.
  auto [entry, isNew] = recipeOf.try_emplace(value, nullptr);
  if (!isNew)
    return entry->second;

  const Recipe *recipe = nullptr;
  if (depth < kMaxDepth && tile::getElementBitWidth(value.getType()) >= 32)
    recipe = derive(value, depth + 1);
  // Ranges, masked bits, narrow loads and the like have bounds of their own. A
  // sum gets none in this way, since they would not show that it wrapped.
  Operation *op = value.getDefiningOp();
  if (!recipe &&
      !isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op)) {
    llvm::ConstantRange range = facts.lookUp(value).range;
    if (range.getMinSignedBits() <= 30 || isa_and_present<tile::RangeOp>(op))
      recipe = makeConstant(range.getSignedMin().getSExtValue(),
                            range.getSignedMax().getSExtValue());
  }
  return recipeOf[value] = recipe;
}

//===----------------------------------------------------------------------===//
// The check
//===----------------------------------------------------------------------===//

bool Assumptions::canCheck(Value value) { return lookUp(value); }

bool Assumptions::involvesNegatives(Value value) {
  return lookUp(value)->involvesNegatives;
}

int64_t Assumptions::append(const IntervalStep &step) {
  auto [entry, isNew] = positions.try_emplace(
      {step.kind, step.width, step.a, step.b}, steps.size());
  if (isNew)
    steps.push_back(step);
  return entry->second;
}

int64_t Assumptions::emit(const Recipe &recipe) {
  if (!recipe.position) {
    IntervalStep step = recipe.step;
    if (recipe.a) {
      step.a = emit(*recipe.a);
      step.b = emit(*recipe.b);
    }
    recipe.position = append(step);
  }
  return *recipe.position;
}

const Assumptions::Recipe *Assumptions::bound(Value value) {
  const Recipe *recipe = lookUp(value);
  return recipe ? recipe : makeConstant(INT64_MIN, INT64_MAX);
}

void Assumptions::require(unsigned group, Value value, int64_t least,
                          int64_t most) {
  int64_t subject = emit(*bound(value));
  append({kIntervalRequire, group, subject, emit(*makeConstant(least, most))});
}

void Assumptions::requireMultiple(unsigned group, Value value,
                                  int64_t divisor) {
  int64_t remainder = emit(*combine(kIntervalRemainder, 64, bound(value),
                                    makeConstant(divisor, divisor)));
  append({kIntervalRequire, group, remainder, emit(*makeConstant(0, 0))});
}

} // namespace tegula
