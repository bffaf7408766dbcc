//===- TensorMaps.cpp - The PTX that encodes a tensor map -----------------===//
//
// TMA reads a map from global memory. Each op that encodes one has a pool in
// the module, with an entry for every program that can be resident. A program
// claims an entry by an atomic, and frees it when it ends. So launches need no
// allocation, and may overlap on several streams or be replayed by a graph.
//
//===----------------------------------------------------------------------===//

#include "PtxLowering.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "tegula/Abi/TensorMapEncoding.h"
#include "tegula/Dialect/Hw/HwDialect.h"
#include "tegula/Target/Architecture.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace tegula;
using llvm::formatv;

/// An entry is a map, followed by the word that says whether it is taken.
constexpr unsigned mapBytes = 128, entryBytes = 256;
/// Only Hopper's code encodes maps, and its largest die has this many.
constexpr unsigned maxMultiprocessors = 144;

/// Bulk groups also tell when earlier loads have read their tensor maps. ptxas
/// would move the map's stores above a wait with `.read`.
constexpr StringLiteral waitForReaders =
    "cp.async.bulk.commit_group;\ncp.async.bulk.wait_group 0;\n";

static unsigned getThreads(LLVM::LLVMFuncOp kernel) {
  auto threads = kernel->getAttrOfType<DenseI32ArrayAttr>(
      NVVM::NVVMDialect::getReqntidAttrName());
  return threads ? threads[0] : maxThreadsPerProgram;
}

/// Returns the address of the thread's entry. The thread claims it the first
/// time that it is `wanted`.
Value PtxLowering::claimMap(Value wanted) {
  Type i64 = builder.getI64Type();
  auto shared = function->getAttrOfType<IntegerAttr>(hw::kSharedBytesAttr);
  unsigned resident = findArchitecture("sm_90a")->countResident(
      getThreads(function), shared ? shared.getInt() : 0);
  unsigned entries = resident * maxMultiprocessors;
  LLVM::GlobalOp pool;
  Value variable;
  {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(function);
    auto type =
        LLVM::LLVMArrayType::get(builder.getI8Type(), entries * entryBytes);
    pool = LLVM::GlobalOp::create(
        builder, type, /*isConstant=*/false, LLVM::Linkage::Internal,
        (function.getName() + "$maps" + Twine(numMapPools++)).str(),
        LLVM::ZeroAttr::get(builder.getContext()), mapBytes,
        thread::globalAddressSpace);

    builder.setInsertionPointToStart(&function.front());
    variable = LLVM::AllocaOp::create(builder,
                                      builder.getType<LLVM::LLVMPointerType>(),
                                      i64, getInteger(32, 1));
    LLVM::StoreOp::create(builder, getInteger(64, 0), variable);

    function.walk([&](LLVM::ReturnOp exit) {
      builder.setInsertionPoint(exit);
      InlinePtx ptx(builder);
      ptx.operand(LLVM::LoadOp::create(builder, i64, variable));
      ptx.emit("{\n.reg .pred lacks;\nsetp.eq.u64 lacks, $0, 0;\n"
               "@lacks bra DONE;\n" +
               waitForReaders + "st.release.gpu.global.b32 [$0+" +
               Twine(mapBytes) + "], 0;\nDONE:\n}");
    });
  }

  InlinePtx ptx(builder, i64);
  ptx.tieResults(LLVM::LoadOp::create(builder, i64, variable).getResult());
  std::string isWanted = ptx.operand(wanted);
  std::string first = ptx.operand(LLVM::AddressOfOp::create(builder, pool));
  // The place where the warp runs is only a guess at a free entry, since the
  // hardware may move a program. The whole warp goes round: after a loop that
  // diverges, ptxas would use no uniform registers.
  std::string search =
      formatv("setp.eq.and.u64 lacks, $0, 0, {0};\n"
              "vote.sync.any.pred searches, lacks, -1;\n"
              "@!searches bra.uni DONE;\n"
              "mov.u32 word, %warpid;\ndiv.u32 word, word, {1};\n"
              "mov.u32 entry, %smid;\nmad.lo.u32 entry, entry, {2}, word;\n"
              "NEXT: rem.u32 entry, entry, {3};\n"
              "@lacks mad.wide.u32 $0, entry, {4}, {5};\n"
              "add.u32 entry, entry, 1;\n"
              "@lacks atom.acquire.gpu.global.exch.b32 word, [$0+{6}], 1;\n"
              "setp.ne.and.u32 lacks, word, 0, lacks;\n"
              "vote.sync.any.pred searches, lacks, -1;\n"
              "@searches bra.uni NEXT;\n",
              isWanted, getThreads(function) / 32, resident, entries,
              entryBytes, first, mapBytes);
  Value entry =
      ptx.emit("{\n.reg .pred lacks, searches;\n.reg .b32 entry, word;\n" +
               search + "DONE:\n}")[0];
  LLVM::StoreOp::create(builder, entry, variable);
  return entry;
}

