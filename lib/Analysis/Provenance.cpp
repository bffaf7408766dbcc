//===- Provenance.cpp - Which parameters an address comes from ------------===//

#include "tegula/Analysis/Provenance.h"

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"

using namespace mlir;
using namespace tegula;

static bool isAddress(Value value) {
  return isa<tile::PointerType, tile::DescriptorType>(
      getElementTypeOrSelf(value));
}

static bool mayHoldAddress(Value value) {
  return isAddress(value) || getElementTypeOrSelf(value).isInteger();
}

static bool isNegativeConstant(Value value) {
  APInt constant;
  return matchPattern(value, m_ConstantInt(&constant)) && constant.isNegative();
}

Provenance::Provenance(func::FuncOp kernel)
    : foreign{llvm::SmallBitVector(kernel.getNumArguments()), true},
      pointerParameters(foreign.parameters), written(foreign.parameters) {
  for (auto [index, parameter] : llvm::enumerate(kernel.getArguments())) {
    pointerParameters[index] = isAddress(parameter);
    storages.push_back(kernel.getArgAttr(index, tile::kStorageAttr));
  }
  propagate(kernel);
  kernel.walk([&](Operation *op) { recordWrites(op); });
}

const Provenance::Origin &Provenance::getOrigin(Value value) const {
  auto found = origins.find(value);
  return found == origins.end() ? foreign : found->second;
}

Provenance::Origin Provenance::infer(Operation *op) const {
  // What a load gives has nothing to do with its address.
  if (!isMemoryEffectFree(op) || isa<arith::CmpIOp>(op))
    return foreign;

  // Offsets count too: `a + (b - a)` points into b.
  Origin result = foreign;
  for (Value operand : op->getOperands())
    result.parameters |= getOrigin(operand).parameters;

  auto isForeign = [&](unsigned operand) {
    return getOrigin(op->getOperand(operand)).mayBeForeign;
  };
  if (isa<tile::AddPtrOp, tile::PtrCastOp, tile::PtrToIntOp, tile::IntToPtrOp,
          tile::MakeDescriptorOp, tile::HintOp, tile::SplatOp,
          tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp, tile::WindowOp,
          tile::GatherOp, tile::ConvertLayoutOp>(op) ||
      (isa<arith::AndIOp>(op) && isNegativeConstant(op->getOperand(1))))
    result.mayBeForeign = isForeign(0);
  else if (isa<arith::SelectOp>(op))
    result.mayBeForeign = isForeign(1) || isForeign(2);
  else if (isa<arith::AddIOp>(op))
    result.mayBeForeign = isForeign(0) && isForeign(1);
  else if (isa<arith::SubIOp>(op))
    result.mayBeForeign =
        isForeign(0) || getOrigin(op->getOperand(1)).parameters.any();
  return result;
}

void Provenance::propagate(func::FuncOp kernel) {
  RegionBranchSuccessorMapping flows;
  kernel.walk([&](RegionBranchOpInterface branch) {
    branch.getSuccessorOperandInputMapping(flows);
  });

  // What control flow defines starts with no origin, and origins only grow. So
  // a value is visited at most once for each parameter, and usually once.
  Origin none{foreign.parameters, false};
  DenseSet<Value> merged;
  for (auto &[source, targets] : flows)
    for (Value target : targets)
      if (mayHoldAddress(target) && merged.insert(target).second)
        origins[target] = none;

  SmallVector<Value> changed;
  auto merge = [&](Value value, Origin more) {
    Origin &origin = origins.try_emplace(value, none).first->second;
    if (!more.parameters.test(origin.parameters) &&
        more.mayBeForeign <= origin.mayBeForeign)
      return;
    origin.parameters |= more.parameters;
    origin.mayBeForeign |= more.mayBeForeign;
    changed.push_back(value);
  };
  auto visitResults = [&](Operation *op) {
    for (Value result : op->getResults())
      if (mayHoldAddress(result) && !merged.contains(result))
        merge(result, infer(op));
  };
  auto visitFlow = [&](OpOperand &use) {
    auto flow = flows.find(&use);
    if (flow != flows.end() && mayHoldAddress(use.get()))
      for (Value target : flow->second)
        merge(target, getOrigin(use.get()));
  };

  for (unsigned index : pointerParameters.set_bits()) {
    Origin &origin = origins[kernel.getArgument(index)] = none;
    origin.parameters.set(index);
  }
  kernel.walk([&](Operation *op) {
    visitResults(op);
    for (OpOperand &use : op->getOpOperands())
      visitFlow(use);
  });
  while (!changed.empty()) {
    for (OpOperand &use : changed.pop_back_val().getUses()) {
      visitResults(use.getOwner());
      visitFlow(use);
    }
  }
}

void Provenance::recordWrites(Operation *op) {
  // Assembly may write through any address that it is given, in any form.
  if (auto assembly = dyn_cast<tile::InlineAsmOp>(op)) {
    for (Value arg : assembly.getArgs()) {
      bool isWide = tile::getElementBitWidth(arg.getType()) == 64;
      if (!assembly.getPure() && isWide && mayHoldAddress(arg))
        written |= getParameters(arg);
    }
    // It may also load an address first. PTX puts every address in brackets.
    writesUntraced |=
        !assembly.getPure() && assembly.getAsmText().contains('[');
    return;
  }
  auto effectful = dyn_cast<MemoryEffectOpInterface>(op);
  if (!effectful)
    return;
  SmallVector<MemoryEffects::EffectInstance> effects;
  effectful.getEffects(effects);
  for (const MemoryEffects::EffectInstance &effect : effects)
    if (isa<MemoryEffects::Write>(effect.getEffect()) && effect.getValue() &&
        isAddress(effect.getValue())) {
      written |= getParameters(effect.getValue());
      writesUntraced |= !isTraced(effect.getValue());
    }
}

llvm::SmallBitVector Provenance::getParameters(Value address) const {
  const Origin &origin = getOrigin(address);
  return origin.mayBeForeign ? pointerParameters : origin.parameters;
}

bool Provenance::shareStorage(const llvm::SmallBitVector &a,
                              const llvm::SmallBitVector &b) const {
  for (unsigned left : a.set_bits())
    for (unsigned right : b.set_bits())
      if (!storages[left] || !storages[right] ||
          storages[left] == storages[right])
        return true;
  return false;
}

bool Provenance::mayBeOverwritten(Value address) const {
  return !isTraced(address) || shareStorage(getParameters(address), written);
}

bool Provenance::mayAlias(Value a, Value b) const {
  const Origin &left = getOrigin(a);
  const Origin &right = getOrigin(b);
  return left.mayBeForeign || right.mayBeForeign ||
         shareStorage(left.parameters, right.parameters);
}
