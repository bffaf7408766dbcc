//===- HostNvvm.cpp - nvvm ops as runtime calls ---------------------------===//

#include "HostEmitter.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::sim;
using Scalar = llvm::Value *;

/// Nothing for the reductions of floats, which the simulator does not model.
static std::optional<Combiner> getCombiner(NVVM::ReduxKind kind) {
  using NVVM::ReduxKind;
  switch (kind) {
  case ReduxKind::ADD:
    return Combiner::Add;
  case ReduxKind::AND:
    return Combiner::And;
  case ReduxKind::OR:
    return Combiner::Or;
  case ReduxKind::XOR:
    return Combiner::Xor;
  case ReduxKind::MAX:
    return Combiner::Max;
  case ReduxKind::MIN:
    return Combiner::Min;
  case ReduxKind::UMAX:
    return Combiner::UnsignedMax;
  case ReduxKind::UMIN:
    return Combiner::UnsignedMin;
  default:
    return std::nullopt;
  }
}

/// An mbarrier must be the block's own.
bool HostEmitter::emitAsyncOp(Operation *op) {
  auto onBarrier = [&](Value barrier, Value predicate,
                       const HostFunction &callee, const char *name,
                       auto... rest) {
    if (!thread::isShared(barrier))
      return false;
    emitIf(predicate, [&] {
      call(callee, {thread, addSite(op, name), get(barrier), rest...});
    });
    return true;
  };
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([&](NVVM::MBarrierInitOp op) {
        return onBarrier(op.getAddr(), op.getPredicate(), rt::mbarrierInit,
                         "mbarrier initialization", get(op.getCount()));
      })
      .Case([&](NVVM::MBarrierArriveExpectTxOp op) {
        return !op.getRes() && !op.getRelaxed() &&
               onBarrier(op.getAddr(), op.getPredicate(), rt::mbarrierArrive,
                         "mbarrier arrival", get(op.getTxcount()));
      })
      .Case([&](NVVM::CpAsyncMBarrierArriveOp op) {
        return op.getNoinc() &&
               onBarrier(op.getAddr(), Value(), rt::cpAsyncArrive,
                         "mbarrier arrival");
      })
      .Case([&](NVVM::BarrierArriveOp op) {
        call(rt::barrierArrive, {thread, addSite(op, "barrier arrival"),
                                 get(op.getBarrierId(), constant(0)),
                                 get(op.getNumberOfThreads())});
        return true;
      })
      .Default([](Operation *) { return false; });
}

static std::optional<rt::Special> getSpecialRegister(Operation *op) {
  using rt::Special;
  return llvm::TypeSwitch<Operation *, std::optional<Special>>(op)
      .Case([](NVVM::ThreadIdXOp) { return Special::ThreadId; })
      .Case([](NVVM::LaneIdOp) { return Special::LaneId; })
      .Case([](NVVM::BlockDimXOp) { return Special::ThreadCount; })
      .Case([](NVVM::BlockIdXOp) { return Special::ProgramX; })
      .Case([](NVVM::BlockIdYOp) { return Special::ProgramY; })
      .Case([](NVVM::BlockIdZOp) { return Special::ProgramZ; })
      .Case([](NVVM::GridDimXOp) { return Special::GridX; })
      .Case([](NVVM::GridDimYOp) { return Special::GridY; })
      .Case([](NVVM::GridDimZOp) { return Special::GridZ; })
      .Case([](NVVM::ClusterId) { return Special::ClusterRank; })
      .Case([](NVVM::ClusterDim) { return Special::ClusterSize; })
      .Case([](NVVM::GlobalTimerOp) { return Special::Timer; })
      .Default([](Operation *) { return std::optional<Special>(); });
}

template <typename OpT> static bool isPlainMatrix(OpT op) {
  return op.getShape().getM() == 8 && op.getShape().getN() == 8 &&
         op.getEltType() == NVVM::LdStMatrixEltType::B16;
}

