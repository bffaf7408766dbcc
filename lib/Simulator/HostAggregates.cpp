//===- HostAggregates.cpp - Constants, aggregates and plain memory ops ----===//

#include "HostEmitter.h"

#include "mlir/Interfaces/DataLayoutInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::sim;

size_t HostEmitter::countScalarsBefore(Type type, ArrayRef<int64_t> position) {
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
    bytes += getHostBytes(scalar);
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
