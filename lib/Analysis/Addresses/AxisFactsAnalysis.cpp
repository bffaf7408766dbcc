//===- AxisFactsAnalysis.cpp - Facts through control flow and promises ----===//
//
// One walk in program order. A loop's body is walked again until the facts
// about what it carries stop changing, which is usually the second time.
//
//===----------------------------------------------------------------------===//

#include "AxisFactsRules.h"

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using llvm::ConstantRange;

using FactMap = DenseMap<Value, AxisFacts>;
using FactList = SmallVector<AxisFacts, 3>;

static AxisFacts lookUpIn(const FactMap &facts, Value value) {
  auto found = facts.find(value);
  return found == facts.end() ? AxisFacts(value.getType()) : found->second;
}

static ConstantRange getNonNegativeRange(unsigned width) {
  return {APInt::getZero(width), APInt::getSignedMinValue(width)};
}

//===----------------------------------------------------------------------===//
// Promises
//===----------------------------------------------------------------------===//

namespace {
/// What a condition says of one scalar integer.
struct Promise {
  Value subject;
  ConstantRange range;
  int64_t divisibility = 1;
};
} // namespace

static ConstantRange getSatisfying(arith::CmpIPredicate predicate,
                                   const APInt &bound) {
  // arith and LLVM list the predicates in different orders.
  using llvm::CmpInst;
  constexpr CmpInst::Predicate inLLVM[] = {
      CmpInst::ICMP_EQ,  CmpInst::ICMP_NE,  CmpInst::ICMP_SLT,
      CmpInst::ICMP_SLE, CmpInst::ICMP_SGT, CmpInst::ICMP_SGE,
      CmpInst::ICMP_ULT, CmpInst::ICMP_ULE, CmpInst::ICMP_UGT,
      CmpInst::ICMP_UGE};
  return ConstantRange::makeExactICmpRegion(
      inLLVM[static_cast<unsigned>(predicate)], bound);
}

/// Adds what follows if `condition` has the value `holds`.
static void addPromises(SmallVectorImpl<Promise> &promises, Value condition,
                        bool holds) {
  llvm::SetVector<Value> conditions;
  conditions.insert(condition);
  for (size_t next = 0; next < conditions.size(); ++next) {
    Operation *op = conditions[next].getDefiningOp();
    if (holds ? isa_and_nonnull<arith::AndIOp>(op)
              : isa_and_nonnull<arith::OrIOp>(op))
      conditions.insert_range(op->getOperands());
    auto compare = dyn_cast_or_null<arith::CmpIOp>(op);
    APInt bound;
    if (!compare || !matchPattern(compare.getRhs(), m_ConstantInt(&bound)))
      continue;
    arith::CmpIPredicate predicate = compare.getPredicate();
    if (!holds)
      predicate = arith::invertPredicate(predicate);
    promises.push_back({compare.getLhs(), getSatisfying(predicate, bound)});

    Operation *remainder = compare.getLhs().getDefiningOp();
    APInt divisor;
    if (predicate == arith::CmpIPredicate::eq && bound.isZero() &&
        isa_and_nonnull<arith::RemSIOp, arith::RemUIOp>(remainder) &&
        matchPattern(remainder->getOperand(1), m_ConstantInt(&divisor)) &&
        !divisor.isZero())
      promises.push_back(
          {remainder->getOperand(0),
           ConstantRange::getFull(divisor.getBitWidth()),
           AxisFacts::getPowerOfTwoFactor(divisor.getZExtValue())});
  }
}

static void applyPromise(AxisFacts &facts, const Promise &promise) {
  facts.range = facts.range.intersectWith(promise.range, ConstantRange::Signed);
  facts.axes[0].divisibility =
      std::max(facts.axes[0].divisibility, promise.divisibility);
  facts.normalize();
}

/// A hinted run length as a power of two.
static int64_t getHintedRun(int64_t length, int64_t extent) {
  return length >= extent ? static_cast<int64_t>(llvm::PowerOf2Ceil(extent))
                          : AxisFacts::getPowerOfTwoFactor(length);
}

