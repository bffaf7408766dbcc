//===- Remake.cpp - Computing a tile again in place of moving it ----------===//

#include "Remake.h"

#include "LayoutCosts.h"
#include "LayoutRules.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Passes/DeadOps.h"

using namespace mlir;

namespace tegula {

/// Bounds the search, and with it the code that one conversion can turn into.
constexpr unsigned kMaxOps = 64;

/// A new tile that lives through a loop may take this many registers.
constexpr unsigned kMaxResidentRegisters = 8;

constexpr double kImpossible = std::numeric_limits<double>::infinity();

namespace {
/// A tile in some layout, which its type gives.
using Version = std::pair<Value, Type>;

class Remaker {
public:
  /// Returns whether it replaced `convert`.
  bool visit(tile::ConvertLayoutOp convert);

private:
  Value find(Value tile, const Layout &layout) const;
  double getOwnCost(Operation *op, const Layout &layout);
  double getCost(Value tile, const Layout &layout, Operation *user);
  Value make(Value tile, const Layout &layout);

  AddressAnalysis addresses;
  DenseMap<Version, Value> made;
  /// What the cost of the current conversion includes so far.
  DenseSet<Version> counted;
};
} // namespace

static Value skipConversions(Value tile) {
  while (auto convert = tile.getDefiningOp<tile::ConvertLayoutOp>())
    tile = convert.getSrc();
  return tile;
}

static Layout getOperandLayout(Operation *op, const Layout &result) {
  return inferSourceLayout(op, result).value_or(result);
}

Value Remaker::find(Value tile, const Layout &layout) const {
  Type type = withLayout(tile.getType(), layout);
  return tile.getType() == type ? tile : made.lookup({tile, type});
}

double Remaker::getOwnCost(Operation *op, const Layout &layout) {
  if (auto load = dyn_cast<tile::LoadOp>(op))
    if (std::optional<AccessShape> access = getAccessShape(op, addresses))
      return load.getIsVolatile() ? kImpossible : access->getCost(layout);
  if (std::optional<BufferAccess> buffer = getBufferAccess(op))
    return buffer->getCost(layout);
  if (!isRebuildable(op) || op->getNumResults() != 1 ||
      isa<tile::InlineAsmOp>(op))
    return kImpossible;
  if (!op->hasTrait<OpTrait::Elementwise>())
    return 0;
  // Much of index arithmetic ends as the constant in an address.
  double each = 1;
  if (isa<arith::AddIOp, arith::ExtSIOp, tile::AddPtrOp>(op))
    each = 0.25;
  else if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(
               op))
    each = matchPattern(op->getOperand(1), m_Constant()) ? 2 : 16;
  else if (isa<arith::DivFOp>(op) ||
           !isa<arith::ArithDialect, tile::TileDialect>(op->getDialect()) ||
           isa<tile::ExternOp>(op))
    each = 8;
  return each * layout.getNumLiveRegisters();
}

double Remaker::getCost(Value tile, const Layout &layout, Operation *user) {
  tile = skipConversions(tile);
  if (find(tile, layout) ||
      !counted.insert({tile, withLayout(tile.getType(), layout)}).second)
    return 0;
  Operation *op = tile.getDefiningOp();
  if (!op || counted.size() > kMaxOps)
    return kImpossible;
  double cost = getWeight(op) * getOwnCost(op, layout);
  if (cost > 0 && getWeight(op) < getWeight(user) &&
      layout.getNumLiveRegisters() > kMaxResidentRegisters)
    return kImpossible;
  for (Value operand : llvm::make_filter_range(op->getOperands(), isTile))
    if (cost < kImpossible)
      cost += getCost(operand, getOperandLayout(op, layout), user);
  return cost;
}

/// Each copy stands beside its original, so a load sees the same memory.
Value Remaker::make(Value tile, const Layout &layout) {
  tile = skipConversions(tile);
  if (Value known = find(tile, layout))
    return known;
  Operation *op = tile.getDefiningOp();
  IRMapping operands;
  for (Value operand : llvm::make_filter_range(op->getOperands(), isTile))
    operands.map(operand, make(operand, getOperandLayout(op, layout)));
  Value copy = copyInto(op, layout, operands)->getResult(0);
  return made[{tile, copy.getType()}] = copy;
}

bool Remaker::visit(tile::ConvertLayoutOp convert) {
  Value source = convert.getSrc();
  Layout layout = getLayout(convert);
  counted.clear();
  if (getCost(source, layout, convert) <
      getWeight(convert) *
          getConversionCost(getLayout(source), layout,
                            getElementBytes(source.getType()))) {
    convert.replaceAllUsesWith(make(source, layout));
    return true;
  }
  made[{source, convert.getType()}] = convert;
  return false;
}

void remakeInsteadOfConverting(func::FuncOp kernel) {
  Remaker remaker;
  bool hasChanged = false;
  kernel.walk([&](tile::ConvertLayoutOp convert) {
    hasChanged |= remaker.visit(convert);
  });
  if (hasChanged)
    eraseDeadOps(kernel);
}

} // namespace tegula
