//===- MaskWrappedRows.cpp - Mask the rows that a remainder wraps ---------===//

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "tegula/Analysis/Addresses.h"
#include "tegula/Analysis/Assumptions.h"
#include "tegula/Analysis/FollowAxis.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_MASKWRAPPEDROWS
#include "tegula/Passes/Passes.h.inc"

namespace {
/// An op that gives `index` where that is from 0 to below `bound`, and some
/// other row elsewhere: `index % bound`, or `where(index < bound, index, 0)`.
struct Wrap {
  static std::optional<Wrap> match(Operation *op);
  Value getResult() const { return op->getResult(0); }

  Operation *op;
  Value index, bound;
};

/// Follows a wrapped index through a kernel. In each tile that depends on it,
/// the elements of one dimension, its *rows*, depend on one index each.
class WrappedRows {
public:
  WrappedRows(Wrap wrap, Assumptions &assumptions)
      : wrap(wrap), assumptions(assumptions) {}

  /// Whether the rows that wrap go through a dot, and reach no memory.
  bool areDead();
  void mask();

private:
  bool reach(Value tile, int32_t dim);
  bool follow(OpOperand &use, int32_t dim);
  bool isKnownBefore(Operation *user) const;
  bool keepsOnlyUnwrapped(Value mask, int32_t dim);
  bool testsIndex(const MaskPart::Bound &test, int32_t dim);
  bool canMask(tile::LoadOp load, int32_t dim) const;

  Wrap wrap;
  Assumptions &assumptions;
  AddressAnalysis addresses;
  llvm::MapVector<Value, int32_t> reached;
  /// The indices that are equal only if none is negative or has wrapped.
  SetVector<Value> indices;
  int32_t ownDim = 0;
  bool reachesDot = false;
};
} // namespace

std::optional<Wrap> Wrap::match(Operation *op) {
  if (!isa<arith::RemSIOp, arith::SelectOp>(op) ||
      !isa<RankedTensorType>(op->getResult(0).getType()))
    return std::nullopt;
  auto select = dyn_cast<arith::SelectOp>(op);
  if (!select)
    return Wrap{op, op->getOperand(0), op->getOperand(1)};
  auto test = select.getCondition().getDefiningOp<arith::CmpIOp>();
  if (!test || test.getPredicate() != arith::CmpIPredicate::slt ||
      test.getLhs() != select.getTrueValue())
    return std::nullopt;
  return Wrap{op, test.getLhs(), test.getRhs()};
}

bool WrappedRows::reach(Value tile, int32_t dim) {
  return reached.try_emplace(tile, dim).first->second == dim;
}

