//===- TileOps.h - The lowering of each op, by family -----------*- C++ -*-===//

#ifndef TEGULA_PASSES_LOWERING_TILEOPS_H
#define TEGULA_PASSES_LOWERING_TILEOPS_H

#include "Lowering.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace tegula::lowering {

// ControlFlow.cpp
LogicalResult lower(Lowering &b, scf::ForOp op);
LogicalResult lower(Lowering &b, scf::IfOp op);
LogicalResult lower(Lowering &b, scf::WhileOp op);

// Roles.cpp
LogicalResult lower(Lowering &b, hw::ProducerOp op);
void lower(Lowering &b, hw::TakeTurnOp op);
void lower(Lowering &b, hw::PassTurnOp op);

// Dependents.cpp
void lower(Lowering &b, tile::GridWaitOp op);
void lower(Lowering &b, tile::LaunchDependentsOp op);
bool hasDependentLaunch(const tile::Target &target);
bool hasGridWait(Operation *kernel);
void emitGridWait(Lowering &b);

// Elementwise.cpp
LogicalResult lowerElementwise(Lowering &b, Operation *op);

// Sources.cpp
LogicalResult lower(Lowering &b, arith::ConstantOp op);
void lower(Lowering &b, tile::ProgramIdOp op);
void lower(Lowering &b, tile::NumProgramsOp op);
void lower(Lowering &b, tile::TimerOp op);
void lower(Lowering &b, tile::RangeOp op);

// Shapes.cpp
void lower(Lowering &b, tile::SplatOp op);
void lower(Lowering &b, tile::BroadcastOp op);
void lower(Lowering &b, tile::PermuteOp op);
void lower(Lowering &b, tile::ReshapeOp op);
void lower(Lowering &b, tile::WindowOp op);

// GlobalMemory.cpp
void lower(Lowering &b, tile::LoadOp op);
void lower(Lowering &b, tile::StoreOp op);
void lower(Lowering &b, hw::CopyOp op);

// Vectors.cpp
/// Where vectors of `width` elements rest on a hint, has the simulator check
/// that they touch what their elements would one by one.
void expectVectors(Lowering &b, tile::AccessOpInterface access, unsigned width);
/// Corrects the remark of plan-accesses, if `width` is less than it planned.
void reportNarrowing(tile::AccessOpInterface access, unsigned width,
                     StringRef limit);

// SharedMemory.cpp
void lower(Lowering &b, tile::ConvertLayoutOp op);
void lower(Lowering &b, hw::StageOp op);
void lower(Lowering &b, hw::FetchOp op);
void lower(Lowering &b, hw::ViewOp op);
void lower(Lowering &b, tile::BarrierOp op);
void lower(Lowering &b, hw::BarrierOp op);
void lower(Lowering &b, hw::ProxyFenceOp op);
void emitProxyFence(Lowering &b);

// Rings.cpp
void lower(Lowering &b, hw::RingOp op);
void lower(Lowering &b, hw::RingAcquireOp op);
void lower(Lowering &b, hw::RingCommitOp op);
void lower(Lowering &b, hw::RingWaitOp op);
void lower(Lowering &b, hw::RingReleaseOp op);
/// The mbarrier that tells when the slot being filled is full.
Value getFillingSignal(Lowering &b, hw::RingOp ring);
/// Waits until the consumers have released all that `producer` has filled
/// before the last wave.
void drainRings(Lowering &b, hw::ProducerOp producer);

// Tma.cpp
void lower(Lowering &b, tile::MakeDescriptorOp op);
void lower(Lowering &b, hw::BulkLoadOp op);
void lower(Lowering &b, hw::StoreBufferOp op);
void lower(Lowering &b, hw::BulkStoreOp op);
void lower(Lowering &b, hw::BulkWaitOp op);
void lower(Lowering &b, hw::StoreBufferFlushOp op);

// Dots.cpp
void lower(Lowering &b, tile::DotOp op);

// Wgmma.cpp
void lower(Lowering &b, hw::AsyncDotOp op);
void lower(Lowering &b, hw::DotWaitOp op);
/// Keeps `value` where it was just computed, if it is an operand for later.
void anchorOperand(Lowering &b, Value value);

} // namespace tegula::lowering

#endif // TEGULA_PASSES_LOWERING_TILEOPS_H
