//===- SelectTma.cpp - Find the descriptor accesses that TMA can make -----===//

#include "mlir/IR/Matchers.h"
#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "tegula/Layout/BulkStore.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_SELECTTMA
#include "tegula/Passes/Passes.h.inc"

/// A coefficient, followed by the numbers of the parameters it multiplies.
using Term = SmallVector<int64_t, 4>;
using Polynomial = SmallVector<Term, 2>;

constexpr unsigned kMaxTerms = 16;
constexpr unsigned kMaxDepth = 12;
constexpr unsigned kMaxTensorRank = 5;

static Polynomial multiply(const Polynomial &lhs, const Polynomial &rhs) {
  Polynomial product;
  for (const Term &left : lhs) {
    for (const Term &right : rhs) {
      Term &term = product.emplace_back(left);
      llvm::MulOverflow(left.front(), right.front(), term.front());
      llvm::append_range(term, llvm::drop_begin(right));
    }
  }
  return product;
}

static Polynomial scale(const Polynomial &polynomial, int64_t factor) {
  return multiply(polynomial, {Term{factor}});
}

/// `value` in terms of the kernel's parameters. A pointer counts in bytes.
static std::optional<Polynomial> expand(Value value, unsigned depth = 0) {
  APInt constant;
  if (matchPattern(value, m_ConstantInt(&constant)))
    return Polynomial{Term{constant.getSExtValue()}};
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    if (!isa<func::FuncOp>(argument.getOwner()->getParentOp()))
      return std::nullopt;
    return Polynomial{Term{1, argument.getArgNumber()}};
  }

  Operation *op = value.getDefiningOp();
  if (depth == kMaxDepth)
    return std::nullopt;
  if (isa<arith::ExtSIOp, arith::TruncIOp, tile::HintOp, tile::PtrCastOp>(op)) {
    // Narrower integers wrap too easily to be taken for exact.
    if (tile::getElementBitWidth(op->getOperand(0).getType()) < 32)
      return std::nullopt;
    return expand(op->getOperand(0), depth + 1);
  }
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, tile::AddPtrOp>(op))
    return std::nullopt;

  std::optional<Polynomial> lhs = expand(op->getOperand(0), depth + 1);
  std::optional<Polynomial> rhs = expand(op->getOperand(1), depth + 1);
  if (!lhs || !rhs || lhs->size() * rhs->size() > kMaxTerms)
    return std::nullopt;
  if (isa<arith::MulIOp>(op))
    return multiply(*lhs, *rhs);
  int64_t factor = isa<arith::SubIOp>(op) ? -1 : 1;
  if (isa<tile::AddPtrOp>(op))
    factor = getElementBytes(tile::getPointeeType(value.getType()));
  llvm::append_range(*lhs, scale(*rhs, factor));
  return lhs;
}

/// Null unless the launch can compute all of the descriptor.
static DictionaryAttr describeTensor(tile::MakeDescriptorOp descriptor) {
  Builder b(descriptor);
  bool isKnown = true;
  auto describe = [&](ValueRange values, int64_t factor) {
    SmallVector<Attribute> polynomials;
    for (Value value : values) {
      std::optional<Polynomial> polynomial = expand(value);
      isKnown &= polynomial.has_value();
      SmallVector<Attribute> terms;
      for (const Term &term : scale(polynomial.value_or(Polynomial()), factor))
        terms.push_back(b.getDenseI64ArrayAttr(term));
      polynomials.push_back(b.getArrayAttr(terms));
    }
    return b.getArrayAttr(polynomials);
  };
  NamedAttrList fields;
  fields.set("address", describe(descriptor.getBase(), 1)[0]);
  fields.set("shape", describe(descriptor.getShape(), 1));
  fields.set("strides",
             describe(descriptor.getStrides().drop_back(),
                      getElementBytes(descriptor.getType().getBlock())));
  if (descriptor.getNanFill())
    fields.set("nan_fill", b.getUnitAttr());
  return isKnown ? fields.getDictionary(b.getContext()) : nullptr;
}

