//===- AffineForm.cpp - Addresses as symbolic sums ------------------------===//

#include "tegula/Analysis/AffineForm.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "tegula/Analysis/AffineTiles.h"
#include "tegula/Dialect/Tile/Tile.h"

using namespace mlir;

namespace tegula {

//===----------------------------------------------------------------------===//
// Sums
//===----------------------------------------------------------------------===//

SymbolicSum::SymbolicSum(uint32_t constant) { add({{}, constant}); }

SymbolicSum::SymbolicSum(Value factor) { add({{factor}, 1}); }

void SymbolicSum::add(Term term) {
  auto *like = llvm::find_if(terms, [&](const Term &other) {
    return std::is_permutation(term.factors.begin(), term.factors.end(),
                               other.factors.begin(), other.factors.end());
  });
  if (like != terms.end()) {
    term.coefficient += like->coefficient;
    terms.erase(like);
  }
  if (term.coefficient)
    terms.push_back(std::move(term));
}

SymbolicSum SymbolicSum::operator+(const SymbolicSum &other) const {
  SymbolicSum sum = *this;
  for (const Term &term : other.terms)
    sum.add(term);
  return sum;
}

SymbolicSum SymbolicSum::operator-(const SymbolicSum &other) const {
  return *this + other * SymbolicSum(UINT32_MAX);
}

SymbolicSum SymbolicSum::operator*(const SymbolicSum &other) const {
  SymbolicSum product;
  for (const Term &left : terms) {
    for (const Term &right : other.terms) {
      Term term = {left.factors, left.coefficient * right.coefficient};
      term.factors.append(right.factors);
      product.add(std::move(term));
    }
  }
  return product;
}

std::optional<int32_t> SymbolicSum::getConstant() const {
  if (terms.empty())
    return 0;
  if (terms.size() > 1 || !terms.front().factors.empty())
    return std::nullopt;
  return static_cast<int32_t>(terms.front().coefficient);
}

//===----------------------------------------------------------------------===//
// Forms
//===----------------------------------------------------------------------===//

/// These bound the work on generated code. Beyond them a value is opaque.
constexpr unsigned kMaxDepth = 64, kMaxTerms = 24, kMaxFactors = 6;

static bool isSmall(const SymbolicSum &sum) {
  return sum.getTerms().size() <= kMaxTerms &&
         llvm::all_of(sum.getTerms(), [](const SymbolicSum::Term &term) {
           return term.factors.size() <= kMaxFactors;
         });
}

static bool isUniform(const AffineForm &form) {
  return llvm::all_of(form.steps, std::mem_fn(&SymbolicSum::isZero));
}

bool variesIn(Value value, Operation *loop) {
  return loop && loop->isAncestor(value.getParentBlock()->getParentOp());
}

std::optional<SmallVector<Value, 2>> getIncrements(BlockArgument argument) {
  auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
  if (!loop || argument == loop.getInductionVar() ||
      isa<RankedTensorType>(argument.getType()))
    return std::nullopt;
  SmallVector<Value, 2> increments;
  for (Value sum = loop.getTiedLoopYieldedValue(argument)->get();
       sum != argument;) {
    Operation *op = sum.getDefiningOp();
    if (!isa_and_present<arith::AddIOp, tile::AddPtrOp>(op))
      return std::nullopt;
    sum = op->getOperand(0);
    increments.push_back(op->getOperand(1));
  }
  return increments;
}

std::optional<AffineForm> AffineForms::deriveInduction(BlockArgument argument,
                                                       unsigned depth) {
  auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
  if (!loop)
    return std::nullopt;
  bool isIndex = argument == loop.getInductionVar();
  std::optional<SmallVector<Value, 2>> increments =
      isIndex ? SmallVector<Value, 2>{loop.getStep()} : getIncrements(argument);
  if (!increments)
    return std::nullopt;
  std::optional<AffineForm> form = lookUp(
      isIndex ? loop.getLowerBound() : loop.getTiedLoopInit(argument)->get(),
      depth);
  for (Value increment : *increments) {
    std::optional<AffineForm> amount =
        variesIn(increment, loop) ? std::nullopt : lookUp(increment, depth);
    if (!form || !amount)
      return std::nullopt;
    form->origin =
        form->origin + amount->origin * SymbolicSum(loop.getInductionVar());
  }
  return form;
}

std::optional<AffineForm> AffineForms::deriveArithmetic(Operation *op,
                                                        unsigned depth) {
  std::optional<AffineForm> lhs = lookUp(op->getOperand(0), depth);
  std::optional<AffineForm> rhs = lookUp(op->getOperand(1), depth);
  if (!lhs || !rhs)
    return std::nullopt;
  bool isProduct = isa<arith::MulIOp>(op);
  if (isProduct && !isUniform(*rhs))
    std::swap(lhs, rhs);
  if (isProduct && !isUniform(*rhs))
    return std::nullopt;

  auto combine = [&](const SymbolicSum &left, const SymbolicSum &right) {
    if (isProduct)
      return left * rhs->origin;
    return isa<arith::SubIOp>(op) ? left - right : left + right;
  };
  lhs->origin = combine(lhs->origin, rhs->origin);
  for (auto [left, right] : llvm::zip_equal(lhs->steps, rhs->steps))
    left = combine(left, right);
  if (!isSmall(lhs->origin) || !llvm::all_of(lhs->steps, isSmall))
    return std::nullopt;
  return lhs;
}

std::optional<AffineForm> AffineForms::derive(Operation *op, unsigned depth) {
  if (isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, tile::AddPtrOp>(op))
    return deriveArithmetic(op, depth);
  if (isa<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp, tile::HintOp,
          tile::ConvertLayoutOp>(op))
    return lookUp(op->getOperand(0), depth);
  if (auto range = dyn_cast<tile::RangeOp>(op))
    return AffineForm{nullptr, SymbolicSum(range.getStart()), {SymbolicSum(1)}};

  SmallVector<SymbolicSum, 2> steps(
      tile::getShape(op->getResult(0).getType()).size());
  if (APInt constant; matchPattern(op, m_ConstantInt(&constant)))
    return AffineForm{nullptr, SymbolicSum(constant.getZExtValue()), steps};

  std::optional<SmallVector<int32_t>> dims =
      isa<tile::SplatOp>(op) ? SmallVector<int32_t>(steps.size(), -1)
                             : getSourceDims(op);
  std::optional<AffineForm> source =
      dims ? lookUp(op->getOperand(0), depth) : std::nullopt;
  if (!source)
    return std::nullopt;
  for (auto [step, dim] : llvm::zip_equal(steps, *dims))
    if (dim >= 0)
      step = source->steps[dim];
  return AffineForm{source->pointer, source->origin, steps};
}

std::optional<AffineForm> AffineForms::lookUp(Value value, unsigned depth) {
  if (tile::getElementBitWidth(value.getType()) < 32)
    return std::nullopt;
  if (auto found = forms.find(value); found != forms.end())
    return found->second;

  std::optional<AffineForm> form;
  if (auto argument = dyn_cast<BlockArgument>(value))
    form = deriveInduction(argument, depth + 1);
  else if (depth < kMaxDepth)
    form = derive(value.getDefiningOp(), depth + 1);
  if (!form && isa<tile::PointerType>(value.getType()))
    form = {value, SymbolicSum(), {}};
  else if (!form && value.getType().isInteger())
    form = {nullptr, SymbolicSum(value), {}};
  return forms[value] = std::move(form);
}

//===----------------------------------------------------------------------===//
// Comparisons
//===----------------------------------------------------------------------===//

constexpr int64_t kModulus = int64_t{1} << 32;

bool Distance::mayVanish(int64_t least, int64_t most) const {
  int64_t first = llvm::mod(offset + least, period);
  return first == 0 || first + (most - least) >= period;
}

static Distance getDistanceOf(const SymbolicSum &earlier,
                              const SymbolicSum &later, Operation *loop) {
  Distance distance = {0, kModulus};
  auto addUnknown = [&](const SymbolicSum::Term &term) {
    distance.period =
        static_cast<int64_t>(llvm::MinAlign(distance.period, term.coefficient));
  };
  // A term that varies does not cancel against itself.
  for (const SymbolicSum::Term &term : earlier.getTerms())
    if (llvm::any_of(term.factors,
                     [&](Value factor) { return variesIn(factor, loop); }))
      addUnknown(term);
  SymbolicSum difference = later - earlier;
  for (const SymbolicSum::Term &term : difference.getTerms()) {
    if (term.factors.empty())
      distance.offset = term.coefficient;
    else
      addUnknown(term);
  }
  return distance;
}

Distance AffineForms::getDistance(Value earlier, Value later, Operation *loop) {
  std::optional<AffineForm> from = lookUp(earlier), to = lookUp(later);
  return from && to ? getDistanceOf(from->origin, to->origin, loop)
                    : Distance{0, 1};
}

/// The least and the greatest that the steps add to the origin, if multiples of
/// `period` are left out.
static std::optional<std::pair<int64_t, int64_t>>
getReach(const AffineForm &form, ArrayRef<int64_t> shape, int64_t period) {
  int64_t least = 0, most = 0;
  for (auto [step, extent] : llvm::zip_equal(form.steps, shape)) {
    if (extent == 1 ||
        llvm::all_of(step.getTerms(), [&](const SymbolicSum::Term &term) {
          return term.coefficient % period == 0;
        }))
      continue;
    std::optional<int32_t> constant = step.getConstant();
    if (!constant)
      return std::nullopt;
    (*constant < 0 ? least : most) += *constant * (extent - 1);
  }
  return std::pair(least, most);
}

/// Whether two tiles have the same constant steps, and these give each element
/// an offset of its own modulo `period`.
static bool haveDistinctOffsets(const AffineForm &a, const AffineForm &b,
                                ArrayRef<int64_t> shape, int64_t period) {
  SmallVector<std::pair<int64_t, int64_t>> dims;
  for (auto [left, right, extent] : llvm::zip_equal(a.steps, b.steps, shape)) {
    if (extent == 1)
      continue;
    std::optional<int32_t> step = left.getConstant();
    if (!step || step != right.getConstant())
      return false;
    dims.emplace_back(std::abs(int64_t{*step}), extent);
  }
  llvm::sort(dims);
  int64_t reach = 0;
  for (auto [step, extent] : dims) {
    if (step <= reach)
      return false;
    reach += step * (extent - 1);
  }
  return reach < period;
}

Overlap AffineForms::getOverlap(Value earlier, Value later, Operation *loop) {
  std::optional<AffineForm> a = lookUp(earlier), b = lookUp(later);
  if (!a || !b || a->pointer != b->pointer || variesIn(a->pointer, loop))
    return Overlap::Anywhere;
  ArrayRef<int64_t> shape = tile::getShape(earlier.getType());
  ArrayRef<int64_t> laterShape = tile::getShape(later.getType());
  Distance distance = getDistanceOf(a->origin, b->origin, loop);

  // A shorter period ignores the outer steps, and so separates columns.
  for (Distance part = distance; part.period > 1; part.period /= 2) {
    auto from = getReach(*a, shape, part.period);
    auto to = getReach(*b, laterShape, part.period);
    if (from && to &&
        !part.mayVanish(to->first - from->second, to->second - from->first))
      return Overlap::Nowhere;
  }
  return shape == laterShape && distance.offset % distance.period == 0 &&
                 haveDistinctOffsets(*a, *b, shape, distance.period)
             ? Overlap::AtEqualIndices
             : Overlap::Anywhere;
}

} // namespace tegula
