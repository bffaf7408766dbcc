//===- Sources.cpp - Values that are made from nothing --------------------===//

#include "Collectives.h"
#include "TileOps.h"

namespace tegula::lowering {

LogicalResult lower(Lowering &b, arith::ConstantOp op) {
  TypedAttr value = op.getValue();
  if (auto splat = dyn_cast<SplatElementsAttr>(value))
    value = splat.getSplatValue<TypedAttr>();
  if (!tile::isNumber(value.getType()))
    return op.emitOpError("must be a number, or a splat of one");
  Layout layout = getLayout(op);
  SmallVector<Value> registers(layout.getNumRegisters());
  Value scalar = b.constant(value);
  for (auto [reg, held] : llvm::enumerate(registers))
    held = layout.isDead(reg) ? nullptr : scalar;
  b.bind(op, registers);
  return success();
}

template <typename X, typename Y, typename Z>
static Value readAxis(Lowering &b, unsigned axis) {
  if (axis == 0)
    return X::create(b, b.getI32Type());
  if (axis == 1)
    return Y::create(b, b.getI32Type());
  return Z::create(b, b.getI32Type());
}

void lower(Lowering &b, tile::ProgramIdOp op) {
  b.bind(op, readAxis<NVVM::BlockIdXOp, NVVM::BlockIdYOp, NVVM::BlockIdZOp>(
                 b, op.getAxis()));
}

void lower(Lowering &b, tile::NumProgramsOp op) {
  b.bind(op, readAxis<NVVM::GridDimXOp, NVVM::GridDimYOp, NVVM::GridDimZOp>(
                 b, op.getAxis()));
}

void lower(Lowering &b, tile::TimerOp op) {
  SmallVector<Value> time = {NVVM::GlobalTimerOp::create(b, b.getI64Type())};
  takeFromFirstCopy(b, op, time);
  b.bind(op, time);
}

void lower(Lowering &b, tile::RangeOp op) {
  Layout layout = getLayout(op);
  Value base = b.getThreadCoordinate(layout, 0);
  SmallVector<Element> registers(layout.getNumRegisters());
  for (auto [reg, element] : llvm::enumerate(registers))
    if (!layout.isDead(reg))
      element = {base, int64_t{op.getStart()} + layout.getIndex(reg)};
  b.bindElements(op, std::move(registers));
}

} // namespace tegula::lowering
