//===- LayoutSolver.cpp - Choosing layouts, without touching IR -----------===//

#include "LayoutSolver.h"

#include "LayoutCosts.h"
#include "LayoutRules.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Layout/Exchange.h"
#include "tegula/Layout/Shuffles.h"
#include "llvm/ADT/IntEqClasses.h"

#include <queue>

using namespace mlir;

namespace tegula {

/// What a barrier between warpgroups costs beside a producer. They would
/// otherwise drift apart, so that one's dots hide the other's arithmetic.
constexpr double kLockstepCost = 1000;

/// A group weighs no more layouts than this, which keeps the pass linear.
constexpr unsigned kMaxCandidates = 8;

/// The search for a better layout weighs all of a group's ops some hundred
/// times, so it is left out for larger groups than this.
constexpr unsigned kMaxOpsToSearch = 12;

namespace {
struct Wish {
  Layout layout;
  unsigned elementBytes;
  double weight;
  /// Whether a tile arrives in this layout, or else is wanted in it.
  bool arrives;
};

struct Group {
  TileShape shape;
  unsigned numWarps = 0;
  SmallVector<Value> tiles;
  /// The uses that take the group's layout as it is.
  SmallVector<OpOperand *> uses;
  /// The ops that do something other than compute in the group's layout.
  SmallVector<Operation *> ops;
  SmallVector<Wish, 2> wishes;
  /// The instructions for each register of the layout.
  double work = 0;
  SmallVector<IndexWork, 0> indexWork;
  bool hasDot = false;
  bool isDecided = false;
};

/// Tiles, and uses of tiles, that must share a layout.
struct Bundle {
  SmallVector<Value, 2> tiles;
  SmallVector<OpOperand *, 3> uses;
  Operation *op = nullptr;
  double work = 0;
};

class Solver {
public:
  LayoutSolution run(func::FuncOp kernel);

private:
  bool isVirtual(Value tile) const {
    return solution.virtualTiles.contains(tile);
  }
  void collect(Operation *op);
  void collectControlFlow(Operation *op);
  void formGroups();

  bool isAccumulated(Value tile) const;
  bool needsWholeRows() const;
  void settleDot(Operation *dot, bool wholeRows);
  void decide(Group &group);
  double getCost(const Group &group, const Layout &layout);
  Layout improve(const Group &group, Layout layout);
  void settle(Operation *op, const Layout &layout);

  void require(OpOperand &use, const Layout &layout);
  void produce(Value tile, const Layout &layout);
  void wish(Value tile, const Layout &layout, Operation *by,
            bool arrives = false);
  void enqueue(unsigned group);

  LayoutSolution solution;
  AddressAnalysis addresses;
  bool hasProducer = false;
  SmallVector<Bundle> bundles;
  SmallVector<Operation *> dots;
  SmallVector<Group, 0> groups;
  /// The groups that hold the result of a dot.
  DenseSet<unsigned> accumulators;
  DenseMap<Value, unsigned> groupOf;
  /// The layouts in which each virtual tile has been wished for.
  DenseMap<Value, SmallVector<Layout, 1>> rebuilt;
  /// Rank, size, strength of opinion, and the negated group number.
  std::priority_queue<std::tuple<int, uint32_t, int, int>> queue;
};
} // namespace

//===----------------------------------------------------------------------===//
// Forming groups
//===----------------------------------------------------------------------===//

void Solver::collectControlFlow(Operation *op) {
  auto join = [&](ArrayRef<Value> tiles, ArrayRef<OpOperand *> uses) {
    if (isTile(tiles.front()))
      bundles.push_back({to_vector(tiles), to_vector(uses)});
  };
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    for (BlockArgument carried : loop.getRegionIterArgs())
      join({carried, loop.getTiedLoopResult(carried)},
           {loop.getTiedLoopInit(carried),
            loop.getTiedLoopYieldedValue(carried)});
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    for (auto [i, result] : llvm::enumerate(branch.getResults()))
      join(result, {&branch.thenYield()->getOpOperand(i),
                    &branch.elseYield()->getOpOperand(i)});
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    for (auto [i, carried] : llvm::enumerate(loop.getBeforeArguments()))
      join(carried,
           {&loop->getOpOperand(i), &loop.getYieldOp()->getOpOperand(i)});
    for (auto [i, passed] : llvm::enumerate(loop.getAfterArguments()))
      join({passed, loop.getResult(i)},
           &loop.getConditionOp()->getOpOperand(i + 1));
  }
}

