//===- Debugging.cpp - The PTX of printing and assertions -----------------===//

#include "PtxLowering.h"
#include "tegula/Support/Diagnostics.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace tegula;

Value PtxLowering::getInteger(unsigned bits, int64_t value) {
  return LLVM::ConstantOp::create(builder, builder.getIntegerType(bits), value);
}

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

Values PtxLowering::lower(thread::PrintOp op) {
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
Values PtxLowering::lower(thread::ExpectOp op) {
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

Values PtxLowering::lower(thread::AssertFailOp op) {
  std::vector<SourceLocation> stack = getCallStack(op.getLoc());
  SourceLocation where = stack.empty() ? SourceLocation() : stack.back();
  enterIf(op, op.getPred());
  callExternal("__assertfail", LLVM::LLVMVoidType::get(builder.getContext()),
               {getText(op.getMessage()), getText(where.file),
                getInteger(32, where.line), getText(function.getName()),
                /*charSize=*/getInteger(64, 1)});
  return {};
}
