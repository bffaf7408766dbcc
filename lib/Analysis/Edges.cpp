//===- Edges.cpp - Masks that end within a vector -------------------------===//

#include "tegula/Analysis/Edges.h"

#include "tegula/Analysis/AffineForm.h"
#include "tegula/Analysis/AffineTiles.h"
#include "tegula/Dialect/Tile/Tile.h"

using namespace mlir;

namespace tegula {

/// The proof gives up here, since the parts of a mask may be shared.
constexpr unsigned kMaxDepth = 8;

static bool isEdge(Operation *op, unsigned axis) {
  auto comparison = dyn_cast<arith::CmpIOp>(op);
  if (!comparison || (comparison.getPredicate() != arith::CmpIPredicate::slt &&
                      comparison.getPredicate() != arith::CmpIPredicate::ult))
    return false;
  AffineForms forms;
  std::optional<AffineForm> index = forms.lookUp(comparison.getLhs());
  std::optional<AffineForm> bound = forms.lookUp(comparison.getRhs());
  return index && bound && index->steps[axis].getConstant() == 1 &&
         bound->steps[axis].isZero();
}

static bool changesOnlyAtEdges(Value mask, unsigned axis, int64_t width,
                               const AxisAnalysis &analysis, unsigned depth) {
  Operation *op = mask.getDefiningOp();
  if (analysis.lookUp(mask).axes[axis].constancy >= width)
    return true;
  if (!op || depth == kMaxDepth)
    return false;
  auto holdsFor = [&](unsigned operand, unsigned dim) {
    return changesOnlyAtEdges(op->getOperand(operand), dim, width, analysis,
                              depth + 1);
  };
  if (isa<arith::AndIOp>(op))
    return holdsFor(0, axis) && holdsFor(1, axis);
  if (std::optional<SmallVector<int32_t>> dims = getSourceDims(op))
    return (*dims)[axis] < 0 || holdsFor(0, (*dims)[axis]);
  return isEdge(op, axis) &&
         analysis.lookUp(op->getOperand(0)).getAlignedRun(axis) >= width &&
         analysis.lookUp(op->getOperand(1)).axes[axis].constancy >= width;
}

bool changesOnlyAtEdges(Value mask, unsigned axis, int64_t width,
                        const AxisAnalysis &analysis) {
  return changesOnlyAtEdges(mask, axis, width, analysis, 0);
}

using Counts = DenseMap<std::pair<Value, unsigned>, Value>;

/// Unlike the proof, this walk must find every edge, however deep later passes
/// have buried it.
static Value countToEdges(ImplicitLocOpBuilder &b, Value mask, unsigned axis,
                          int64_t width, Counts &known) {
  Operation *op = mask.getDefiningOp();
  if (!op)
    return nullptr;
  Type counts = tile::withElementType(mask.getType(), b.getI32Type());
  auto countIn = [&](unsigned operand, unsigned dim) {
    std::pair part(op->getOperand(operand), dim);
    if (!known.contains(part)) {
      Value count = countToEdges(b, part.first, dim, width, known);
      known[part] = count;
    }
    return known.lookup(part);
  };
  if (isa<arith::AndIOp>(op)) {
    Value first = countIn(0, axis), second = countIn(1, axis);
    if (first && second)
      return arith::MinUIOp::create(b, first, second);
    return first ? first : second;
  }
  if (std::optional<SmallVector<int32_t>> dims = getSourceDims(op)) {
    Value source = (*dims)[axis] < 0 ? nullptr : countIn(0, (*dims)[axis]);
    if (!source)
      return nullptr;
    Operation *copy = b.clone(*op);
    copy->setOperand(0, source);
    copy->getResult(0).setType(counts);
    return copy->getResult(0);
  }
  if (!isEdge(op, axis))
    return nullptr;
  Value left = arith::SubIOp::create(b, op->getOperand(1), op->getOperand(0));
  auto type = cast<ShapedType>(left.getType());
  Value most = arith::ConstantOp::create(
      b, DenseElementsAttr::get(
             type, b.getIntegerAttr(type.getElementType(), width)));
  left = arith::MinUIOp::create(b, left, most);
  return type == counts ? left : arith::TruncIOp::create(b, counts, left);
}

Value countToEdges(ImplicitLocOpBuilder &b, Value mask, unsigned axis,
                   int64_t width) {
  Counts known;
  return countToEdges(b, mask, axis, width, known);
}

} // namespace tegula
