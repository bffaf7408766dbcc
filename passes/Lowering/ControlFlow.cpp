//===- ControlFlow.cpp - Loops and branches -------------------------------===//
//
// Conditions are scalars, which all threads agree on, so warps never diverge.
//
//===----------------------------------------------------------------------===//

#include "Collectives.h"
#include "DotOperands.h"
#include "TileOps.h"
#include "mlir/Transforms/RegionUtils.h"
#include "tegula/Analysis/Scratch.h"
#include "tegula/Dialect/SchedulingAttrs.h"

namespace tegula::lowering {

/// How many elements of what `loop` carries at `position` share a word. A load
/// gives narrow elements in words, and splitting one would wait for it. A
/// window is only held for later, and would take twice the registers.
static unsigned getElementsPerWord(scf::ForOp loop, unsigned position) {
  Value value = loop ? loop.getYieldedValues()[position] : nullptr;
  if (!value || !isTile(value) ||
      !isa_and_present<tile::LoadOp, tile::WindowOp>(value.getDefiningOp()))
    return 1;
  Layout layout = getLayout(value);
  unsigned bits = tile::getElementBitWidth(value.getType());
  unsigned registers = layout.getNumRegisters();
  bool fillsWords = (bits == 8 || bits == 16) && registers >= 32 / bits &&
                    layout.getNumLiveRegisters() == registers;
  return fillsWords ? 32 / bits : 1;
}

/// The live registers of `values`, one after the other.
static SmallVector<Value> flatten(Lowering &b, ValueRange values,
                                  scf::ForOp loop = nullptr) {
  SmallVector<Value> scalars;
  for (auto [position, value] : llvm::enumerate(values)) {
    if (getElementsPerWord(loop, position) > 1)
      scalars.append(b.packWords(b.read(value)));
    else
      llvm::copy_if(b.read(value), std::back_inserter(scalars),
                    [](Value scalar) { return scalar != nullptr; });
  }
  return scalars;
}

/// Adds an argument to `block` for each live register of `values`.
static void bindToArguments(Lowering &b, Block *block, ValueRange values,
                            scf::ForOp loop = nullptr) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(block);
  for (auto [position, value] : llvm::enumerate(values)) {
    Layout layout = getLayout(value);
    Type type = b.getRegisterType(value.getType());
    unsigned perWord = getElementsPerWord(loop, position);
    SmallVector<Value> registers(layout.getNumRegisters() / perWord);
    for (auto [reg, scalar] : llvm::enumerate(registers))
      if (!layout.isDead(reg))
        scalar =
            block->addArgument(perWord > 1 ? b.getI32Type() : type, b.getLoc());
    b.bind(value, perWord > 1 ? b.unpackWords(registers, type) : registers);
  }
}

LogicalResult lower(Lowering &b, scf::ForOp op) {
  using Predicate = LLVM::ICmpPredicate;
  Value first = b.readScalar(op.getLowerBound());
  Value end = b.readScalar(op.getUpperBound());
  Value step = b.readScalar(op.getStep());
  SmallVector<Value> inits = flatten(b, op.getInitArgs(), op);
  Value runs = b.compare(op.getUnsignedCmp() ? Predicate::ult : Predicate::slt,
                         first, end);

  Block *exit = b.appendBlock(), *body = b.appendBlock();
  bindToArguments(b, body, op.getRegionIterArgs(), op);
  Value index = body->addArgument(first.getType(), b.getLoc());
  b.bind(op.getInductionVar(), index);
  SmallVector<Value> entering = inits;
  entering.push_back(first);
  LLVM::CondBrOp::create(b, runs, body, entering, exit, inits);

  {
    Lowering::Scope scope(b);
    b.setInsertionPointToEnd(body);
    if (failed(b.lowerBlock(*op.getBody())))
      return failure();
    SmallVector<Value> results = flatten(b, op.getYieldedValues(), op);
    SmallVector<Value> again = results;
    again.push_back(b.add(index, step));
    // Comparing the distance left is right even if the next index would wrap.
    Value continues = Lowering::getConstant(step) == 1
                          ? b.compare(Predicate::ne, again.back(), end)
                          : b.compare(Predicate::ugt, b.sub(end, index), step);
    LLVM::CondBrOp::create(b, continues, body, again, exit, results);
  }
  bindToArguments(b, exit, op.getResults(), op);
  b.setInsertionPointToEnd(exit);
  return success();
}

/// Makes `value` seem to be computed here, by an xor with `zero`.
static void disguise(Lowering &b, Value value, Value zero) {
  Type type = getElementTypeOrSelf(value);
  if (!type.isIntOrFloat() || type.isInteger(1))
    return;
  SmallVector<Value> registers = b.read(value);
  SmallVector<unsigned> live = getLive(registers);
  unsigned perWord = std::max(1u, 4 / getElementBytes(type));
  if (live.size() % perWord)
    return;
  SmallVector<Value> words = b.packWords(gather(registers, live));
  for (Value &word : words) {
    Type bits = b.getIntegerType(word.getType().getIntOrFloatBitWidth());
    word = b.bitcast(b.bitXor(b.bitcast(word, bits),
                              b.resize(zero, bits, /*isSigned=*/false)),
                     word.getType());
  }
  scatter(b.unpackWords(words, type), live, registers);
  b.bind(value, registers);
}

