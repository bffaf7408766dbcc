//===- SharedTransfer.cpp - Tiles into and out of shared memory -----------===//

#include "SharedTransfer.h"

#include "tegula/Layout/Exchange.h"

namespace tegula::lowering {

SharedAddresses::SharedAddresses(Lowering &b, Value base, const AddressMap &map,
                                 ArrayRef<uint32_t> columns, Value thread)
    : b(b), map(map), base(base), lines(b.i32(0)) {
  SmallVector<uint32_t> low, high;
  uint32_t highMask = 0;
  for (auto [bit, column] : llvm::enumerate(columns)) {
    uint32_t offset = map.getOffset(column);
    low.push_back(offset % kBankLineBytes);
    inLineMask |= low.back();
    // Strides that share no bit can be joined by XOR as well as by adding.
    uint32_t stride = offset - low.back();
    bool isDisjoint = llvm::isPowerOf2_32(stride) && !(stride & highMask);
    high.push_back(isDisjoint ? stride : 0);
    highMask |= high.back();
    if (stride && !isDisjoint)
      lines = b.add(
          lines, b.mul(b.bitAnd(b.lshr(thread, bit), b.i32(1)), b.i32(stride)));
  }
  lines = b.add(lines, b.applyMatrix(high, thread));
  inLine = b.applyMatrix(low, thread);
}

Value SharedAddresses::get(uint32_t index) {
  uint32_t offset = map.getOffset(index), flipped = offset & inLineMask;
  Value own = b.add(lines, b.bitXor(inLine, b.i32(flipped)));
  return b.offsetPointer(b.offsetPointer(base, own), int64_t{offset - flipped});
}

namespace {
/// The instructions of one transfer.
class Accesses {
public:
  Accesses(Lowering &b, const Layout &layout, const AddressMap &map,
           bool allowMatrix, RegisterPart part, bool isOperand = false);

  /// Calls `emit` for each, with its address and its registers in order.
  void forEach(Value base, function_ref<void(Value, ArrayRef<unsigned>)> emit);

  bool isMatrix() const { return transfer.kind != Transfer::Vector; }
  NVVM::MMALayout getMatrixLayout() const {
    return transfer.kind == Transfer::Matrix ? NVVM::MMALayout::row
                                             : NVVM::MMALayout::col;
  }
  NVVM::LdStMatrixShapeAttr getMatrixShape() const {
    return NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8);
  }

private:
  Lowering &b;
  const Layout &layout;
  const AddressMap &map;
  RegisterPart part;
  Transfer transfer;
  /// The register index bits within one instruction.
  SmallVector<uint32_t, 6> bits;
  /// The index bits that the bits of the thread id select for its address.
  SmallVector<uint32_t, 10> columns;
};
} // namespace

Accesses::Accesses(Lowering &b, const Layout &layout, const AddressMap &map,
                   bool allowMatrix, RegisterPart part, bool isOperand)
    : b(b), layout(layout), map(map), part(part),
      transfer(Transfer::plan(layout, map, allowMatrix)),
      bits(transfer.packedBits.begin(), transfer.packedBits.end()),
      columns(layout.getColumns()) {
  if (!isMatrix())
    return;
  // Eight lanes give the rows of each of up to four matrices.
  columns.assign(transfer.rowBits.begin(), transfer.rowBits.end());
  SmallVector<uint32_t> free = orderRegisterBits(layout);
  llvm::erase_if(free, [&](uint32_t bit) {
    return (bit & part.mask) || llvm::is_contained(bits, bit) ||
           !layout.getShape().isWhole(bit);
  });
  // A left operand has four words in a fixed order, and a right one two. Beyond
  // those, neighbours in memory leave the fewest addresses to keep.
  size_t fixed = 0;
  if (isOperand && !free.empty())
    fixed = free.front() == 2 * layout.getLanes().back() ? 2 : 1;
  std::sort(free.begin() + std::min(fixed, free.size()), free.end(),
            [&](uint32_t x, uint32_t y) {
              return std::pair(map.getOffset(x), x) <
                     std::pair(map.getOffset(y), y);
            });
  for (uint32_t bit : ArrayRef(free).take_front(kLaneBits - columns.size())) {
    columns.push_back(bit);
    bits.push_back(bit);
  }
  columns.resize(kLaneBits, 0);
  llvm::append_range(columns, layout.getWarps());
}

