//===- Integers.cpp - PTX's moves, logic and integer arithmetic -----------===//

#include "../Runtime/Numbers.h"
#include "Forms.h"

using namespace tegula::sim;
using namespace tegula::sim::ptx;
using Wide = unsigned __int128;

static unsigned getWidth(const Step &step) { return step.getType().laneBits; }

static bool isSigned(const Step &step) {
  return step.getType().kind == Type::Signed;
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

/// Adds or subtracts, with the carry that the opcode reads and `.cc` writes.
static uint64_t sum(Step &step, uint64_t a, uint64_t b) {
  const Type &type = step.getType();
  int sign = step.has(Word::Sub, Word::Subc) ? -1 : 1;
  if (step.has(Word::Sat))
    return type.saturate(type.getInteger(a) + sign * type.getInteger(b));
  bool carry = step.has(Word::Addc, Word::Subc, Word::Madc) && step.carry;
  __int128 total = a + sign * (__int128(b) + carry);
  if (step.has(Word::Cc))
    step.carry = total >> type.laneBits != 0;
  return total;
}

static uint64_t add(Step &step) { return sum(step, step.in[0], step.in[1]); }

static uint64_t multiply(Step &step) {
  Wide product = Wide(step.getInteger(0)) * Wide(step.getInteger(1));
  if (step.has(Word::Wide))
    return product;
  unsigned width = getWidth(step);
  return getField(product >> (step.has(Word::Hi) ? width : 0), 0, width);
}

static uint64_t multiplyAdd(Step &step) {
  return sum(step, multiply(step), step.in[2]);
}

static uint64_t multiply24(Step &step) {
  auto get = [&](unsigned input) -> int64_t {
    uint64_t low = getField(step.in[input], 0, 24);
    return isSigned(step) ? llvm::SignExtend64(low, 24) : low;
  };
  return getField(get(0) * get(1), step.has(Word::Hi) ? 16 : 0, 32);
}

static uint64_t multiplyAdd24(Step &step) {
  return sum(step, multiply24(step), step.in[2]);
}

static uint64_t addDistance(Step &step) {
  __int128 difference = step.getInteger(0) - step.getInteger(1);
  return step.in[2] + (difference < 0 ? -difference : difference);
}

static uint64_t divide(Step &step) {
  return isSigned(step) ? divideSigned(step.getInteger(0), step.getInteger(1))
                        : divideUnsigned(step.in[0], step.in[1]);
}

static uint64_t takeRemainder(Step &step) {
  return isSigned(step)
             ? remainderSigned(step.getInteger(0), step.getInteger(1))
             : remainderUnsigned(step.in[0], step.in[1]);
}

static uint64_t changeSign(Step &step) {
  __int128 a = step.getInteger(0);
  return step.has(Word::Neg) || a < 0 ? -a : a;
}

static uint64_t takeExtreme(Step &step) {
  __int128 a = step.getInteger(0), b = step.getInteger(1);
  __int128 chosen = step.has(Word::Min) ? std::min(a, b) : std::max(a, b);
  return step.has(Word::Relu) && chosen < 0 ? 0 : chosen;
}

/// `a` has `count` parts, and each is multiplied by a byte of `b`.
template <unsigned count> static uint64_t dotProduct(Step &step) {
  auto getPart = [&](unsigned input, unsigned index, unsigned bits) -> int64_t {
    uint64_t part = getField(step.in[input], index * bits, bits);
    bool extends = step.op->types[input]->kind == Type::Signed;
    return extends ? llvm::SignExtend64(part, bits) : part;
  };
  uint64_t total = step.in[2];
  for (unsigned i = 0; i < count; ++i)
    total += getPart(0, i, 32 / count) *
             getPart(1, step.has(Word::Hi) ? i + 2 : i, 8);
  return total;
}

//===----------------------------------------------------------------------===//
// Bits
//===----------------------------------------------------------------------===//

static uint64_t copy(Step &step) { return step.in[0]; }

static uint64_t combineBits(Step &step) {
  uint64_t a = step.in[0], b = step.in[1];
  return step.has(Word::And) ? a & b : step.has(Word::Or) ? a | b : a ^ b;
}

static uint64_t invert(Step &step) { return ~step.in[0]; }

static uint64_t isZero(Step &step) { return step.in[0] == 0; }

/// Bit 4a + 2b + c of the table is the result for the bits a, b and c.
static uint64_t lookUp(Step &step) {
  uint32_t result = 0;
  for (unsigned row = 0; row < 8; ++row) {
    auto where = [&](unsigned input) {
      return row >> (2 - input) & 1 ? step.in[input] : ~step.in[input];
    };
    if (step.in[3] >> row & 1)
      result |= where(0) & where(1) & where(2);
  }
  step.secondResult = step.has(Word::And) ? result != 0 && step.in[4]
                                          : result != 0 || step.in[4];
  return result;
}

static uint64_t shiftLeft(Step &step) {
  return step.in[1] < 64 ? step.in[0] << step.in[1] : 0;
}

static uint64_t shiftRight(Step &step) {
  return step.getInteger(0) >> std::min<uint64_t>(step.in[1], 64);
}

/// A count of bits under `.clamp` or `.wrap`.
static unsigned getAmount(const Step &step, unsigned input) {
  return step.has(Word::Clamp) ? std::min<uint64_t>(step.in[input], 32)
                               : step.in[input] % 32;
}

static uint64_t shiftFunnel(Step &step) {
  uint64_t both = step.in[1] << 32 | step.in[0];
  unsigned amount = getAmount(step, 2);
  return both >> (step.has(Word::L) ? 32 - amount : amount);
}

static uint64_t countOnes(Step &step) { return llvm::popcount(step.in[0]); }

static uint64_t countLeadingZeros(Step &step) {
  return getWidth(step) - llvm::bit_width(step.in[0]);
}

static uint64_t findTopBit(Step &step) {
  __int128 a = step.getInteger(0);
  int top = llvm::bit_width(uint64_t(a < 0 ? ~a : a)) - 1;
  return top >= 0 && step.has(Word::ShiftAmt) ? getWidth(step) - 1 - top : top;
}

static uint64_t reverse(Step &step) {
  return llvm::reverseBits(step.in[0]) >> (64 - getWidth(step));
}

/// The low `count` bits of `value`, extended as the instruction's type says.
static uint64_t extend(const Step &step, uint64_t value, unsigned count) {
  if (count == 0)
    return 0;
  return isSigned(step) ? llvm::SignExtend64(value, count)
                        : getField(value, 0, count);
}

static uint64_t extractField(Step &step) {
  unsigned first = std::min<unsigned>(step.in[1] % 256, 64);
  return extend(step, step.getInteger(0) >> first,
                std::min<unsigned>(step.in[2] % 256, 64));
}

static uint64_t getMask(unsigned first, unsigned count) {
  return first < 64 ? getField(~uint64_t(0), 0, std::min(count, 64u)) << first
                    : 0;
}

static uint64_t insertField(Step &step) {
  unsigned first = step.in[2] % 256;
  uint64_t mask = getMask(first, step.in[3] % 256);
  return (step.in[0] << first % 64 & mask) | (step.in[1] & ~mask);
}

static uint64_t extendField(Step &step) {
  return extend(step, step.in[0], getAmount(step, 1));
}

static uint64_t makeMask(Step &step) {
  return getMask(getAmount(step, 0), getAmount(step, 1));
}

/// The selector that picks the same bytes in the default mode.
static unsigned getSelector(const Step &step) {
  static constexpr std::pair<Word, std::array<uint16_t, 4>> modes[] = {
      {Word::F4e, {0x3210, 0x4321, 0x5432, 0x6543}},
      {Word::B4e, {0x5670, 0x6701, 0x7012, 0x0123}},
      {Word::Rc8, {0x0000, 0x1111, 0x2222, 0x3333}},
      {Word::Ecl, {0x3210, 0x3211, 0x3222, 0x3333}},
      {Word::Ecr, {0x0000, 0x1110, 0x2210, 0x3210}},
      {Word::Rc16, {0x1010, 0x3232, 0x1010, 0x3232}}};
  for (const auto &[mode, selectors] : modes)
    if (step.has(mode))
      return selectors[step.in[2] % 4];
  return step.in[2];
}

static uint64_t permute(Step &step) {
  uint64_t bytes = step.in[1] << 32 | step.in[0], result = 0;
  unsigned selector = getSelector(step);
  for (unsigned i = 0; i < 4; ++i, selector >>= 4) {
    uint64_t byte = getField(bytes, 8 * (selector & 7), 8);
    result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

#define INTEGERS "u16|u32|u64|s16|s32|s64"
#define LONG_INTEGERS "u32|u64|s32|s64"

llvm::ArrayRef<Form> ptx::getIntegerForms() {
  static constexpr Form forms[] = {
      {"mov", "pred|b16|b32|b64|f32|f64|" INTEGERS, "=T T", copy},
      {"add", INTEGERS "|u16x2|s16x2", "=T T T", eachLane<add>},
      {"sub", INTEGERS, "=T T T", add},
      {"add|sub sat", "s32", "=T T T", add},
      {"add|sub cc", LONG_INTEGERS, "=T T T", add},
      {"addc|subc cc?", LONG_INTEGERS, "=T T T", add},
      {"mul lo|hi", INTEGERS, "=T T T", multiply},
      {"mul wide", "u16|u32|s16|s32", "=W T T", multiply},
      {"mad lo|hi", INTEGERS, "=T T T T", multiplyAdd},
      {"mad wide", "u16|u32|s16|s32", "=W T T W", multiplyAdd},
      {"mad hi sat", "s32", "=T T T T", multiplyAdd},
      {"mad lo|hi cc", LONG_INTEGERS, "=T T T T", multiplyAdd},
      {"madc lo|hi cc?", LONG_INTEGERS, "=T T T T", multiplyAdd},
      {"mul24 lo|hi", "u32|s32", "=T T T", multiply24},
      {"mad24 lo|hi", "u32|s32", "=T T T T", multiplyAdd24},
      {"mad24 hi sat", "s32", "=T T T T", multiplyAdd24},
      {"sad", INTEGERS, "=T T T T", addDistance},
      {"div", INTEGERS, "=T T T", divide},
      {"rem", INTEGERS, "=T T T", takeRemainder},
      {"abs|neg", "s16|s32|s64", "=T T", changeSign},
      {"min|max", INTEGERS "|u16x2|s16x2", "=T T T", eachLane<takeExtreme>},
      {"min|max relu", "s32|s16x2", "=T T T", eachLane<takeExtreme>},
      {"dp4a", "u32|s32 u32|s32", "=T T T T", dotProduct<4>},
      {"dp2a lo|hi", "u32|s32 u32|s32", "=T T T T", dotProduct<2>},
      {"and|or|xor", "pred|b16|b32|b64", "=T T T", combineBits},
      {"not", "pred|b16|b32|b64", "=T T", invert},
      {"cnot", "b16|b32|b64", "=T T", isZero},
      {"lop3", "b32", "=T T T T constant", lookUp},
      {"lop3 and|or", "b32", "=T|pred T T T constant pred", lookUp},
      {"shl", "b16|b32|b64", "=T T u32", shiftLeft},
      {"shr", "b16|b32|b64|" INTEGERS, "=T T u32", shiftRight},
      {"shf l|r clamp|wrap", "b32", "=T T T u32", shiftFunnel},
      {"popc", "b32|b64", "=u32 T", countOnes},
      {"clz", "b32|b64", "=u32 T", countLeadingZeros},
      {"bfind shiftamt?", LONG_INTEGERS, "=u32 T", findTopBit},
      {"brev", "b32|b64", "=T T", reverse},
      {"bfe", LONG_INTEGERS, "=T T u32 u32", extractField},
      {"bfi", "b32|b64", "=T T T u32 u32", insertField},
      {"szext clamp|wrap", "u32|s32", "=T T u32", extendField},
      {"bmsk clamp|wrap", "b32", "=T T T", makeMask},
      {"prmt f4e|b4e|rc8|ecl|ecr|rc16?", "b32", "=T T T T", permute},
  };
  return forms;
}
