//===- Scratch.cpp - Shared memory that an op uses internally -------------===//

#include "tegula/Analysis/Scratch.h"

#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/Tile/Tile.h"
#include "tegula/Layout/Shuffles.h"

using namespace mlir;

namespace tegula {

Exchange planExchange(Operation *convert) {
  Value result = convert->getResult(0);
  return Exchange::plan(getLayout(convert->getOperand(0)), getLayout(result),
                        getElementBytes(result.getType()),
                        tile::getTarget(convert).computeCapability >= 90);
}

bool isLocalRearrangement(Operation *op) {
  Layout from = getLayout(op->getOperand(0)), to = getLayout(op->getResult(0));
  if (auto window = dyn_cast<tile::WindowOp>(op))
    return isLocalWindow(from, to, window.getOffsets());
  return from.getShape().hasSameIndices(to.getShape()) &&
         from.getColumns() == to.getColumns();
}

Scratch getScratch(Operation *op) {
  if (!isa<tile::ConvertLayoutOp, tile::ReshapeOp, tile::WindowOp>(op))
    return {getCollectiveScratchBytes(op)};
  if (isLocalRearrangement(op))
    return {};
  Value source = op->getOperand(0);
  if (!isa<tile::ConvertLayoutOp>(op))
    return {static_cast<unsigned>(getShape(source).getNumElements()) *
            getElementBytes(source.getType())};
  if (Shuffles::plan(getLayout(source), getLayout(op->getResult(0)),
                     getElementBytes(source.getType())))
    return {};
  Exchange exchange = planExchange(op);
  bool hasSets = exchange.warpsPerSet < exchange.from.getNumWarps();
  return {exchange.getBytes(), hasSets ? exchange.warpsPerSet : 0};
}

} // namespace tegula
