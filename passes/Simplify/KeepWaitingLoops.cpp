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

/// Whether `loop` only reads, and either repeats itself exactly or finds
/// nothing that is used.
static bool onlyWaits(scf::WhileOp loop) {
  auto isUnused = [](Value value) { return value.use_empty(); };
  return wouldOpBeTriviallyDead(loop) &&
         (loop->use_empty() ||
          llvm::all_of(loop.getAfterArguments(), isUnused));
}

namespace {
struct KeepWaitingLoops : tegula::impl::KeepWaitingLoopsBase<KeepWaitingLoops> {
  void runOnOperation() override {
    getOperation().walk([](scf::WhileOp loop) {
      if (onlyWaits(loop))
        loop.walk([](tile::LoadOp load) { load.setIsVolatile(true); });
    });
  }
};
} // namespace
