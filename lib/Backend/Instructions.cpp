//===- Instructions.cpp - The PTX of the hw instructions ------------------===//
//
// What LLVM can express becomes its loads, stores and intrinsics, which it may
// then move and merge. The rest becomes inline assembly.
//
//===----------------------------------------------------------------------===//

#include "tegula/Backend/Instructions.h"

#include "InstructionsAsm.h"
#include "tegula/Dialect/Hw/HwInstructions.h"
#include "tegula/Support/Diagnostics.h"

#include "mlir/Pass/Pass.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace tegula;

namespace {

using Values = SmallVector<Value>;

/// Lowers the instructions of one function. Each `lower` returns the values
/// that replace its op's results.
class PtxLowering {
public:
  PtxLowering(ModuleOp module, LLVM::LLVMFuncOp function)
      : module(module), function(function),
        builder(function.getLoc(), function.getContext()) {}

  LogicalResult run();

private:
  Values lower(hw::LoadOp op);
  Values lower(hw::StoreOp op);
  Values lower(hw::AtomicOp op);
  Values lower(hw::AtomicCASOp op);
  Values lower(hw::CpAsyncOp op);
  Values lower(hw::CpAsyncArriveOp op);
  Values lower(hw::BarrierArriveOp op);
  Values lower(hw::MBarrierInitOp op);
  Values lower(hw::MBarrierArriveOp op);
  Values lower(hw::MBarrierWaitOp op);
  Values lower(hw::TmaLoadOp op);
  Values lower(hw::TmaStoreOp op);
  Values lower(hw::MmaOp op);
  Values lower(hw::WgmmaOp op);
  Values lower(hw::WgmmaFenceOp op);
  Values lower(hw::WgmmaWaitOp op);
  Values lower(hw::ApproxOp op);
  Values lower(hw::CvtIntOp op);
  Values lower(hw::CvtFp8Op op);
  Values lower(hw::PrintOp op);
  Values lower(hw::AssertFailOp op);
  Values lower(hw::ExpectOp op);
  Values lower(hw::UserAsmOp op);

  template <typename OpT> std::string getCacheHints(OpT op);
  std::string addEvictionPolicy(InlinePtx &ptx, StringAttr evict);
  std::string addTensorAddress(InlinePtx &ptx, Value map, ValueRange coords);
  Values pinRegisters(ValueRange registers, const Twine &text);
  Value callIntrinsic(Type result, const Twine &name, ValueRange arguments);
  void callExternal(StringRef name, Type result, ValueRange arguments);
  Value getText(StringRef text);
  Value getInteger(unsigned bits, int64_t value);
  void enterIf(Operation *op, Value condition);

  ModuleOp module;
  LLVM::LLVMFuncOp function;
  ImplicitLocOpBuilder builder;
  DenseMap<StringAttr, Value> policies;
  llvm::StringMap<LLVM::GlobalOp> texts;
  Value printBuffer;
};

} // namespace

static std::string getBits(Type type) {
  return std::to_string(hw::getValueBits(type));
}

static std::string getSpace(Value pointer) {
  return hw::isShared(pointer) ? ".shared" : ".global";
}

static std::string getVectorSuffix(size_t count) {
  return count == 1 ? "" : ".v" + std::to_string(count);
}

static std::string getWordSuffix(ValueRange words) {
  return getVectorSuffix(words.size()) + ".b" + getBits(words[0].getType());
}

static unsigned getTotalBytes(ValueRange words) {
  return words.size() * hw::getValueBits(words[0].getType()) / 8;
}

static std::string getElementSuffix(Type type) {
  return llvm::TypeSwitch<Type, std::string>(type)
      .Case([](Float16Type) { return ".f16"; })
      .Case([](BFloat16Type) { return ".bf16"; })
      .Case([](Float8E4M3FNType) { return ".e4m3"; })
      .Case([](Float8E5M2Type) { return ".e5m2"; })
      .Case([](IntegerType) { return ".s8"; })
      .Default([](Type) { return ".tf32"; });
}

