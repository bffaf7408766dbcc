//===- StageOperands.cpp - Put dot operands into shared memory ------------===//

#include "SplitDepth.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "tegula/Analysis/Addresses.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Passes.h"

using namespace mlir;

namespace tegula {
#define GEN_PASS_DEF_STAGEOPERANDS
#include "tegula/Passes/Passes.h.inc"

/// The most that a loop-invariant operand may occupy of a thread's registers.
constexpr unsigned kMaxResidentBytes = 256;

namespace {
/// An operand, traced back through the ops that a hw.view can stand for.
struct Source {
  explicit Source(Value operand);

  bool isLoad() const {
    return isa_and_present<tile::LoadOp, tile::DescriptorLoadOp>(
        tile.getDefiningOp());
  }
  /// The operand's dimension that is cheapest to write contiguously.
  unsigned getNaturalDim() const;

  Value tile;
  /// For each dimension of the operand, that of `tile`, or -1 for a new one.
  SmallVector<int32_t> dims;
};

class Stager {
public:
  void run(tile::DotOp dot);

private:
  Value getBuffer(tile::DotOp dot, const Source &source, unsigned fastest);
  Value stage(tile::DotOp dot, Value operand, unsigned depthDim);

  DenseMap<std::pair<Value, unsigned>, Value> buffers;
};
} // namespace

Source::Source(Value operand)
    : tile(operand),
      dims(llvm::to_vector(llvm::seq<int32_t>(getShape(operand).getRank()))) {
  // A view needs a fastest dimension that is really there.
  if (llvm::is_contained(tile::getShape(operand.getType()).take_back(2), 1))
    return;
  while (Operation *op = tile.getDefiningOp()) {
    std::optional<SmallVector<int32_t>> step = getSourceDims(op);
    if (!step || isa<tile::BroadcastOp>(op))
      return;
    for (int32_t &dim : dims)
      dim = dim < 0 ? dim : (*step)[dim];
    tile = op->getOperand(0);
  }
}

unsigned Source::getNaturalDim() const {
  unsigned last = dims.size() - 1;
  if (auto load = tile.getDefiningOp<tile::LoadOp>())
    if (std::optional<uint32_t> axis = load.getVectorAxis())
      return dims[last - 1] == static_cast<int32_t>(*axis) ? last - 1 : last;
  return dims[last - 1] > dims[last] ? last - 1 : last;
}

/// The dimension of `operand` along which the largest load that it is computed
/// from has its vectors, which is how threads will hold it. None if a dot comes
/// in between, whose layout is then the one that counts.
static std::optional<unsigned> findLoadedDim(Value operand) {
  constexpr size_t kMaxTiles = 256;
  TileShape shape = getShape(operand);
  unsigned last = shape.getRank() - 1;
  // Each tile, with the index bits in it that vary along the operand's columns.
  llvm::SetVector<std::pair<Value, uint32_t>> reached;
  reached.insert({operand, shape.getMask(last - 1)});
  std::optional<unsigned> dim;
  int64_t mostBytes = 0;
  for (size_t next = 0; next < std::min(reached.size(), kMaxTiles); ++next) {
    auto [tile, bits] = reached[next];
    Operation *op = tile.getDefiningOp();
    if (!op)
      continue;
    if (isa<tile::DotOp, hw::AsyncDotOp, scf::ForOp>(op) &&
        getShape(tile).getNumElements() == shape.getNumElements())
      return std::nullopt;
    if (auto load = dyn_cast<tile::LoadOp>(op)) {
      TileShape loaded = getShape(load);
      int64_t bytes = loaded.getNumElements() * getElementBytes(load.getType());
      // A row or a column that is broadcast says nothing of the order.
      uint32_t all = loaded.getNumIndices() - 1;
      if (bytes > mostBytes && bits && bits != all && load.getVectorAxis()) {
        mostBytes = bytes;
        dim = lowestBit(loaded.getMask(*load.getVectorAxis())) & bits ? last - 1
                                                                      : last;
      }
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      unsigned number = cast<OpResult>(tile).getResultNumber();
      reached.insert({branch.thenYield().getOperand(number), bits});
      reached.insert({branch.elseYield().getOperand(number), bits});
    } else if (std::optional<uint32_t> source = getSourceIndex(op, bits)) {
      reached.insert({op->getOperand(0), *source});
    } else if (op->hasTrait<OpTrait::Elementwise>()) {
      for (Value input : llvm::make_filter_range(op->getOperands(), isTile))
        reached.insert({input, bits});
    }
  }
  return dim;
}

/// Whether warpgroups divide the dot's columns among them, and so all need the
/// same rows of its left operand.
static bool sharesRows(tile::DotOp dot) {
  return getEngine(dot) == DotEngine::Wgmma &&
         dot.getType().getDimSize(0) / kWgmmaRows <
             tile::getNumWarps(dot) / kWarpsPerGroup;
}

/// Whether the dot should take `operand` from the registers it was made in.
static bool staysInRegisters(tile::DotOp dot, Value operand, bool isLhs) {
  DotEngine engine = getEngine(dot);
  Source source(operand);
  if (engine == DotEngine::Fma || source.isLoad())
    return false;
  bool isTransposed = source.getNaturalDim() + 1 != source.dims.size();
  if (engine == DotEngine::Wgmma &&
      (!isLhs || (isTransposed && getElementBytes(operand.getType()) == 2)))
    return false;
  auto loop = dot->getParentOfType<LoopLikeOpInterface>();
  // Each warpgroup would compute all of it, or get it through shared memory.
  if (!loop || !loop.isDefinedOutsideOfLoop(operand))
    return !sharesRows(dot);
  TileShape shape = getShape(operand);
  unsigned warps = std::min(tile::getNumWarps(dot),
                            shape.getExtent(shape.getRank() - 2) / kMmaRows);
  return isLhs && shape.getNumElements() * getElementBytes(operand.getType()) <=
                      kMaxResidentBytes * kWarpSize * warps;
}

Value Stager::getBuffer(tile::DotOp dot, const Source &source,
                        unsigned fastest) {
  OpBuilder b(dot);
  auto type = hw::BufferType::get(cast<RankedTensorType>(source.tile.getType()),
                                  fastest);
  Value &buffer = buffers[{source.tile, fastest}];
  if (!buffer) {
    b.setInsertionPointAfterValue(source.tile);
    buffer = hw::StageOp::create(b, dot.getLoc(), type, source.tile);
  }
  return buffer;
}

Value Stager::stage(tile::DotOp dot, Value operand, unsigned depthDim) {
  Source source(operand);
  // Only 16-bit elements can be transposed on their way to the tensor cores.
  bool needsDepthFastest = getEngine(dot) == DotEngine::Wgmma &&
                           getElementBytes(operand.getType()) != 2;
  unsigned fastest =
      source.dims[needsDepthFastest ? depthDim
                                    : findLoadedDim(operand).value_or(
                                          source.getNaturalDim())];

  OpBuilder b(dot);
  Value buffer = getBuffer(dot, source, fastest);
  if (source.tile == operand)
    return buffer;

  auto stored = cast<hw::BufferType>(buffer.getType());
  SmallVector<int32_t> order, storedOrder(stored.getOrder());
  storedOrder.push_back(-1);
  for (int32_t storedDim : storedOrder)
    for (auto [dim, sourceDim] : llvm::enumerate(source.dims))
      if (sourceDim == storedDim)
        order.push_back(dim);
  auto type = hw::BufferType::get(b.getContext(),
                                  cast<RankedTensorType>(operand.getType()),
                                  order, stored.getSwizzle());
  return hw::ViewOp::create(b, dot.getLoc(), type, buffer);
}

void Stager::run(tile::DotOp dot) {
  OpBuilder b(dot);
  bool isAsync = getEngine(dot) == DotEngine::Wgmma;
  unsigned last = dot.getType().getRank() - 1;
  auto place = [&](Value operand, bool isLhs) -> Value {
    if (staysInRegisters(dot, operand, isLhs))
      return operand;
    Value buffer = stage(dot, operand, isLhs ? last : last - 1);
    return isAsync ? buffer : hw::FetchOp::create(b, dot.getLoc(), buffer);
  };
  Value lhs = place(dot.getA(), /*isLhs=*/true);
  Value rhs = place(dot.getB(), /*isLhs=*/false);
  if (!isAsync) {
    dot->setOperands({lhs, rhs, dot.getAcc()});
    return;
  }
  dot.replaceAllUsesWith(
      hw::AsyncDotOp::create(b, dot.getLoc(), lhs, rhs, dot.getAcc())
          .getResult());
  dot.erase();
}

namespace {
struct StageOperands : impl::StageOperandsBase<StageOperands> {
  void runOnOperation() override {
    if (failed(verifyEnginesChosen(getOperation())))
      return signalPassFailure();
    SmallVector<tile::DotOp> dots;
    getOperation().walk([&](tile::DotOp dot) { dots.push_back(dot); });
    // Last to first, so that no dot is replaced while another's key names it.
    Stager stager;
    for (tile::DotOp dot : llvm::reverse(dots))
      stager.run(dot);
    getOperation().walk(splitDepth);
    eraseDeadOps(getOperation());
  }
};
} // namespace
} // namespace tegula