/// The numbers of `.elemtype`. A copy only moves bits, so the type matters only
/// for its size, and for padding with NaN.
static unsigned getElementCode(Type type) {
  enum : uint8_t { U8, U16, U32, U64 = 4, F16 = 6, F32, F64 = 9, BF16 };
  switch (type.getIntOrFloatBitWidth()) {
  case 16:
    return type.isF16() ? F16 : type.isBF16() ? BF16 : U16;
  case 32:
    return type.isF32() ? F32 : U32;
  case 64:
    return type.isF64() ? F64 : U64;
  default:
    return U8;
  }
}

Values PtxLowering::lower(thread::TensorMapOp op) {
  using LLVM::ICmpPredicate;
  Value map = claimMap(op.getPred());
  Value address = reinterpret(builder, op.getAddress(), builder.getI64Type());

  // The fields would drop the bits that they lack, so a load is made to fault.
  auto keep = [&](Value value, int64_t bits) -> Value {
    return LLVM::AndOp::create(builder, value, getInteger(64, bits));
  };
  constexpr int64_t lowBits = 15, strideBits = (int64_t{1} << 40) - 16;
  Value lost = keep(address, lowBits), zero = getInteger(64, 0);
  for (Value stride : op.getStrides())
    lost = LLVM::OrOp::create(builder, lost, keep(stride, ~strideBits));
  address = LLVM::SelectOp::create(
      builder, LLVM::ICmpOp::create(builder, ICmpPredicate::eq, lost, zero),
      address, zero);

  // A map cannot be empty, and must start at memory that exists.
  Values extents;
  for (Value extent : op.getShape()) {
    Value one = getInteger(32, 1);
    Value isEmpty =
        LLVM::ICmpOp::create(builder, ICmpPredicate::slt, extent, one);
    address = LLVM::SelectOp::create(builder, isEmpty, map, address);
    extents.push_back(LLVM::SelectOp::create(builder, isEmpty, one, extent));
  }

  InlinePtx ptx(builder);
  std::string place = "[" + ptx.operand(map) + "]";
  std::string text = "{\n@!" + ptx.operand(op.getPred()) + " bra DONE;\n";
  text += waitForReaders;
  auto replace = [&](StringRef field, unsigned bits, const auto &value) {
    text += formatv("tensormap.replace.tile.{0}.global.b1024.b{1} {2}, {3};\n",
                    field, bits, place, value);
  };
  auto replaceEach = [&](StringRef field, unsigned bits, auto outermostFirst) {
    for (auto [dim, value] : llvm::enumerate(llvm::reverse(outermostFirst)))
      replace(field, bits, formatv("{0}, {1}", dim, value).str());
  };
  auto getOperands = [&](ValueRange values) {
    return llvm::map_to_vector(values,
                               [&](Value value) { return ptx.operand(value); });
  };
  // Fields that share a word stand together, which saves ptxas a load for each.
  auto box = cast<ShapedType>(op.getBox());
  replace("rank", 32, box.getRank() - 1);
  replace("elemtype", 32, getElementCode(box.getElementType()));
  replace("swizzle_mode", 32, tegula_tma_swizzle(op.getSwizzle()));
  replace("fill_mode", 32, static_cast<unsigned>(op.getNanFill()));
  replaceEach("element_stride", 32, SmallVector<int>(box.getRank(), 1));
  replaceEach("box_dim", 32, box.getShape());
  replaceEach("global_stride", 64, getOperands(op.getStrides()));
  replaceEach("global_dim", 32, getOperands(extents));
  replace("global_address", 64, ptx.operand(address));
  ptx.emit(text + "fence.proxy.tensormap::generic.release.gpu;\n" +
           "fence.proxy.tensormap::generic.acquire.gpu " + place + ", " +
           Twine(mapBytes) + ";\nDONE:\n}");
  return {LLVM::IntToPtrOp::create(builder, op.getType(), map)};
}
