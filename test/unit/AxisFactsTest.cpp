//===- AxisFactsTest.cpp - Every fact holds when the program runs ---------===//
//
// Builds random integer programs, interprets them, and checks every fact about
// every value. The lit tests of plan-accesses show that the facts are strong.
//
//===----------------------------------------------------------------------===//

#include "tegula/Analysis/AxisFacts.h"

#include "tegula/Dialect/Tile/Tile.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/TypeSwitch.h"

#include <gtest/gtest.h>
#include <random>

using namespace mlir;
using namespace tegula;

namespace {

using Shape = SmallVector<int64_t>;
using Elements = std::vector<APInt>;

Shape getCoordinates(int64_t index, ArrayRef<int64_t> shape) {
  Shape coordinates(shape.size());
  for (size_t d : llvm::reverse(llvm::seq(shape.size()))) {
    coordinates[d] = index % shape[d];
    index /= shape[d];
  }
  return coordinates;
}

/// -1 outside the shape.
int64_t getIndex(ArrayRef<int64_t> coordinates, ArrayRef<int64_t> shape) {
  int64_t index = 0;
  for (auto [coordinate, extent] : llvm::zip_equal(coordinates, shape)) {
    if (coordinate < 0 || coordinate >= extent)
      return -1;
    index = index * extent + coordinate;
  }
  return index;
}

class Generator {
public:
  Generator(MLIRContext &context, unsigned seed)
      : b(UnknownLoc::get(&context), &context), random(seed) {}

  /// Takes a pointer and three integers, with true facts about `arguments`.
  OwningOpRef<func::FuncOp> createKernel(Elements &arguments) {
    Type pointer = tile::PointerType::get(b.getI16Type());
    Type i32 = b.getI32Type();
    auto kernel = func::FuncOp::create(
        b, "kernel", b.getFunctionType({pointer, i32, i32, i32}, {}));
    b.setInsertionPointToStart(kernel.addEntryBlock());
    arguments = {APInt(64, 4096)};
    kernel.setArgAttr(0, tile::kDivisibilityAttr, b.getI32IntegerAttr(16));
    for (unsigned index : {1, 2, 3}) {
      int64_t value = pickNumber();
      arguments.push_back(APInt(64, value, /*isSigned=*/true).trunc(32));
      if (value % 16 == 0)
        kernel.setArgAttr(index, tile::kDivisibilityAttr,
                          b.getI32IntegerAttr(16));
      if (value >= 0 && pick({true, true, false}))
        kernel.setArgAttr(index, tile::kNonNegativeAttr, b.getUnitAttr());
      scalars.push_back(kernel.getArgument(index));
    }

    Shape shape = pick<Shape>({{32}, {24}, {13}, {4, 8}, {6, 12}, {2, 3, 4}});
    Value offsets = create(shape, 32, 5);
    if (pick({true, false})) {
      Type type = tile::withElementType(offsets.getType(), pointer);
      Value base = tile::SplatOp::create(b, type, kernel.getArgument(0));
      Value moved = tile::AddPtrOp::create(b, base, offsets);
      tile::PtrToIntOp::create(b, getType(shape, 64), moved);
    }
    func::ReturnOp::create(b);
    return kernel;
  }

private:
  template <typename T> T pick(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  }

  int64_t pickNumber() {
    return pick<int64_t>({0,
                          1,
                          1,
                          2,
                          3,
                          4,
                          4,
                          7,
                          8,
                          8,
                          15,
                          16,
                          16,
                          32,
                          48,
                          112,
                          120,
                          125,
                          -1,
                          -4,
                          -8,
                          -16,
                          -48,
                          1 << 30,
                          INT32_MIN,
                          INT32_MAX - 15,
                          INT32_MAX - 2});
  }

  RankedTensorType getType(ArrayRef<int64_t> shape, unsigned width) {
    return RankedTensorType::get(shape, b.getIntegerType(width));
  }

  Value createConstant(int64_t value, unsigned width) {
    APInt bits = APInt(64, value, /*isSigned=*/true).trunc(width);
    return arith::ConstantIntOp::create(b, b.getIntegerType(width), bits);
  }