Value PtxLowering::getInteger(unsigned bits, int64_t value) {
  return LLVM::ConstantOp::create(builder, builder.getIntegerType(bits), value);
}

//===----------------------------------------------------------------------===//
// Loads, stores and atomics
//===----------------------------------------------------------------------===//

/// PTX takes a cache operator or an L1 eviction priority, but not both.
template <typename OpT> std::string PtxLowering::getCacheHints(OpT op) {
  std::string hints;
  if (op.getCache())
    hints = "." + op.getCache()->str();
  else if (op.getEvict())
    hints = ".L1::evict_" + op.getEvict()->str();
  return op.getEvict() ? hints + ".L2::cache_hint" : hints;
}

/// The trailing operand that goes with `.L2::cache_hint`.
std::string PtxLowering::addEvictionPolicy(InlinePtx &ptx, StringAttr evict) {
  if (!evict)
    return "";
  Value &policy = policies[evict];
  if (!policy) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(&function.front());
    policy = createInlineAsm(builder, builder.getI64Type(), {},
                             "createpolicy.fractional.L2::evict_" +
                                 evict.str() + ".b64 $0, 1.0;",
                             "=l", /*hasSideEffects=*/false)[0];
  }
  return ", " + ptx.operand(policy);
}

Values PtxLowering::lower(hw::LoadOp op) {
  ValueRange words = op.getWords();
  Type word = words[0].getType();
  bool isVolatile = op.getIsVolatile();
  if (!op.getPred() && !op.getCache() && !op.getEvict() && !isVolatile) {
    auto count = static_cast<int64_t>(words.size());
    return unpackVector(
        builder, LLVM::LoadOp::create(
                     builder, count == 1 ? word : VectorType::get(count, word),
                     op.getAddress(), getTotalBytes(words)));
  }

  InlinePtx ptx(builder, words.getTypes());
  // A register that may stay unwritten would be live from the kernel's start.
  if (op.getPred() && op.getFill().empty())
    ptx.tieResults(Values(words.size(), LLVM::ZeroOp::create(builder, word)));
  ptx.tieResults(op.getFill());
  std::string text = ptx.guard(op.getPred());
  text += isVolatile ? "ld.volatile.global" : "ld.global" + getCacheHints(op);
  text += getWordSuffix(words) + " " + ptx.results() + ", ";
  text += ptx.address(op.getAddress());
  if (!isVolatile)
    text += addEvictionPolicy(ptx, op.getEvictAttr());
  return ptx.emit(text + ";");
}

Values PtxLowering::lower(hw::StoreOp op) {
  ValueRange words = op.getWords();
  if (!op.getPred() && !op.getCache() && !op.getEvict()) {
    LLVM::StoreOp::create(builder, packVector(builder, words), op.getAddress(),
                          getTotalBytes(words));
    return {};
  }
  InlinePtx ptx(builder);
  std::string text = ptx.guard(op.getPred()) + "st" +
                     getSpace(op.getAddress()) + getCacheHints(op) +
                     getWordSuffix(words) + " ";
  text += ptx.address(op.getAddress()) + ", ";
  text += ptx.operands(words);
  text += addEvictionPolicy(ptx, op.getEvictAttr());
  return ptx.emit(text + ";");
}

/// Such as ".add.noftz.v4.f16". `count` is the number of registers.
static std::string getAtomicSuffix(StringRef kind, Type element, size_t count) {
  std::string bits = getBits(element);
  if (kind == "fadd" && bits == "16")
    return ".add.noftz" + getVectorSuffix(count) + getElementSuffix(element);
  if (kind == "fadd")
    return ".add" + getVectorSuffix(count) + ".f" + bits;
  if (kind == "max" || kind == "min")
    return "." + kind.str() + ".s" + bits;
  if (kind.consume_front("u") || kind == "add")
    return "." + kind.str() + ".u" + bits;
  return "." + (kind == "xchg" ? "exch" : kind.str()) + ".b" + bits;
}

