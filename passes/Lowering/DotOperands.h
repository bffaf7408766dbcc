//===- DotOperands.h - The registers that a dot reads -----------*- C++ -*-===//

#ifndef TEGULA_PASSES_LOWERING_DOTOPERANDS_H
#define TEGULA_PASSES_LOWERING_DOTOPERANDS_H

#include "TileOps.h"
#include "tegula/Analysis/Dots.h"

namespace tegula::lowering {

/// A thread's second row in a fragment is this far below its first.
constexpr unsigned kLowerRow = 8;

/// The part of an operand that goes with some element of the accumulator.
class OperandIndex {
public:
  OperandIndex(TileShape accumulator, TileShape operand, bool isLhs)
      : accumulator(std::move(accumulator)), shape(std::move(operand)),
        depthDim(shape.getRank() - (isLhs ? 1 : 2)),
        dims(llvm::to_vector(llvm::seq<int32_t>(shape.getRank()))) {
    dims[depthDim] = -1;
  }

  uint32_t get(uint32_t accumulatorIndex, unsigned depth) const {
    return accumulator.moveIndex(accumulatorIndex, shape, dims) |
           shape.getIndex(depthDim, depth);
  }

  TileShape accumulator, shape;
  unsigned depthDim;

private:
  SmallVector<int32_t> dims;
};

/// An operand that is in registers.
class RegisterOperand {
public:
  RegisterOperand(Lowering &b, Value tile, Value accumulator, bool isLhs)
      : b(b), layout(getLayout(tile)), registers(b.read(tile)),
        index(getShape(accumulator), layout.getShape(), isLhs), isLhs(isLhs),
        perWord(std::max(1u, 4 / getElementBytes(tile.getType()))) {}

  Value getElement(uint32_t at, unsigned depth) const {
    return registers[layout.getRegister(index.get(at, depth))];
  }

  /// The words that one tensor-core instruction takes.
  SmallVector<Value, 4> getFragment(uint32_t at, unsigned depth) const {
    uint32_t below =
        index.accumulator.getIndex(index.shape.getRank() - 2, kLowerRow);
    SmallVector<Value, 4> words;
    // Four lanes share the depth, so a thread has a quarter of it.
    for (unsigned n = depth / 4; words.size() < (isLhs ? 4 : 2); n += perWord) {
      appendWords(words, at, n);
      if (isLhs)
        appendWords(words, at | below, n);
    }
    return words;
  }

private:
  /// Packs the thread's elements along the depth, from its `first` one on.
  void appendWords(SmallVectorImpl<Value> &words, uint32_t at,
                   unsigned first) const {
    uint32_t held =
        index.shape.getCoordinate(layout.getRegisterMask(), index.depthDim);
    SmallVector<Value, 4> elements;
    for (unsigned i = 0; i < perWord; ++i)
      elements.push_back(getElement(at, depositBits(first + i, held)));
    Value word = b.packWords(elements).front();
    if (word.getType().isInteger(64))
      word = b.bitcast(word, VectorType::get(2, b.getI32Type()));
    llvm::append_range(words, b.splitVector(word));
  }

  Lowering &b;
  Layout layout;
  SmallVector<Value> registers;
  OperandIndex index;
  bool isLhs;
  unsigned perWord;
};

/// The accumulator's registers for each instruction of `columns` columns, in
/// the order that the instruction takes them, with the index of the first.
inline SmallVector<std::pair<uint32_t, SmallVector<unsigned>>, 0>
getAccumulatorBlocks(const Layout &layout, unsigned columns) {
  const TileShape &shape = layout.getShape();
  unsigned n = shape.getRank() - 1;
  uint32_t below = shape.getIndex(n - 1, kLowerRow);
  SmallVector<std::pair<uint32_t, SmallVector<unsigned>>, 0> blocks;
  for (unsigned reg = 0, end = layout.getNumRegisters(); reg < end; ++reg) {
    uint32_t first = layout.getIndex(reg);
    if (layout.isDead(reg) || (first & below) ||
        shape.getCoordinate(first, n) % columns)
      continue;
    SmallVector<unsigned> regs;
    for (uint32_t index = first; index < first + columns; index += kMmaColumns)
      for (uint32_t corner : {0u, 1u, below, below | 1})
        regs.push_back(layout.getRegister(index | corner));
    blocks.emplace_back(first, std::move(regs));
  }
  return blocks;
}

inline SmallVector<Value> gather(ArrayRef<Value> registers,
                                 ArrayRef<unsigned> regs) {
  return llvm::map_to_vector(regs,
                             [&](unsigned reg) { return registers[reg]; });
}

inline void scatter(ValueRange values, ArrayRef<unsigned> regs,
                    MutableArrayRef<Value> registers) {
  for (auto [reg, value] : llvm::zip_equal(regs, values))
    registers[reg] = value;
}

inline SmallVector<unsigned> getLive(ArrayRef<Value> registers) {
  SmallVector<unsigned> regs;
  for (auto [reg, value] : llvm::enumerate(registers))
    if (value)
      regs.push_back(reg);
  return regs;
}

} // namespace tegula::lowering

#endif // TEGULA_PASSES_LOWERING_DOTOPERANDS_H