/// Divisibility speaks of contiguous runs, so a chain of hints must be read as
/// a whole: its order does not matter.
static AxisFacts inferHint(tile::HintOp last, const FactMap &facts) {
  SmallVector<tile::HintOp> chain{last};
  while (auto inner = chain.back().getSrc().getDefiningOp<tile::HintOp>())
    chain.push_back(inner);
  AxisFacts out = lookUpIn(facts, chain.back().getSrc());

  for (auto [d, axis] : llvm::enumerate(out.axes)) {
    AxisFacts::Axis hinted;
    for (tile::HintOp hint : chain) {
      auto read = [d = d](int64_t &fact, std::optional<ArrayRef<int64_t>> all) {
        fact = all ? std::max(fact, (*all)[d]) : fact;
      };
      read(hinted.contiguity, hint.getContiguity());
      read(hinted.divisibility, hint.getDivisibility());
      read(hinted.constancy, hint.getConstancy());
    }
    int64_t extent = out.getExtent(d);
    int64_t run = getHintedRun(hinted.contiguity, extent);
    int64_t divisibility = AxisFacts::getPowerOfTwoFactor(hinted.divisibility);
    // The hint is about longer runs than the ones that will be recorded.
    if (run < std::min(hinted.contiguity, extent) ||
        (axis.looksContiguous && std::max(axis.contiguity, run) == 1))
      divisibility = std::min(divisibility, run * out.getStep());

    axis.contiguity = std::max(axis.contiguity, run);
    axis.divisibility = std::max(axis.divisibility, divisibility);
    axis.constancy =
        std::max(axis.constancy, getHintedRun(hinted.constancy, extent));
  }
  return out;
}

//===----------------------------------------------------------------------===//
// The walk
//===----------------------------------------------------------------------===//

namespace {
class Solver {
public:
  explicit Solver(FactMap &facts) : facts(facts) {}

  /// Returns the facts about the operands of the block's terminator.
  FactList visitBlock(Block &block, ArrayRef<AxisFacts> arguments,
                      SmallVector<Promise> promises = {});

private:
  FactList visit(Operation *op);
  FactList visitIf(scf::IfOp branch);
  FactList visitFor(scf::ForOp loop);
  FactList visitWhile(scf::WhileOp loop);
  AxisFacts inferInductionVariable(scf::ForOp loop) const;
  bool widen(Operation *loop, ArrayRef<AxisFacts> incoming);
  FactList lookUp(ValueRange values) const;

  FactMap &facts;
  /// What each loop carries. It outlives a visit, so that a nest of loops needs
  /// the sum of their rounds and not the product.
  DenseMap<Operation *, FactList> carried;
};
} // namespace

FactList Solver::lookUp(ValueRange values) const {
  FactList result;
  for (Value value : values)
    result.push_back(lookUpIn(facts, value));
  return result;
}

FactList Solver::visitBlock(Block &block, ArrayRef<AxisFacts> arguments,
                            SmallVector<Promise> promises) {
  // Control flow is structured, so an assumption holds in all of its block.
  for (auto assume : block.getOps<tile::AssumeOp>())
    addPromises(promises, assume.getCondition(), /*holds=*/true);

  SmallVector<std::pair<Value, AxisFacts>> outside;
  for (Promise &promise : promises) {
    if (promise.subject.getParentBlock() == &block)
      continue;
    AxisFacts known = lookUpIn(facts, promise.subject);
    outside.emplace_back(promise.subject, known);
    applyPromise(known, promise);
    facts.insert_or_assign(promise.subject, std::move(known));
  }

  auto define = [&](Value value, AxisFacts known) {
    known.normalize();
    for (const Promise &promise : promises)
      if (promise.subject == value)
        applyPromise(known, promise);
    facts.insert_or_assign(value, std::move(known));
  };
  for (auto [argument, known] : llvm::zip(block.getArguments(), arguments))
    define(argument, known);
  for (Operation &op : block)
    for (auto [result, known] : llvm::zip_equal(op.getResults(), visit(&op)))
      define(result, std::move(known));

  FactList yielded;
  if (!block.empty())
    yielded = lookUp(block.back().getOperands());
  for (auto &[value, known] : llvm::reverse(outside))
    facts.insert_or_assign(value, std::move(known));
  return yielded;
}

/// Whether equal operands give equal results.
static bool isElementwiseFunction(Operation *op) {
  if (auto load = dyn_cast<tile::LoadOp>(op))
    return !load.getIsVolatile() && (!load.getMask() || load.getOther());
  return op->hasTrait<OpTrait::Elementwise>() && !isa<tile::InlineAsmOp>(op);
}

