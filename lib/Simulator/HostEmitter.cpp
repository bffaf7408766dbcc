//===- HostEmitter.cpp - Values, control flow and aggregates --------------===//

#include "HostEmitter.h"

#include "mlir/IR/RegionGraphTraits.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"
#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::sim;

/// Enough for the 32 values of a print.
constexpr unsigned scratchBytes = 256;
/// The register allocator's time for a call grows with the size of its block.
constexpr size_t maxBlockOps = 256;

static DenseSet<Value> findConditions(Region &body) {
  SmallVector<Value> pending;
  for (auto branch : body.getOps<LLVM::CondBrOp>())
    pending.push_back(branch.getCondition());
  DenseSet<Value> conditions;
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    if (!conditions.insert(value).second)
      continue;
    if (Operation *op = value.getDefiningOp()) {
      llvm::append_range(pending, op->getOperands());
      continue;
    }
    auto argument = cast<BlockArgument>(value);
    for (BlockOperand &edge : argument.getOwner()->getUses())
      if (auto branch = dyn_cast<BranchOpInterface>(edge.getOwner()))
        pending.push_back(branch.getSuccessorOperands(
            edge.getOperandNumber())[argument.getArgNumber()]);
  }
  return conditions;
}

HostEmitter::HostEmitter(LLVM::LLVMFuncOp kernel, const KernelInfo &info,
                         llvm::Module &module, SiteStorage &storage)
    : kernel(kernel), info(info), module(module), storage(storage),
      builder(module.getContext()),
      conditions(findConditions(kernel.getBody())), inFlight(kernel.getBody()) {
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

static void flatten(Type type, SmallVectorImpl<Type> &scalars) {
  if (auto vector = dyn_cast<VectorType>(type)) {
    scalars.append(vector.getNumElements(), vector.getElementType());
  } else if (auto array = dyn_cast<LLVM::LLVMArrayType>(type)) {
    for (uint64_t i = 0; i < array.getNumElements(); ++i)
      flatten(array.getElementType(), scalars);
  } else if (auto structure = dyn_cast<LLVM::LLVMStructType>(type)) {
    for (Type member : structure.getBody())
      flatten(member, scalars);
  } else {
    scalars.push_back(type);
  }
}

static size_t countScalars(Type type) {
  SmallVector<Type> scalars;
  flatten(type, scalars);
  return scalars.size();
}

/// How many scalars of an aggregate precede the member at `position`.
static size_t countScalarsBefore(Type type, ArrayRef<int64_t> position) {
  size_t count = 0;
  for (int64_t index : position) {
    if (auto array = dyn_cast<LLVM::LLVMArrayType>(type)) {
      type = array.getElementType();
      count += index * countScalars(type);
      continue;
    }
    ArrayRef<Type> members = cast<LLVM::LLVMStructType>(type).getBody();
    for (Type member : members.take_front(index))
      count += countScalars(member);
    type = members[index];
  }
  return count;
}

/// Null for a type that per-thread code cannot hold.
llvm::Type *HostEmitter::getHostType(Type type) {
  if (type.isF32())
    return builder.getFloatTy();
  if (type.isF64())
    return builder.getDoubleTy();
  if (isa<IntegerType, Float16Type, BFloat16Type, LLVM::LLVMPointerType>(type))
    if (unsigned bits = thread::getValueBits(type); bits >= 1 && bits <= 128)
      return builder.getIntNTy(bits);
  return nullptr;
}

SmallVector<llvm::Type *, 2> HostEmitter::getHostTypes(TypeRange types) {
  SmallVector<Type> scalars;
  for (Type type : types)
    flatten(type, scalars);
  return llvm::map_to_vector<2>(scalars,
                                [&](Type type) { return getHostType(type); });
}

HostEmitter::Scalar HostEmitter::get(Value value, Scalar absent) {
  return value ? values.at(value).front() : absent;
}

HostEmitter::Scalars HostEmitter::getAll(ValueRange range) {
  Scalars scalars;
  for (Value value : range)
    scalars.append(values.at(value));
  return scalars;
}

void HostEmitter::define(Operation *op, ArrayRef<Scalar> scalars) {
  for (Value result : op->getResults()) {
    size_t count = countScalars(result.getType());
    values[result] = Scalars(scalars.take_front(count));
    scalars = scalars.drop_front(count);
  }
}

HostEmitter::Scalar HostEmitter::allocate(unsigned bytes) {
  allocatedBytes += bytes + 16;
  llvm::BasicBlock &entry = function->getEntryBlock();
  return new llvm::AllocaInst(builder.getInt8Ty(), 0, builder.getInt32(bytes),
                              llvm::Align(16), "", entry.begin());
}

static unsigned getBytes(llvm::Type *type) {
  return (type->getScalarSizeInBits() + 7) / 8;
}

void HostEmitter::storeAll(Scalar pointer, ArrayRef<Scalar> scalars) {
  unsigned offset = 0;
  for (Scalar scalar : scalars) {
    builder.CreateAlignedStore(
        scalar,
        offset ? builder.CreatePtrAdd(pointer, constant(offset)) : pointer,
        llvm::Align(1));
    offset += ::getBytes(scalar->getType());
  }
}

HostEmitter::Scalars HostEmitter::loadAll(Scalar pointer, TypeRange types) {
  Scalars scalars;
  unsigned offset = 0;
  for (llvm::Type *type : getHostTypes(types)) {
    scalars.push_back(builder.CreateAlignedLoad(
        type,
        offset ? builder.CreatePtrAdd(pointer, constant(offset)) : pointer,
        llvm::Align(1)));
    offset += ::getBytes(type);
  }
  return scalars;
}

HostEmitter::Scalar HostEmitter::call(const HostFunction &callee,
                                      ArrayRef<Scalar> arguments) {
  Scalars operands;
  SmallVector<llvm::Type *> types;
  for (auto [argument, code] :
       llvm::zip_equal(arguments, callee.signature.drop_front())) {
    operands.push_back(
        argument->getType()->isIntegerTy()
            ? builder.CreateZExtOrTrunc(
                  argument, builder.getIntNTy(code == 'i' ? 32 : 64))
            : argument);
    types.push_back(operands.back()->getType());
  }
  llvm::Type *result =
      llvm::StringSwitch<llvm::Type *>(callee.signature.take_front())
          .Case("i", builder.getInt32Ty())
          .Case("l", builder.getInt64Ty())
          .Case("p", builder.getPtrTy())
          .Case("f", builder.getFloatTy())
          .Case("d", builder.getDoubleTy())
          .Default(builder.getVoidTy());
  // By address, so that linking has nothing to look up.
  return builder.CreateCall(
      llvm::FunctionType::get(result, types, /*isVarArg=*/false),
      builder.CreateIntToPtr(builder.getInt64(callee.address),
                             builder.getPtrTy()),
      operands);
}

const CallStack *HostEmitter::getStack(Location location) {
  const CallStack *&stack = stacks[location];
  if (!stack)
    stack = &storage.stacks.emplace_back(getCallStack(location));
  return stack;
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

void HostEmitter::declareBlock(Block &block) {
  blocks[&block] = llvm::BasicBlock::Create(module.getContext(), "", function);
  builder.SetInsertPoint(blocks[&block]);
  for (BlockArgument argument : block.getArguments()) {
    Scalars &scalars = values[argument];
    for (llvm::Type *type : getHostTypes(argument.getType())) {
      if (!block.isEntryBlock()) {
        scalars.push_back(builder.CreatePHI(type, 2));
        continue;
      }
      scalars.push_back(builder.CreateLoad(
          type, builder.CreatePtrAdd(function->getArg(1),
                                     constant(8 * argument.getArgNumber()))));
    }
    if (inFlight.isWatched(argument))
      writers[argument] = builder.CreatePHI(builder.getInt32Ty(), 2);
  }
}

llvm::BasicBlock *HostEmitter::appendBlock() {
  return llvm::BasicBlock::Create(module.getContext(), "", function,
                                  builder.GetInsertBlock()->getNextNode());
}

/// Returns a block that passes `operands` to `target`.
llvm::BasicBlock *HostEmitter::emitEdge(Block *target, ValueRange operands) {
  if (operands.empty())
    return blocks[target];
  llvm::BasicBlock *edge = appendBlock();
  llvm::BranchInst::Create(blocks[target], edge);
  for (auto [argument, operand] :
       llvm::zip_equal(target->getArguments(), operands)) {
    for (auto [phi, scalar] :
         llvm::zip_equal(values.at(argument), values.at(operand)))
      cast<llvm::PHINode>(phi)->addIncoming(scalar, edge);
    if (Scalar phi = writers.lookup(argument))
      cast<llvm::PHINode>(phi)->addIncoming(
          writers.lookup_or(operand, constant(0)), edge);
  }
  return edge;
}

bool HostEmitter::emitTerminator(Operation *op) {
  if (auto branch = dyn_cast<LLVM::BrOp>(op))
    return builder.CreateBr(
        emitEdge(branch.getDest(), branch.getDestOperands()));
  if (auto branch = dyn_cast<LLVM::CondBrOp>(op))
    return builder.CreateCondBr(
        get(branch.getCondition()),
        emitEdge(branch.getTrueDest(), branch.getTrueDestOperands()),
        emitEdge(branch.getFalseDest(), branch.getFalseDestOperands()));
  return isa<LLVM::ReturnOp, LLVM::UnreachableOp>(op) &&
         builder.CreateRetVoid();
}

LogicalResult HostEmitter::emit(StringRef name) {
  function = llvm::Function::Create(
      llvm::FunctionType::get(builder.getVoidTy(),
                              {builder.getPtrTy(), builder.getPtrTy()}, false),
      llvm::Function::ExternalLinkage, name, module);
  function->setDoesNotThrow();
  thread = function->getArg(0);

  llvm::ReversePostOrderTraversal<Block *> order(&kernel.front());
  for (Block *block : order) {
    if (llvm::is_contained(getHostTypes(block->getArgumentTypes()), nullptr))
      return kernel.emitError("the simulator cannot hold a block's arguments");
    declareBlock(*block);
  }
  scratch = allocate(scratchBytes);

  DenseSet<Block *> emitted;
  for (Block *block : order) {
    builder.SetInsertPoint(blocks[block]);
    checkedWriters.clear();
    accumulators.clear();
    // Every cycle holds a block that comes before one of its predecessors.
    if (!llvm::all_of(block->getPredecessors(),
                      [&](Block *other) { return emitted.contains(other); }))
      call(rt::tick, thread);
    for (auto [index, op] : llvm::enumerate(*block)) {
      if (index % maxBlockOps == maxBlockOps - 1)
        builder.SetInsertPoint(
            builder.CreateBr(appendBlock())->getSuccessor(0));
      if (failed(emitOp(&op)))
        return failure();
    }
    emitted.insert(block);
  }
  return success();
}

size_t HostEmitter::getFrameBytes() const {
  // At worst, an instruction spills a few registers to slots of its own.
  return allocatedBytes + size_t(function->getInstructionCount()) * 64;
}

LogicalResult HostEmitter::emitOp(Operation *op) {
  checkAccumulators(op);
  if (auto assembly = dyn_cast<thread::UserAsmOp>(op))
    return emitAssembly(assembly);
  if (!llvm::is_contained(getHostTypes(op->getResultTypes()), nullptr) &&
      (emitElementwise(op) || emitStructuralOp(op) || emitThreadOp(op) ||
       emitNvvmOp(op) || emitClusterOp(op) || emitTmaOp(op) ||
       emitTerminator(op)))
    return success();
  StringRef name = op->getName().getStringRef();
  if (auto call = dyn_cast<LLVM::CallOp>(op))
    name = call.getCallee().value_or(name);
  else if (auto intrinsic = dyn_cast<LLVM::CallIntrinsicOp>(op))
    name = intrinsic.getIntrin();
  return emitError(op->getLoc(), "the simulator has no model of '")
         << name << "' for these operands; launch this kernel on a GPU";
}

//===----------------------------------------------------------------------===//
// Constants, aggregates and addresses
//===----------------------------------------------------------------------===//

bool HostEmitter::emitConstant(LLVM::ConstantOp op) {
  SmallVector<Attribute> elements = {op.getValue()};
  if (auto dense = dyn_cast<DenseElementsAttr>(op.getValue()))
    elements = llvm::to_vector(dense.getValues<Attribute>());
  Scalars scalars;
  for (auto [element, type] : llvm::zip(elements, getHostTypes(op.getType()))) {
    APInt bits;
    if (auto integer = dyn_cast<IntegerAttr>(element))
      bits = integer.getValue().sextOrTrunc(type->getScalarSizeInBits());
    else if (auto real = dyn_cast<FloatAttr>(element))
      bits = real.getValue().bitcastToAPInt();
    if (!isa<IntegerAttr, FloatAttr>(element) ||
        bits.getBitWidth() != type->getScalarSizeInBits())
      return false;
    scalars.push_back(builder.CreateBitCast(builder.getInt(bits), type));
  }
  define(op, scalars);
  return true;
}

void HostEmitter::emitBitcast(LLVM::BitcastOp op) {
  Scalars pieces = getAll(op.getArg());
  auto types = getHostTypes(op.getType());
  unsigned from = pieces[0]->getType()->getScalarSizeInBits();
  unsigned to = types[0]->getScalarSizeInBits();
  for (Scalar &piece : pieces)
    piece = builder.CreateBitCast(piece, builder.getIntNTy(from));

  Scalars scalars;
  for (unsigned low = 0; scalars.size() < types.size(); low += to) {
    Scalar bits = nullptr;
    for (unsigned at = low / from * from; at < low + to; at += from) {
      Scalar piece = pieces[at / from];
      if (at < low)
        piece = builder.CreateLShr(piece, low - at);
      piece = builder.CreateZExtOrTrunc(piece, builder.getIntNTy(to));
      bits = bits ? builder.CreateOr(bits, builder.CreateShl(piece, at - low))
                  : piece;
    }
    scalars.push_back(builder.CreateBitCast(bits, types[0]));
  }
  define(op, scalars);
}

bool HostEmitter::emitAddress(LLVM::GEPOp op) {
  if (!isa<LLVM::LLVMPointerType>(op.getType()))
    return false;
  Scalar address = get(op.getBase());
  Type element = op.getElemType();
  for (auto index : op.getIndices()) {
    if (!element)
      return false;
    Scalar offset = isa<Value>(index)
                        ? builder.CreateSExtOrTrunc(get(cast<Value>(index)),
                                                    builder.getInt64Ty())
                        : builder.getInt64(cast<IntegerAttr>(index).getInt());
    uint64_t bytes = element.isIntOrFloat()
                         ? (element.getIntOrFloatBitWidth() + 7) / 8
                         : DataLayout().getTypeSize(element).getFixedValue();
    if (bytes != 1)
      offset = builder.CreateMul(offset, builder.getInt64(bytes));
    address = builder.CreateAdd(address, offset);
    auto array = dyn_cast<LLVM::LLVMArrayType>(element);
    element = array ? array.getElementType() : Type();
  }
  define(op, address);
  return true;
}

bool HostEmitter::emitAccess(Operation *op, Value pointer, Value stored,
                             std::optional<uint64_t> alignment) {
  Type type = stored ? stored.getType() : op->getResult(0).getType();
  if (auto variable = pointer.getDefiningOp<LLVM::AllocaOp>()) {
    if (type != variable.getElemType())
      return false;
    if (stored)
      storeAll(get(pointer), getAll(stored));
    else
      define(op, loadAll(get(pointer), type));
    return true;
  }
  unsigned space =
      cast<LLVM::LLVMPointerType>(pointer.getType()).getAddressSpace();
  bool isGlobal = space == thread::globalAddressSpace;
  if (thread::getValueBits(type) == 0 ||
      (!isGlobal && !thread::isShared(pointer)))
    return false;
  uint32_t bytes = 0;
  for (llvm::Type *scalar : getHostTypes(type))
    bytes += ::getBytes(scalar);
  // LLVM splits what is wider than any instruction.
  auto required = static_cast<uint32_t>(
      std::min<uint64_t>(alignment.value_or(llvm::bit_ceil(bytes)), 16));
  AccessSite access{{nullptr, stored ? "store" : "load"}, bytes, required};
  Scalar site = stored ? addSite(op, StoreSite{access, /*continues=*/false})
                       : addSite(op, access);
  Scalar arguments[] = {thread, site, get(pointer), constant(true)};

  if (!stored) {
    Scalar memory = call(isGlobal ? rt::loadGlobal : rt::loadShared, arguments);
    define(op, loadAll(memory, type));
    return true;
  }
  Scalars scalars = getAll(stored);
  if (isGlobal && isa<LLVM::LLVMPointerType>(type))
    scalars = {call(rt::getAddress, {thread, scalars[0]})};
  storeAll(call(isGlobal ? HostFunction(rt::storeGlobal) : rt::storeShared,
                arguments),
           scalars);
  return true;
}

bool HostEmitter::emitStructuralOp(Operation *op) {
  auto result = [&](ArrayRef<Scalar> scalars) {
    define(op, scalars);
    return true;
  };
  auto isAt = [&](Value position, size_t lane) {
    Scalar index = get(position);
    return builder.CreateICmpEQ(index,
                                llvm::ConstantInt::get(index->getType(), lane));
  };
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([&](LLVM::ConstantOp op) { return emitConstant(op); })
      .Case<LLVM::ZeroOp, LLVM::UndefOp, LLVM::PoisonOp>([&](auto op) {
        Scalars zeros;
        for (llvm::Type *type : getHostTypes(op.getType()))
          zeros.push_back(llvm::Constant::getNullValue(type));
        return result(zeros);
      })
      .Case([&](LLVM::AddressOfOp op) {
        return thread::isShared(op) && result(builder.getInt64(sharedBase));
      })
      .Case([&](LLVM::AllocaOp op) {
        // A thread's own variable, such as the cursor of a ring.
        auto isAccess = [&](OpOperand &use) {
          return isa<LLVM::LoadOp, LLVM::StoreOp>(use.getOwner()) &&
                 &use == &use.getOwner()->getOpOperands().back();
        };
        return op.getElemType().isInteger(32) &&
               llvm::all_of(op->getUses(), isAccess) && result(allocate(4));
      })
      .Case([&](LLVM::GEPOp op) { return emitAddress(op); })
      .Case([&](LLVM::LoadOp op) {
        return emitAccess(op, op.getAddr(), nullptr, op.getAlignment());
      })
      .Case([&](LLVM::StoreOp op) {
        return emitAccess(op, op.getAddr(), op.getValue(), op.getAlignment());
      })
      .Case([&](LLVM::BitcastOp op) { return emitBitcast(op), true; })
      .Case([&](LLVM::FreezeOp op) { return result(getAll(op.getVal())); })
      .Case([&](LLVM::FenceOp op) { return emitFence(op), true; })
      .Case([&](LLVM::AssumeOp) { return true; })
      .Case([&](LLVM::ExtractElementOp op) {
        Scalar chosen = get(op.getVector());
        for (auto [lane, scalar] : llvm::enumerate(getAll(op.getVector())))
          chosen = select(isAt(op.getPosition(), lane), scalar, chosen);
        return result(chosen);
      })
      .Case([&](LLVM::InsertElementOp op) {
        Scalars lanes = getAll(op.getVector());
        for (auto [lane, scalar] : llvm::enumerate(lanes))
          scalar =
              select(isAt(op.getPosition(), lane), get(op.getValue()), scalar);
        return result(lanes);
      })
      .Case([&](LLVM::ShuffleVectorOp op) {
        Scalars sources = getAll(op.getOperands()), lanes;
        for (int32_t index : op.getMask())
          lanes.push_back(sources[std::max(index, 0)]);
        return result(lanes);
      })
      .Case([&](LLVM::ExtractValueOp op) {
        Value whole = op.getContainer();
        return result(ArrayRef(getAll(whole))
                          .drop_front(countScalarsBefore(whole.getType(),
                                                         op.getPosition())));
      })
      .Case([&](LLVM::InsertValueOp op) {
        Scalars all = getAll(op.getContainer());
        llvm::copy(getAll(op.getValue()),
                   all.begin() +
                       countScalarsBefore(op.getType(), op.getPosition()));
        return result(all);
      })
      .Default([](Operation *) { return false; });
}
