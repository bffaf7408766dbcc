//===- HostArithmetic.cpp - Elementwise ops for the host ------------------===//

#include "HostEmitter.h"
#include "Runtime/Numbers.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::sim;
using Scalar = llvm::Value *;
using llvm::Instruction;

static bool isHalf(Type type) { return type.isF16() || type.isBF16(); }

/// Such as "fabs", or nothing if `op` is no intrinsic.
static StringRef getIntrinsicName(Operation *op) {
  StringRef name = op->getName().getStringRef();
  if (auto call = dyn_cast<LLVM::CallIntrinsicOp>(op))
    return call.getIntrin().drop_front(strlen("llvm."));
  return name.consume_front("llvm.intr.") ? name : "";
}

bool HostEmitter::emitElementwise(Operation *op) {
  if (op->getNumResults() != 1 || op->getNumOperands() == 0 ||
      thread::getValueBits(op->getResult(0).getType()) == 0)
    return false;
  auto vector = dyn_cast<VectorType>(op->getResult(0).getType());
  size_t count = vector ? vector.getNumElements() : 1;
  Scalars lanes;
  for (unsigned lane = 0; lane < count; ++lane) {
    SmallVector<Scalar, 4> in;
    for (Value operand : op->getOperands()) {
      const Scalars &scalars = values.at(operand);
      if (scalars.size() != 1 && scalars.size() != count)
        return false;
      in.push_back(scalars[lane % scalars.size()]);
    }
    Scalar result = emitIntegerOp(op, in);
    result = result ? result : emitFloatOp(op, in, lane);
    result = result ? result : emitCast(op, in[0]);
    result = result ? result : emitIntrinsic(op, getIntrinsicName(op), in);
    if (!result)
      return false;
    lanes.push_back(result);
  }
  define(op, lanes);
  return true;
}