  Value resize(Value value, unsigned width) {
    unsigned from = tile::getElementBitWidth(value.getType());
    Type type = tile::withElementType(value.getType(), b.getIntegerType(width));
    if (from == width)
      return value;
    if (from > width)
      return arith::TruncIOp::create(b, type, value);
    if (pick({true, false}))
      return arith::ExtSIOp::create(b, type, value);
    return arith::ExtUIOp::create(b, type, value);
  }

  Value createSplat(const Shape &shape, unsigned width) {
    Value scalar = pick({true, false})
                       ? resize(scalars[random() % scalars.size()], width)
                       : createConstant(pickNumber(), width);
    return tile::SplatOp::create(b, getType(shape, width), scalar);
  }

  Value createRange(const Shape &shape, unsigned width) {
    Shape line(shape.size(), 1);
    size_t axis = random() % shape.size();
    line[axis] = shape[axis];
    Value range = tile::RangeOp::create(b, getType({shape[axis]}, 32),
                                        pick({0, 0, 0, 4, 3, -8, 120}));
    range = tile::ReshapeOp::create(b, getType(line, 32), range);
    return resize(tile::BroadcastOp::create(b, getType(shape, 32), range),
                  width);
  }

  Value createBinary(Value x, Value y) {
    auto name = pick<StringRef>(
        {"addi",  "addi",  "addi",  "addi",  "subi",  "muli",  "divsi",
         "divui", "remsi", "remsi", "remui", "andi",  "ori",   "xori",
         "shli",  "shrsi", "shrui", "minsi", "maxsi", "minui", "maxui"});
    return b
        .OpBuilder::create(b.getLoc(), b.getStringAttr("arith." + name), {x, y},
                           x.getType())
        ->getResult(0);
  }

  Value createRearranged(const Shape &shape, unsigned width, int depth) {
    Type type = getType(shape, width);
    Shape from = shape;
    if (random() % 2) {
      Shape offsets;
      for (int64_t &extent : from) {
        offsets.push_back(pick({0, 0, 0, 4, 8, 1, 2, -4}));
        extent = std::max<int64_t>(extent + pick({0, 0, 8, 8, -4, -1}), 1);
      }
      return tile::WindowOp::create(b, type, create(from, width, depth),
                                    offsets);
    }
    std::reverse(from.begin(), from.end());
    if (random() % 2) {
      auto order = llvm::to_vector(llvm::reverse(llvm::seq<int>(from.size())));
      return tile::PermuteOp::create(b, create(from, width, depth), order);
    }
    int64_t count = ShapedType::getNumElements(shape);
    int64_t inner = std::gcd(count, pick({count, shape.back(), 4L, 6L, 8L}));
    return tile::ReshapeOp::create(
        b, type, create({count / inner, inner}, width, depth));
  }

  Value createLoop(const Shape &shape, unsigned width, int depth) {
    Value start = create(shape, width, depth);
    int64_t lower = pick({0, 16, -8, 3});
    int64_t step = pick({1, 4, 16});
    Value first = createConstant(lower, 32);
    Value end = createConstant(lower + step * pick({0, 1, 4}), 32);
    auto body = [&](OpBuilder &, Location, Value index, ValueRange carried) {
      scalars.push_back(index);
      Value change = create(shape, width, depth - 2);
      scf::YieldOp::create(b, createBinary(carried[0], change));
      scalars.pop_back();
    };
    return scf::ForOp::create(b, first, end, createConstant(step, 32), start,
                              body)
        .getResult(0);
  }

  Value createBranch(const Shape &shape, unsigned width, int depth) {
    Value subject = scalars[random() % scalars.size()];
    if (random() % 2)
      subject = arith::RemSIOp::create(b, subject, createConstant(12, 32));
    Value condition = compare(subject, createConstant(pick({0, 0, 16}), 32));
    auto arm = [&](OpBuilder &, Location) {
      scf::YieldOp::create(b, create(shape, width, depth));
    };
    return scf::IfOp::create(b, condition, arm, arm).getResult(0);
  }

  Value compare(Value x, Value y) {
    auto predicate = static_cast<arith::CmpIPredicate>(random() % 10);
    return arith::CmpIOp::create(b, predicate, x, y);
  }