void Solver::collect(Operation *op) {
  if (isa<scf::SCFDialect>(op->getDialect()))
    return collectControlFlow(op);
  SmallVector<Value, 2> results(
      llvm::make_filter_range(op->getResults(), isTile));
  SmallVector<OpOperand *, 3> uses;
  for (OpOperand &use : op->getOpOperands())
    if (isTile(use.get()))
      uses.push_back(&use);
  if (results.empty() && uses.empty())
    return;

  auto isVirtualUse = [&](OpOperand *use) { return isVirtual(use->get()); };
  if (isRebuildable(op) && !comparesPairs(op) && !joinsForSplit(op) &&
      (isa<tile::BroadcastOp>(op) || llvm::all_of(uses, isVirtualUse))) {
    solution.virtualTiles.insert_range(results);
    return;
  }

  if (op->hasTrait<OpTrait::Elementwise>() || isa<tile::ScanOp>(op)) {
    bundles.push_back(
        {results, uses, isa<tile::ScanOp>(op) ? op : nullptr, getWeight(op)});
  } else if (isa<tile::DotOp, hw::AsyncDotOp>(op)) {
    dots.push_back(op);
    bundles.push_back({results});
  } else if (std::optional<AccessShape> access =
                 getAccessShape(op, addresses)) {
    // The data is what may be worth converting. Addresses follow the access,
    // unless they were computed element by element, which gives it nothing to
    // gain from another layout.
    Bundle bundle{results, {}, op};
    if (!isa<tile::LoadOp, hw::CopyOp>(op))
      bundle.uses.push_back(uses[1]);
    if (isa<hw::CopyOp>(op) || (access->width == 1 && !isVirtualUse(uses[0])))
      bundle.uses.push_back(uses[0]);
    bundles.push_back(bundle);
  } else if (isa<tile::GatherOp>(op)) {
    bundles.push_back({{}, {uses[0]}});
    bundles.push_back({results, {uses[1]}});
  } else if (isa<tile::PrintOp, tile::ProbeOp>(op)) {
    for (OpOperand *use : uses)
      bundles.push_back({{}, {use}});
  } else if (uses.empty()) {
    bundles.push_back({results, {}, op});
  } else {
    bundles.push_back(
        {{}, uses, op, isa<tile::ReduceOp>(op) ? getWeight(op) : 0});
    for (Value result : results)
      bundles.push_back({{result}});
  }
}

void Solver::formGroups() {
  llvm::IntEqClasses classes(bundles.size());
  for (auto [index, bundle] : llvm::enumerate(bundles))
    for (Value tile : bundle.tiles)
      groupOf[tile] = index;
  for (auto [index, bundle] : llvm::enumerate(bundles))
    for (OpOperand *use : bundle.uses)
      if (auto found = groupOf.find(use->get()); found != groupOf.end())
        classes.join(index, found->second);
  classes.compress();

  groups.resize(classes.getNumClasses());
  for (auto [index, bundle] : llvm::enumerate(bundles)) {
    Group &group = groups[classes[index]];
    Value sample = bundle.tiles.empty() ? bundle.uses.front()->get()
                                        : bundle.tiles.front();
    group.shape = getShape(sample);
    group.numWarps = tile::getNumWarps(sample.getParentBlock()->getParentOp());
    llvm::append_range(group.tiles, bundle.tiles);
    llvm::append_range(group.uses, bundle.uses);
    if (bundle.op)
      group.ops.push_back(bundle.op);
    group.work += bundle.work;
    for (Value tile : bundle.tiles)
      groupOf[tile] = classes[index];
  }
}