/// Lowers a block of a branch. What a hidden one takes from the tile before is
/// disguised, or all its arithmetic would be hoisted out of the loop.
static LogicalResult lowerArm(Lowering &b, scf::IfOp branch, Block &block) {
  auto loop = branch->getParentOfType<scf::ForOp>();
  if (!loop || !branch->hasAttr(hw::kHiddenAttr))
    return b.lowerBlock(block);
  SetVector<Value> held;
  getUsedValuesDefinedAbove(*block.getParent(), held);
  held.remove_if(
      [&](Value value) { return value.getParentBlock() != loop->getBlock(); });
  auto plain = llvm::map_to_vector(
      held, [&](Value value) { return b.readElements(value); });
  // Neither LLVM nor ptxas sees through a shuffle, or moves one.
  Value lane = b.bitAnd(b.getThreadId(), b.i32(kWarpSize - 1));
  Value zero = b.shuffle(NVVM::ShflKind::idx, lane, b.i32(0));
  for (Value value : held)
    disguise(b, value, zero);
  LogicalResult result = b.lowerBlock(block);
  for (auto [value, elements] : llvm::zip_equal(held, plain))
    b.bindElements(value, elements);
  return result;
}

static bool joinsWarpgroups(Operation *op) {
  if (auto barrier = dyn_cast<hw::BarrierOp>(op))
    return !barrier.getWithinWarp();
  Scratch scratch = getScratch(op);
  unsigned warps = scratch.bytes ? scratch.warpsPerSet : 1;
  if (auto store = dyn_cast<hw::BulkStoreOp>(op))
    warps = store.getStoreBuffer()
                .getDefiningOp<hw::StoreBufferOp>()
                .getWarpsPerSet()
                .value_or(0);
  return warps == 0 || warps > kWarpsPerGroup;
}

static Value readCondition(Lowering &b, scf::IfOp op) {
  auto test = op.getCondition().getDefiningOp<arith::CmpIOp>();
  if (!test || !op->hasAttr(hw::kStaggeredAttr) ||
      op->walk([](Operation *nested) {
          return joinsWarpgroups(nested) ? WalkResult::interrupt()
                                         : WalkResult::advance();
        }).wasInterrupted())
    return b.readScalar(op.getCondition());
  Value delay =
      b.bitAnd(b.lshr(b.getWarpId(), llvm::Log2_32(kWarpsPerGroup)), b.i32(1));
  return b.compare(LLVM::ICmpPredicate::eq,
                   b.add(b.readScalar(test.getLhs()), delay),
                   b.readScalar(test.getRhs()));
}

LogicalResult lower(Lowering &b, scf::IfOp op) {
  Value condition = readCondition(b, op);
  Block *exit = b.appendBlock();
  Block *onFalse = op.elseBlock() ? b.appendBlock() : exit;
  Block *onTrue = b.appendBlock();
  LLVM::CondBrOp::create(b, condition, onTrue, onFalse);
  for (auto [source, block] : {std::pair(op.thenBlock(), onTrue),
                               std::pair(op.elseBlock(), onFalse)}) {
    if (!source)
      continue;
    Lowering::Scope scope(b);
    b.setInsertionPointToEnd(block);
    auto producer = op->getParentOfType<hw::ProducerOp>();
    if (producer && op->hasAttr(hw::kLastWaveAttr))
      drainRings(b, producer);
    if (failed(lowerArm(b, op, *source)))
      return failure();
    LLVM::BrOp::create(b, flatten(b, source->getTerminator()->getOperands()),
                       exit);
  }
  bindToArguments(b, exit, op.getResults());
  b.setInsertionPointToEnd(exit);
  return success();
}

LogicalResult lower(Lowering &b, scf::WhileOp op) {
  SmallVector<Value> inits = flatten(b, op.getInits());
  releaseBeforeSpinning(b, op);
  Block *exit = b.appendBlock(), *body = b.appendBlock(),
        *test = b.appendBlock();
  LLVM::BrOp::create(b, inits, test);
  {
    Lowering::Scope scope(b);
    bindToArguments(b, test, op.getBeforeArguments());
    b.setInsertionPointToEnd(test);
    if (failed(b.lowerBlock(*op.getBeforeBody())))
      return failure();
    scf::ConditionOp condition = op.getConditionOp();
    SmallVector<Value> passed = flatten(b, condition.getArgs());
    LLVM::CondBrOp::create(b, b.readScalar(condition.getCondition()), body,
                           passed, exit, passed);

    bindToArguments(b, body, op.getAfterArguments());
    b.setInsertionPointToEnd(body);
    if (failed(b.lowerBlock(*op.getAfterBody())))
      return failure();
    LLVM::BrOp::create(b, flatten(b, op.getYieldOp().getResults()), test);
  }
  bindToArguments(b, exit, op.getResults());
  b.setInsertionPointToEnd(exit);
  return success();
}

} // namespace tegula::lowering