Values PtxLowering::lower(hw::AtomicOp op) {
  Values values = op.getValues();
  Type element = values[0].getType();
  bool isPair = values.size() == 2 && hw::getValueBits(element) == 16;
  if (isPair)
    values = {packVector(builder, values)};
  bool isReduction = op->use_empty() && op.getKind() != "xchg" &&
                     (op.getSem() == "relaxed" || op.getSem() == "release");

  InlinePtx ptx(builder,
                isReduction ? TypeRange() : TypeRange(ValueRange(values)));
  if (op.getPred() && !isReduction)
    ptx.tieResults(values);
  std::string text = ptx.guard(op.getPred()) + (isReduction ? "red." : "atom.");
  text += op.getSem().str() + "." + op.getScope().str() +
          getSpace(op.getAddress()) +
          getAtomicSuffix(op.getKind(), element, values.size()) +
          (isPair ? "x2 " : " ") + (isReduction ? "" : ptx.results() + ", ");
  text += ptx.address(op.getAddress()) + ", ";
  Values old = ptx.emit(text + ptx.operands(values) + ";");
  return isPair && !isReduction ? unpackVector(builder, old[0]) : old;
}

Values PtxLowering::lower(hw::AtomicCASOp op) {
  InlinePtx ptx(builder, op->getResultTypes());
  if (op.getPred())
    ptx.tieResults(op.getExpected());
  std::string text = ptx.guard(op.getPred()) + "atom." + op.getSem().str() +
                     "." + op.getScope().str() + getSpace(op.getAddress()) +
                     ".cas.b" + getBits(op.getType()) + " $0, ";
  text += ptx.address(op.getAddress()) + ", ";
  text += ptx.operand(op.getExpected()) + ", ";
  return ptx.emit(text + ptx.operand(op.getValue()) + ";");
}

//===----------------------------------------------------------------------===//
// Asynchronous copies
//===----------------------------------------------------------------------===//

/// There is no eviction hint: before 13.4, ptxas may encode a copy that has one
/// as an illegal instruction.
Values PtxLowering::lower(hw::CpAsyncOp op) {
  InlinePtx ptx(builder);
  // Only 16-byte copies can bypass L1.
  std::string text = ptx.guard(op.getPred()) + "cp.async" +
                     (op.getBytes() == 16 ? ".cg" : ".ca") + ".shared.global ";
  text += ptx.address(op.getDestination()) + ", ";
  text += ptx.address(op.getSource()) + ", " + std::to_string(op.getBytes());
  if (op.getSourceBytes())
    text += ", " + ptx.operand(op.getSourceBytes());
  return ptx.emit(text + ";");
}

Values PtxLowering::lower(hw::CpAsyncArriveOp op) {
  InlinePtx ptx(builder);
  std::string guard = ptx.guard(op.getPred());
  return ptx.emit(guard + "cp.async.mbarrier.arrive.noinc.shared.b64 " +
                  ptx.address(op.getBarrier()) + ";");
}

Values PtxLowering::lower(hw::BarrierArriveOp op) {
  LLVM::CallIntrinsicOp::create(
      builder,
      builder.getStringAttr("llvm.nvvm.barrier.cta.arrive.aligned.count"),
      op.getOperands());
  return {};
}

Values PtxLowering::lower(hw::MBarrierInitOp op) {
  InlinePtx ptx(builder);
  std::string guard = ptx.guard(op.getPred());
  return ptx.emit(guard + "mbarrier.init.shared.b64 " +
                  ptx.address(op.getBarrier()) + ", " +
                  std::to_string(op.getCount()) + ";");
}

Values PtxLowering::lower(hw::MBarrierArriveOp op) {
  InlinePtx ptx(builder);
  Value bytes = op.getExpectBytes();
  std::string text = ptx.guard(op.getPred()) + "mbarrier.arrive" +
                     (bytes ? ".expect_tx" : "") + ".shared.b64 _, ";
  text += ptx.address(op.getBarrier());
  return ptx.emit(text + (bytes ? ", " + ptx.operand(bytes) : "") + ";");
}

