//===- InlineAsm.cpp - Lowering of tile.inline_asm ------------------------===//
//
// The text sees `pack` elements of each tile as Triton passes them: those
// narrower than 32 bits share a register, as far as they fit.
//
//===----------------------------------------------------------------------===//

#include "Collectives.h"
#include "tegula/Dialect/Thread/Thread.h"

namespace tegula::lowering {

static unsigned getElementsPerRegister(Type type, unsigned pack) {
  return std::clamp(4 / getElementBytes(type), 1u, pack);
}

/// The type of one register of the text.
static Type getOperandType(Emitter &b, Type type, unsigned pack) {
  unsigned count = getElementsPerRegister(type, pack);
  return count == 1 ? b.getRegisterType(type)
                    : b.getWordTypes(type, count).front();
}

LogicalResult lower(Lowering &b, tile::InlineAsmOp op) {
  unsigned pack = op.getPack();
  if (op.getResults().empty() && op.getArgs().empty())
    return op.emitError("inline assembly needs an argument or a result");
  size_t numConstraints = op.getConstraints().count(',') + 1;
  if (pack > 4 * numConstraints)
    return op.emitError("inline assembly has too few constraints for pack=")
           << pack;
  for (Type type : llvm::concat<Type>(llvm::to_vector(op.getOperandTypes()),
                                      llvm::to_vector(op.getResultTypes()))) {
    unsigned count = getElementsPerRegister(type, pack);
    if (pack % count != 0 || !llvm::isPowerOf2_32(count))
      return op.emitError("pack=")
             << pack << " does not fill whole registers with "
             << getElementTypeOrSelf(type);
  }

  Layout layout = getLayout(op.getResults().empty() ? op.getArgs().front()
                                                    : op.getResult(0));
  SmallVector<unsigned> live =
      llvm::filter_to_vector(llvm::seq(layout.getNumRegisters()),
                             [&](unsigned reg) { return !layout.isDead(reg); });
  SmallVector<SmallVector<Value>> arguments;
  for (Value argument : op.getArgs())
    arguments.push_back(b.read(argument));
  SmallVector<Type> outputTypes;
  for (Type type : op.getResultTypes())
    outputTypes.append(pack / getElementsPerRegister(type, pack),
                       getOperandType(b, type, pack));
  SmallVector<SmallVector<Value>> results(
      op.getNumResults(), SmallVector<Value>(layout.getNumRegisters()));

  for (size_t first = 0; first < live.size(); first += pack) {
    ArrayRef<unsigned> group =
        ArrayRef(live).drop_front(first).take_front(pack);
    // Text with effects must not see padding: it gets the group's first real
    // element in its place, and does not run if there is none.
    SmallVector<Value> isReal(group.size());
    Value runs;
    if (!op.getPure()) {
      for (auto [flag, reg] : llvm::zip(isReal, group))
        flag = b.isValid(layout, reg);
      if (llvm::all_of(isReal, [](Value flag) { return flag; }))
        for (Value flag : isReal)
          runs = runs ? b.bitOr(runs, flag) : flag;
    }

    SmallVector<Value> inputs;
    for (auto [type, registers] : llvm::zip(op.getOperandTypes(), arguments)) {
      Value filler = registers[group.back()];
      for (size_t step = group.size() - 1; step-- > 0;)
        filler = b.select(isReal[step], registers[group[step]], filler);
      SmallVector<Value> elements(pack, filler);
      for (auto [element, flag, reg] : llvm::zip(elements, isReal, group))
        element = b.select(flag, registers[reg], filler);
      unsigned count = getElementsPerRegister(type, pack);
      llvm::append_range(inputs, count == 1 ? elements : b.packWords(elements));
    }

    thread::UserAsmOp text;
    SmallVector<Value> outputs = b.computeIf(runs, [&] {
      text = thread::UserAsmOp::create(b, outputTypes, inputs, op.getAsmText(),
                                       op.getConstraints(), op.getPure());
      return SmallVector<Value>(text.getOutputs());
    });
    // The pipeline may run without the verifier, and LLVM aborts on bad text.
    if (first == 0 && failed(text.verify()))
      return failure();

    ArrayRef<Value> rest = outputs;
    for (auto [type, registers] : llvm::zip(op.getResultTypes(), results)) {
      unsigned count = getElementsPerRegister(type, pack);
      SmallVector<Value> elements(rest.take_front(pack / count));
      rest = rest.drop_front(elements.size());
      if (count > 1)
        elements = b.unpackWords(elements, type);
      for (auto [reg, element] : llvm::zip(group, elements))
        registers[reg] = element;
    }
  }
  for (auto [result, registers] : llvm::zip(op.getResults(), results))
    b.bind(result, registers);
  return success();
}

} // namespace tegula::lowering
