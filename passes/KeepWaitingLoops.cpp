//===- KeepWaitingLoops.cpp - Keep loops that only wait for memory --------===//

#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Passes/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace tegula {
#define GEN_PASS_DEF_KEEPWAITINGLOOPS
#include "tegula/Passes/Passes.h.inc"
} // namespace tegula

using namespace mlir;
using namespace tegula;

namespace {
struct KeepWaitingLoops : tegula::impl::KeepWaitingLoopsBase<KeepWaitingLoops> {
  void runOnOperation() override {
    getOperation().walk([](scf::WhileOp loop) {
      if (isOpTriviallyDead(loop))
        loop.walk([](tile::LoadOp load) { load.setIsVolatile(true); });
    });
  }
};
} // namespace