Values PtxLowering::lower(hw::MBarrierWaitOp op) {
  auto target = module->getAttrOfType<StringAttr>("tile.target");
  bool canSuspend = !target || !target.getValue().starts_with("sm_8");
  InlinePtx ptx(builder);
  std::string text = "{\n.reg .pred done;\n";
  if (op.getPred())
    text += "@!" + ptx.operand(op.getPred()) + " bra SKIP;\n";
  text += canSuspend ? "WAIT: mbarrier.try_wait" : "WAIT: mbarrier.test_wait";
  text += ".parity.shared.b64 done, " + ptx.address(op.getBarrier()) + ", ";
  text += ptx.operand(op.getParity()) + ";\n@!done bra WAIT;\n";
  return ptx.emit(text + (op.getPred() ? "SKIP:\n}" : "}"));
}

std::string PtxLowering::addTensorAddress(InlinePtx &ptx, Value map,
                                          ValueRange coords) {
  std::string text = "[" + ptx.operand(map) + ", ";
  std::string list = ptx.operands(coords);
  return text + (coords.size() == 1 ? "{" + list + "}" : list) + "]";
}

Values PtxLowering::lower(hw::TmaLoadOp op) {
  InlinePtx ptx(builder);
  std::string text = ptx.guard(op.getPred()) + "cp.async.bulk.tensor." +
                     std::to_string(op.getCoords().size()) +
                     "d.shared::cluster.global.mbarrier::complete_tx::bytes ";
  text += ptx.address(op.getDestination()) + ", ";
  text += addTensorAddress(ptx, op.getMap(), op.getCoords()) + ", ";
  return ptx.emit(text + ptx.address(op.getBarrier()) + ";");
}

Values PtxLowering::lower(hw::TmaStoreOp op) {
  InlinePtx ptx(builder);
  std::string text = ptx.guard(op.getPred()) + "cp.async.bulk.tensor." +
                     std::to_string(op.getCoords().size()) +
                     "d.global.shared::cta.bulk_group ";
  text += addTensorAddress(ptx, op.getMap(), op.getCoords()) + ", ";
  return ptx.emit(text + ptx.address(op.getSource()) + ";");
}

//===----------------------------------------------------------------------===//
// Tensor cores
//===----------------------------------------------------------------------===//

/// K spans 32 bytes; tf32 has fewer bits than it occupies.
static std::string getDepth(Type element) {
  return "k" + std::to_string(256 / llvm::bit_ceil(hw::getValueBits(element)));
}

template <typename OpT> static std::string getProductTypes(OpT op) {
  return (op.getAType().isInteger() ? ".s32" : ".f32") +
         getElementSuffix(op.getAType()) + getElementSuffix(op.getBType());
}

Values PtxLowering::lower(hw::MmaOp op) {
  InlinePtx ptx(builder, op.getResultTypes());
  std::string text = "mma.sync.aligned.m16n8" + getDepth(op.getAType()) +
                     ".row.col" + getProductTypes(op) +
                     (op.getAType().isInteger() ? ".s32 " : ".f32 ") +
                     ptx.results();
  for (ValueRange fragment : {op.getA(), op.getB(), op.getAccumulators()})
    text += ", " + ptx.operands(fragment);
  return ptx.emit(text + ";");
}

Values PtxLowering::lower(hw::WgmmaOp op) {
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
  if (hw::getValueBits(op.getAType()) == 16) {
    if (!op.hasRegisterA())
      text += flag(op.getTransposeA());
    text += flag(op.getTransposeB());
  }
  return ptx.emit(text + ";");
}

Values PtxLowering::pinRegisters(ValueRange registers, const Twine &text) {
  InlinePtx ptx(builder, registers.getTypes());
  ptx.tieResults(registers);
  return ptx.emit(text);
}

Values PtxLowering::lower(hw::WgmmaFenceOp op) {
  return pinRegisters(op.getInputs(), "wgmma.fence.sync.aligned;");
}