//===----------------------------------------------------------------------===//
// Wishes
//===----------------------------------------------------------------------===//

void Solver::enqueue(unsigned index) {
  const Group &group = groups[index];
  int opinion =
      !group.wishes.empty()
          ? 2
          : llvm::any_of(
                group.ops,
                llvm::IsaPred<tile::AccessOpInterface, tile::AtomicCASOp>);
  // A group without an opinion waits if a neighbour may yet hand it a layout.
  // Else it goes before the rows and columns that are broadcast into it.
  auto rearranges = [](Operation *op) {
    return isa_and_present<tile::PermuteOp, tile::ReshapeOp, tile::WindowOp>(
        op);
  };
  bool waits = !opinion && (llvm::any_of(group.ops, rearranges) ||
                            llvm::any_of(group.tiles, [&](Value tile) {
                              return rearranges(tile.getDefiningOp()) ||
                                     tile.getDefiningOp<tile::ReduceOp>();
                            }));
  queue.emplace(group.hasDot + !waits, group.shape.getNumIndices(), opinion,
                -static_cast<int>(index));
}

/// A wish for a virtual tile passes to the real ones that it is built from.
void Solver::wish(Value tile, const Layout &layout, Operation *by,
                  bool arrives) {
  SmallVector<std::pair<Value, Layout>, 4> worklist = {{tile, layout}};
  while (!worklist.empty()) {
    auto [next, wanted] = worklist.pop_back_val();
    if (isVirtual(next)) {
      if (llvm::is_contained(rebuilt[next], wanted))
        continue;
      rebuilt[next].push_back(wanted);
      Operation *op = next.getDefiningOp();
      for (Value operand : llvm::make_filter_range(op->getOperands(), isTile))
        worklist.emplace_back(operand, *inferSourceLayout(op, wanted));
      continue;
    }
    auto found = groupOf.find(next);
    if (found == groupOf.end() || groups[found->second].isDecided)
      continue;
    // A conversion goes where the tile is made, so that is how often it runs.
    Operation *at = next.getDefiningOp() ? next.getDefiningOp() : by;
    Group &group = groups[found->second];
    group.wishes.push_back(
        {wanted, getElementBytes(next.getType()), getWeight(at), arrives});
    group.hasDot |= next == tile && isa<tile::DotOp, hw::AsyncDotOp>(by);
    enqueue(found->second);
  }
}

void Solver::require(OpOperand &use, const Layout &layout) {
  solution.operands.insert_or_assign(&use, layout);
  wish(use.get(), layout, use.getOwner());
}

void Solver::produce(Value tile, const Layout &layout) {
  solution.results.insert_or_assign(tile, layout);
  wish(tile, layout, tile.getDefiningOp(), /*arrives=*/true);
}

//===----------------------------------------------------------------------===//
// Deciding
//===----------------------------------------------------------------------===//

bool Solver::isAccumulated(Value tile) const {
  auto found = groupOf.find(tile);
  return found != groupOf.end() && accumulators.contains(found->second);
}

void Solver::settleDot(Operation *dot, bool wholeRows) {
  auto plain = dyn_cast<tile::DotOp>(dot);
  DotEngine engine = plain ? getEngine(plain) : DotEngine::Wgmma;
  Layout accumulator = getAccumulatorLayout(engine, getShape(dot->getResult(0)),
                                            tile::getNumWarps(dot), wholeRows);
  produce(dot->getResult(0), accumulator);
  require(dot->getOpOperand(2), accumulator);
  // The order of a sum's terms is free, as long as both operands agree on it.
  // An accumulator's own order spares a wide left operand its conversion.
  Value lhs = dot->getOperand(0);
  bool keepsOrder = engine == DotEngine::Mma && isAccumulated(lhs) &&
                    getElementBytes(lhs.getType()) >= 4 &&
                    getShape(lhs).getExtents().back() % kMmaColumns == 0;
  for (auto [index, getOperandLayout] :
       {std::pair(0, &getLhsLayout), std::pair(1, &getRhsLayout)}) {
    Value operand = dot->getOperand(index);
    if (!isTile(operand))
      continue;
    Layout layout = getOperandLayout(engine, accumulator, getShape(operand),
                                     getElementBytes(operand.getType()));
    auto columns = llvm::to_vector(layout.getColumns());
    if (keepsOrder) {
      columns[0] *= 2;
      columns[1] *= 2;
    }
    require(dot->getOpOperand(index), {layout.getShape(), columns});
  }
}