void Accesses::forEach(Value base,
                       function_ref<void(Value, ArrayRef<unsigned>)> emit) {
  SharedAddresses addresses(b, base, map, columns, b.getThreadId());
  uint32_t across = layout.getRegisterMask() & ~part.mask;
  for (uint32_t bit : bits)
    across &= ~bit;
  for (uint32_t n = 0, end = 1u << llvm::popcount(across); n < end; ++n) {
    uint32_t index = depositBits(n, across) | part.value;
    if (layout.getShape().isPadding(index))
      continue;
    SmallVector<unsigned, 16> regs = {layout.getRegister(index)};
    for (uint32_t bit : bits)
      for (size_t i = 0, size = regs.size(); i < size; ++i)
        regs.push_back(regs[i] | layout.getRegister(bit));
    emit(addresses.get(index), regs);
  }
}

void storeTile(Lowering &b, const Layout &layout, ArrayRef<Value> registers,
               const AddressMap &map, Value base, uint32_t copyBits,
               RegisterPart part) {
  bool allowMatrix =
      b.getTarget().computeCapability >= 90 && copyBits % kWarpSize == 0;
  Accesses accesses(b, layout, map, allowMatrix, part);
  b.emitIf(b.isFirstOf(copyBits), [&] {
    accesses.forEach(base, [&](Value address, ArrayRef<unsigned> regs) {
      auto values = llvm::map_to_vector(
          regs, [&](unsigned reg) { return registers[reg]; });
      if (accesses.isMatrix())
        NVVM::StMatrixOp::create(
            b, address, b.packWords(values), accesses.getMatrixLayout(),
            accesses.getMatrixShape(), NVVM::LdStMatrixEltType::B16);
      else
        b.storeShared(address, values, b.isValid(layout, regs.front()));
    });
  });
}

static SmallVector<Value> loadMatrices(Lowering &b, const Accesses &accesses,
                                       Value address, Type type,
                                       unsigned count) {
  SmallVector<Type> types = b.getWordTypes(type, count);
  Type result = types.size() == 1
                    ? types.front()
                    : LLVM::LLVMStructType::getLiteral(b.getContext(), types);
  Value loaded = NVVM::LdMatrixOp::create(
      b, result, address, types.size(), accesses.getMatrixLayout(),
      accesses.getMatrixShape(), NVVM::LdStMatrixEltType::B16);
  SmallVector<Value, 4> words;
  for (int64_t i : llvm::seq<int64_t>(static_cast<int64_t>(types.size())))
    words.push_back(types.size() == 1
                        ? loaded
                        : LLVM::ExtractValueOp::create(b, loaded, i));
  return b.unpackWords(words, type);
}

void loadTile(Lowering &b, const Layout &layout,
              MutableArrayRef<Value> registers, Type type,
              const AddressMap &map, Value base, RegisterPart part,
              bool isOperand) {
  Accesses accesses(b, layout, map, /*allowMatrix=*/true, part, isOperand);
  accesses.forEach(base, [&](Value address, ArrayRef<unsigned> regs) {
    // A thread that holds padding reads the first element instead.
    SmallVector<Value> values =
        accesses.isMatrix()
            ? loadMatrices(b, accesses, address, type, regs.size())
            : b.loadShared(
                  b.select(b.isValid(layout, regs.front()), address, base),
                  type, regs.size());
    for (auto [reg, value] : llvm::zip_equal(regs, values))
      registers[reg] = value;
  });
}

} // namespace tegula::lowering
