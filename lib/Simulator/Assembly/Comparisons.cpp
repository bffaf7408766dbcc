//===- Comparisons.cpp - PTX's comparisons and selections -----------------===//

#include "Forms.h"

#include <cmath>

using namespace tegula::sim;
using namespace tegula::sim::ptx;

template <typename Number>
static bool holds(const Step &step, Number a, Number b) {
  using W = Word;
  if (a < b)
    return step.has(W::Lt, W::Le, W::Ne, W::Lo, W::Ls, W::Ltu, W::Leu, W::Neu,
                    W::Num);
  if (a > b)
    return step.has(W::Gt, W::Ge, W::Ne, W::Hi, W::Hs, W::Gtu, W::Geu, W::Neu,
                    W::Num);
  if (a == b)
    return step.has(W::Eq, W::Le, W::Ge, W::Ls, W::Hs, W::Equ, W::Leu, W::Geu,
                    W::Num);
  return step.has(W::Equ, W::Neu, W::Ltu, W::Leu, W::Gtu, W::Geu, W::NaN);
}

/// Bit i says whether the comparison holds in lane i.
static unsigned compareLanes(Step step) {
  const Type &type = step.getSourceType();
  uint64_t a = step.in[0], b = step.in[1];
  unsigned outcomes = 0;
  for (unsigned lane = 0; lane < type.lanes; ++lane) {
    step.in = {getField(a, lane * type.laneBits, type.laneBits),
               getField(b, lane * type.laneBits, type.laneBits)};
    outcomes |=
        (type.format ? holds(step, step.getReal(0), step.getReal(1))
                     : holds(step, step.getInteger(0), step.getInteger(1)))
        << lane;
  }
  return outcomes;
}

/// Joins an outcome with the third input, if there is one.
static bool join(const Step &step, bool outcome) {
  bool other = step.in[2];
  return step.has(Word::And)   ? outcome && other
         : step.has(Word::Or)  ? outcome || other
         : step.has(Word::Xor) ? outcome != other
                               : outcome;
}

/// The second result is that of the second lane, or else of the opposite test.
static uint64_t setPredicate(Step &step) {
  unsigned outcomes = compareLanes(step);
  step.secondResult =
      join(step, step.getSourceType().lanes == 2 ? outcomes >> 1 : !outcomes);
  return join(step, outcomes & 1);
}

static uint64_t setNumber(Step &step) {
  const Type &type = step.getType();
  unsigned lanes = step.getSourceType().lanes, bits = type.getBits() / lanes;
  uint64_t truth =
      type.format ? type.format->encode(1.0) : getField(~uint64_t(0), 0, bits);
  unsigned outcomes = compareLanes(step);
  uint64_t result = 0;
  for (unsigned lane = 0; lane < lanes; ++lane)
    if (join(step, outcomes >> lane & 1))
      result |= truth << lane * bits;
  return result;
}

static uint64_t selectByPredicate(Step &step) {
  return step.in[step.in[2] ? 0 : 1];
}

static uint64_t selectBySign(Step &step) {
  bool takesFirst = step.getSourceType().format ? step.getReal(2) >= 0
                                                : step.getInteger(2) >= 0;
  return step.in[takesFirst ? 0 : 1];
}

static uint64_t classify(Step &step) {
  double a = step.getReal(0);
  if (std::isnan(a))
    return step.has(Word::NotANumber);
  if (std::isinf(a))
    return step.has(Word::Infinite, Word::Number);
  // PTX counts zero as normal.
  bool isNormal = step.getType().format->flush(step.in[0]) == step.in[0];
  if (step.has(Word::Infinite, Word::NotANumber))
    return false;
  return step.has(Word::Finite, Word::Number) ||
         step.has(Word::Normal) == isNormal;
}

#define ORDERED "eq|ne|lt|le|gt|ge"
#define REAL ORDERED "|equ|neu|ltu|leu|gtu|geu|num|nan"
#define NUMBERS "b16|b32|b64|u16|u32|u64|s16|s32|s64|f32|f64"

/// A comparison comes both with and without a predicate to join.
#define COMPARISON(words, types, result, compute)                              \
  {words, types, result " S S", compute}, {                                    \
    words " and|or|xor", types, result " S S pred", compute                    \
  }
#define SETP(tests, types)                                                     \
  COMPARISON("setp " tests, types, "=pred|pred", setPredicate)
#define SET(tests, types) COMPARISON("set " tests, types, "=T", setNumber)
#define WORDS "u32|s32|f32|f16|bf16"

llvm::ArrayRef<Form> ptx::getComparisonForms() {
  static constexpr Form forms[] = {
      SETP("eq|ne", "b16|b32|b64"),
      SETP(ORDERED, "s16|s32|s64"),
      SETP(ORDERED "|lo|ls|hi|hs", "u16|u32|u64"),
      SETP(REAL " ftz?", "f32|f16|f16x2"),
      SETP(REAL, "f64|bf16|bf16x2"),
      SET("eq|ne", WORDS " b16|b32|b64"),
      SET(ORDERED, WORDS " s16|s32|s64"),
      SET(ORDERED "|lo|ls|hi|hs", WORDS " u16|u32|u64"),
      SET(REAL " ftz?", WORDS " f32"),
      SET(REAL, WORDS " f64"),
      SET(REAL " ftz?", "u16|s16|u32|s32|f16 f16"),
      SET(REAL, "u16|s16|u32|s32|bf16 bf16"),
      SET(REAL " ftz?", "u32|s32|f16x2 f16x2"),
      SET(REAL, "u32|s32|bf16x2 bf16x2"),
      {"selp", NUMBERS, "=T T T pred", selectByPredicate},
      {"slct", NUMBERS " s32", "=T T T S", selectBySign},
      {"slct ftz?", NUMBERS " f32", "=T T T S", selectBySign},
      {"testp finite|infinite|number|notanumber|normal|subnormal", "f32|f64",
       "=pred T", classify},
  };
  return forms;
}
