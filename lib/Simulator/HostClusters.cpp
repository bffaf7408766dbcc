//===- HostClusters.cpp - The ops of clusters as runtime calls ------------===//

#include "HostEmitter.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::sim;

bool HostEmitter::emitClusterOp(Operation *op) {
  auto callIf = [&](Value predicate, const HostFunction &callee,
                    const char *name, auto... arguments) {
    emitIf(predicate,
           [&] { call(callee, {thread, addSite(op, name), arguments...}); });
    return true;
  };
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case<NVVM::ClusterArriveOp, NVVM::ClusterArriveRelaxedOp>([&](auto) {
        return callIf(nullptr, rt::clusterArrive, "cluster arrival",
                      constant(isa<NVVM::ClusterArriveRelaxedOp>(op)));
      })
      .Case([&](NVVM::ClusterWaitOp) {
        return callIf(nullptr, rt::clusterWait, "cluster wait");
      })
      .Case([&](thread::RemoteArriveOp arrive) {
        return callIf(arrive.getPred(), rt::remoteArrive, "remote arrival",
                      get(arrive.getBarrier()), get(arrive.getRank()),
                      constant(arrive.getBytes()));
      })
      .Case([&](thread::RemoteStoreOp store) {
        return callIf(store.getPred(), rt::remoteStore, "remote store",
                      get(store.getAddress()), get(store.getWord()),
                      get(store.getRank()), get(store.getBarrier()));
      })
      .Default([](Operation *) { return false; });
}