static Value skipExtension(Value value) {
  while (isa_and_present<arith::ExtSIOp, tile::HintOp, tile::SplatOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// Whether `mask` implies `index < bound` in the rows of `dim`.
bool WrappedRows::keepsOnlyUnwrapped(Value mask, int32_t dim) {
  return llvm::any_of(splitMask(mask), [&](const MaskPart &part) {
    std::optional<MaskPart::Bound> test = part.getBound();
    return test && part.dims[dim] >= 0 && testsIndex(*test, part.dims[dim]);
  });
}

bool WrappedRows::testsIndex(const MaskPart::Bound &test, int32_t dim) {
  if (test.orEqual || !test.isSigned || !assumptions.canCheck(test.low))
    return false;
  Value bound = skipExtension(test.high);
  Value divisor = skipExtension(wrap.bound);
  APInt first, second;
  if (bound != divisor && !(matchPattern(bound, m_ConstantInt(&first)) &&
                            matchPattern(divisor, m_ConstantInt(&second)) &&
                            first.getSExtValue() == second.getSExtValue()))
    return false;
  std::optional<AffineForm> tested = addresses.getForm(test.low);
  std::optional<AffineForm> index = addresses.getForm(wrap.index);
  if (!tested || !index || !(tested->origin - index->origin).isZero())
    return false;
  for (auto [at, step] : llvm::enumerate(tested->steps))
    if (!(step - (static_cast<int32_t>(at) == dim ? index->steps[ownDim]
                                                  : SymbolicSum()))
             .isZero() &&
        tile::getShape(test.low.getType())[at] > 1)
      return false;
  indices.insert(test.low);
  return true;
}

/// A mask must not cost the vectors that the user's hints have promised.
bool WrappedRows::canMask(tile::LoadOp load, int32_t dim) const {
  const AxisAnalysis &facts = assumptions.getFacts();
  int64_t run =
      std::min<int64_t>(facts.lookUp(load.getPtr()).axes[dim].contiguity,
                        128 / tile::getElementBitWidth(load.getType()));
  return !load.getIsVolatile() &&
         facts.lookUp(wrap.bound).getDivisibility() >= run;
}

/// The index must be known before a loop or a branch that its rows enter.
bool WrappedRows::isKnownBefore(Operation *user) const {
  Operation *op = isa<scf::YieldOp>(user) ? user->getParentOp() : user;
  Operation *around = wrap.op->getBlock()->findAncestorOpInBlock(*op);
  return around && wrap.op->isBeforeInBlock(around);
}

bool WrappedRows::follow(OpOperand &use, int32_t dim) {
  Operation *op = use.getOwner();
  auto reachResults = [&](int32_t resultDim) {
    return llvm::all_of(op->getResults(),
                        [&](Value result) { return reach(result, resultDim); });
  };
  if (isa<scf::SCFDialect>(op->getDialect()) && !isKnownBefore(op))
    return false;
  auto reachAxis = [&](Value tile, int32_t axis) { return reach(tile, axis); };
  if (std::optional<bool> followed = followAxis(use, dim, reachAxis))
    return *followed;
  if (auto load = dyn_cast<tile::LoadOp>(op))
    return canMask(load, dim) && reachResults(dim);
  if (auto store = dyn_cast<tile::StoreOp>(op))
    return keepsOnlyUnwrapped(store.getMask(), dim);
  if (auto atomic = dyn_cast<tile::AtomicRMWOp>(op))
    return op->use_empty() && keepsOnlyUnwrapped(atomic.getMask(), dim);
  if (auto dot = dyn_cast<tile::DotOp>(op)) {
    reachesDot = true;
    int32_t depthDim = static_cast<int32_t>(dot.getType().getRank()) - 1 -
                       static_cast<int32_t>(use.getOperandNumber());
    return (use.getOperandNumber() == 2 || dim != depthDim) &&
           reachResults(dim);
  }
  // Assembly may mix neighbours.
  return (isa<tile::HintOp>(op) || op->hasTrait<OpTrait::Elementwise>()) &&
         isMemoryEffectFree(op) && !isa<tile::InlineAsmOp>(op) &&
         reachResults(dim);
}

bool WrappedRows::areDead() {
  ArrayRef<int64_t> shape = tile::getShape(wrap.index.getType());
  auto isLong = [](int64_t extent) { return extent > 1; };
  if (llvm::count_if(shape, isLong) != 1 || !tile::isSplat(wrap.bound) ||
      !assumptions.canCheck(wrap.index))
    return false;
  ownDim = static_cast<int32_t>(llvm::find_if(shape, isLong) - shape.begin());
  indices.insert(wrap.index);
  reach(wrap.getResult(), ownDim);
  for (size_t next = 0; next < reached.size(); ++next) {
    auto [tile, dim] = *(reached.begin() + static_cast<ptrdiff_t>(next));
    for (OpOperand &use : tile.getUses())
      if (!follow(use, dim))
        return false;
  }
  // A select costs no more than a mask, which gains only where TMA can serve
  // it.
  auto isLoadedInLoop = [](Value tile) {
    auto load = tile.getDefiningOp<tile::LoadOp>();
    return load && load->getParentOfType<scf::ForOp>();
  };
  return reachesDot &&
         (!isa<arith::SelectOp>(wrap.op) ||
          llvm::any_of(llvm::make_first_range(reached), isLoadedInLoop));
}

void WrappedRows::mask() {
  for (Value index : indices)
    assumptions.require(kFirstSignGroup, index, 0, INT32_MAX);

  ImplicitLocOpBuilder b(wrap.op->getLoc(), wrap.op);
  Value inside = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, wrap.index,
                                       wrap.bound);
  for (auto [tile, dim] : reached) {
    auto load = tile.getDefiningOp<tile::LoadOp>();
    if (!load)
      continue;
    auto type = cast<RankedTensorType>(tile::getMaskType(load.getType()));
    SmallVector<int64_t> line(type.getRank(), 1);
    line[dim] = type.getDimSize(dim);
    b.setInsertionPoint(load);
    Value mask = b.createOrFold<tile::BroadcastOp>(
        type, b.createOrFold<tile::ReshapeOp>(type.clone(line), inside));
    if (load.getMask())
      mask = arith::AndIOp::create(b, load.getMask(), mask);
    load.getMaskMutable().assign(mask);
  }
  wrap.getResult().replaceAllUsesWith(wrap.index);
}

namespace {
struct MaskWrappedRows : impl::MaskWrappedRowsBase<MaskWrappedRows> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    SmallVector<Operation *> wraps;
    bool hasDot = false;
    kernel.walk([&](Operation *op) {
      hasDot |= isa<tile::DotOp>(op);
      if (Wrap::match(op))
        wraps.push_back(op);
    });
    if (!hasDot || wraps.empty() || isRefuted(kernel, kFirstSignGroup))
      return;
    std::optional<Assumptions> assumptions;
    for (Operation *op : wraps) {
      if (!assumptions)
        assumptions.emplace(kernel);
      WrappedRows rows(*Wrap::match(op), *assumptions);
      if (!rows.areDead())
        continue;
      rows.mask();
      assumptions->save();
      // Bounds that were found through the wrapped index no longer hold.
      assumptions.reset();
    }
    eraseDeadOps(kernel);
  }
};
} // namespace
} // namespace tegula