  Value create(const Shape &shape, unsigned width, int depth) {
    if (depth <= 0)
      return random() % 3 ? createRange(shape, width)
                          : createSplat(shape, width);
    auto deep = [&] { return create(shape, width, depth - 1); };
    auto shallow = [&] {
      return random() % 4 ? createSplat(shape, width)
                          : create(shape, width, depth - 2);
    };
    switch (random() % 12) {
    case 0:
      return resize(create(shape, pick({8, 32, 64}), depth - 1), width);
    case 1:
    case 2:
      return createRearranged(shape, width, depth - 1);
    case 3:
      return createLoop(shape, width, depth - 1);
    case 4:
      return createBranch(shape, width, depth - 2);
    case 5: {
      Value x = deep();
      Value y = shallow();
      Value condition = random() % 2 ? compare(x, y) : compare(y, x);
      return arith::SelectOp::create(b, condition, x, deep());
    }
    case 6:
      return create(shape, width, 0);
    default:
      Value x = deep();
      Value y = shallow();
      return random() % 5 ? createBinary(x, y) : createBinary(y, x);
    }
  }

  ImplicitLocOpBuilder b;
  std::mt19937 random;
  SmallVector<Value> scalars;
};

/// Runs a kernel up to its first undefined step, checking facts as it goes.
class Checker {
public:
  Checker(func::FuncOp kernel, const Elements &arguments) : analysis(kernel) {
    for (auto [parameter, value] : llvm::zip(kernel.getArguments(), arguments))
      define(parameter, {value});
    run(kernel.front());
  }

  std::string violation;
  /// The tiles of which some contiguity or constancy was claimed.
  int claims = 0;

private:
  void define(Value value, Elements elements) {
    if (isUndefined)
      return;
    AxisFacts facts = analysis.lookUp(value);
    Shape shape(tile::getShape(value.getType()));
    shape.resize(facts.axes.size(), 1);
    claims += facts.axes.back().contiguity * facts.axes.back().constancy > 1;
    auto expect = [&](bool holds, StringRef fact) {
      if (!holds && violation.empty())
        llvm::raw_string_ostream(violation) << fact << " of " << value;
    };
    for (auto [index, element] : llvm::enumerate(elements)) {
      expect(facts.range.contains(element), "range");
      Shape at = getCoordinates(index, shape);
      for (auto [d, axis] : llvm::enumerate(facts.axes)) {
        Shape before = at;
        before[d] = std::max<int64_t>(at[d] - 1, 0);
        const APInt &previous = elements[getIndex(before, shape)];
        if (at[d] % axis.contiguity)
          expect((element - previous - facts.getStep()).countr_zero() >=
                     std::min(32u, element.getBitWidth()),
                 "contiguity");
        else
          expect(element.urem(axis.divisibility) == 0, "divisibility");
        if (at[d] % axis.constancy)
          expect(element == previous, "constancy");
      }
    }
    values[value] = std::move(elements);
  }

