//===- Memory.cpp - The PTX of accesses, copies and mbarriers -------------===//

#include "../Marker.h"
#include "PtxLowering.h"

using namespace mlir;
using namespace tegula;
using tile::AtomicKind;

/// The cases of these enumerations have the names that PTX gives them.
template <typename EnumT> static std::string spell(EnumT value) {
  return tile::stringifyEnum(value).str();
}

static std::string getBits(Type type) {
  return std::to_string(thread::getValueBits(type));
}

static std::string getSpace(Value pointer) {
  return thread::isShared(pointer) ? ".shared" : ".global";
}

static std::string getVectorSuffix(size_t count) {
  return count == 1 ? "" : ".v" + std::to_string(count);
}

static std::string getWordSuffix(ValueRange words) {
  return getVectorSuffix(words.size()) + ".b" + getBits(words[0].getType());
}

static unsigned getTotalBytes(ValueRange words) {
  return words.size() * thread::getValueBits(words[0].getType()) / 8;
}

//===----------------------------------------------------------------------===//
// Loads, stores and atomics
//===----------------------------------------------------------------------===//

/// PTX takes a cache operator or an L1 eviction priority, but not both.
template <typename OpT> std::string PtxLowering::getCacheHints(OpT op) {
  std::string hints;
  if (op.getCache())
    hints = "." + spell(*op.getCache());
  else if (op.getEvict())
    hints = ".L1::evict_" + spell(*op.getEvict());
  return op.getEvict() ? hints + ".L2::cache_hint" : hints;
}

Value PtxLowering::getEvictionPolicy(tile::EvictionAttr evict) {
  Value &policy = policies[evict];
  if (!policy) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(&function.front());
    policy = createInlineAsm(builder, builder.getI64Type(), {},
                             "createpolicy.fractional.L2::evict_" +
                                 spell(evict.getValue()) + ".b64 $0, 1.0;",
                             "=l", /*hasSideEffects=*/false)[0];
  }
  return policy;
}

/// The trailing operand that goes with `.L2::cache_hint`.
std::string PtxLowering::addEvictionPolicy(InlinePtx &ptx,
                                           tile::EvictionAttr evict) {
  return evict ? ", " + ptx.operand(getEvictionPolicy(evict)) : "";
}

Values PtxLowering::lower(thread::LoadOp op) {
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
  text +=
      isVolatile ? "ld.acquire.sys.global" : "ld.global" + getCacheHints(op);
  text += getWordSuffix(words) + " " + ptx.results() + ", ";
  text += ptx.address(op.getAddress());
  if (!isVolatile)
    text += addEvictionPolicy(ptx, op.getEvictAttr());
  return ptx.emit(text + ";");
}

