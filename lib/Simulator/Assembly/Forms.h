//===- Forms.h - The PTX instructions that the simulator knows --*- C++ -*-===//
//
// Each form is a row of a table, which follows a line of syntax in the PTX ISA
// and names the function that computes it. What matches no row is refused, so
// no modifier is ever ignored by accident.
//
//===----------------------------------------------------------------------===//

#ifndef TEGULA_SIMULATOR_ASSEMBLY_FORMS_H
#define TEGULA_SIMULATOR_ASSEMBLY_FORMS_H

#include "Formats.h"
#include "Script.h"

#include "llvm/ADT/SmallVector.h"

#include <array>
#include <bitset>

namespace tegula::sim::ptx {

struct Type {
  enum Kind : uint8_t { Predicate, Bits, Unsigned, Signed, Float };

  llvm::StringLiteral name;
  Kind kind;
  unsigned laneBits;
  unsigned lanes = 1;
  const Format *format = nullptr;

  unsigned getBits() const { return laneBits * lanes; }
  /// The number that one lane's bits stand for. Every product fits, but that of
  /// two u64.
  __int128 getInteger(uint64_t bits) const {
    return kind == Signed ? __int128(llvm::SignExtend64(bits, laneBits)) : bits;
  }
  /// The nearest number that a lane can hold, extended to 64 bits.
  uint64_t saturate(__int128 value) const;
};

/// Null if `name`, such as "f16x2", is no type.
const Type *findType(llvm::StringRef name);

/// The opcodes and modifiers that the functions ask about. Each is spelled as
/// in PTX, but for its case.
// clang-format off
#define TEGULA_PTX_WORDS(X)                                                    \
  X(Add) X(Sub) X(Addc) X(Subc) X(Madc) X(Cc) X(Lo) X(Hi) X(Wide) X(Min)       \
  X(Max) X(Abs) X(Neg) X(And) X(Or) X(Xor) X(L) X(Clamp) X(ShiftAmt) X(F4e)    \
  X(B4e) X(Rc8) X(Ecl) X(Ecr) X(Rc16) X(Rz) X(Rm) X(Rp) X(Rna) X(Rs) X(Rni)    \
  X(Rzi) X(Rmi) X(Rpi) X(Ftz) X(Sat) X(SatFinite) X(Relu) X(NaN) X(XorSign)    \
  X(Eq) X(Ne) X(Lt) X(Le) X(Gt) X(Ge) X(Ls) X(Hs) X(Equ) X(Neu) X(Ltu) X(Leu)  \
  X(Gtu) X(Geu) X(Num) X(Finite) X(Infinite) X(Number) X(NotANumber) X(Normal) \
  X(Up) X(Down) X(Bfly) X(Any) X(All) X(Uni) X(Cta) X(Acquire) X(Release)
// clang-format on

enum class Word : uint8_t {
#define TEGULA_ENUMERATOR(name) name,
  TEGULA_PTX_WORDS(TEGULA_ENUMERATOR)
#undef TEGULA_ENUMERATOR
};

struct Step;

struct Form {
  /// The opcode, then the modifiers, which may come in any order. A `|` parts
  /// the choices for one of them, and a final `?` lets it be left out.
  llvm::StringLiteral words;
  /// The choices for each type suffix, in order.
  llvm::StringLiteral types;
  /// The type of each operand: by name, or T for the first suffix, U for the
  /// second, S for the last, and W for twice T. A result begins with `=`, and
  /// `|` precedes a second one that may be left out. There are also `label`,
  /// `address`, and `constant` for a T that is no register.
  llvm::StringLiteral operands;
  uint64_t (*compute)(Step &step);
};

llvm::ArrayRef<Form> getIntegerForms();
llvm::ArrayRef<Form> getFloatForms();
llvm::ArrayRef<Form> getComparisonForms();
llvm::ArrayRef<Form> getConversionForms();
/// Branches, and whatever involves the thread or its neighbours.
llvm::ArrayRef<Form> getThreadForms();

/// The form that reads special register number `target` into its result.
const Form &getSpecialRegisterForm();

struct SpecialRegister {
  unsigned number, bits;
};
std::optional<SpecialRegister> findSpecialRegister(llvm::StringRef name);

/// One register, or those between braces, the lowest bits first.
struct Operand {
  std::array<uint16_t, 4> registers = {};
  /// Zero if the operand is absent.
  uint8_t count = 0;
  /// Of each register.
  uint8_t bits = 0;
  bool isNegated = false;
};

constexpr unsigned maxInputs = 5;

struct Instruction {
  const Form *form = nullptr;
  std::bitset<128> words;
  llvm::SmallVector<const Type *, 3> types;
  Operand guard, result, secondResult;
  llvm::SmallVector<Operand, maxInputs> inputs;
  /// The instruction that a branch goes to.
  size_t target = 0;
};

/// Sets the words and types of `op` from a `name` such as "add.rn.f32", and
/// returns the forms that it matches. Those differ in their number of operands.
llvm::SmallVector<const Form *, 2> decode(llvm::StringRef name,
                                          Instruction &op);

/// What a form's function sees of a run.
struct Step {
  Thread *thread;
  const TextSite *site;
  const Instruction *op = nullptr;
  std::array<uint64_t, maxInputs> in = {};
  uint64_t secondResult = 0;
  bool carry = false;
  /// The instruction that runs after this one.
  size_t next = 0;

  template <typename... Words> bool has(Words... anyOf) const {
    return (op->words[static_cast<size_t>(anyOf)] || ...);
  }
  const Type &getType() const { return *op->types.front(); }
  const Type &getSourceType() const { return *op->types.back(); }
  __int128 getInteger(unsigned input) const {
    return getSourceType().getInteger(in[input]);
  }
  /// An input of the source type, flushed under `.ftz`.
  double getReal(unsigned input) const;
  Rounding getRounding() const;
  /// Rounds to the first type, and applies `.sat`, `.relu` and `.ftz`.
  uint64_t makeReal(double value) const {
    return makeReal(value, getRounding());
  }
  uint64_t makeReal(double value, Rounding rounding) const;
};

/// Applies `compute` to each lane of a packed type, such as f16x2.
template <uint64_t (*compute)(Step &)> uint64_t eachLane(Step &step) {
  const Type &to = step.getType(), &from = step.getSourceType();
  if (from.lanes == 1)
    return compute(step);
  std::array<uint64_t, maxInputs> whole = step.in;
  uint64_t result = 0;
  for (unsigned lane = 0; lane < from.lanes; ++lane) {
    for (unsigned i = 0; i < maxInputs; ++i)
      step.in[i] = getField(whole[i], lane * from.laneBits, from.laneBits);
    result |= getField(compute(step), 0, to.laneBits) << lane * to.laneBits;
  }
  return result;
}

} // namespace tegula::sim::ptx

#endif // TEGULA_SIMULATOR_ASSEMBLY_FORMS_H
