//===- Steps.cpp - How far apart a tile's values lie ----------------------===//

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "tegula/Analysis/Addresses.h"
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

/// What is taken of values that nothing is known of, such as loaded indices:
/// that they count up along each dimension.
static Steps getCounting(Value tile) {
  TileShape shape = getShape(tile);
  Steps steps;
  for (uint32_t bit : splitBits(shape.getNumIndices() - 1))
    steps.push_back(shape.getCoordinate(bit, shape.getDim(bit)));
  return steps;
}

static Steps readForm(Value tile, const AffineForm &form) {
  auto getSize = [](const SymbolicSum &sum) {
    int64_t size = 0;
    for (const SymbolicSum::Term &term : sum.getTerms()) {
      int64_t part = std::abs(int64_t{static_cast<int32_t>(term.coefficient)});
      size = std::max(size, term.factors.empty() ? part : part * kUnknownSize);
    }
    return std::min(size, kLargest);
  };
  TileShape shape = getShape(tile);
  Steps steps = getCounting(tile);
  for (auto [bit, step] : llvm::enumerate(steps))
    step =
        std::min(step * getSize(form.steps[shape.getDim(1u << bit)]), kLargest);
  return steps;
}

static Steps rearrange(Operation *op, const Steps &source) {
  Steps steps;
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

static Steps guessElementwise(Operation *op, function_ref<Steps(Value)> get) {
  Steps steps(llvm::Log2_32(getShape(op->getResult(0)).getNumIndices()));
  for (auto [index, operand] : llvm::enumerate(op->getOperands()))
    if (isTile(operand))
      for (auto [step, given] : llvm::zip_equal(steps, get(operand)))
        if (given)
          step = std::max(step, std::min(passStep(op, index, given), kLargest));
  return steps;
}

Steps AddressAnalysis::guessSteps(Value tile, unsigned depth) {
  auto get = [&](Value operand) { return getSteps(operand, depth); };
  Steps counting = getCounting(tile);
  if (depth > kMaxDepth)
    return counting;
  if (tile::isSplat(tile))
    return Steps(counting.size());
  if (std::optional<AffineForm> form = getForm(tile))
    return readForm(tile, *form);

  Operation *op = tile.getDefiningOp();
  if (!op) {
    auto loop = dyn_cast<scf::ForOp>(tile.getParentBlock()->getParentOp());
    return loop ? get(loop.getTiedLoopInit(cast<BlockArgument>(tile))->get())
                : counting;
  }
  unsigned number = cast<OpResult>(tile).getResultNumber();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return get(loop.getInitArgs()[number]);
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return get(branch.thenYield().getOperand(number));
  if (isa<tile::ConvertLayoutOp>(op))
    return get(op->getOperand(0));
  if (getSourceIndex(op, 0))
    return rearrange(op, get(op->getOperand(0)));
  if (op->hasTrait<OpTrait::Elementwise>())
    return guessElementwise(op, get);
  if (auto load = dyn_cast<tile::LoadOp>(op))
    for (auto [step, address] : llvm::zip(counting, get(load.getPtr())))
      step = address ? step : 0;
  return counting;
}

Steps AddressAnalysis::getSteps(Value tile, unsigned depth) {
  if (auto found = steps.find(tile); found != steps.end())
    return found->second;
  Steps guessed = guessSteps(tile, depth + 1);
  steps.try_emplace(tile, guessed);
  return guessed;
}

int64_t AddressAnalysis::getLeastStep(Value tile, unsigned dim) {
  int64_t least = INT64_MAX;
  if (!isTile(tile))
    return least;
  Steps all = getSteps(tile);
  for (uint32_t bit : splitBits(getShape(tile).getMask(dim)))
    if (int64_t step = all[llvm::Log2_32(bit)])
      least = std::min(least, step);
  return least;
}

} // namespace tegula
