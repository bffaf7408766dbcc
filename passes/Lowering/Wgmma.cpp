//===- Wgmma.cpp - Asynchronous matrix products ---------------------------===//

#include "DotOperands.h"
#include "mlir/IR/Dominance.h"

namespace tegula::lowering {

namespace {
/// An operand that `wgmma` reads from shared memory.
class SharedOperand {
public:
  SharedOperand(Lowering &b, hw::AsyncDotOp dot, bool isLhs);

  Value getDescriptor(uint32_t at, unsigned depth) const {
    uint32_t offset = storage.getMap().getOffset(index.get(at, depth));
    Value low = b.resize(b.add(lowWord, b.i32(offset / kUnit)), b.getI64Type(),
                         /*isSigned=*/false);
    return b.bitOr(
        low, b.integer(b.getI64Type(), static_cast<int64_t>(highWord << 32)));
  }
  bool isTransposed() const { return type.getFastestDim() != index.depthDim; }
  unsigned getPanelWidth() const { return storage.getPanelWidth(); }

private:
  /// A descriptor counts addresses and strides in units of this many bytes.
  static constexpr unsigned kUnit = 16;

  Lowering &b;
  hw::BufferType type;
  SwizzledLayout storage;
  OperandIndex index;
  /// The descriptor of the warpgroup's first instruction.
  Value lowWord;
  uint64_t highWord;
};
} // namespace

/// A uniform zero that ptxas cannot see through.
static Value getOpaqueZero(Lowering &b) {
  return b.lshr(b.getWarpId(), kLaneBits);
}

/// The address of an operand. If it is the same throughout the dot's loop, it
/// is made to seem otherwise: ptxas would hoist the descriptor of every
/// instruction, and then run out of registers.
static Value getAddress(Lowering &b, hw::AsyncDotOp dot, Value buffer) {
  Value address =
      b.convert<LLVM::PtrToIntOp>(b.readScalar(buffer), b.getI32Type());
  auto loop = dot->getParentOfType<scf::ForOp>();
  auto ring = dyn_cast<hw::RingOp>(hw::getOwner(buffer));
  if (!loop || (ring && ring.getSlots() > 1))
    return address;
  Value index = b.resize(b.readScalar(loop.getInductionVar()), b.getI32Type(),
                         /*isSigned=*/false);
  return b.add(address, b.bitAnd(index, getOpaqueZero(b)));
}

SharedOperand::SharedOperand(Lowering &b, hw::AsyncDotOp dot, bool isLhs)
    : b(b),
      type(cast<hw::BufferType>(dot->getOperand(isLhs ? 0 : 1).getType())),
      storage(type.getStorage()),
      index(getShape(dot), type.getTile().getShape(), isLhs) {
  Layout accumulator = getLayout(dot);
  Value address = getAddress(b, dot, dot->getOperand(isLhs ? 0 : 1));
  for (auto [bit, column] : llvm::enumerate(accumulator.getWarps())) {
    uint32_t offset = storage.getMap().getOffset(index.get(column, 0));
    if (1u << bit >= kWarpsPerGroup && offset)
      address =
          b.add(address, b.mul(b.bitAnd(b.lshr(b.getWarpId(), bit), b.i32(1)),
                               b.i32(offset)));
  }

  // The "leading" stride goes from panel to panel and the other over eight
  // rows, but for transposed operands without a swizzle, which have it the
  // other way.
  unsigned swizzle = type.getSwizzle();
  uint64_t leading = storage.getPanelBytes(), stride = uint64_t{8} * swizzle;
  if (isTransposed() && swizzle == kUnit)
    std::swap(leading, stride);
  uint64_t mode = swizzle == 128  ? 1
                  : swizzle == 64 ? 2
                  : swizzle == 32 ? 3
                                  : 0;
  highWord = stride / kUnit | mode << 30;
  Value strideField = b.i32(static_cast<int64_t>(leading / kUnit << 16));
  // A slot's address changes in every trip, and ptxas makes one instruction of
  // this form. In a cluster, the address's high bits hold the block's rank.
  auto ring =
      dyn_cast<hw::RingOp>(hw::getOwner(dot->getOperand(isLhs ? 0 : 1)));
  if (ring && ring.getSlots() > 1 &&
      !dot->getParentOfType<func::FuncOp>()->hasAttr(hw::kClusterSizeAttr)) {
    lowWord = b.add(b.lshr(address, llvm::Log2_32(kUnit)), strideField);
    return;
  }
  constexpr int64_t kAddressMask = (1 << 18) - 1;
  Value start =
      b.lshr(b.bitAnd(address, b.i32(kAddressMask)), llvm::Log2_32(kUnit));
  lowWord = b.bitOr(start, strideField);
}

/// The most columns that one `wgmma` can cover of those that a warpgroup holds.
static unsigned chooseColumns(const Layout &layout, const SharedOperand &rhs,
                              bool isInteger) {
  unsigned run = getWarpColumns(layout);
  if (run <= kMaxWgmmaColumns)
    return run;
  unsigned granule = std::max(isInteger ? 2 * kMmaColumns : kMmaColumns,
                              rhs.isTransposed() ? rhs.getPanelWidth() : 0);
  unsigned columns = kMaxWgmmaColumns;
  while (run % columns)
    columns -= granule;
  return columns;
}

/// Whether `op` is the first dot to read registers that were just computed.
static bool hasFreshLhs(hw::AsyncDotOp op) {
  return isTile(op.getA()) && op.getA().getParentBlock() == op->getBlock() &&
         llvm::none_of(op.getA().getUsers(), [&](Operation *user) {
           return isa<hw::AsyncDotOp>(user) &&
                  op->getBlock()->findAncestorOpInBlock(*user)->isBeforeInBlock(
                      op);
         });
}

/// Whether `tile` is a 16-bit left operand of wgmma that is live together with
/// a second one. Registers are then too few for either to be held in fp32.
static bool isCrowdedOperand(Value tile) {
  auto isRegisterLhs = [](OpOperand &use) {
    return isa<hw::AsyncDotOp>(use.getOwner()) && use.getOperandNumber() == 0 &&
           isTile(use.get()) && getElementBytes(use.get().getType()) == 2;
  };
  auto use = llvm::find_if(tile.getUses(), isRegisterLhs);
  if (use == tile.use_end())
    return false;
  Operation *dot = use->getOwner();
  DominanceInfo dominance;
  return llvm::any_of(
      dot->getBlock()->getOps<hw::AsyncDotOp>(), [&](hw::AsyncDotOp other) {
        return other.getA() != tile && isRegisterLhs(other.getAMutable()) &&
               dominance.dominates(other.getA(), dot) &&
               dominance.dominates(tile, other);
      });
}

// ptxas moves the last instruction that makes an operand down to its wgmma. If
// that is the rounding to 16 bits, twice the registers stay live until then. So
// the operand gets an earlier reader: stores that never execute, on a condition
// that ptxas cannot see through.
void anchorOperand(Lowering &b, Value value) {
  if (!isCrowdedOperand(value))
    return;
  SmallVector<Value> registers = b.read(value);
  SmallVector<Value> words = b.packWords(gather(registers, getLive(registers)));
  Value lane = b.bitAnd(b.getThreadId(), b.i32(kWarpSize - 1));
  Value zero = b.shuffle(NVVM::ShflKind::idx, lane, b.i32(0));
  b.emitIf(b.compare(LLVM::ICmpPredicate::ne, zero, b.i32(0)), [&] {
    Value nowhere = LLVM::IntToPtrOp::create(b, b.getSharedPointerType(), zero);
    // A fragment's four words are neighbours for wgmma as for a store.
    constexpr size_t kFragmentWords = 4;
    for (size_t i = 0; i + kFragmentWords <= words.size(); i += kFragmentWords)
      b.storeShared(b.offsetPointer(nowhere, static_cast<int64_t>(4 * i)),
                    ArrayRef(words).slice(i, kFragmentWords), nullptr);
  });
}

/// Emits the fence that starts a dot. It pins the registers that the dot reads,
/// so that their producers cannot sink in among its instructions.
static void fence(Lowering &b, hw::AsyncDotOp op, MutableArrayRef<Value> sums,
                  bool pinsLhs) {
  SmallVector<unsigned> live = getLive(sums);
  SmallVector<Value> pinned = gather(sums, live), lhs;
  SmallVector<unsigned> liveLhs;
  Type type = b.getRegisterType(op.getLhsTile());
  if (pinsLhs) {
    lhs = b.read(op.getA());
    liveLhs = getLive(lhs);
    size_t perWord = 4 / getElementBytes(type);
    SmallVector<Value> elements = gather(lhs, liveLhs);
    for (size_t i = 0; i < elements.size(); i += perWord)
      pinned.push_back(
          b.packWords(ArrayRef(elements).slice(i, perWord)).front());
  }

  ValueRange results = thread::WgmmaFenceOp::create(b, pinned).getResults();
  scatter(results.take_front(live.size()), live, sums);
  if (liveLhs.empty())
    return;
  scatter(b.unpackWords(results.drop_front(live.size()), type), liveLhs, lhs);
  b.bind(op.getA(), lhs);
}

namespace {
/// A left operand that is unpacked part by part, each while the tensor cores
/// work on the one before. Each part has a fence of its own.
class Parts {
public:
  Parts(Lowering &b, const RegisterOperand &lhs, ArrayRef<uint32_t> blocks,
        unsigned depth, unsigned step)
      : b(b) {
    for (unsigned k = 0; k < depth; k += step) {
      if (k % (kStepsInPart * step) == 0)
        words.emplace_back();
      for (uint32_t at : blocks)
        llvm::append_range(words.back(), lhs.getFragment(at, k));
    }
  }

