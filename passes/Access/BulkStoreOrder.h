//===- BulkStoreOrder.h - Keeping TMA's stores in order ---------*- C++ -*-===//

#ifndef TEGULA_PASSES_ACCESS_BULKSTOREORDER_H
#define TEGULA_PASSES_ACCESS_BULKSTOREORDER_H

#include "tegula/Analysis/MemoryOrder.h"
#include "tegula/Dialect/Tile/Tile.h"

namespace tegula {

/// TMA does not order its stores. This makes each of `stores`, which come in
/// program order, wait for the earlier ones that may write the same memory.
void orderBulkStores(llvm::ArrayRef<tile::DescriptorStoreOp> stores,
                     const MemoryOrder &order);

} // namespace tegula

#endif // TEGULA_PASSES_ACCESS_BULKSTOREORDER_H
