//===- PlannedLoad.h - A load that is to go through a ring ------*- C++ -*-===//

#ifndef TEGULA_PASSES_SCHEDULE_PLANNEDLOAD_H
#define TEGULA_PASSES_SCHEDULE_PLANNEDLOAD_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tegula/Analysis/Loops.h"
#include "tegula/Dialect/Hw/HwOps.h"

namespace tegula {

/// A view of a tile.load or a tile.descriptor_load, and of the plan that its
/// attributes hold.
struct PlannedLoad {
  explicit PlannedLoad(mlir::Operation *op);

  bool isBulk() const { return mlir::isa<tile::DescriptorLoadOp>(op); }
  /// Whether a dot reads the tile from shared memory anyway.
  bool isStaged() const;
  /// Whether `wgmma` reads the slots, and so holds one while others are filled.
  bool isReadByWgmma() const;
  /// The value of masked elements, unless it is the zero that a copy writes.
  mlir::Value getFill() const;
  /// Whether `user` would only put the load's tile into a buffer like its slot.
  bool isRedundantStage(mlir::Operation *user) const;

  /// The elements in each vector that `cp.async` would copy.
  unsigned getCopyWidth() const;

  /// Zero if there is no plan.
  unsigned getSlots() const;
  void setSlots(unsigned slots) const;
  bool isForProducer() const { return op->hasAttr(hw::kForProducerAttr); }
  void giveToProducer() const;
  /// TMA and producers need a ring even if it has only one slot.
  bool hasRing() const;
  void erasePlan() const;

  mlir::Operation *op;
  hw::BufferType buffer;
};

/// Whether `op` loads a tile that a ring could hold.
bool canBuffer(mlir::Operation *op);

/// A dot that stays in flight holds one of two slots, so the other's copy has
/// less than an iteration to arrive. This gives a matmul's loads a third where
/// several programs are resident, and as many remain so.
void addThirdSlots(mlir::func::FuncOp kernel, llvm::ArrayRef<PlannedLoad> loads,
                   unsigned registers);

/// Fetches a tile from its slot once more after the dots, where that saves
/// registers. It must run before the slots get their releases.
void fetchAgain(mlir::func::FuncOp kernel,
                llvm::ArrayRef<hw::RingWaitOp> waits);

/// Gives loads that follow each other in a block one ring, if the kernel's
/// rings would not fit otherwise. They must have their releases.
void shareRings(mlir::func::FuncOp kernel);

/// Whether the block of one op ends before that of the other begins.
bool followEachOther(mlir::Operation *first, mlir::Operation *second);

bool isFilledByProducer(hw::RingOp ring);

/// How many slots of `ring` need memory. A short loop never reaches the others.
unsigned countUsedSlots(hw::RingOp ring);

/// The buffers of `block` and of the heaviest block in it, and so on inwards.
/// A kernel's body has all rings of its producers. Their planned loads are
/// appended to `heaviest`.
int64_t
estimateSharedBytes(mlir::Block &block,
                    llvm::SmallVectorImpl<PlannedLoad> *heaviest = nullptr);

/// Whether `load` moves on through memory, by a full vector in each thread.
bool isStream(tile::LoadOp load);

/// The bytes that one trip of `loop` loads as streams.
int64_t countStreamedBytes(mlir::scf::ForOp loop);

/// Whether a program of `kernel`, with its producer warps, has a multiprocessor
/// to itself.
bool isAloneWithProducers(mlir::func::FuncOp kernel);

} // namespace tegula

#endif // TEGULA_PASSES_SCHEDULE_PLANNEDLOAD_H
