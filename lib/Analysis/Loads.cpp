//===- Loads.cpp - What passes that move loads share ----------------------===//

#include "tegula/Analysis/Loads.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "tegula/Analysis/Dots.h"
#include "tegula/Analysis/Resources.h"
#include "tegula/Analysis/TileLayout.h"

using namespace mlir;

namespace tegula {

void restrictTo(tile::LoadOp load, Value condition) {
  ImplicitLocOpBuilder b(load.getLoc(), load);
  if (auto type = dyn_cast<RankedTensorType>(load.getType()))
    condition = tile::SplatOp::create(b, tile::getMaskType(type), condition);
  if (Value mask = load.getMask())
    condition = arith::AndIOp::create(b, mask, condition);
  load.getMaskMutable().assign(condition);
}

bool fitsPrefetch(scf::ForOp loop) {
  unsigned registers = 0;
  bool hasBranch = false;
  loop.walk([&](tile::LoadOp load) {
    registers += countRegisters(load);
    hasBranch |= load->getParentOp() != loop;
  });
  return !hasBranch && !hasDot(loop) && registers <= kMaxPrefetchRegisters &&
         tile::getNumWarps(loop) < kLargestProgram;
}

unsigned countInstructions(tile::LoadOp load) {
  Layout layout = getLayout(load);
  unsigned width = 1;
  if (std::optional<uint32_t> axis = load.getVectorAxis(); axis && isTile(load))
    width =
        std::min(load.getVectorWidth().value_or(1), layout.getRunLength(*axis));
  return llvm::divideCeil(layout.getNumLiveRegisters(), width);
}

unsigned countWrittenRegisters(tile::LoadOp load) {
  return std::max(countRegisters(load), countInstructions(load));
}

} // namespace tegula
