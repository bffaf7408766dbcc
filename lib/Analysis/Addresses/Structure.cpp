//===- Structure.cpp - Parts of masks, advances, rearrangements -----------===//

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/Addresses.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/Tile/Tile.h"

using namespace mlir;

namespace tegula {

//===----------------------------------------------------------------------===//
// Masks
//===----------------------------------------------------------------------===//

std::optional<MaskPart::Bound> MaskPart::getBound() const {
  using Predicate = arith::CmpIPredicate;
  auto comparison = condition.getDefiningOp<arith::CmpIOp>();
  auto isOneOf = [&](std::initializer_list<Predicate> predicates) {
    return llvm::is_contained(predicates, comparison.getPredicate());
  };
  if (!comparison || isOneOf({Predicate::eq, Predicate::ne}))
    return std::nullopt;
  Bound bound = {
      comparison.getLhs(), comparison.getRhs(),
      isOneOf({Predicate::sle, Predicate::sge, Predicate::ule, Predicate::uge}),
      isOneOf(
          {Predicate::slt, Predicate::sle, Predicate::sgt, Predicate::sge})};
  if (isOneOf({Predicate::sgt, Predicate::sge, Predicate::ugt, Predicate::uge}))
    std::swap(bound.low, bound.high);
  return bound;
}

SmallVector<MaskPart> splitMask(Value mask) {
  SmallVector<MaskPart> parts, pending;
  if (mask)
    pending.push_back(
        {mask, llvm::to_vector(llvm::seq<int32_t>(getShape(mask).getRank()))});
  // Masks share their parts, so a walk of the whole tree could be exponential.
  DenseMap<Value, SmallVector<SmallVector<int32_t>, 1>> seen;
  while (!pending.empty()) {
    MaskPart part = pending.pop_back_val();
    if (llvm::is_contained(seen[part.condition], part.dims))
      continue;
    seen[part.condition].push_back(part.dims);
    Operation *op = part.condition.getDefiningOp();
    if (isa_and_present<arith::AndIOp>(op)) {
      pending.push_back({op->getOperand(1), part.dims});
      pending.push_back({op->getOperand(0), part.dims});
    } else if (auto sourceDims = op ? getSourceDims(op) : std::nullopt) {
      for (int32_t &dim : part.dims)
        dim = dim < 0 ? dim : (*sourceDims)[dim];
      pending.push_back({op->getOperand(0), part.dims});
    } else {
      parts.push_back(part);
    }
  }
  return parts;
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

bool variesIn(Value value, Operation *loop) {
  return loop && loop->isAncestor(value.getParentBlock()->getParentOp());
}

Advance findAdvance(Value value, Operation *scope) {
  Advance advance{value, {}};
  while (Operation *op = advance.start.getDefiningOp()) {
    if (!scope->isAncestor(op) ||
        !isa<tile::AddPtrOp, arith::AddIOp, arith::SubIOp>(op))
      break;
    bool isOnLeft = isa<arith::AddIOp>(op) && tile::isSplat(op->getOperand(0));
    OpOperand &step = op->getOpOperand(isOnLeft ? 0 : 1);
    if (isTile(step.get()) && !tile::isSplat(step.get()))
      break;
    advance.steps.push_back(&step);
    advance.start = op->getOperand(isOnLeft ? 1 : 0);
  }
  return advance;
}

std::optional<SmallVector<Value, 2>> getIncrements(BlockArgument argument) {
  auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
  if (!loop || argument == loop.getInductionVar() || isTile(argument))
    return std::nullopt;
  Advance advance =
      findAdvance(loop.getTiedLoopYieldedValue(argument)->get(), loop);
  if (advance.start != argument ||
      llvm::any_of(advance.steps, [](OpOperand *step) {
        return isa<arith::SubIOp>(step->getOwner());
      }))
    return std::nullopt;
  return llvm::map_to_vector<2>(advance.steps,
                                [](OpOperand *step) { return step->get(); });
}

//===----------------------------------------------------------------------===//
// Ops that rearrange a tile
//===----------------------------------------------------------------------===//

std::optional<SmallVector<int32_t>> getSourceDims(Operation *op) {
  if (auto permute = dyn_cast<tile::PermuteOp>(op))
    return SmallVector<int32_t>(permute.getOrder());
  if (!isa<tile::BroadcastOp, tile::ReshapeOp>(op))
    return std::nullopt;
  ArrayRef<int64_t> from = tile::getShape(op->getOperand(0).getType());
  SmallVector<int32_t> dims;
  if (isa<tile::BroadcastOp>(op)) {
    for (auto [dim, extent] : llvm::enumerate(from))
      dims.push_back(extent == 1 ? -1 : static_cast<int32_t>(dim));
    return dims;
  }
  int32_t next = 0;
  for (int64_t extent : tile::getShape(op->getResult(0).getType())) {
    while (extent != 1 && from[next] == 1)
      ++next;
    if (extent != 1 && from[next] != extent)
      return std::nullopt;
    dims.push_back(extent == 1 ? -1 : next++);
  }
  return dims;
}

std::optional<uint32_t> getSourceIndex(Operation *op, uint32_t index) {
  if (!isa<tile::BroadcastOp, tile::PermuteOp, tile::ReshapeOp, tile::WindowOp>(
          op))
    return std::nullopt;
  TileShape from = getShape(op->getOperand(0)), to = getShape(op->getResult(0));
  if (isa<tile::ReshapeOp>(op))
    return from.hasSameIndices(to) ? std::optional(index) : std::nullopt;
  auto permute = dyn_cast<tile::PermuteOp>(op);
  uint32_t source = 0;
  for (unsigned dim = 0; dim < to.getRank(); ++dim)
    source |= from.getIndex(permute ? permute.getOrder()[dim] : dim,
                            to.getCoordinate(index, dim));
  return source;
}

} // namespace tegula
