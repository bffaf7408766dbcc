//===- Trips.h - Work that is done in one trip of a loop --------*- C++ -*-===//

#ifndef TEGULA_PASSES_SCHEDULE_TRIPS_H
#define TEGULA_PASSES_SCHEDULE_TRIPS_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace tegula {

mlir::Value isLastTrip(mlir::ImplicitLocOpBuilder &b, mlir::scf::ForOp loop);

/// `count` is at least 1.
mlir::Value hasFewerTrips(mlir::ImplicitLocOpBuilder &b, mlir::scf::ForOp loop,
                          size_t count);

llvm::SmallVector<mlir::Value> createZeros(mlir::ImplicitLocOpBuilder &b,
                                           llvm::ArrayRef<mlir::Value> like);

/// Replaces `loop` by one that carries `values` too. Returns what it holds of
/// them in each trip.
mlir::ValueRange carry(mlir::scf::ForOp &loop, mlir::ValueRange starts,
                       const mlir::NewYieldValuesFn &values);

/// The divisions that find a tile's place take hundreds of cycles, one after
/// the other. Those that are needed only after `host`, a loop of dots, move
/// into its last trip. This may replace the loop.
void hideCoordinates(mlir::scf::ForOp host);

} // namespace tegula

#endif // TEGULA_PASSES_SCHEDULE_TRIPS_H
