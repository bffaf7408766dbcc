//===- WeakenFacts.cpp - Keep only the divisibility that matters ----------===//
//
// A *gain* is something that divisibility can buy, such as the width of one
// access. Gains only grow with the facts. So if two sets of facts have the same
// gains, then so has every set between them, and one binary serves them all.
//
//===----------------------------------------------------------------------===//

#include "Divisions.h"
#include "ShrinkLoads.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Loops.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/Passes.h"
#include "tegula/Passes/Remarks.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_WEAKENFACTS
#include "tegula/Passes/Passes.h.inc"

/// What a launch can say that a parameter is a multiple of, in bytes for a
/// pointer.
constexpr std::array<int64_t, 4> kDivisors = {1, 4, 8, kMaxVectorBytes};

/// The trials together visit no more ops than this, which takes about 30 ms.
constexpr int64_t kMaxVisits = 100'000;

/// One for each parameter.
using Divisors = SmallVector<int64_t>;

static void setDivisors(func::FuncOp kernel, const Divisors &divisors) {
  Builder b(kernel);
  for (auto [index, divisor] : llvm::enumerate(divisors)) {
    if (divisor == 1)
      kernel.removeArgAttr(index, tile::kDivisibilityAttr);
    else
      kernel.setArgAttr(index, tile::kDivisibilityAttr,
                        b.getI32IntegerAttr(static_cast<int32_t>(divisor)));
  }
}

namespace {
/// Tries out facts on a copy of the kernel. That has the form which later
/// passes give it if the launch bears out all their assumptions.
class Trials {
public:
  Trials(func::FuncOp kernel, const Divisors &given);

  /// Gives as many of `parameters` the `divisor` as can have it without a
  /// change of the gains, and drops the others from the list.
  void move(Divisors &divisors, SmallVector<unsigned> &parameters,
            int64_t divisor);

private:
  SmallVector<int64_t> findGains() const;
  bool keepsGains(const Divisors &divisors);

  OwningOpRef<func::FuncOp> copy;
  /// The addresses of all loads, as they were before shrink-loads.
  SmallVector<Value> loaded;
  SmallVector<int64_t> gains;
  int64_t numOps = 0, visits = 0;
};
} // namespace

Trials::Trials(func::FuncOp kernel, const Divisors &given)
    : copy(kernel.clone()) {
  copy->walk([&](Operation *op) {
    ++numOps;
    if (isa<arith::DivSIOp, arith::RemSIOp>(op) && isTile(op->getResult(0)))
      makeUnsigned(op);
  });
  // One that is itself loaded could be replaced, and gains nothing anyway.
  copy->walk([&](tile::LoadOp load) {
    if (!load.getPtr().getDefiningOp<tile::LoadOp>())
      loaded.push_back(load.getPtr());
  });
  setDivisors(*copy, given);
  shrinkLoads(*copy, AxisAnalysis(*copy));
  gains = findGains();
}

SmallVector<int64_t> Trials::findGains() const {
  func::FuncOp kernel = *copy;
  AxisAnalysis analysis(kernel);
  SmallVector<int64_t> found;
  for (Value ptr : loaded)
    for (const AxisFacts::Axis &axis : analysis.lookUp(ptr).axes)
      found.push_back(std::min<int64_t>(axis.constancy, kMaxVectorBytes));

  kernel.walk([&](Operation *op) {
    if (auto access = dyn_cast<tile::AccessOpInterface>(op)) {
      AxisFacts ptr = analysis.lookUp(access.getPtr());
      for (auto [dim, axis] : llvm::enumerate(ptr.axes)) {
        int64_t bytes = std::min<int64_t>(axis.divisibility, kMaxVectorBytes);
        int64_t width =
            std::clamp<int64_t>(bytes / ptr.getStep(), 1, axis.contiguity);
        // A pipelined copy can end within a vector.
        if (isa<tile::LoadOp>(op) && getHomeLoop(op) && feedsDot(op))
          found.push_back(width);
        if (Value mask = access.getMask())
          width = std::min(width, analysis.lookUp(mask).axes[dim].constancy);
        found.push_back(width);
      }
    } else if (isa<arith::DivUIOp>(op)) {
      // Neighbours with one quotient share its division.
      constexpr int64_t kEnough = 4;
      for (const AxisFacts::Axis &axis : analysis.lookUp(op->getResult(0)).axes)
        found.push_back(std::min<int64_t>(axis.constancy, kEnough));
    } else if (auto descriptor = dyn_cast<tile::MakeDescriptorOp>(op)) {
      // A descriptor's base and strides are aligned by definition, but TMA also
      // asks for proof, and for rows that end at whole vectors.
      int64_t width =
          kMaxVectorBytes / getElementBytes(descriptor.getType().getBlock());
      auto add = [&](Value value, int64_t enough) {
        found.push_back(
            std::min(analysis.lookUp(value).getDivisibility(), enough));
      };
      add(descriptor.getBase(), kMaxVectorBytes);
      add(descriptor.getShape().back(), width);
      for (Value stride : descriptor.getStrides())
        add(stride, width);
    } else if (op->getNumOperands() &&
               isa<tile::DescriptorType>(op->getOperand(0).getType())) {
      // The last integer is the offset within a row.
      auto type = cast<tile::DescriptorType>(op->getOperand(0).getType());
      int64_t gain = 1;
      for (Value operand : op->getOperands())
        if (operand.getType().isInteger())
          gain = analysis.lookUp(operand).getDivisibility();
      found.push_back(std::min<int64_t>(
          gain, kMaxVectorBytes / getElementBytes(type.getBlock())));
    }
  });
  return found;
}