Values PtxLowering::lower(thread::StoreOp op) {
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
static std::string getAtomicSuffix(AtomicKind kind, Type element,
                                   size_t count) {
  std::string bits = getBits(element);
  switch (kind) {
  case AtomicKind::FAdd:
    if (bits == "16")
      return ".add.noftz" + getVectorSuffix(count) + getElementSuffix(element);
    return ".add" + getVectorSuffix(count) + ".f" + bits;
  case AtomicKind::Add:
    return ".add.u" + bits;
  case AtomicKind::And:
    return ".and.b" + bits;
  case AtomicKind::Or:
    return ".or.b" + bits;
  case AtomicKind::Xor:
    return ".xor.b" + bits;
  case AtomicKind::Max:
    return ".max.s" + bits;
  case AtomicKind::Min:
    return ".min.s" + bits;
  case AtomicKind::UMax:
    return ".max.u" + bits;
  case AtomicKind::UMin:
    return ".min.u" + bits;
  case AtomicKind::Xchg:
    return ".exch.b" + bits;
  case AtomicKind::FMax:
  case AtomicKind::FMin:
    break;
  }
  llvm_unreachable("the verifier refuses the kinds that PTX lacks");
}

/// Such as "acq_rel.gpu.global".
template <typename OpT> static std::string getOrderingAndSpace(OpT op) {
  return spell(op.getSem()) + "." + spell(op.getScope()) +
         getSpace(op.getAddress());
}

Values PtxLowering::lower(thread::AtomicOp op) {
  Values values = op.getValues();
  Type element = values[0].getType();
  bool isPair = values.size() == 2 && thread::getValueBits(element) == 16;
  if (isPair)
    values = {packVector(builder, values)};
  // `red` is cheaper than `atom`, but cannot acquire or exchange.
  bool isReduction = op->use_empty() && op.getKind() != AtomicKind::Xchg &&
                     !tile::acquires(op.getSem());

  InlinePtx ptx(builder,
                isReduction ? TypeRange() : TypeRange(ValueRange(values)));
  if (op.getPred() && !isReduction)
    ptx.tieResults(values);
  std::string text = ptx.guard(op.getPred()) + (isReduction ? "red." : "atom.");
  text += getOrderingAndSpace(op) +
          getAtomicSuffix(op.getKind(), element, values.size()) +
          (isPair ? "x2 " : " ") + (isReduction ? "" : ptx.results() + ", ");
  text += ptx.address(op.getAddress()) + ", ";
  Values old = ptx.emit(text + ptx.operands(values) + ";");
  return isPair && !isReduction ? unpackVector(builder, old[0]) : old;
}

Values PtxLowering::lower(thread::AtomicCASOp op) {
  InlinePtx ptx(builder, op->getResultTypes());
  if (op.getPred())
    ptx.tieResults(op.getExpected());
  std::string text = ptx.guard(op.getPred()) + "atom." +
                     getOrderingAndSpace(op) + ".cas.b" +
                     getBits(op.getType()) + " $0, ";
  text += ptx.address(op.getAddress()) + ", ";
  text += ptx.operand(op.getExpected()) + ", ";
  return ptx.emit(text + ptx.operand(op.getValue()) + ";");
}

//===----------------------------------------------------------------------===//
// Asynchronous copies
//===----------------------------------------------------------------------===//

/// There is no eviction hint: before 13.4, ptxas may encode a copy that has one
/// as an illegal instruction.
Values PtxLowering::lower(thread::CpAsyncOp op) {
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

Values PtxLowering::lower(thread::MBarrierArriveOp op) {
  InlinePtx ptx(builder);
  std::string guard = ptx.guard(op.getPred());
  return ptx.emit(guard + "mbarrier.arrive.shared.b64 _, " +
                  ptx.address(op.getBarrier()) + ";");
}

Values PtxLowering::lower(thread::MBarrierWaitOp op) {
  auto target = module->getAttrOfType<StringAttr>(tile::kTargetAttr);
  bool canSuspend = !target || !target.getValue().starts_with("sm_8");
  InlinePtx ptx(builder);
  std::string text = "{\n.reg .pred done;\n";
  if (op.getPred())
    text += "@!" + ptx.operand(op.getPred()) + " bra SKIP;\n";
  text += canSuspend ? "WAIT: mbarrier.try_wait" : "WAIT: mbarrier.test_wait";
  text += ".parity.shared.b64 done, " + ptx.address(op.getBarrier()) + ", ";
  text += ptx.operand(op.getParity()) + ";\n@!done bra WAIT;\n";
  if (op.getPred())
    return ptx.emit(text + "SKIP:\n}");
  return ptx.emit(text + "}", marker::kWaitLoop);
}

//===----------------------------------------------------------------------===//
// Clusters
//===----------------------------------------------------------------------===//

/// Declares the register `name`, and sets it to the address that `pointer` has
/// in the block of `rank`.
static std::string mapAddress(ImplicitLocOpBuilder &builder, InlinePtx &ptx,
                              const std::string &name, Value pointer,
                              Value rank) {
  std::string text =
      ".reg .b32 " + name + ";\nmapa.shared::cluster.u32 " + name;
  text += ", " + ptx.operand(reinterpret(builder, pointer, rank.getType()));
  return text + ", " + ptx.operand(rank) + ";\n";
}

Values PtxLowering::lower(thread::RemoteArriveOp op) {
  InlinePtx ptx(builder);
  std::string text =
      mapAddress(builder, ptx, "signal", op.getBarrier(), op.getRank());
  text += ptx.guard(op.getPred());
  return ptx.emit(
      "{\n" + text +
      "mbarrier.arrive.expect_tx.shared::cluster.b64 _, [signal], " +
      Twine(op.getBytes()) + ";\n}");
}

Values PtxLowering::lower(thread::RemoteStoreOp op) {
  InlinePtx ptx(builder);
  std::string text =
      mapAddress(builder, ptx, "place", op.getAddress(), op.getRank());
  text += mapAddress(builder, ptx, "signal", op.getBarrier(), op.getRank());
  text += ptx.guard(op.getPred());
  text += "st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [place], ";
  return ptx.emit("{\n" + text + ptx.operand(op.getWord()) + ", [signal];\n}");
}