  APInt compute(Operation *op, ArrayRef<APInt> in) {
    const APInt &x = in.front();
    const APInt &y = in.back();
    unsigned width = tile::getElementBitWidth(op->getResult(0).getType());
    if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op))
      isUndefined |= y.isZero();
    if (isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op))
      isUndefined |= y.uge(width);
    if (isUndefined)
      return x;
    return llvm::TypeSwitch<Operation *, APInt>(op)
        .Case([&](arith::AddIOp) { return x + y; })
        .Case([&](arith::SubIOp) { return x - y; })
        .Case([&](arith::MulIOp) { return x * y; })
        .Case([&](arith::ShLIOp) { return x.shl(y); })
        .Case([&](arith::DivSIOp) { return x.sdiv(y); })
        .Case([&](arith::DivUIOp) { return x.udiv(y); })
        .Case([&](arith::RemSIOp) { return x.srem(y); })
        .Case([&](arith::RemUIOp) { return x.urem(y); })
        .Case([&](arith::AndIOp) { return x & y; })
        .Case([&](arith::OrIOp) { return x | y; })
        .Case([&](arith::XOrIOp) { return x ^ y; })
        .Case([&](arith::ShRSIOp) { return x.ashr(y); })
        .Case([&](arith::ShRUIOp) { return x.lshr(y); })
        .Case([&](arith::MinSIOp) { return x.slt(y) ? x : y; })
        .Case([&](arith::MaxSIOp) { return x.slt(y) ? y : x; })
        .Case([&](arith::MinUIOp) { return x.ult(y) ? x : y; })
        .Case([&](arith::MaxUIOp) { return x.ult(y) ? y : x; })
        .Case([&](arith::SelectOp) { return x.isOne() ? in[1] : y; })
        .Case([&](arith::ExtSIOp) { return x.sext(width); })
        .Case([&](tile::AddPtrOp) { return x + y.sext(64) * 2; })
        .Case([&](arith::CmpIOp compare) {
          return APInt(1,
                       arith::applyCmpPredicate(compare.getPredicate(), x, y));
        })
        .Default([&](auto) { return x.zextOrTrunc(width); });
  }

  APInt computeElement(Operation *op, int64_t index) {
    APInt constant;
    if (matchPattern(op, m_ConstantInt(&constant)))
      return constant;
    if (auto range = dyn_cast<tile::RangeOp>(op))
      return APInt(32, range.getStart() + index, /*isSigned=*/true);
    if (op->hasTrait<OpTrait::Elementwise>()) {
      SmallVector<APInt> operands;
      for (Value operand : op->getOperands())
        operands.push_back(values[operand][index]);
      return compute(op, operands);
    }

    const Elements &source = values[op->getOperand(0)];
    if (isa<tile::SplatOp, tile::ReshapeOp>(op))
      return source[index % source.size()];
    ArrayRef<int64_t> shape = tile::getShape(op->getOperand(0).getType());
    Shape at =
        getCoordinates(index, tile::getShape(op->getResult(0).getType()));
    Shape from(at.size());
    for (auto [d, coordinate] : llvm::enumerate(at)) {
      if (auto permute = dyn_cast<tile::PermuteOp>(op))
        from[permute.getOrder()[d]] = coordinate;
      else if (auto window = dyn_cast<tile::WindowOp>(op))
        from[d] = coordinate + window.getOffsets()[d];
      else
        from[d] = coordinate % shape[d];
    }
    index = getIndex(from, shape);
    return index < 0 ? APInt::getZero(source[0].getBitWidth()) : source[index];
  }

  Elements runLoop(scf::ForOp loop) {
    Elements carried = values[loop.getInitArgs()[0]];
    APInt end = values[loop.getUpperBound()][0];
    for (APInt index = values[loop.getLowerBound()][0]; index.slt(end);
         index += values[loop.getStep()][0]) {
      define(loop.getInductionVar(), {index});
      define(loop.getRegionIterArg(0), carried);
      carried = run(*loop.getBody());
    }
    return carried;
  }

  /// Returns what the block yields.
  Elements run(Block &block) {
    for (Operation &op : block.without_terminator()) {
      if (isUndefined)
        return {};
      Elements result;
      if (auto loop = dyn_cast<scf::ForOp>(op)) {
        result = runLoop(loop);
      } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
        bool holds = values[branch.getCondition()][0].isOne();
        result = run(holds ? *branch.thenBlock() : *branch.elseBlock());
      } else {
        ArrayRef<int64_t> shape = tile::getShape(op.getResult(0).getType());
        for (int64_t index : llvm::seq(ShapedType::getNumElements(shape)))
          result.push_back(computeElement(&op, index));
      }
      define(op.getResult(0), std::move(result));
    }
    Operation *end = block.getTerminator();
    return end->getNumOperands() ? values[end->getOperand(0)] : Elements();
  }

  AxisAnalysis analysis;
  DenseMap<Value, Elements> values;
  bool isUndefined = false;
};

TEST(AxisFacts, HoldInRandomPrograms) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<func::FuncDialect, scf::SCFDialect, tile::TileDialect>();
  // The sanitized build is many times slower.
  constexpr int programs = LLVM_ADDRESS_SANITIZER_BUILD ? 2000 : 20000;
  int claims = 0;
  for (unsigned seed = 0; seed < programs; ++seed) {
    Elements arguments;
    OwningOpRef<func::FuncOp> kernel =
        Generator(context, seed).createKernel(arguments);
    ASSERT_TRUE(succeeded(verify(*kernel))) << "seed " << seed;
    Checker checker(*kernel, arguments);
    claims += checker.claims;
    if (checker.violation.empty())
      continue;
    std::string text;
    llvm::raw_string_ostream(text) << *kernel;
    FAIL() << "seed " << seed << ": wrong " << checker.violation << "\n"
           << text;
  }
  EXPECT_GT(claims, 5 * programs);
}

} // namespace