bool Trials::keepsGains(const Divisors &divisors) {
  if ((visits += numOps) > kMaxVisits)
    return false;
  setDivisors(*copy, divisors);
  return findGains() == gains;
}

void Trials::move(Divisors &divisors, SmallVector<unsigned> &parameters,
                  int64_t divisor) {
  auto tryToMove = [&](ArrayRef<unsigned> some) {
    Divisors trial = divisors;
    for (unsigned index : some)
      trial[index] = divisor;
    if (!keepsGains(trial))
      return false;
    divisors = trial;
    return true;
  };
  // Often all can move together.
  if (parameters.size() > 1 && tryToMove(parameters))
    return;
  llvm::erase_if(parameters, [&](unsigned index) { return !tryToMove(index); });
}

static std::string join(const Divisors &divisors) {
  return llvm::join(llvm::map_range(divisors, llvm::itostr), " ");
}

namespace {
struct WeakenFacts : impl::WeakenFactsBase<WeakenFacts> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    Divisors given;
    SmallVector<unsigned> integers, pointers;
    for (BlockArgument parameter : kernel.getArguments()) {
      unsigned index = parameter.getArgNumber();
      auto divisor =
          kernel.getArgAttrOfType<IntegerAttr>(index, tile::kDivisibilityAttr);
      given.push_back(divisor ? divisor.getInt() : 1);
      if (parameter.getType().isInteger())
        integers.push_back(index);
      else if (isa<tile::PointerType>(parameter.getType()))
        pointers.push_back(index);
    }
    Divisors least = given, most = given;
    // Nearly every pointer is aligned, so that fact is not worth a trial.
    SmallVector<unsigned> open = integers;
    llvm::copy_if(pointers, std::back_inserter(open), [&](unsigned index) {
      return given[index] < kMaxVectorBytes;
    });
    llvm::erase_if(open, [&](unsigned index) {
      if (!kernel.getArgument(index).use_empty())
        return false;
      least[index] = 1;
      most[index] = std::max(given[index], kDivisors.back());
      return true;
    });

    if (!open.empty()) {
      Trials trials(kernel, given);
      // At each divisor, those join in whose own is the one before.
      SmallVector<unsigned> moving;
      for (size_t step = kDivisors.size() - 1; step > 0; --step) {
        llvm::copy_if(open, std::back_inserter(moving), [&](unsigned index) {
          return given[index] == kDivisors[step];
        });
        trials.move(least, moving, kDivisors[step - 1]);
      }
      moving.clear();
      for (size_t step = 1; step < kDivisors.size(); ++step) {
        llvm::copy_if(open, std::back_inserter(moving), [&](unsigned index) {
          return given[index] == kDivisors[step - 1];
        });
        trials.move(most, moving, kDivisors[step]);
      }
    }
    setDivisors(kernel, least);
    remark(kernel.getLoc(), "divisors")
        << "the code is the same for parameters with divisors from ["
        << field("least", join(least)) << "] to [" << field("most", join(most))
        << "]";
  }
};
} // namespace
} // namespace tegula