FactList Solver::visit(Operation *op) {
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return visitIf(branch);
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return visitFor(loop);
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return visitWhile(loop);
  if (auto hint = dyn_cast<tile::HintOp>(op))
    return {inferHint(hint, facts)};

  for (Region &region : op->getRegions())
    if (region.hasOneBlock())
      visitBlock(region.front(), {});
  FactList results;
  if (op->getNumResults() == 0)
    return results;
  FactList operands = lookUp(op->getOperands());
  for (OpResult result : op->getResults())
    results.push_back(isElementwiseFunction(op)
                          ? inferElementwise(result, operands)
                          : inferShaped(result, operands));
  return results;
}

FactList Solver::visitIf(scf::IfOp branch) {
  auto visitArm = [&](Block &arm, bool holds) {
    SmallVector<Promise> promises;
    addPromises(promises, branch.getCondition(), holds);
    return visitBlock(arm, {}, std::move(promises));
  };
  FactList results = visitArm(*branch.thenBlock(), /*holds=*/true);
  if (Block *otherwise = branch.elseBlock())
    for (auto [result, other] :
         llvm::zip_equal(results, visitArm(*otherwise, /*holds=*/false)))
      result = AxisFacts::join(result, other);
  return results;
}

/// Joins `incoming` into what `loop` carries; returns whether that changed.
bool Solver::widen(Operation *loop, ArrayRef<AxisFacts> incoming) {
  auto [entry, isNew] = carried.try_emplace(loop, incoming);
  bool changed = isNew;
  for (auto [known, more] : llvm::zip_equal(entry->second, incoming)) {
    AxisFacts joined = AxisFacts::join(known, more);
    // A range could grow for billions of rounds; keep only its sign.
    unsigned width = joined.range.getBitWidth();
    if (joined.range != known.range)
      joined.range = joined.isNonNegative() ? getNonNegativeRange(width)
                                            : ConstantRange::getFull(width);
    changed |= !(joined == known);
    known = std::move(joined);
  }
  return changed;
}

AxisFacts Solver::inferInductionVariable(scf::ForOp loop) const {
  AxisFacts lower = lookUpIn(facts, loop.getLowerBound());
  AxisFacts upper = lookUpIn(facts, loop.getUpperBound());
  AxisFacts step = lookUpIn(facts, loop.getStep());
  AxisFacts out(lower.type);
  out.axes[0].divisibility =
      std::min(lower.getDivisibility(), step.getDivisibility());
  APInt first = lower.range.getSignedMin();
  APInt end = upper.range.getSignedMax();
  if (!loop.getUnsignedCmp() && first.slt(end))
    out.range = ConstantRange(first, end);
  return out;
}

FactList Solver::visitFor(scf::ForOp loop) {
  widen(loop, lookUp(loop.getInitArgs()));
  FactList yielded;
  do {
    FactList arguments{inferInductionVariable(loop)};
    arguments.append(carried[loop]);
    yielded = visitBlock(*loop.getBody(), arguments);
  } while (widen(loop, yielded));
  return carried[loop];
}

FactList Solver::visitWhile(scf::WhileOp loop) {
  widen(loop, lookUp(loop.getInits()));
  FactList results;
  FactList yielded;
  do {
    results = visitBlock(*loop.getBeforeBody(), FactList(carried[loop]));
    results.erase(results.begin()); // The condition.
    yielded = visitBlock(*loop.getAfterBody(), results);
  } while (widen(loop, yielded));
  return results;
}

AxisAnalysis::AxisAnalysis(func::FuncOp kernel) {
  if (!kernel.getBody().hasOneBlock())
    return;
  FactList parameters;
  for (auto [index, type] : llvm::enumerate(kernel.getArgumentTypes())) {
    AxisFacts &known = parameters.emplace_back(type);
    if (auto divisibility = kernel.getArgAttrOfType<IntegerAttr>(
            index, tile::kDivisibilityAttr))
      known.axes[0].divisibility = divisibility.getInt();
    if (type.isInteger() && !type.isInteger(1) &&
        kernel.getArgAttr(index, tile::kNonNegativeAttr))
      known.range = getNonNegativeRange(known.range.getBitWidth());
  }
  Solver(facts).visitBlock(kernel.front(), parameters);
}

AxisFacts AxisAnalysis::lookUp(Value value) const {
  return lookUpIn(facts, value);
}
