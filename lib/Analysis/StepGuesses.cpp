//===- StepGuesses.cpp - How far apart a tile's values lie ----------------===//

#include "tegula/Analysis/StepGuesses.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace tegula {

/// A factor or divisor that is no constant is taken to be a row's length.
constexpr int64_t kUnknownSize = 1024;

/// The product of two steps or sizes then fits.
constexpr int64_t kLargest = int64_t{1} << 30;

/// Bounds the recursion on generated code.
constexpr unsigned kMaxDepth = 128;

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

/// What is taken of values that nothing is known of, such as loaded indices:
/// that they count up along each dimension.
static Steps getCounting(Value tile) {
  TileShape shape = getShape(tile);
  Steps steps;
  for (uint32_t bit : splitBits(shape.getNumIndices() - 1))
    steps.push_back(shape.getCoordinate(bit, shape.getDim(bit)));
  return steps;
}

Steps StepGuesses::guessRearranged(Operation *op, unsigned depth) {
  Steps source = get(op->getOperand(0), depth), steps;
  for (uint32_t bit :
       splitBits(getShape(op->getResult(0)).getNumIndices() - 1)) {
    uint32_t from = getSourceIndex(op, bit).value_or(0);
    steps.push_back(from ? source[llvm::Log2_32(from)] : 0);
  }
  return steps;
}

/// The step that `op` makes of the step `given` in its operand `index`.
static int64_t passStep(Operation *op, size_t index, int64_t given) {
  Value other = index ? op->getOperand(0) : op->getOperands().back();
  APInt constant;
  bool isKnown = matchPattern(other, m_ConstantInt(&constant));
  int64_t size = isKnown ? constant.abs().getLimitedValue(kLargest) : 0;
  int64_t factor = size ? size : kUnknownSize;
  int64_t shift = std::min<int64_t>(size, 30);
  return llvm::TypeSwitch<Operation *, int64_t>(op)
      .Case([&](arith::MulIOp) { return given * factor; })
      .Case<arith::DivSIOp, arith::DivUIOp>(
          [&](auto) { return given / factor; })
      .Case<arith::RemSIOp, arith::RemUIOp>(
          [&](auto) { return size ? given % size : given; })
      .Case([&](arith::AndIOp) {
        return isKnown ? given & constant.getSExtValue() : given;
      })
      .Case([&](arith::ShLIOp) { return given << shift; })
      .Case<arith::ShRSIOp, arith::ShRUIOp>(
          [&](auto) { return given >> shift; })
      .Case([&](arith::SelectOp) { return index ? given : 0; })
      .Default(given);
}

Steps StepGuesses::guessElementwise(Operation *op, unsigned depth) {
  Steps steps(llvm::Log2_32(getShape(op->getResult(0)).getNumIndices()));
  for (auto [index, operand] : llvm::enumerate(op->getOperands()))
    if (isTile(operand))
      for (auto [step, given] : llvm::zip_equal(steps, get(operand, depth)))
        if (given)
          step = std::max(step, std::min(passStep(op, index, given), kLargest));
  return steps;
}

Steps StepGuesses::guess(Value tile, unsigned depth) {
  Steps counting = getCounting(tile);
  if (depth > kMaxDepth)
    return counting;
  if (tile::isSplat(tile))
    return Steps(counting.size());

  Operation *op = tile.getDefiningOp();
  if (!op) {
    auto loop = dyn_cast<scf::ForOp>(tile.getParentBlock()->getParentOp());
    return loop ? get(loop.getTiedLoopInit(cast<BlockArgument>(tile))->get(),
                      depth)
                : counting;
  }
  unsigned number = cast<OpResult>(tile).getResultNumber();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return get(loop.getInitArgs()[number], depth);
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return get(branch.thenYield().getOperand(number), depth);
  if (isa<tile::ConvertLayoutOp>(op))
    return get(op->getOperand(0), depth);
  if (getSourceIndex(op, 0))
    return guessRearranged(op, depth);
  if (op->hasTrait<OpTrait::Elementwise>())
    return guessElementwise(op, depth);
  if (auto load = dyn_cast<tile::LoadOp>(op))
    for (auto [step, address] : llvm::zip(counting, get(load.getPtr(), depth)))
      step = address ? step : 0;
  return counting;
}

Steps StepGuesses::get(Value tile, unsigned depth) {
  if (auto found = known.find(tile); found != known.end())
    return found->second;
  Steps steps = guess(tile, depth + 1);
  known.try_emplace(tile, steps);
  return steps;
}

int64_t StepGuesses::getLeast(Value tile, unsigned dim) {
  int64_t least = INT64_MAX;
  if (!isTile(tile))
    return least;
  Steps steps = get(tile);
  for (uint32_t bit : splitBits(getShape(tile).getMask(dim)))
    if (int64_t step = steps[llvm::Log2_32(bit)])
      least = std::min(least, step);
  return least;
}

} // namespace tegula