Scalar HostEmitter::select(Scalar condition, Scalar onTrue, Scalar onFalse) {
  if (auto *known = dyn_cast<llvm::ConstantInt>(condition))
    return known->isOne() ? onTrue : onFalse;
  // x86 has conditional moves only for wide integers; others split the block.
  llvm::Type *type = onTrue->getType();
  unsigned bits = type->getScalarSizeInBits();
  auto toWide = [&](Scalar value) {
    return builder.CreateZExt(
        builder.CreateBitCast(value, builder.getIntNTy(bits)),
        builder.getIntNTy(std::max(bits, 16u)));
  };
  Scalar wide =
      builder.CreateSelect(condition, toWide(onTrue), toWide(onFalse));
  return builder.CreateBitCast(
      builder.CreateTrunc(wide, builder.getIntNTy(bits)), type);
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

Scalar HostEmitter::emitDivision(Instruction::BinaryOps opcode, Scalar a,
                                 Scalar b) {
  if (a->getType()->getScalarSizeInBits() > 64)
    return nullptr;
  auto *divisor = dyn_cast<llvm::ConstantInt>(b);
  if (divisor && divisor->getValue().isStrictlyPositive())
    return builder.CreateBinOp(opcode, a, b);
  bool isSigned = opcode == Instruction::SDiv || opcode == Instruction::SRem;
  HostFunction callee = opcode == Instruction::SDiv ? HostFunction(divideSigned)
                        : opcode == Instruction::UDiv
                            ? HostFunction(divideUnsigned)
                        : isSigned ? HostFunction(remainderSigned)
                                   : HostFunction(remainderUnsigned);
  llvm::Type *wide = builder.getInt64Ty();
  return builder.CreateTrunc(
      call(callee, {builder.CreateIntCast(a, wide, isSigned),
                    builder.CreateIntCast(b, wide, isSigned)}),
      a->getType());
}

/// PTX clamps the amount, where x86 takes it modulo the width.
Scalar HostEmitter::emitShift(Instruction::BinaryOps opcode, Scalar a,
                              Scalar b) {
  llvm::Type *type = a->getType();
  Scalar most = llvm::ConstantInt::get(type, type->getScalarSizeInBits() - 1);
  Scalar fits = builder.CreateICmpULE(b, most);
  Scalar shifted = builder.CreateBinOp(opcode, a, select(fits, b, most));
  return opcode == Instruction::AShr
             ? shifted
             : select(fits, shifted, llvm::ConstantInt::get(type, 0));
}

Scalar HostEmitter::emitIntegerOp(Operation *op, ArrayRef<Scalar> in) {
  Scalar a = in.front(), b = in.back();
  auto choose = [&](llvm::CmpInst::Predicate predicate) {
    return select(builder.CreateICmp(predicate, a, b), a, b);
  };
  auto divide = [&](auto opcode) { return emitDivision(opcode, a, b); };
  auto shift = [&](auto opcode) { return emitShift(opcode, a, b); };
  return llvm::TypeSwitch<Operation *, Scalar>(op)
      .Case([&](LLVM::AddOp) { return builder.CreateAdd(a, b); })
      .Case([&](LLVM::SubOp) { return builder.CreateSub(a, b); })
      .Case([&](LLVM::MulOp) { return builder.CreateMul(a, b); })
      .Case([&](LLVM::AndOp) { return builder.CreateAnd(a, b); })
      .Case([&](LLVM::OrOp) { return builder.CreateOr(a, b); })
      .Case([&](LLVM::XOrOp) { return builder.CreateXor(a, b); })
      .Case([&](LLVM::ShlOp) { return shift(Instruction::Shl); })
      .Case([&](LLVM::LShrOp) { return shift(Instruction::LShr); })
      .Case([&](LLVM::AShrOp) { return shift(Instruction::AShr); })
      .Case([&](LLVM::SDivOp) { return divide(Instruction::SDiv); })
      .Case([&](LLVM::UDivOp) { return divide(Instruction::UDiv); })
      .Case([&](LLVM::SRemOp) { return divide(Instruction::SRem); })
      .Case([&](LLVM::URemOp) { return divide(Instruction::URem); })
      .Case([&](LLVM::SMaxOp) { return choose(llvm::CmpInst::ICMP_SGT); })
      .Case([&](LLVM::SMinOp) { return choose(llvm::CmpInst::ICMP_SLT); })
      .Case([&](LLVM::UMaxOp) { return choose(llvm::CmpInst::ICMP_UGT); })
      .Case([&](LLVM::UMinOp) { return choose(llvm::CmpInst::ICMP_ULT); })
      .Case([&](LLVM::AbsOp) {
        return select(builder.CreateIsNeg(a), builder.CreateNeg(a), a);
      })
      .Case([&](LLVM::SelectOp) { return select(a, in[1], b); })
      .Case([&](LLVM::ICmpOp compare) {
        if (isa<LLVM::LLVMPointerType>(compare.getLhs().getType())) {
          a = call(rt::getAddress, {thread, a});
          b = call(rt::getAddress, {thread, b});
        }
        using P = llvm::CmpInst;
        constexpr P::Predicate predicates[] = {
            P::ICMP_EQ,  P::ICMP_NE,  P::ICMP_SLT, P::ICMP_SLE, P::ICMP_SGT,
            P::ICMP_SGE, P::ICMP_ULT, P::ICMP_ULE, P::ICMP_UGT, P::ICMP_UGE};
        return builder.CreateICmp(
            predicates[static_cast<size_t>(compare.getPredicate())], a, b);
      })
      .Default([](Operation *) { return nullptr; });
}

//===----------------------------------------------------------------------===//
// Floats
//===----------------------------------------------------------------------===//

Scalar HostEmitter::widen(Scalar value, Type type) {
  if (type.isF16())
    return call(extendF16, value);
  if (!type.isBF16())
    return value;
  return builder.CreateBitCast(
      builder.CreateShl(builder.CreateZExt(value, builder.getInt32Ty()), 16),
      builder.getFloatTy());
}

Scalar HostEmitter::round(Scalar value, Type type) {
  if (!isHalf(type))
    return builder.CreateFPCast(value, getHostType(type));
  if (value->getType()->isDoubleTy())
    value = call(roundToOdd, value);
  return builder.CreateTrunc(
      call(type.isF16() ? roundToF16 : roundToBF16, value),
      builder.getInt16Ty());
}

/// `in` has been widened. Halves compute in f64, so as to round only once.
Scalar HostEmitter::emitMath(StringRef name, Type type, ArrayRef<Scalar> in) {
  const HostFunction *callee =
      findMathFunction(type.isF32() ? name.str() + "f" : name.str());
  if (!callee ||
      callee->signature != std::string(in.size() + 1, type.isF32() ? 'f' : 'd'))
    return nullptr;
  Scalars operands(in);
  if (isHalf(type))
    for (Scalar &operand : operands)
      operand = builder.CreateFPExt(operand, builder.getDoubleTy());
  return round(call(*callee, operands), type);
}

static bool mayContract(Operation *op) {
  return bitEnumContainsAll(
      cast<LLVM::FastmathFlagsInterface>(op).getFastmathAttr().getValue(),
      LLVM::FastmathFlags::contract);
}

/// Fuses a product into the sum or difference `op`, as the GPU's compilers do.
/// Of two products they take the one with fewer uses.
Scalar HostEmitter::emitContracted(Operation *op, unsigned lane) {
  auto getProduct = [&](unsigned index) {
    auto product = op->getOperand(index).getDefiningOp<LLVM::FMulOp>();
    bool fuses = product && product->getBlock() == op->getBlock() &&
                 mayContract(product);
    return fuses ? product : nullptr;
  };
  LLVM::FMulOp left = getProduct(0), right = getProduct(1);
  if (!mayContract(op) || (!left && !right))
    return nullptr;
  bool takesRight =
      !left || (right && !left->hasOneUse() && right->hasOneUse());
  LLVM::FMulOp product = takesRight ? right : left;
  Type type = getElementTypeOrSelf(product.getType());
  Scalars in;
  for (Value value : {Value(product.getLhs()), Value(product.getRhs()),
                      op->getOperand(takesRight ? 0 : 1)})
    in.push_back(widen(values.at(value)[lane], type));
  if (isa<LLVM::FSubOp>(op))
    in[takesRight ? 0 : 2] = builder.CreateFNeg(in[takesRight ? 0 : 2]);
  return emitMath("fma", type, in);
}

Scalar HostEmitter::emitApprox(thread::ApproxOp op, ArrayRef<Scalar> in) {
  auto flush = [&](Scalar x) {
    return op.getFtz() ? call(flushSubnormal, x) : x;
  };
  using thread::ApproxKind;
  ApproxKind kind = op.getKind();
  Scalar x = flush(in[0]);
  if (kind == ApproxKind::Div)
    return flush(builder.CreateFDiv(x, flush(in[1])));
  if (kind == ApproxKind::Rcp)
    return flush(
        builder.CreateFDiv(llvm::ConstantFP::get(x->getType(), 1.0), x));
  StringRef name = kind == ApproxKind::Ex2   ? "exp2"
                   : kind == ApproxKind::Lg2 ? "log2"
                                             : stringifyEnum(kind);
  return flush(emitMath(name, op.getType(), x));
}

Scalar HostEmitter::emitLibdeviceCall(LLVM::CallOp op, ArrayRef<Scalar> in) {
  StringRef name = op.getCallee().value_or("");
  const HostFunction *callee =
      name.consume_front("__nv_") ? findMathFunction(name) : nullptr;
  std::string signature;
  for (Type type : llvm::concat<Type>(llvm::to_vector(op.getResultTypes()),
                                      llvm::to_vector(op.getOperandTypes())))
    signature += type.isF32()         ? 'f'
                 : type.isF64()       ? 'd'
                 : type.isInteger(32) ? 'i'
                 : type.isInteger(64) ? 'l'
                                      : '?';
  return callee && callee->signature == signature ? call(*callee, in) : nullptr;
}

Scalar HostEmitter::emitFloatOp(Operation *op, ArrayRef<Scalar> in,
                                unsigned lane) {
  Type type = getElementTypeOrSelf(op->getOperand(0));
  auto wide = [&](unsigned index) { return widen(in[index], type); };
  // f32 has enough bits for rounding a half's result twice to be harmless.
  auto binary = [&](Instruction::BinaryOps opcode) {
    return round(builder.CreateBinOp(opcode, wide(0), wide(1)), type);
  };
  auto sum = [&](Instruction::BinaryOps opcode) {
    Scalar fused = emitContracted(op, lane);
    return fused ? fused : binary(opcode);
  };
  auto maskSign = [&](Instruction::BinaryOps opcode, bool inverted) {
    APInt sign = APInt::getSignMask(type.getIntOrFloatBitWidth());
    Scalar mask = builder.getInt(inverted ? ~sign : sign);
    Scalar bits = builder.CreateBitCast(in[0], mask->getType());
    return builder.CreateBitCast(builder.CreateBinOp(opcode, bits, mask),
                                 in[0]->getType());
  };
  return llvm::TypeSwitch<Operation *, Scalar>(op)
      .Case([&](LLVM::FAddOp) { return sum(Instruction::FAdd); })
      .Case([&](LLVM::FSubOp) { return sum(Instruction::FSub); })
      .Case([&](LLVM::FMulOp) { return binary(Instruction::FMul); })
      .Case([&](LLVM::FDivOp) { return binary(Instruction::FDiv); })
      .Case([&](LLVM::FRemOp) {
        return emitMath("fmod", type, {wide(0), wide(1)});
      })
      .Case([&](LLVM::FNegOp) { return maskSign(Instruction::Xor, false); })
      .Case([&](LLVM::FAbsOp) { return maskSign(Instruction::And, true); })
      .Case([&](LLVM::FCmpOp compare) {
        using P = llvm::CmpInst;
        constexpr P::Predicate predicates[] = {
            P::FCMP_FALSE, P::FCMP_OEQ, P::FCMP_OGT, P::FCMP_OGE,
            P::FCMP_OLT,   P::FCMP_OLE, P::FCMP_ONE, P::FCMP_ORD,
            P::FCMP_UEQ,   P::FCMP_UGT, P::FCMP_UGE, P::FCMP_ULT,
            P::FCMP_ULE,   P::FCMP_UNE, P::FCMP_UNO, P::FCMP_TRUE};
        return builder.CreateFCmp(
            predicates[static_cast<size_t>(compare.getPredicate())], wide(0),
            wide(1));
      })
      .Case([&](thread::ApproxOp approx) { return emitApprox(approx, in); })
      .Case([&](LLVM::CallOp call) { return emitLibdeviceCall(call, in); })
      .Default([](Operation *) { return nullptr; });
}

//===----------------------------------------------------------------------===//
// Casts and intrinsics
//===----------------------------------------------------------------------===//

Scalar HostEmitter::toInteger(Scalar in, Type from, Type to, bool isSigned) {
  unsigned bits = to.getIntOrFloatBitWidth();
  if (bits > 64)
    return nullptr;
  Scalar real = builder.CreateFPExt(widen(in, from), builder.getDoubleTy());
  HostFunction callee = isSigned ? HostFunction(truncateToSigned)
                                 : HostFunction(truncateToUnsigned);
  return builder.CreateTrunc(call(callee, {real, constant(bits)}),
                             getHostType(to));
}

Scalar HostEmitter::emitCast(Operation *op, Scalar in) {
  Type from = getElementTypeOrSelf(op->getOperand(0));
  Type to = getElementTypeOrSelf(op->getResult(0));
  auto resize = [&](Scalar value, bool isSigned) {
    return builder.CreateIntCast(value, getHostType(to), isSigned);
  };
  auto toFloat = [&](bool isSigned) -> Scalar {
    if (from.getIntOrFloatBitWidth() > 64)
      return nullptr;
    Scalar wide = builder.CreateIntCast(in, builder.getInt64Ty(), isSigned);
    llvm::Type *real =
        to.isF32() ? builder.getFloatTy() : builder.getDoubleTy();
    return round(isSigned || wide != in ? builder.CreateSIToFP(wide, real)
                                        : builder.CreateUIToFP(wide, real),
                 to);
  };
  return llvm::TypeSwitch<Operation *, Scalar>(op)
      .Case<LLVM::ZExtOp, LLVM::TruncOp, LLVM::IntToPtrOp>(
          [&](auto) { return resize(in, false); })
      .Case([&](LLVM::SExtOp) { return resize(in, true); })
      .Case([&](LLVM::PtrToIntOp) {
        bool isShared = cast<LLVM::LLVMPointerType>(from).getAddressSpace() ==
                        thread::sharedAddressSpace;
        return resize(isShared ? builder.CreateTrunc(in, builder.getInt32Ty())
                               : call(rt::getAddress, {thread, in}),
                      false);
      })
      .Case<LLVM::FPExtOp, LLVM::FPTruncOp>(
          [&](auto) { return round(widen(in, from), to); })
      .Case([&](LLVM::SIToFPOp) { return toFloat(true); })
      .Case([&](LLVM::UIToFPOp) { return toFloat(false); })
      .Case([&](LLVM::FPToSIOp) { return toInteger(in, from, to, true); })
      .Case([&](LLVM::FPToUIOp) { return toInteger(in, from, to, false); })
      .Case([&](thread::CvtIntOp convert) {
        return toInteger(in, from, to, !convert.getIsUnsigned());
      })
      .Default([](Operation *) { return nullptr; });
}

Scalar HostEmitter::emitIntrinsic(Operation *op, StringRef name,
                                  ArrayRef<Scalar> in) {
  Type from = getElementTypeOrSelf(op->getOperand(0));
  Type to = getElementTypeOrSelf(op->getResult(0));
  if (name.starts_with("fptosi.sat") || name.starts_with("fptoui.sat"))
    return isa<FloatType>(from) && to.isInteger()
               ? toInteger(in[0], from, to, name.starts_with("fptosi"))
               : nullptr;
  if (name.empty() || !llvm::all_of(op->getOperandTypes(), [&](Type type) {
        return getElementTypeOrSelf(type) == to;
      }))
    return nullptr;

  if (isa<FloatType>(to)) {
    name = llvm::StringSwitch<StringRef>(name)
               .Cases({"maxnum", "maximumnum"}, "fmax")
               .Cases({"minnum", "minimumnum"}, "fmin")
               .Case("roundeven", "rint")
               .Case("fmuladd", "fma")
               .Default(name);
    return emitMath(name, to, llvm::map_to_vector(in, [&](Scalar operand) {
                      return widen(operand, to);
                    }));
  }
  if (isa<LLVM::CountLeadingZerosOp, LLVM::CountTrailingZerosOp>(op))
    return builder.CreateBinaryIntrinsic(name == "ctlz" ? llvm::Intrinsic::ctlz
                                                        : llvm::Intrinsic::cttz,
                                         in[0], builder.getFalse());
  if (!isa<LLVM::CtPopOp, LLVM::BitReverseOp, LLVM::ByteSwapOp, LLVM::FshlOp,
           LLVM::FshrOp, LLVM::SAddSat, LLVM::UAddSat, LLVM::SSubSat,
           LLVM::USubSat>(op))
    return nullptr;
  return builder.CreateIntrinsic(
      llvm::Intrinsic::lookupIntrinsicID("llvm." + name.str()),
      in[0]->getType(), in);
}