Values PtxLowering::lower(hw::WgmmaWaitOp op) {
  return pinRegisters(op.getInputs(), "wgmma.wait_group.sync.aligned " +
                                          Twine(op.getPending()) + ";");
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

Values PtxLowering::lower(hw::ApproxOp op) {
  Type f32 = op.getType();
  StringRef kind = op.getKind(), ftz = op.getFtz() ? ".ftz" : "";
  ValueRange inputs = op.getInputs();
  if (kind == "div")
    return {callIntrinsic(f32, "div.full" + ftz, inputs)};
  if (kind == "tanh")
    return {LLVM::TanhOp::create(builder, inputs[0], LLVM::FastmathFlags::afn)};
  if (kind == "rcp" && ftz.empty())
    return createInlineAsm(builder, f32, inputs, "rcp.approx.f32 $0, $1;",
                           "=f,f", /*hasSideEffects=*/false);
  return {callIntrinsic(
      f32, kind + ".approx" + ftz + (kind == "ex2" ? "" : ".f"), inputs)};
}

Values PtxLowering::lower(hw::CvtIntOp op) {
  return {callIntrinsic(op.getType(), op.getIsUnsigned() ? "f2ui.rz" : "f2i.rz",
                        op.getSrc())};
}

Values PtxLowering::lower(hw::CvtFp8Op op) {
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
Values PtxLowering::lower(hw::UserAsmOp op) {
  SmallVector<StringRef> constraints;
  op.getConstraints().split(constraints, ',');
  auto getRegister = [&](size_t index) -> Type {
    if (size_t tied = 0; !constraints[index].getAsInteger(10, tied))
      index = tied;
    return builder.getIntegerType(
        hw::getRegisterBits(constraints[index].back()));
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

//===----------------------------------------------------------------------===//
// Debugging
//===----------------------------------------------------------------------===//

Value PtxLowering::getText(StringRef text) {
  LLVM::GlobalOp &global = texts[text];
  if (!global) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(function);
    std::string bytes = text.str() + '\0';
    // No kernel's name holds a '$'.
    global = LLVM::GlobalOp::create(
        builder, LLVM::LLVMArrayType::get(builder.getI8Type(), bytes.size()),
        /*isConstant=*/true, LLVM::Linkage::Internal,
        (function.getName() + "$text" + Twine(texts.size())).str(),
        builder.getStringAttr(bytes));
  }
  return LLVM::AddressOfOp::create(builder, global);
}

void PtxLowering::callExternal(StringRef name, Type result,
                               ValueRange arguments) {
  auto callee = module.lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!callee) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(module.getBody());
    callee = LLVM::LLVMFuncOp::create(
        builder, builder.getUnknownLoc(), name,
        LLVM::LLVMFunctionType::get(result,
                                    llvm::to_vector(arguments.getTypes())));
  }
  LLVM::CallOp::create(builder, callee, arguments);
}

/// Moves the builder into a new block that runs before `op` where `condition`,
/// if any, holds.
void PtxLowering::enterIf(Operation *op, Value condition) {
  if (!condition)
    return;
  Block *before = op->getBlock();
  Block *after = before->splitBlock(op);
  Block *body = builder.createBlock(after);
  Operation *exit = LLVM::BrOp::create(builder, after);
  builder.setInsertionPointToEnd(before);
  LLVM::CondBrOp::create(builder, condition, body, after);
  builder.setInsertionPoint(exit);
}

Values PtxLowering::lower(hw::PrintOp op) {
  auto pointer = LLVM::LLVMPointerType::get(builder.getContext());
  if (!printBuffer) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(&function.front());
    printBuffer = LLVM::AllocaOp::create(builder, pointer, builder.getI64Type(),
                                         getInteger(32, 32), /*alignment=*/8);
  }
  enterIf(op, op.getPred());
  int32_t offset = 0;
  for (Value value : op.getArgs()) {
    if (value.getType().isF32())
      value = LLVM::FPExtOp::create(builder, builder.getF64Type(), value);
    else if (isa<LLVM::LLVMPointerType>(value.getType()))
      value = reinterpret(builder, value, builder.getI64Type());
    int32_t bytes = value.getType().isInteger(32) ? 4 : 8;
    offset += offset % bytes;
    Value slot = LLVM::GEPOp::create(builder, pointer, builder.getI8Type(),
                                     printBuffer, LLVM::GEPArg(offset));
    LLVM::StoreOp::create(builder, value, slot, bytes);
    offset += bytes;
  }
  callExternal("vprintf", builder.getI32Type(),
               {getText(op.getFormat()), printBuffer});
  return {};
}

