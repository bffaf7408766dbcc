//===- Compute.cpp - The PTX of dots, arithmetic and users' assembly ------===//

#include "../Marker.h"
#include "PtxLowering.h"

using namespace mlir;
using namespace tegula;

//===----------------------------------------------------------------------===//
// Tensor cores
//===----------------------------------------------------------------------===//

/// K spans 32 bytes; tf32 has fewer bits than it occupies.
static std::string getDepth(Type element) {
  return "k" +
         std::to_string(256 / llvm::bit_ceil(thread::getValueBits(element)));
}

template <typename OpT> static std::string getProductTypes(OpT op) {
  return (op.getAType().isInteger() ? ".s32" : ".f32") +
         getElementSuffix(op.getAType()) + getElementSuffix(op.getBType());
}

/// Before sm_90, fp64 has only an instruction of eight rows.
static Values multiplyDoubles(ImplicitLocOpBuilder &builder, thread::MmaOp op) {
  auto join = [&](ValueRange words) {
    Values doubles;
    for (; !words.empty(); words = words.drop_front(2))
      doubles.push_back(
          LLVM::BitcastOp::create(builder, builder.getF64Type(),
                                  packVector(builder, words.take_front(2))));
    return doubles;
  };
  Values a = join(op.getA()), b = join(op.getB()), results;
  size_t halves = tile::getTarget(op).computeCapability >= 90 ? 2 : 1;
  for (size_t half = 0; half < 2; half += halves) {
    ValueRange sums = op.getAccumulators().slice(2 * half, 2 * halves);
    InlinePtx ptx(builder, sums.getTypes());
    std::string text = "mma.sync.aligned.m" + std::to_string(8 * halves) +
                       "n8k4.row.col.f64.f64.f64.f64 " + ptx.results();
    for (ValueRange fragment :
         {ValueRange(a).slice(half, halves), ValueRange(b), sums}) {
      std::string list = ptx.operands(fragment);
      text += fragment.size() == 1 ? ", {" + list + "}" : ", " + list;
    }
    results.append(ptx.emit(text + ";"));
  }
  return results;
}

Values PtxLowering::lower(thread::MmaOp op) {
  if (op.getAType().isF64())
    return multiplyDoubles(builder, op);
  InlinePtx ptx(builder, op.getResultTypes());
  std::string text = "mma.sync.aligned.m16n8" + getDepth(op.getAType()) +
                     ".row.col" + getProductTypes(op) +
                     (op.getAType().isInteger() ? ".s32 " : ".f32 ") +
                     ptx.results();
  for (ValueRange fragment : {op.getA(), op.getB(), op.getAccumulators()})
    text += ", " + ptx.operands(fragment);
  return ptx.emit(text + ";", tile::isFp8(op.getAType()) ? marker::kFp8Mma
                                                         : StringLiteral(""));
}

Values PtxLowering::lower(thread::WgmmaOp op) {
  InlinePtx ptx(builder, op.getResultTypes());
  ptx.tieResults(op.getAccumulators());
  auto flag = [](bool value) { return value ? ", 1" : ", 0"; };
  std::string text = "wgmma.mma_async.sync.aligned.m64n" +
                     std::to_string(op.getN()) + getDepth(op.getAType()) +
                     getProductTypes(op) + " " + ptx.results();
  text += ", " + ptx.operands(op.getA());
  text += ", " + ptx.operand(op.getB()) + flag(!op.getAccumulators().empty());
  if (!op.getAType().isInteger())
    text += ", 1, 1"; // Neither operand is negated.
  if (thread::getValueBits(op.getAType()) == 16) {
    if (!op.hasRegisterA())
      text += flag(op.getTransposeA());
    text += flag(op.getTransposeB());
  }
  return ptx.emit(text + ";", marker::kWgmma);
}

