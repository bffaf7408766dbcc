//===- Roles.cpp - Parting the producer warps from the consumers ----------===//

#include "Multicast.h"
#include "TileOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Registers.h"
#include "tegula/Passes/Remarks.h"

namespace tegula::lowering {

constexpr unsigned kTmaProducerRegisters = 24;
constexpr unsigned kEncodingProducerRegisters = 40;
constexpr unsigned kWeightProducerRegisters = 56;
constexpr unsigned kCopyProducerRegisters = 72;
/// The driver keeps this much shared memory for each resident block.
constexpr unsigned kReservedSharedBytes = 1024;

namespace {
/// The registers of each thread. All threads start with `initial`. Then, by
/// `setmaxnreg`, the producers' warpgroup hands what it does not need to the
/// consumers.
struct RegisterBudget {
  unsigned initial, producer, consumer;
};
} // namespace

/// Whether threads fetch all that the producers copy by `cp.async`. plan-loads
/// gives them only a few vectors of that kind.
static bool copiesOnlyWeights(hw::ProducerOp op) {
  bool feedsWgmma = false;
  op.walk([&](hw::RingAcquireOp acquire) {
    if (!acquire.getRingOp().getBulk())
      hw::forEachUser(acquire.getRing(), [&](Operation *user) {
        feedsWgmma |= isa<hw::AsyncDotOp>(user);
      });
  });
  bool unpacks = false;
  op->getParentOp()->walk(
      [&](hw::AsyncDotOp dot) { unpacks |= unpacksLhs(dot); });
  return unpacks && !feedsWgmma;
}

static unsigned countRegisters(hw::ProducerOp op) {
  if (tile::getNumWarps(op) > 1)
    return copiesOnlyWeights(op) ? kWeightProducerRegisters
                                 : kCopyProducerRegisters;
  WalkResult search =
      op.walk([](tile::MakeDescriptorOp) { return WalkResult::interrupt(); });
  return search.wasInterrupted() ? kEncodingProducerRegisters
                                 : kTmaProducerRegisters;
}

/// Returns nothing if moving registers between the roles would gain nothing.
static std::optional<RegisterBudget> planRegisters(hw::ProducerOp op) {
  auto kernel = op->getParentOfType<func::FuncOp>();
  unsigned consumerWarps = tile::getNumWarps(kernel);
  unsigned warps = consumerWarps + kWarpsPerGroup;
  // A lone consumer warpgroup needs a second block to overlap with.
  auto shared = kernel->getAttrOfType<IntegerAttr>(hw::kSharedBytesAttr);
  bool fitsTwice = consumerWarps == kWarpsPerGroup && shared &&
                   2 * shared.getInt() + kReservedSharedBytes <=
                       tile::getTarget(op).sharedBytesPerBlock &&
                   fitsLaunchRegisters(kernel, 2 * warps);
  unsigned initial = getLaunchRegisters((fitsTwice ? 2 : 1) * warps);
  // As in Triton, maxnreg limits the registers that the block is launched with.
  if (auto limit = kernel->getAttrOfType<IntegerAttr>(tile::kMaxNRegAttr))
    initial = std::min(initial, roundRegisters(limit.getInt()));
  unsigned producer = countRegisters(op);
  if (initial == kMaxRegisters || initial <= producer)
    return std::nullopt;
  return RegisterBudget{
      initial, producer,
      roundRegisters((initial * warps - producer * kWarpsPerGroup) /
                     consumerWarps)};
}

LogicalResult lower(Lowering &b, hw::ProducerOp op) {
  using Action = NVVM::SetMaxRegisterAction;
  std::optional<RegisterBudget> budget = planRegisters(op);
  if (budget) {
    Operation *kernel = b.getInsertionBlock()->getParentOp();
    kernel->setAttr(NVVM::NVVMDialect::getMaxnregAttrName(),
                    b.getI32IntegerAttr(static_cast<int32_t>(budget->initial)));
    if (op->getParentOp()->hasAttr(tile::kMaxNRegAttr))
      remark(op, "register-budget")
          << "to stay within a limit, each thread starts with "
          << field("initial", budget->initial) << " registers; producers keep "
          << field("producer", budget->producer) << ", and consumers get "
          << field("consumer", budget->consumer);
  }

  std::optional<Neighbour> neighbour = Neighbour::find(b, op);
  if (neighbour)
    neighbour->greet();

  Role consumers = b.getRole();
  Role producers = {consumers.numWarps, tile::getNumWarps(op),
                    /*isAlone=*/false};
  auto isWarpBelow = [&](unsigned count) {
    return b.compare(LLVM::ICmpPredicate::ult, b.getWarpId(), b.i32(count));
  };
  Value consumes = isWarpBelow(consumers.numWarps);
  Block *rest = b.appendBlock(), *producing = b.appendBlock();
  LLVM::CondBrOp::create(b, consumes, rest, producing);

  LogicalResult result = success();
  {
    Lowering::Scope scope(b);
    b.setInsertionPointToEnd(producing);
    b.setRole(producers);
    if (budget)
      NVVM::SetMaxRegisterOp::create(b, budget->producer, Action::decrease);
    b.emitIf(isWarpBelow(producers.numWarps), [&] {
      // Producers run ahead of the consumers, and so of their wait.
      if (hasGridWait(op->getParentOp()))
        emitGridWait(b);
      result = b.lowerBlock(op.getRegion().front());
      if (neighbour && succeeded(result))
        neighbour->takeLeave();
    });
    if (producers.numWarps > 1) {
      // A thread must outlive its copies.
      NVVM::CpAsyncCommitGroupOp::create(b);
      NVVM::CpAsyncWaitGroupOp::create(b, 0u);
    }
    LLVM::ReturnOp::create(b, ValueRange());
  }

  b.setInsertionPointToEnd(rest);
  b.setRole(consumers);
  if (budget)
    NVVM::SetMaxRegisterOp::create(b, budget->consumer, Action::increase);
  return result;
}

constexpr unsigned kTurnThreads = 2 * kWarpsPerGroup * kWarpSize;

/// The barrier at which warpgroup `group` waits for its turn.
static Value getTurnBarrier(Lowering &b, Value group) {
  return b.add(b.getBarrierIds(NamedBarriers::Use::PingPong, 2), group);
}

/// Calls `emit` with the thread's warpgroup, in both or in `only` one.
static void inWarpgroups(Lowering &b, std::optional<uint32_t> only,
                         function_ref<void(Value)> emit) {
  Value group = b.lshr(b.getWarpId(), llvm::Log2_32(kWarpsPerGroup));
  if (!only)
    return emit(group);
  b.emitIf(b.compare(LLVM::ICmpPredicate::eq, group, b.i32(*only)),
           [&] { emit(b.i32(*only)); });
}

void lower(Lowering &b, hw::TakeTurnOp op) {
  inWarpgroups(b, op.getOnly(), [&](Value group) {
    NVVM::BarrierOp::create(b, Type(), getTurnBarrier(b, group),
                            b.i32(kTurnThreads), NVVM::BarrierReductionAttr(),
                            Value());
  });
}

void lower(Lowering &b, hw::PassTurnOp op) {
  inWarpgroups(b, op.getOnly(), [&](Value group) {
    Value other = b.bitXor(group, b.i32(1));
    NVVM::BarrierArriveOp::create(b, getTurnBarrier(b, other),
                                  b.i32(kTurnThreads));
  });
}

} // namespace tegula::lowering
