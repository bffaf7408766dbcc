//===- HostAssembly.cpp - Inline PTX as a call of its interpreter ---------===//

#include "HostEmitter.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace tegula;
using namespace tegula::sim;

/// The op's verifier has checked the constraints.
static SmallVector<ptx::Binding> getBindings(thread::UserAsmOp op) {
  SmallVector<ptx::Binding> bindings;
  size_t count = op.getNumResults() + op.getNumOperands();
  for (StringRef constraint : llvm::split(op.getConstraints(), ',')) {
    auto index = static_cast<unsigned>(bindings.size());
    if (index == count)
      break;
    unsigned tied = 0;
    bindings.push_back(
        constraint.getAsInteger(10, tied)
            ? ptx::Binding{index, thread::getRegisterBits(constraint.back())}
            : bindings[tied]);
  }
  return bindings;
}

LogicalResult HostEmitter::emitAssembly(thread::UserAsmOp op) {
  SmallVector<ptx::Binding> bindings = getBindings(op);
  auto &[script, registers] =
      scripts[{op.getAsmTextAttr(), op.getConstraintsAttr()}];
  if (!script) {
    auto parsed = ptx::parse(op.getAsmText(), bindings);
    if (!parsed)
      return emitError(op.getLoc(), llvm::toString(parsed.takeError()));
    script = storage.scripts.emplace_back(std::move(*parsed)).get();
    registers = allocate(8 * script->registers.size());
  }

  // Values are zero-extended to their registers, as they are for a GPU.
  Scalars words(bindings.size(), builder.getInt64(ptx::unwritten));
  for (auto [input, binding] : llvm::zip_equal(
           op.getInputs(), ArrayRef(bindings).drop_front(op.getNumResults()))) {
    Scalar word = get(input);
    if (isa<VectorType>(input.getType()) || !getHostType(input.getType()))
      return emitError(op.getLoc(), "the simulator cannot pass ")
             << input.getType() << " to inline assembly";
    if (isa<LLVM::LLVMPointerType>(input.getType()))
      word = call(rt::getAddress, {thread, word});
    llvm::Type *bits =
        builder.getIntNTy(word->getType()->getScalarSizeInBits());
    words[binding.index] = builder.CreateZExt(builder.CreateBitCast(word, bits),
                                              builder.getInt64Ty());
  }
  storeAll(registers, words);
  call(ptx::run,
       {thread,
        addSite(op, makeText("inline assembly", "inline assembly ran 'trap'")),
        builder.getInt64(reinterpret_cast<uintptr_t>(script)), registers});

  SmallVector<Type> wordTypes(op.getNumResults(),
                              IntegerType::get(op.getContext(), 64));
  words = loadAll(registers, wordTypes);
  for (auto [word, result] : llvm::zip_equal(words, op.getResultTypes())) {
    llvm::Type *type = getHostType(result);
    if (!type)
      return emitError(op.getLoc(), "the simulator cannot take ")
             << result << " from inline assembly";
    llvm::Type *bits = builder.getIntNTy(type->getScalarSizeInBits());
    word = builder.CreateBitCast(builder.CreateTrunc(word, bits), type);
  }
  define(op, words);
  return success();
}