Values PtxLowering::pinRegisters(ValueRange registers, const Twine &text,
                                 StringRef mark) {
  InlinePtx ptx(builder, registers.getTypes());
  ptx.tieResults(registers);
  return ptx.emit(text, mark);
}

Values PtxLowering::lower(thread::WgmmaFenceOp op) {
  return pinRegisters(op.getInputs(), "wgmma.fence.sync.aligned;",
                      marker::kWgmmaFence);
}

Values PtxLowering::lower(thread::WgmmaWaitOp op) {
  return pinRegisters(op.getInputs(),
                      "wgmma.wait_group.sync.aligned " +
                          Twine(op.getPending()) + ";",
                      marker::kWgmmaWait);
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

Value PtxLowering::callIntrinsic(Type result, const Twine &name,
                                 ValueRange arguments) {
  return LLVM::CallIntrinsicOp::create(
             builder, result, builder.getStringAttr("llvm.nvvm." + name),
             arguments)
      .getResult(0);
}

Values PtxLowering::lower(thread::ApproxOp op) {
  Type f32 = op.getType();
  using thread::ApproxKind;
  ApproxKind kind = op.getKind();
  StringRef ftz = op.getFtz() ? ".ftz" : "";
  ValueRange inputs = op.getInputs();
  if (kind == ApproxKind::Div)
    return {callIntrinsic(f32, "div.full" + ftz, inputs)};
  if (kind == ApproxKind::Tanh)
    return {LLVM::TanhOp::create(builder, inputs[0], LLVM::FastmathFlags::afn)};
  if (kind == ApproxKind::Rcp && ftz.empty())
    return createInlineAsm(builder, f32, inputs, "rcp.approx.f32 $0, $1;",
                           "=f,f", /*hasSideEffects=*/false);
  return {callIntrinsic(f32,
                        stringifyEnum(kind) + ".approx" + ftz +
                            (kind == ApproxKind::Ex2 ? "" : ".f"),
                        inputs)};
}

Values PtxLowering::lower(thread::CvtIntOp op) {
  return {callIntrinsic(op.getType(), op.getIsUnsigned() ? "f2ui.rz" : "f2i.rz",
                        op.getSrc())};
}

Values PtxLowering::lower(thread::CvtFp8Op op) {
  std::string pair = getElementSuffix(op.getFormat()).substr(1) + "x2";
  ValueRange inputs = op.getInputs();
  Type result = op.getResult(0).getType();
  if (!op.packs())
    return unpackVector(builder, callIntrinsic(VectorType::get(2, result),
                                               pair + ".to.f16x2.rn", inputs));
  if (inputs[0].getType().isF32())
    return {
        callIntrinsic(result, "ff.to." + pair + ".rn", {inputs[1], inputs[0]})};
  return {callIntrinsic(result, "f16x2.to." + pair + ".rn",
                        packVector(builder, inputs))};
}

/// Everything crosses the statement as an integer of its register's width, for
/// which LLVM's back end has no way to fail.
Values PtxLowering::lower(thread::UserAsmOp op) {
  SmallVector<StringRef> constraints;
  op.getConstraints().split(constraints, ',');
  auto getRegister = [&](size_t index) -> Type {
    if (size_t tied = 0; !constraints[index].getAsInteger(10, tied))
      index = tied;
    return builder.getIntegerType(
        thread::getRegisterBits(constraints[index].back()));
  };
  SmallVector<Type> registers;
  for (size_t i = 0; i < op.getNumResults(); ++i)
    registers.push_back(getRegister(i));
  Values inputs;
  for (Value input : op.getInputs())
    inputs.push_back(reinterpret(
        builder, input, getRegister(registers.size() + inputs.size())));
  Values results = createInlineAsm(builder, registers, inputs, op.getAsmText(),
                                   op.getConstraints(), !op.getPure());
  for (auto [result, type] : llvm::zip_equal(results, op.getResultTypes()))
    result = reinterpret(builder, result, type);
  return results;
}
