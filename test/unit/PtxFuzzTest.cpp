//===- PtxFuzzTest.cpp - The simulator's PTX parser on damaged text -------===//

#include "../../lib/Simulator/Assembly/Forms.h"

#include "gtest/gtest.h"

#include <random>

using namespace tegula::sim::ptx;
using llvm::StringRef;

static constexpr Binding bindings[] = {{0, 32}, {1, 32}, {2, 32}, {3, 64},
                                       {4, 16}, {5, 1},  {0, 32}};

static constexpr llvm::StringLiteral seeds[] = {
    "{ .reg .b8 b<4>; mov.b32 {b0, b1, _, b3}, $1; cvt.rn.f16x2.e2m1x2 $0, b3; "
    "}",
    "lop3.or.b32 $0|$5, $1, ${2}, $6, (0xf0 & ~0xcc) | 0b101 << 2, !$5;",
    "{ .reg .pred %p, q; setp.ltu.and.ftz.f32 %p|q, $1, -1.5e-3, $5; // and\n"
    "@!%p fma.rm.sat.f32 $0, $1, 0f3F800000, 0d3FF0000000000000; }",
    "again${:uid}: { add.cc.u32 $0, $1, 017U; @$5 bra.uni again0; bra $$e; } "
    "$$e:",
    "mov.u32 $0, %tid.x; /* both */ shfl.sync.up.b32 $0|$5, $1, 1, 0, -1;",
    "bfi.b64 $3, $3, -1, $1, $2; bfe.s32 $0, $1, $2, 200; shr.s16 $4, $4, $1;",
    "cvt.rpi.s8.f64 $0, $3; cvt.rz.bf16.s64 $4, $3; div.s64 $3, $3, -1;",
    "cvt.pack.sat.s4.s32.b32 $0, $1, $2, 3; prefetch.global.L2 [$3 + 8];",
    "mov.b64 $3, {$4, $4, 1, $4}; cvt.rs.relu.f16x2.f32 $0, $1, $2, $1;",
};

static std::string mutate(std::mt19937_64 &random) {
  auto pick = [&](size_t count) { return size_t(random() % count); };
  std::string text = seeds[pick(std::size(seeds))].str();
  for (size_t edits = 1 + pick(3); edits-- > 0;) {
    size_t at = pick(text.size() + 1);
    StringRef donor = seeds[pick(std::size(seeds))];
    std::string piece = donor.substr(pick(donor.size()), 1 + pick(12)).str();
    switch (pick(5)) {
    case 0:
      text.erase(at, 1 + pick(8));
      break;
    case 1:
      text.insert(at, piece);
      break;
    case 2:
      text.replace(at, 1, 1, char(random()));
      break;
    case 3:
      text.replace(at, 1, 1, char('0' + pick(10)));
      break;
    default:
      text.insert(text.find(';', at) + 1, donor.str());
    }
  }
  return text;
}

static bool needsThread(const Instruction &op) {
  return op.form == &getSpecialRegisterForm() ||
         llvm::any_of(getThreadForms(),
                      [&](const Form &form) { return &form == op.form; });
}

static void expectWellFormed(const Script &script) {
  for (const Instruction &op : script.instructions) {
    EXPECT_LE(op.inputs.size(), maxInputs);
    if (op.form != &getSpecialRegisterForm())
      EXPECT_LE(op.target, script.instructions.size());
    llvm::SmallVector<Operand> operands = {op.guard, op.result,
                                           op.secondResult};
    operands.append(op.inputs);
    for (const Operand &operand : operands) {
      EXPECT_LE(operand.count * operand.bits, 64);
      for (uint16_t index : operand.registers)
        EXPECT_LT(index, script.registers.size());
    }
  }
}

static std::string getError(StringRef text) {
  return llvm::toString(parse(text, bindings).takeError());
}

TEST(PtxFuzz, SeedsAreValid) {
  for (StringRef seed : seeds)
    EXPECT_EQ(getError(seed), "") << seed.str();
}

TEST(PtxFuzz, DamagedTextIsRefusedOrRuns) {
  std::mt19937_64 random(1);
  unsigned refused = 0, ran = 0;
  for (unsigned round = 0; round < 10000; ++round) {
    std::string text = mutate(random);
    SCOPED_TRACE(text);
    auto script = parse(text, bindings);
    if (!script) {
      std::string message = llvm::toString(script.takeError());
      EXPECT_TRUE(StringRef(message).contains("inline assembly")) << message;
      EXPECT_TRUE(
          llvm::all_of(message, [](char c) { return c >= ' ' && c <= '~'; }));
      ++refused;
      continue;
    }
    expectWellFormed(**script);
    if (llvm::any_of((*script)->instructions, needsThread))
      continue;
    std::vector<uint64_t> registers((*script)->registers.size());
    for (uint64_t &value : registers)
      value = random() >> random() % 64;
    run(nullptr, nullptr, **script, registers.data());
    ++ran;
  }
  EXPECT_GT(refused, 1000u);
  EXPECT_GT(ran, 300u);
}

TEST(PtxFuzz, SizeExhaustsNothing) {
  std::string deep(100000, '('), many;
  EXPECT_EQ(getError("mov.b32 $0, " + deep),
            "in inline assembly, an expression is nested too deeply");
  EXPECT_EQ(getError(std::string(10000, '{') + std::string(10000, '}')), "");
  EXPECT_EQ(getError(".reg .b32 r<0xffffffffff>; mov.b32 r99999999999, 1;"),
            "");
  for (unsigned i = 0; i < 5000; ++i)
    many += ".reg .b32 r" + std::to_string(i) + ";";
  EXPECT_TRUE(StringRef(getError(many)).contains("more than 4096 registers"));
}
