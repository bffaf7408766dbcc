//===- Lowering.cpp - From tiles to one thread's registers ----------------===//

#include "Collectives.h"
#include "TileOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace tegula::lowering {

constexpr int64_t kAllLanes = -1;

Lowering::Lowering(Location loc, Block *entry, tile::Target target, Role role,
                   const AxisAnalysis &facts)
    : Emitter(loc, entry, target), entryBlock(entry), role(role), facts(facts) {
  hardwareThreadId = NVVM::ThreadIdXOp::create(*this, getI32Type());
  sharedBase = LLVM::AddressOfOp::create(*this, getSharedPointerType(),
                                         kSharedMemoryName);
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

Value Lowering::materialize(Element element) {
  if (!element.offset)
    return element.base;
  if (isa<LLVM::LLVMPointerType>(element.base.getType()))
    return offsetPointer(element.base, element.offset);
  return add(element.base, integer(element.base.getType(), element.offset));
}

SmallVector<Value> Lowering::read(Value value) {
  return llvm::map_to_vector(registers.at(value), [&](Element element) {
    return materialize(element);
  });
}

void Lowering::bind(Value value, ArrayRef<Value> scalars) {
  bindElements(value, llvm::map_to_vector(scalars, [](Value scalar) {
                 return Element{scalar};
               }));
}

void Lowering::bindElements(Value value, SmallVector<Element> elements) {
  registers[value] = std::move(elements);
}

LogicalResult Lowering::lowerOp(Operation *op) {
  auto infallible = [&](auto known) {
    lower(*this, known);
    return success();
  };
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<arith::ConstantOp, scf::ForOp, scf::IfOp, scf::WhileOp,
            hw::ProducerOp, tile::ReduceOp, tile::ScanOp, tile::GatherOp,
            tile::HistogramOp, tile::AtomicRMWOp, tile::AtomicCASOp,
            tile::InlineAsmOp, tile::PrintOp, tile::PrintfOp, tile::ProbeOp,
            tile::AssertOp>([&](auto known) { return lower(*this, known); })
      .Case<tile::ProgramIdOp, tile::NumProgramsOp, tile::TimerOp,
            tile::RangeOp, tile::SplatOp, tile::BroadcastOp, tile::PermuteOp,
            tile::ReshapeOp, tile::WindowOp, tile::LoadOp, tile::StoreOp,
            tile::ConvertLayoutOp, tile::BarrierOp, tile::DotOp>(infallible)
      .Case<tile::GridWaitOp, tile::LaunchDependentsOp, tile::MakeDescriptorOp>(
          infallible)
      .Case<hw::CopyOp, hw::StageOp, hw::FetchOp, hw::ViewOp, hw::BarrierOp,
            hw::ProxyFenceOp, hw::RingOp, hw::RingAcquireOp, hw::RingCommitOp,
            hw::RingWaitOp, hw::RingReleaseOp, hw::BulkLoadOp,
            hw::StoreBufferOp, hw::BulkStoreOp, hw::BulkWaitOp,
            hw::StoreBufferFlushOp, hw::AsyncDotOp, hw::DotWaitOp,
            hw::TakeTurnOp, hw::PassTurnOp>(infallible)
      .Case([&](NVVM::PMEventOp) { return success(clone(*op)); })
      .Default([&](Operation *) -> LogicalResult {
        if (op->hasTrait<OpTrait::Elementwise>())
          return lowerElementwise(*this, op);
        return op->emitOpError("cannot be lowered to per-thread code");
      });
}

LogicalResult Lowering::lowerBlock(Block &block) {
  Location outer = getLoc();
  for (Operation &op : block.without_terminator()) {
    setLoc(op.getLoc());
    if (failed(lowerOp(&op)) || isOutOfBarriers)
      return failure();
    for (Value result : op.getResults())
      anchorOperand(*this, result);
  }
  setLoc(outer);
  return success();
}

FailureOr<SmallVector<Value>> Lowering::inlineRegion(Region &region,
                                                     ValueRange arguments) {
  for (auto [parameter, argument] :
       llvm::zip_equal(region.getArguments(), arguments))
    bind(parameter, argument);
  if (failed(lowerBlock(region.front())))
    return failure();
  return llvm::map_to_vector(region.front().getTerminator()->getOperands(),
                             [&](Value result) { return readScalar(result); });
}

//===----------------------------------------------------------------------===//
// Threads
//===----------------------------------------------------------------------===//

Value Lowering::getThreadId() {
  return sub(hardwareThreadId, i32(int64_t{role.firstWarp} * kWarpSize));
}

Value Lowering::getWarpId() {
  if (!hardwareWarpId) {
    // The shuffle changes nothing, but lets ptxas use uniform registers.
    InsertionGuard guard(*this);
    setInsertionPointAfterValue(hardwareThreadId);
    Scope scope(*this);
    Value warp = LLVM::LShrOp::create(*this, hardwareThreadId, i32(kLaneBits));
    hardwareWarpId = shuffle(NVVM::ShflKind::idx, warp, i32(0));
  }
  return sub(hardwareWarpId, i32(role.firstWarp));
}

Value Lowering::getThreadCoordinate(const Layout &layout, unsigned dim) {
  auto steps = llvm::map_to_vector(layout.getColumns(), [&](uint32_t column) {
    return layout.getShape().getCoordinate(column, dim);
  });
  return applyMatrix(steps, getThreadId());
}

Value Lowering::isValid(const Layout &layout, unsigned reg) {
  const TileShape &shape = layout.getShape();
  Value valid;
  for (unsigned dim = 0; dim < shape.getRank(); ++dim) {
    int64_t room = int64_t{shape.getExtent(dim)} -
                   shape.getCoordinate(layout.getIndex(reg), dim);
    if (shape.getCoordinate(layout.getThreadMask(), dim) >= room)
      valid = both(valid, compare(LLVM::ICmpPredicate::slt,
                                  getThreadCoordinate(layout, dim), i32(room)));
  }
  return valid;
}

Value Lowering::isFirstOf(uint32_t bits) {
  if (!bits)
    return nullptr;
  return compare(LLVM::ICmpPredicate::eq, bitAnd(getThreadId(), i32(bits)),
                 i32(0));
}

Value Lowering::isLeader(unsigned warpsPerSet) {
  Value elected = reuse(getKey<NVVM::ElectSyncOp>(nullptr), [&] {
    return NVVM::ElectSyncOp::create(*this, getI1Type(), Value());
  });
  if (warpsPerSet == 1)
    return elected;
  return both(elected,
              compare(LLVM::ICmpPredicate::eq,
                      bitAnd(getWarpId(), i32(warpsPerSet - 1)), i32(0)));
}

Value Lowering::getBarrierIds(NamedBarriers::Use use, unsigned count) {
  std::optional<unsigned> first = barriers.allocate(use, count);
  if (!first && !std::exchange(isOutOfBarriers, true))
    emitError() << "the kernel needs more than the " << kNumNamedBarriers
                << " named barriers of a block; use fewer warps";
  return i32(first.value_or(NamedBarriers::kBlock));
}

void Lowering::barrier(unsigned warpsPerSet) {
  // The producers have one barrier, so all of them meet where a set would do.
  bool isProducer = role.firstWarp != 0;
  if (!warpsPerSet || (isProducer && warpsPerSet > 1))
    warpsPerSet = role.numWarps;
  if (warpsPerSet == 1) {
    NVVM::SyncWarpOp::create(*this, i32(kAllLanes));
    return;
  }
  // For an id in a register, ptxas reserves all 16 barriers, and a
  // multiprocessor has only 64. That costs nothing beside producers, whose
  // blocks are large. Elsewhere all warps come this way, and meet as a block.
  if (role.isAlone) {
    NVVM::BarrierOp::create(*this);
    return;
  }
  Value id = isProducer ? i32(NamedBarriers::kBlock)
                        : getBarrierIds(NamedBarriers::Use::WarpSets,
                                        role.numWarps / warpsPerSet);
  if (warpsPerSet < role.numWarps)
    id = add(id, lshr(getWarpId(), llvm::Log2_32(warpsPerSet)));
  NVVM::BarrierOp::create(*this, Type(), id,
                          i32(int64_t{warpsPerSet} * kWarpSize),
                          NVVM::BarrierReductionAttr(), Value());
}

//===----------------------------------------------------------------------===//
// Memory and state
//===----------------------------------------------------------------------===//

Value Lowering::getSharedMemory(Operation *op, StringRef attribute) {
  auto offset = op->getAttrOfType<IntegerAttr>(attribute);
  return offsetPointer(sharedBase, offset ? offset.getInt() : 0);
}

Value Lowering::getVariable(Operation *owner, unsigned id) {
  Value &variable = variables[{owner, id}];
  if (!variable) {
    InsertionGuard guard(*this);
    setInsertionPointAfterValue(hardwareThreadId);
    variable = LLVM::AllocaOp::create(*this, getType<LLVM::LLVMPointerType>(),
                                      getI32Type(), i32(1));
  }
  return variable;
}

Value Lowering::loadVariable(Operation *owner, unsigned id) {
  return LLVM::LoadOp::create(*this, getI32Type(), getVariable(owner, id));
}

void Lowering::storeVariable(Operation *owner, unsigned id, Value value) {
  LLVM::StoreOp::create(*this, value, getVariable(owner, id));
}

Value Lowering::getTensorMap(hw::TensorMapAttr map) {
  Value &parameter = tensorMaps[map];
  if (!parameter)
    parameter =
        entryBlock->addArgument(getType<LLVM::LLVMPointerType>(), getLoc());
  return parameter;
}

} // namespace tegula::lowering
