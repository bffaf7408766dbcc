//===- Script.cpp - Interprets inline PTX for one thread ------------------===//

#include "Script.h"

#include "Forms.h"

using namespace tegula::sim;
using namespace tegula::sim::ptx;

Script::Script() = default;
Script::~Script() = default;

// Reading cuts a register to the operand's width, so writing need not. That
// lets a conversion extend its result to a wider register.

static uint64_t read(const Operand &operand, const uint64_t *registers) {
  uint64_t value = 0;
  for (unsigned i = 0; i < operand.count; ++i)
    value |= getField(registers[operand.registers[i]], 0, operand.bits)
             << i * operand.bits;
  return value ^ operand.isNegated;
}

static void write(const Operand &operand, uint64_t value, uint64_t *registers) {
  for (unsigned i = 0; i < operand.count; ++i)
    registers[operand.registers[i]] = value >> i * operand.bits;
}

void ptx::run(Thread *thread, const TextSite *site, const Script &script,
              uint64_t *registers) {
  llvm::copy(llvm::drop_begin(script.registers, script.numBindings),
             registers + script.numBindings);
  Step step{thread, site};
  while (step.next < script.instructions.size()) {
    const Instruction &op = script.instructions[step.next++];
    if (op.guard.count != 0 && !read(op.guard, registers))
      continue;
    step.op = &op;
    for (size_t i = 0; i < op.inputs.size(); ++i)
      step.in[i] = read(op.inputs[i], registers);
    write(op.result, op.form->compute(step), registers);
    write(op.secondResult, step.secondResult, registers);
  }
}
