//===- Lowering.h - From tiles to one thread's registers --------*- C++ -*-===//
//
// Lowering is one walk in program order. It writes a new function, and maps
// each tile of the old one to the list of scalars that a thread holds, in the
// order of the layout's registers. A dead register maps to null, and a scalar
// to a list of one.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_PASSES_LOWERING_LOWERING_H
#define TEGULA_PASSES_LOWERING_LOWERING_H

#include "../Resources/NamedBarriers.h"
#include "Emitter.h"
#include "tegula/Analysis/AxisFacts.h"
#include "tegula/Analysis/TileLayout.h"
#include "tegula/Dialect/Hw/HwOps.h"
#include "llvm/ADT/MapVector.h"

namespace tegula::lowering {

/// Not an identifier, so that no kernel can have this name.
constexpr StringLiteral kSharedMemoryName = "shared$memory";

/// A register's value as `base + offset`. Keeping the constant apart lets the
/// elements of an index or pointer tile share one base, and become immediates
/// in addresses. A pointer's offset is in bytes, and a float's is zero.
struct Element {
  Value base;
  int64_t offset = 0;
};

/// The warps that run a region. Thread ids and barriers are relative to it.
struct Role {
  unsigned firstWarp = 0;
  unsigned numWarps = 0;
  /// Whether the block has no other warps.
  bool isAlone = true;
};

class Lowering : public Emitter {
public:
  Lowering(Location loc, Block *entry, tile::Target target, Role role,
           const AxisAnalysis &facts);

  //===--------------------------------------------------------------------===//
  // Values
  //===--------------------------------------------------------------------===//

  SmallVector<Value> read(Value value);
  Value readScalar(Value value) { return read(value).front(); }
  SmallVector<Element> readElements(Value value) const {
    return registers.lookup(value);
  }
  Value materialize(Element element);
  AxisFacts getFacts(Value value) const { return facts.lookUp(value); }

  void bind(Value value, ArrayRef<Value> registers);
  void bindElements(Value value, SmallVector<Element> registers);

  /// Lowers the ops of `block` but its terminator, at the insertion point.
  LogicalResult lowerBlock(Block &block);

  /// Lowers a copy of a scalar region, such as a combiner, at the insertion
  /// point, and returns what it yields.
  FailureOr<SmallVector<Value>> inlineRegion(Region &region,
                                             ValueRange arguments);

  //===--------------------------------------------------------------------===//
  // Threads
  //===--------------------------------------------------------------------===//

  const Role &getRole() const { return role; }
  void setRole(Role newRole) { role = newRole; }

  /// The thread's number within its role.
  Value getThreadId();
  /// The warp's number within its role, known by ptxas to be uniform.
  Value getWarpId();

  /// The coordinate along `dim` of the thread's first register. Add that of
  /// Layout::getIndex to get any other's.
  Value getThreadCoordinate(const Layout &layout, unsigned dim);

  /// Whether `reg` holds a real element and not padding. Null if it always
  /// does.
  Value isValid(const Layout &layout, unsigned reg);

  /// Whether the thread's id has none of `bits`. Null if there are none. With
  /// Layout::getCopyBits, it picks one of the threads that hold an element.
  Value isFirstOf(uint32_t bits);

  /// Whether the thread is the one that acts for its set of warps.
  Value isLeader(unsigned warpsPerSet);

  /// Synchronizes the role's warps, or each set of `warpsPerSet` of them.
  void barrier(unsigned warpsPerSet = 0);

  /// The first of `count` ids of named barriers. If too few are left, this
  /// emits an error, and the op that is being lowered fails.
  Value getBarrierIds(NamedBarriers::Use use, unsigned count);

  /// The start of the shared memory that allocate-shared gave to `op`.
  Value getSharedMemory(Operation *op,
                        StringRef attribute = hw::kSharedOffsetAttr);

  //===--------------------------------------------------------------------===//
  // State that outlives an op
  //===--------------------------------------------------------------------===//

  /// Each op may keep some i32 variables, told apart by `id`. They live in
  /// memory until LLVM's SROA: MLIR's mem2reg walks the kernel for each one.
  Value loadVariable(Operation *owner, unsigned id);
  void storeVariable(Operation *owner, unsigned id, Value value);

  /// The parameter through which the launch passes a tensor map.
  Value getTensorMap(hw::TensorMapAttr map);
  ArrayRef<std::pair<Attribute, Value>> getTensorMaps() const {
    return tensorMaps.getArrayRef();
  }

private:
  LogicalResult lowerOp(Operation *op);

  Value getVariable(Operation *owner, unsigned id);

  Block *entryBlock;
  Role role;
  const AxisAnalysis &facts;
  NamedBarriers barriers;
  bool isOutOfBarriers = false;
  Value hardwareThreadId;
  Value hardwareWarpId;
  Value sharedBase;
  DenseMap<Value, SmallVector<Element>> registers;
  DenseMap<std::pair<Operation *, unsigned>, Value> variables;
  llvm::MapVector<Attribute, Value> tensorMaps;
};

} // namespace tegula::lowering

#endif // TEGULA_PASSES_LOWERING_LOWERING_H
