//===- Forms.cpp - Addresses as symbolic sums -----------------------------===//

#include "AffineRules.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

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

namespace {
/// Arithmetic modulo 2^32, which no change of width disturbs.
class SumRules final : public AffineRules<SymbolicSum> {
public:
  SumRules(AddressAnalysis &analysis, unsigned depth)
      : analysis(analysis), depth(depth) {}

  Form get(Value operand) override { return analysis.getForm(operand, depth); }
  Form getWidened(Value operand) override { return get(operand); }
  Form getScalar(Value splat) override {
    auto op = splat.getDefiningOp<tile::SplatOp>();
    return op ? get(op->getOperand(0)) : std::nullopt;
  }

  SymbolicSum constant(int64_t value) override {
    return SymbolicSum(static_cast<uint32_t>(value));
  }
  SymbolicSum add(const SymbolicSum &lhs, const SymbolicSum &rhs) override {
    return lhs + rhs;
  }
  SymbolicSum subtract(const SymbolicSum &lhs,
                       const SymbolicSum &rhs) override {
    return lhs - rhs;
  }
  SymbolicSum multiply(const SymbolicSum &lhs,
                       const SymbolicSum &rhs) override {
    return lhs * rhs;
  }
  bool isZero(const SymbolicSum &sum) override { return sum.isZero(); }

private:
  AddressAnalysis &analysis;
  unsigned depth;
};
} // namespace

std::optional<AffineForm>
AddressAnalysis::deriveInduction(BlockArgument argument, unsigned depth) {
  auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
  if (!loop)
    return std::nullopt;
  bool isIndex = argument == loop.getInductionVar();
  std::optional<SmallVector<Value, 2>> increments =
      isIndex ? SmallVector<Value, 2>{loop.getStep()} : getIncrements(argument);
  if (!increments)
    return std::nullopt;
  std::optional<AffineForm> form = getForm(
      isIndex ? loop.getLowerBound() : loop.getTiedLoopInit(argument)->get(),
      depth);
  for (Value increment : *increments) {
    std::optional<AffineForm> amount =
        variesIn(increment, loop) ? std::nullopt : getForm(increment, depth);
    if (!form || !amount)
      return std::nullopt;
    form->origin =
        form->origin + amount->origin * SymbolicSum(loop.getInductionVar());
  }
  return form;
}

static std::optional<AffineForm> derive(Operation *op, SumRules rules) {
  if (APInt constant; matchPattern(op, m_ConstantInt(&constant)))
    return AffineForm{nullptr, SymbolicSum(constant.getZExtValue()),
                      SmallVector<SymbolicSum, 2>(
                          tile::getShape(op->getResult(0).getType()).size())};
  if (isa<arith::ExtUIOp, arith::TruncIOp>(op))
    return rules.get(op->getOperand(0));
  std::optional<AffineForm> form = rules.derive(op);
  if (form && (!isSmall(form->origin) || !llvm::all_of(form->steps, isSmall)))
    return std::nullopt;
  return form;
}

std::optional<AffineForm> AddressAnalysis::getForm(Value value,
                                                   unsigned depth) {
  if (tile::getElementBitWidth(value.getType()) < 32)
    return std::nullopt;
  if (auto found = forms.find(value); found != forms.end())
    return found->second;

  std::optional<AffineForm> form;
  if (auto argument = dyn_cast<BlockArgument>(value))
    form = deriveInduction(argument, depth + 1);
  else if (depth < kMaxDepth)
    form = derive(value.getDefiningOp(), SumRules(*this, depth + 1));
  if (!form && isa<tile::PointerType>(value.getType()))
    form = {value, SymbolicSum(), {}};
  else if (!form && value.getType().isInteger())
    form = {nullptr, SymbolicSum(value), {}};
  return forms[value] = std::move(form);
}

AxisFacts AddressAnalysis::getRuns(Value value) {
  if (!runs)
    runs.emplace(value.getParentRegion()->getParentOfType<func::FuncOp>());
  return runs->lookUp(value);
}

} // namespace tegula
