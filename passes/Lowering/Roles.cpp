//===- Roles.cpp - Parting the producer warps from the consumers ----------===//

#include "BulkLoad.h"
#include "Multicast.h"
#include "TileOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tegula/Analysis/Registers.h"
#include "tegula/Analysis/Resources.h"
#include "tegula/Passes/Remarks.h"

namespace tegula::lowering {

/// Returns nothing if moving registers between the roles would gain nothing.
static std::optional<RegisterSplit> planRegisters(hw::ProducerOp op) {
  auto kernel = op->getParentOfType<func::FuncOp>();
  auto shared = kernel->getAttrOfType<IntegerAttr>(hw::kSharedBytesAttr);
  RegisterSplit split = splitRegisters(
      kernel, shared ? countResidentWithProducers(kernel, shared.getInt()) : 1);
  if (split.initial == kMaxRegisters || split.initial <= split.producer)
    return std::nullopt;
  return split;
}

LogicalResult lower(Lowering &b, hw::ProducerOp op) {
  using Action = NVVM::SetMaxRegisterAction;
  std::optional<RegisterSplit> budget = planRegisters(op);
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
    b.emitIf(isWarpBelow(producers.numWarps * countIssuers(op)), [&] {
      // Producers run ahead of the consumers, and so of their wait.
      if (hasGridWait(op->getParentOp()))
        emitGridWait(b);
      forgetClearedBoxes(b, op);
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