// The enumerations of rt:: are in the order of nvvm's.
bool HostEmitter::emitWarpOp(Operation *op) {
  auto collective = [&](const HostFunction &callee, const char *name,
                        auto... arguments) {
    Scalar word = call(callee, {thread, addSite(op, name), arguments...});
    if (op->getNumResults() == 0)
      return true;
    llvm::Type *type = getHostType(op->getResult(0).getType());
    define(op, builder.CreateTruncOrBitCast(word, type));
    return true;
  };
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([&](NVVM::ShflOp op) {
        return !op.getReturnValueAndIsValid() &&
               collective(rt::shuffle, "shuffle", constant(op.getKind()),
                          get(op.getThreadMask()),
                          builder.CreateBitCast(get(op.getVal()),
                                                builder.getInt32Ty()),
                          get(op.getOffset()), get(op.getMaskAndClamp()));
      })
      .Case([&](NVVM::VoteSyncOp op) {
        return collective(rt::vote, "vote", constant(op.getKind()),
                          get(op.getMask()), get(op.getPred()));
      })
      .Case([&](NVVM::ReduxOp op) {
        std::optional<Combiner> combiner = getCombiner(op.getKind());
        return combiner &&
               collective(rt::reduce, "warp reduction", constant(*combiner),
                          get(op.getMaskAndClamp()), get(op.getVal()));
      })
      .Case([&](NVVM::ElectSyncOp op) {
        return collective(rt::elect, "election",
                          get(op.getMembermask(), constant(~0u)));
      })
      .Case([&](NVVM::SyncWarpOp op) {
        return collective(rt::syncWarp, "warp barrier", get(op.getMask()));
      })
      .Case([&](NVVM::BarrierOp op) {
        return !op.getReductionOp() &&
               collective(rt::barrier, "barrier",
                          get(op.getBarrierId(), constant(0)),
                          get(op.getNumberOfThreads(), constant(info.threads)));
      })
      .Case([&](NVVM::Barrier0Op) {
        return collective(rt::barrier, "barrier", constant(0),
                          constant(info.threads));
      })
      .Case([&](NVVM::LdMatrixOp op) {
        if (!isPlainMatrix(op))
          return false;
        call(rt::loadMatrix,
             {thread, addSite(op, "ldmatrix"), get(op.getPtr()),
              constant(op.getNum()),
              constant(op.getLayout() == NVVM::MMALayout::col), scratch});
        define(op, loadAll(scratch, op.getType()));
        return true;
      })
      .Case([&](NVVM::StMatrixOp op) {
        storeAll(scratch, getAll(op.getSources()));
        return isPlainMatrix(op) &&
               collective(rt::storeMatrix, "stmatrix", get(op.getPtr()),
                          constant(op.getSources().size()),
                          constant(op.getLayout() == NVVM::MMALayout::col),
                          scratch);
      })
      .Default([](Operation *) { return false; });
}

bool HostEmitter::emitNvvmOp(Operation *op) {
  if (std::optional<rt::Special> special = getSpecialRegister(op)) {
    Scalar value = call(rt::readSpecial, {thread, constant(*special)});
    llvm::Type *type = getHostType(op->getResult(0).getType());
    define(op, builder.CreateTrunc(value, type));
    return true;
  }
  auto run = [&](const HostFunction &callee, auto... arguments) {
    call(callee, {thread, constant(arguments)...});
    return true;
  };
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([&](NVVM::CpAsyncCommitGroupOp) { return run(rt::cpAsyncCommit); })
      .Case([&](NVVM::CpAsyncWaitGroupOp op) {
        return run(rt::cpAsyncWait, op.getN());
      })
      .Case([&](NVVM::CpAsyncBulkCommitGroupOp) { return run(rt::bulkCommit); })
      .Case([&](NVVM::CpAsyncBulkWaitGroupOp op) {
        return run(rt::bulkWait, op.getGroup(), op.getRead().value_or(false));
      })
      .Case([&](NVVM::WgmmaGroupSyncAlignedOp) { return run(rt::wgmmaCommit); })
      .Case([&](NVVM::FenceProxyOp op) {
        return (op.getKind() != NVVM::ProxyKind::async &&
                op.getKind() != NVVM::ProxyKind::async_shared) ||
               run(rt::fenceProxy);
      })
      .Case([&](NVVM::MembarOp op) {
        return op.getScope() == NVVM::MemScopeKind::CTA ||
               run(rt::fence, /*acquires=*/true, /*releases=*/true);
      })
      .Case(
          [&](NVVM::FenceMbarrierInitOp) { return run(rt::fenceMBarrierInit); })
      .Case<NVVM::SetMaxRegisterOp, NVVM::PrefetchOp, NVVM::NanosleepOp,
            NVVM::GriddepcontrolOp, NVVM::PMEventOp>(
          [](auto) { return true; }) // Nothing that the model holds changes.
      .Default([&](Operation *) { return emitAsyncOp(op) || emitWarpOp(op); });
}