  /// The fragments come by depth, and then by block.
  SmallVector<Value, 4> takeFragment() {
    if (pinned.empty()) {
      fences.push_back(thread::WgmmaFenceOp::create(b, words[fences.size()]));
      pinned = fences.back()->getResults();
    }
    SmallVector<Value, 4> fragment(pinned.take_front(kFragmentWords));
    pinned = pinned.drop_front(kFragmentWords);
    return fragment;
  }

  void sinkArithmetic();

private:
  /// On an H100, two steps along the depth did better than one or four.
  static constexpr unsigned kStepsInPart = 2;
  static constexpr unsigned kFragmentWords = 4;

  Lowering &b;
  SmallVector<SmallVector<Value>> words;
  SmallVector<Operation *> fences;
  ValueRange pinned;
};
} // namespace

/// Moves what precedes the first fence down to the last one before its users.
void Parts::sinkArithmetic() {
  DenseMap<Operation *, size_t> parts;
  for (auto [part, fence] : llvm::enumerate(fences))
    parts[fence] = part;
  SmallVector<Operation *> places(fences);
  for (Operation *next = fences.front()->getPrevNode(); next;) {
    Operation *op = std::exchange(next, next->getPrevNode());
    if (op->getNumRegions() || !isMemoryEffectFree(op))
      continue;
    size_t part = fences.size() - 1;
    for (Operation *user : op->getUsers())
      part = std::min(part, parts.lookup(user));
    if (!part)
      continue;
    parts[op] = part;
    op->moveBefore(std::exchange(places[part], op));
  }
}

void lower(Lowering &b, hw::AsyncDotOp op) {
  Layout layout = getLayout(op);
  RankedTensorType a = op.getLhsTile();
  Type sumType = op.getType().getElementType();
  SharedOperand rhs(b, op, /*isLhs=*/false);
  std::optional<SharedOperand> sharedLhs;
  if (!isTile(op.getA()))
    sharedLhs.emplace(b, op, /*isLhs=*/true);

  // The first instruction can overwrite a zero accumulator without reading it.
  SmallVector<Value> sums = b.read(op.getAcc());
  Value zero = b.zero(sumType);
  bool startsAtZero =
      llvm::all_of(sums, [&](Value sum) { return !sum || sum == zero; });
  if (startsAtZero)
    llvm::fill(sums, Value());
  SmallVector<Value> unpinned;
  if (!sharedLhs)
    unpinned = b.read(op.getA());
  // A lone warpgroup overlaps with other programs, and loses by more fences.
  bool isInParts = tile::getNumWarps(op) > kWarpsPerGroup && unpacksLhs(op);
  fence(b, op, sums, hasFreshLhs(op) && !isInParts);
  std::optional<RegisterOperand> heldLhs;
  if (!sharedLhs) {
    heldLhs.emplace(b, op.getA(), op, /*isLhs=*/true);
    // The pin would hide from LLVM what a loop carries unchanged.
    if (!llvm::all_of(op.getA().getUsers(), llvm::IsaPred<hw::AsyncDotOp>))
      b.bind(op.getA(), unpinned);
  }

  auto blocks = getAccumulatorBlocks(
      layout, chooseColumns(layout, rhs, sumType.isInteger()));
  unsigned step = kMmaDepthBytes / getElementBytes(a);
  std::optional<Parts> parts;
  if (isInParts)
    parts.emplace(b, *heldLhs, llvm::to_vector(llvm::make_first_range(blocks)),
                  a.getDimSize(1), step);
  for (unsigned k = 0; k < a.getDimSize(1); k += step) {
    for (const auto &[at, regs] : blocks) {
      SmallVector<Value, 4> lhs =
          sharedLhs ? SmallVector<Value, 4>{sharedLhs->getDescriptor(at, k)}
          : parts   ? parts->takeFragment()
                    : heldLhs->getFragment(at, k);
      auto wgmma = thread::WgmmaOp::create(
          b, SmallVector<Type>(regs.size(), sumType), lhs,
          rhs.getDescriptor(at, k),
          startsAtZero && !k ? SmallVector<Value>() : gather(sums, regs),
          a.getElementType(), op.getB().getType().getTile().getElementType(),
          sharedLhs && sharedLhs->isTransposed(), rhs.isTransposed());
      scatter(wgmma.getResults(), regs, sums);
    }
  }
  if (parts)
    parts->sinkArithmetic();
  NVVM::WgmmaGroupSyncAlignedOp::create(b);
  b.bind(op, sums);
}

void lower(Lowering &b, hw::DotWaitOp op) {
  SmallVector<SmallVector<Value>, 2> tiles;
  SmallVector<Value> pinned;
  for (Value tile : op.getTiles()) {
    tiles.push_back(b.read(tile));
    llvm::append_range(pinned, gather(tiles.back(), getLive(tiles.back())));
  }
  ValueRange ready =
      thread::WgmmaWaitOp::create(b, pinned, op.getPending()).getResults();
  for (auto [registers, result] : llvm::zip_equal(tiles, op.getResults())) {
    SmallVector<unsigned> live = getLive(registers);
    scatter(ready.take_front(live.size()), live, registers);
    ready = ready.drop_front(live.size());
    b.bind(result, registers);
  }
}

} // namespace tegula::lowering
