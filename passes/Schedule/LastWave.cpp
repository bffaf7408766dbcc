//===- LastWave.cpp - Blocks share the programs of a thin wave ------------===//
//
// Programs seldom come in whole waves, and a wave of a few takes as long as a
// full one. So the loop over programs leaves a thin last wave out, and narrowed
// copies of the program follow it:
//
//   for program in the full waves: ...
//   if four blocks are free for each program that is left: a quarter of one
//   else if two are: a half
//
// A copy has rings of its own, with more slots in the memory of the loop's. One
// loop cannot serve all widths: ptxas serializes wgmma of different widths that
// share an accumulator.
//
//===----------------------------------------------------------------------===//

#include "LastWave.h"

#include "Columns.h"
#include "PlannedLoad.h"
#include "mlir/IR/IRMapping.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/SchedulingAttrs.h"
#include "tegula/Layout/DotLayouts.h"
#include "tegula/Passes/DeadOps.h"
#include "tegula/Passes/Remarks.h"

using namespace mlir;

namespace tegula {

using Predicate = arith::CmpIPredicate;

/// With fewer columns, a dot's time is that of reading its left operand.
constexpr int64_t kLeastColumns = 64;
/// These hide the latency of L2 in the shortest of iterations.
constexpr int64_t kMostSlots = 8;

Operation *findLastWave(Operation *op) {
  if (isa<hw::RingOp>(op)) {
    auto steps = op->getUsers();
    auto wait = llvm::find_if(steps, llvm::IsaPred<hw::RingWaitOp>);
    op = wait == steps.end() ? nullptr : *wait;
  }
  while (op && !op->hasAttr(hw::kLastWaveAttr))
    op = op->getParentOp();
  return op;
}

/// Whether the time of a dot's loop falls with its columns. It does not if
/// threads make the left operand, and if warpgroups divide the columns.
static bool gainsByNarrowing(hw::AsyncDotOp dot, scf::ForOp programs) {
  auto rows = static_cast<uint32_t>(dot.getType().getDimSize(0));
  return getHomeLoop(dot) != programs && !isTile(dot.getA()) &&
         lowestBit(rows) >= tile::getNumWarps(dot) * kMmaRows;
}

/// Into how many parts a program can be cut, the most first.
static SmallVector<int32_t> listPartCounts(func::FuncOp kernel,
                                           scf::ForOp programs) {
  // Of two resident programs, one runs faster when the other is missing.
  if (!isAloneWithProducers(kernel))
    return {};
  std::optional<Columns> columns = Columns::find(*programs.getBody());
  if (!columns || !columns->areIndependent(MemoryOrder(kernel)) ||
      !llvm::all_of(columns->getDots(), [&](hw::AsyncDotOp dot) {
        return gainsByNarrowing(dot, programs);
      }))
    return {};
  SmallVector<int32_t> counts;
  for (int32_t parts = hw::kMaxProgramParts; parts > 1; --parts)
    if (columns->size() % (parts * kLeastColumns) == 0)
      counts.push_back(parts);
  return counts;
}

static SmallVector<PlannedLoad> listProducersLoads(Operation *root) {
  SmallVector<PlannedLoad> loads;
  root->walk([&](Operation *op) {
    if (canBuffer(op) && op->hasAttr(hw::kForProducerAttr))
      loads.emplace_back(op);
  });
  return loads;
}

static int64_t countRingBytes(ArrayRef<PlannedLoad> loads) {
  int64_t bytes = 0;
  for (const PlannedLoad &load : loads)
    bytes += int64_t{std::max(1u, load.getSlots())} *
             load.buffer.getStorage().getBytes();
  return bytes;
}

/// Gives the loads of `part` as many slots as fit where those of `whole` were.
static void deepenRings(Operation *part, Operation *whole) {
  SmallVector<PlannedLoad> loads = listProducersLoads(part);
  int64_t room = countRingBytes(listProducersLoads(whole));
  int64_t taken = countRingBytes(loads);
  for (const PlannedLoad &load : loads)
    if (int64_t slots = load.getSlots(); slots > 1 && slots < kMostSlots)
      load.setSlots(std::min(slots * room / taken, kMostSlots));
}

/// Copies the scalars of a program that need no memory, such as its place.
static void copyCoordinates(Block &program, OpBuilder &b, IRMapping &mapping) {
  auto isKnown = [&](Value value) {
    return value.getParentBlock() != &program || mapping.contains(value);
  };
  for (Operation &op : program)
    if (op.getNumResults() == 1 && op.getResult(0).getType().isInteger() &&
        !op.getNumRegions() && isMemoryEffectFree(&op) &&
        llvm::all_of(op.getOperands(), isKnown))
      b.clone(op, mapping);
}

/// Runs the part of `programs` that falls to `block` where `condition` holds.
static void addPart(ImplicitLocOpBuilder &b, scf::ForOp programs,
                    IRMapping mapping, Value condition, Value block,
                    int32_t parts) {
  auto branch = scf::IfOp::create(b, condition, /*withElseRegion=*/false);
  branch->setAttr(hw::kLastWaveAttr, b.getUnitAttr());
  OpBuilder inside = branch.getThenBodyBuilder();
  for (Operation &op : programs.getBody()->without_terminator())
    if (!mapping.contains(&op))
      inside.clone(op, mapping);

  std::optional<Columns> columns = Columns::find(*branch.thenBlock());
  if (!columns)
    llvm::report_fatal_error("a copy of a program must be like the program");
  int64_t width = columns->size() / parts;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(branch);
  Value part = arith::RemUIOp::create(
      b, block, arith::ConstantIntOp::create(b, parts, /*width=*/32));
  columns->narrow(
      arith::MulIOp::create(
          b, part, arith::ConstantIntOp::create(b, width, /*width=*/32)),
      width);
  eraseDeadOps(branch);
  deepenRings(branch, programs);
}

void splitLastWave(func::FuncOp kernel) {
  if (!kernel->hasAttr(hw::kTakesGridAttr) ||
      kernel->hasAttr(hw::kLeavesRoundsAttr))
    return;
  // Any other loop at the top has been hoisted out of that one.
  scf::ForOp programs = llvm::to_vector(kernel.getOps<scf::ForOp>()).back();
  SmallVector<int32_t> counts = listPartCounts(kernel, programs);
  if (counts.empty())
    return;
  ImplicitLocOpBuilder b(kernel.getLoc(), programs);
  auto constant = [&](int32_t value) -> Value {
    return arith::ConstantIntOp::create(b, value, /*width=*/32);
  };
  Value block = programs.getLowerBound(), blocks = programs.getStep();
  Value count = programs.getUpperBound();
  Value rest = arith::RemUIOp::create(b, count, blocks);
  auto fits = [&](int32_t parts) -> Value {
    return arith::CmpIOp::create(
        b, Predicate::ule, rest,
        arith::DivUIOp::create(b, blocks, constant(parts)));
  };
  // The first programs are left out, since a kernel's order makes them share
  // most operands. An even number leaves the other neighbours in their pairs,
  // so an odd one out is the last.
  Value left =
      arith::SelectOp::create(b, fits(counts.back()), rest, constant(0));
  Value first = arith::AndIOp::create(b, left, constant(~1));
  Value end =
      arith::SubIOp::create(b, count, arith::SubIOp::create(b, left, first));
  programs.setLowerBound(arith::AddIOp::create(b, first, block));
  programs.setUpperBound(end);

  // Neighbours take the same program, so that multicast can share its rows.
  b.setInsertionPointAfter(programs);
  Value chosen = constant(1), offset = block;
  for (int32_t parts : llvm::reverse(counts)) {
    Value isChosen = fits(parts);
    chosen = arith::SelectOp::create(b, isChosen, constant(parts), chosen);
    offset = arith::SelectOp::create(
        b, isChosen, arith::DivUIOp::create(b, block, constant(parts)), offset);
  }
  auto isBelow = [&](Value limit) -> Value {
    return arith::CmpIOp::create(b, Predicate::ult, offset, limit);
  };
  b.setInsertionPointToStart(
      scf::IfOp::create(b, isBelow(left), /*withElseRegion=*/false)
          .thenBlock());
  IRMapping mapping;
  mapping.map(
      programs.getInductionVar(),
      arith::SelectOp::create(b, isBelow(first), offset, end).getResult());
  copyCoordinates(*programs.getBody(), b, mapping);
  for (int32_t parts : counts)
    addPart(b, programs, mapping,
            arith::CmpIOp::create(b, Predicate::eq, chosen, constant(parts)),
            block, parts);

  kernel->setAttr(hw::kProgramPartsAttr, b.getI32IntegerAttr(counts.front()));
  remark(kernel.getLoc(), "last-wave")
      << "if the last wave of programs is thin, up to "
      << field("parts", int64_t{counts.front()})
      << " blocks share the columns of each";
}

} // namespace tegula