double Solver::getCost(const Group &group, const Layout &layout) {
  double cost = (group.work + 0.01) * layout.getNumLiveRegisters();
  for (const IndexWork &work : group.indexWork)
    cost += work.getCost(layout);
  for (const Wish &wish : group.wishes) {
    const Layout &from = wish.arrives ? wish.layout : layout;
    const Layout &to = wish.arrives ? layout : wish.layout;
    cost += wish.weight * getConversionCost(from, to, wish.elementBytes);
    if (hasProducer && getWarpsPerSet(from, to) > kWarpsPerGroup &&
        !Shuffles::plan(from, to, wish.elementBytes))
      cost += wish.weight * kLockstepCost;
  }
  for (Operation *op : group.ops) {
    if (std::optional<AccessShape> access = getAccessShape(op, addresses))
      cost += getWeight(op) * access->choose(layout).second;
    else if (auto reduce = dyn_cast<tile::ReduceOp>(op))
      cost += getWeight(op) * getReductionCost(layout, reduce.getAxis());
    else if (auto scan = dyn_cast<tile::ScanOp>(op))
      cost += getWeight(op) * getScanCost(layout, scan.getAxis());
    else if (std::optional<BufferAccess> buffer = getBufferAccess(op))
      cost += getWeight(op) * buffer->getCost(layout);
    else if (isSplit(op))
      cost += getWeight(op) *
              getSplitCost(layout, getElementBytes(op->getResultTypes()[0]));
  }
  return cost;
}

/// Trades one thread bit after another while that lowers the cost. It finds the
/// layouts that suit two orders at once, in which a thread holds a small block.
Layout Solver::improve(const Group &group, Layout layout) {
  double least = getCost(group, layout);
  for (std::optional<Layout> start; start != layout;) {
    start = layout;
    for (auto [position, old] : llvm::enumerate(start->getColumns())) {
      for (uint32_t bit : splitBits(group.shape.getNumIndices() - 1)) {
        if (bit == old || !group.shape.isWhole(bit))
          continue;
        auto columns = llvm::to_vector(start->getColumns());
        llvm::replace(columns, bit, old);
        columns[position] = bit;
        Layout trial(group.shape, columns);
        if (double cost = getCost(group, trial); cost < least) {
          least = cost;
          layout = trial;
        }
      }
    }
  }
  return layout;
}

/// Follows the consequences of its group's layout for one of `Group::ops`.
void Solver::settle(Operation *op, const Layout &layout) {
  if (std::optional<AccessShape> access = getAccessShape(op, addresses)) {
    // A copy has no data in registers, and must be made in whole vectors.
    Layout chosen =
        isa<hw::CopyOp>(op)
            ? access->getBlocked(layout.getShape(), layout.getNumWarps(),
                                 access->width)
            : access->choose(layout).first;
    for (OpOperand &use : op->getOpOperands())
      if (isTile(use.get()))
        require(use, chosen);
    for (Value result : op->getResults())
      produce(result, chosen);
    return;
  }
  for (Value result : llvm::make_filter_range(op->getResults(), isTile)) {
    std::optional<Layout> inferred = inferResultLayout(op, layout);
    if (!inferred)
      continue;
    produce(result, *inferred);
    // A join is free where each thread has both halves.
    for (Operation *broadcast : result.getUsers())
      for (Operation *join : broadcast->getUsers())
        if (isa<tile::BroadcastOp>(broadcast) && joinsForSplit(join))
          wish(join->getResult(0),
               inferred->moveTo(getShape(join->getResult(0))), join,
               /*arrives=*/true);
  }
}