/// Erases the arithmetic that only the simulator needs, to save translating it.
Values PtxLowering::lower(hw::ExpectOp op) {
  llvm::SetVector<Operation *> unused;
  auto dropOperands = [&](Operation *user) {
    Values operands = user->getOperands();
    user->dropAllReferences();
    for (Value operand : operands)
      if (Operation *input = operand.getDefiningOp())
        if (isa<LLVM::LLVMDialect>(input->getDialect()) &&
            isOpTriviallyDead(input))
          unused.insert(input);
  };
  dropOperands(op);
  while (!unused.empty()) {
    Operation *input = unused.pop_back_val();
    dropOperands(input);
    input->erase();
  }
  return {};
}

Values PtxLowering::lower(hw::AssertFailOp op) {
  std::vector<SourceLocation> stack = getCallStack(op.getLoc());
  SourceLocation where = stack.empty() ? SourceLocation() : stack.back();
  enterIf(op, op.getPred());
  callExternal("__assertfail", LLVM::LLVMVoidType::get(builder.getContext()),
               {getText(op.getMessage()), getText(where.file),
                getInteger(32, where.line), getText(function.getName()),
                /*charSize=*/getInteger(64, 1)});
  return {};
}

//===----------------------------------------------------------------------===//
// The walk
//===----------------------------------------------------------------------===//

LogicalResult PtxLowering::run() {
  SmallVector<Operation *> instructions;
  for (Operation &op : function.getOps())
    if (isa_and_present<hw::HwDialect>(op.getDialect()))
      instructions.push_back(&op);

  // Backwards, so that splitting blocks moves each op only once.
  for (Operation *op : llvm::reverse(instructions)) {
    builder.setLoc(op->getLoc());
    builder.setInsertionPoint(op);
    auto results =
        llvm::TypeSwitch<Operation *, std::optional<Values>>(op)
            .Case<hw::LoadOp, hw::StoreOp, hw::AtomicOp, hw::AtomicCASOp,
                  hw::CpAsyncOp, hw::CpAsyncArriveOp, hw::BarrierArriveOp,
                  hw::MBarrierInitOp, hw::MBarrierArriveOp, hw::MBarrierWaitOp,
                  hw::TmaLoadOp, hw::TmaStoreOp, hw::MmaOp, hw::WgmmaOp,
                  hw::WgmmaFenceOp, hw::WgmmaWaitOp, hw::ApproxOp, hw::CvtIntOp,
                  hw::CvtFp8Op, hw::PrintOp, hw::AssertFailOp, hw::ExpectOp,
                  hw::UserAsmOp>(
                [&](auto instruction) { return lower(instruction); })
            .Default([](Operation *) { return std::optional<Values>(); });
    if (!results)
      return op->emitOpError("is not a per-thread instruction");
    if (!op->use_empty())
      op->replaceAllUsesWith(*results);
    op->erase();
  }
  return success();
}

LogicalResult tegula::lowerInstructionsToPtx(ModuleOp module) {
  for (auto function : module.getOps<LLVM::LLVMFuncOp>())
    if (failed(PtxLowering(module, function).run()))
      return failure();
  return success();
}

namespace {

struct LowerInstructionsPass
    : PassWrapper<LowerInstructionsPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerInstructionsPass)

  StringRef getArgument() const override { return "lower-instructions"; }
  StringRef getDescription() const override {
    return "Rewrite hw instructions to inline PTX and intrinsics";
  }
  void runOnOperation() override {
    if (failed(lowerInstructionsToPtx(getOperation())))
      signalPassFailure();
  }
};

} // namespace

void tegula::registerLowerInstructionsPass() {
  PassRegistration<LowerInstructionsPass>();
}