/// Whether TMA lays the block out as a row-major buffer has it.
static bool isLegalBox(RankedTensorType block) {
  ArrayRef<int64_t> shape = block.getShape();
  auto buffer = hw::BufferType::get(block, shape.size() - 1);
  ArrayRef<int64_t> rows =
      shape.drop_back().drop_while([](int64_t extent) { return extent == 1; });
  bool hasDenseRows =
      rows.empty() ||
      (llvm::all_of(rows.drop_front(), llvm::isPowerOf2_64) &&
       (buffer.getSwizzle() || llvm::isPowerOf2_64(shape.back())));
  return shape.size() <= kMaxTensorRank && hasDenseRows &&
         shape.back() * getElementBytes(block) % kMaxVectorBytes == 0 &&
         (buffer.getSwizzle() || shape.back() <= kMaxBoxExtent) &&
         llvm::all_of(rows,
                      [](int64_t extent) { return extent <= kMaxBoxExtent; });
}

/// An offset as a value, which may be null, plus a constant.
static std::pair<Value, int64_t> splitOffset(Value offset) {
  APInt constant;
  if (matchPattern(offset, m_ConstantInt(&constant)))
    return {nullptr, constant.getSExtValue()};
  auto sum = offset.getDefiningOp<arith::AddIOp>();
  if (sum && matchPattern(sum.getRhs(), m_ConstantInt(&constant)))
    return {sum.getLhs(), constant.getSExtValue()};
  return {offset, 0};
}

/// Whether the order of `store` and `other` does not matter.
static bool commutes(tile::DescriptorStoreOp store, Operation *other) {
  auto second = dyn_cast<tile::DescriptorStoreOp>(other);
  if (!second || second.getDescriptor() != store.getDescriptor())
    return false;
  if (isSameStore(store, second))
    return true;
  auto loop = store->getParentOfType<LoopLikeOpInterface>();
  for (auto [first, next, extent] :
       llvm::zip_equal(store.getOffsets(), second.getOffsets(),
                       store.getValue().getType().getShape())) {
    auto [base, offset] = splitOffset(first);
    auto [nextBase, nextOffset] = splitOffset(next);
    // A base that changes could bring the two together in different iterations.
    bool isFixed = !base || !loop ||
                   isa<func::FuncOp>(base.getParentBlock()->getParentOp());
    if (base == nextBase && isFixed && std::abs(offset - nextOffset) >= extent)
      return true;
  }
  return false;
}

/// Why TMA cannot make `access`; empty if it can.
static StringRef findObstacle(const GlobalAccess &access,
                              tile::MakeDescriptorOp descriptor,
                              const MemoryOrder &order) {
  if (!descriptor || !describeTensor(descriptor))
    return "its descriptor is not made of sums and products of the arguments";
  if (!isLegalBox(descriptor.getType().getBlock()))
    return "its block is not a box that TMA can move";
  auto store = dyn_cast<tile::DescriptorStoreOp>(access.op);
  if (!store)
    return order.canPrefetch(access.op,
                             access.op->getParentOfType<func::FuncOp>())
               ? ""
               : "a store to its tensor, an atomic or a barrier may precede it";
  if (order.precedesFence(store))
    return "an atomic or a barrier may follow it";
  for (const GlobalAccess &other : order.getAliases(access))
    if (!commutes(store, other.op))
      return "it must keep its order with another access to its tensor";
  return "";
}

namespace {
struct SelectTma : impl::SelectTmaBase<SelectTma> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    SmallVector<GlobalAccess> accesses;
    kernel.walk([&](Operation *op) {
      if (isa<tile::DescriptorLoadOp, tile::DescriptorStoreOp>(op))
        accesses.push_back(*getGlobalAccess(op));
    });
    if (accesses.empty() || !tile::getTarget(kernel).hasTma)
      return;

    MemoryOrder order(kernel);
    llvm::erase_if(accesses, [&](const GlobalAccess &access) {
      StringRef obstacle = findObstacle(
          access, access.address.getDefiningOp<tile::MakeDescriptorOp>(),
          order);
      InFlightDiagnostic remark = emitRemark(access.op->getLoc());
      remark << (access.writes ? "store" : "load");
      if (obstacle.empty())
        remark << " uses TMA";
      else
        remark << " does not use TMA: " << obstacle;
      return !obstacle.empty();
    });

    // Accesses that TMA cannot make may share a descriptor with these.
    for (const GlobalAccess &access : accesses) {
      auto descriptor = access.address.getDefiningOp<tile::MakeDescriptorOp>();
      Operation *copy = OpBuilder(descriptor).clone(*descriptor);
      copy->setAttr(hw::kTensorMapAttr, describeTensor(descriptor));
      access.op->setOperand(0, copy->getResult(0));
    }
  }
};
} // namespace
} // namespace tegula