void Solver::decide(Group &group) {
  SmallVector<Layout> candidates;
  auto consider = [&](const Layout &layout) {
    if (candidates.size() < kMaxCandidates &&
        !llvm::is_contained(candidates, layout))
      candidates.push_back(layout);
  };
  for (const Wish &wish : group.wishes)
    consider(wish.layout);
  for (const Layout &layout :
       proposeLayouts(group.ops, group.shape, group.numWarps, addresses))
    consider(layout);
  if (!candidates.empty() && llvm::any_of(group.ops, isSplit))
    consider(holdPairs(candidates.front()));
  // Leaving a dot's layout is worth weighing only for an operand that several
  // warps would each compute.
  auto isRepeated = [](const Layout &layout) {
    return layout.getCopyBits() >= kWarpSize;
  };
  if (!group.hasDot ||
      (llvm::none_of(group.tiles,
                     [&](Value tile) { return isAccumulated(tile); }) &&
       llvm::all_of(candidates, isRepeated)))
    consider(getDefaultLayout(group.ops, group.shape, group.numWarps));

  if (group.shape.getRank() == 1 && candidates.size() > 1)
    group.indexWork =
        findIndexWork(group.uses, group.ops, solution.virtualTiles, addresses);
  auto costs = llvm::map_to_vector(
      candidates, [&](const Layout &layout) { return getCost(group, layout); });
  Layout layout = candidates[llvm::min_element(costs) - costs.begin()];
  if (!group.hasDot && group.ops.size() <= kMaxOpsToSearch &&
      llvm::any_of(group.ops, [&](Operation *op) {
        std::optional<BufferAccess> buffer = getBufferAccess(op);
        return buffer && buffer->isWasteful(layout);
      }))
    layout = improve(group, layout);

  group.isDecided = true;
  for (OpOperand *use : group.uses)
    require(*use, layout);
  for (Value tile : group.tiles) {
    Operation *op = tile.getDefiningOp();
    if (!solution.results.try_emplace(tile, layout).second ||
        !isa_and_present<tile::PermuteOp, tile::ReshapeOp, tile::WindowOp>(op))
      continue;
    if (std::optional<Layout> source = inferSourceLayout(op, layout))
      wish(op->getOperand(0), *source, op);
  }
  for (Operation *op : group.ops)
    settle(op, layout);
}

/// Whether some dot's rows go on to a reduction or into another dot, which is
/// free only if no two warps share a row.
bool Solver::needsWholeRows() const {
  for (Operation *dot : dots)
    if (isAccumulated(dot->getOperand(0)))
      return true;
  return llvm::any_of(accumulators, [&](unsigned index) {
    return llvm::any_of(groups[index].ops, [&](Operation *op) {
      auto reduce = dyn_cast<tile::ReduceOp>(op);
      return reduce && reduce.getAxis() + 1 == groups[index].shape.getRank();
    });
  });
}

LayoutSolution Solver::run(func::FuncOp kernel) {
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) { collect(op); });
  formGroups();
  hasProducer = !kernel.getOps<hw::ProducerOp>().empty();
  for (Operation *dot : dots)
    accumulators.insert(groupOf.at(dot->getResult(0)));
  bool wholeRows = needsWholeRows();
  for (Operation *dot : dots)
    settleDot(dot, wholeRows);
  for (unsigned index = 0; index < groups.size(); ++index)
    enqueue(index);
  while (!queue.empty()) {
    Group &group = groups[-std::get<3>(queue.top())];
    queue.pop();
    if (!group.isDecided)
      decide(group);
  }
  return std::move(solution);
}

LayoutSolution solveLayouts(func::FuncOp kernel) {
  return Solver().run(kernel);
}

} // namespace tegula
