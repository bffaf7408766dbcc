//===- HostEmitter.cpp - Values and control flow --------------------------===//

#include "HostEmitter.h"

#include "mlir/IR/RegionGraphTraits.h"
#include "llvm/ADT/PostOrderIterator.h"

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

size_t HostEmitter::countScalars(Type type) {
  SmallVector<Type> scalars;
  flatten(type, scalars);
  return scalars.size();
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

unsigned HostEmitter::getHostBytes(llvm::Type *type) {
  return (type->getScalarSizeInBits() + 7) / 8;
}

void HostEmitter::storeAll(Scalar pointer, ArrayRef<Scalar> scalars) {
  unsigned offset = 0;
  for (Scalar scalar : scalars) {
    builder.CreateAlignedStore(
        scalar,
        offset ? builder.CreatePtrAdd(pointer, constant(offset)) : pointer,
        llvm::Align(1));
    offset += getHostBytes(scalar->getType());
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
    offset += getHostBytes(type);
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
