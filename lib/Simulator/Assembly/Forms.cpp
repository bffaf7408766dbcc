//===- Forms.cpp - Types, and matching a name against the forms -----------===//

#include "Forms.h"

#include "llvm/ADT/StringExtras.h"

using namespace tegula::sim;
using namespace tegula::sim::ptx;
using llvm::StringRef;

const Type *ptx::findType(StringRef name) {
  static constexpr Type types[] = {
      {"pred", Type::Predicate, 1},
      {"b8", Type::Bits, 8},
      {"b16", Type::Bits, 16},
      {"b32", Type::Bits, 32},
      {"b64", Type::Bits, 64},
      {"u2", Type::Unsigned, 2},
      {"u4", Type::Unsigned, 4},
      {"u8", Type::Unsigned, 8},
      {"u16", Type::Unsigned, 16},
      {"u32", Type::Unsigned, 32},
      {"u64", Type::Unsigned, 64},
      {"u16x2", Type::Unsigned, 16, 2},
      {"s2", Type::Signed, 2},
      {"s4", Type::Signed, 4},
      {"s8", Type::Signed, 8},
      {"s16", Type::Signed, 16},
      {"s32", Type::Signed, 32},
      {"s64", Type::Signed, 64},
      {"s16x2", Type::Signed, 16, 2},
      {"f16", Type::Float, 16, 1, &f16},
      {"bf16", Type::Float, 16, 1, &bf16},
      {"tf32", Type::Float, 32, 1, &tf32},
      {"f32", Type::Float, 32, 1, &f32},
      {"f64", Type::Float, 64, 1, &f64},
      {"f16x2", Type::Float, 16, 2, &f16},
      {"bf16x2", Type::Float, 16, 2, &bf16},
      {"f32x2", Type::Float, 32, 2, &f32},
      {"e4m3x2", Type::Float, 8, 2, &e4m3},
      {"e5m2x2", Type::Float, 8, 2, &e5m2},
      {"e2m3x2", Type::Float, 8, 2, &e2m3},
      {"e3m2x2", Type::Float, 8, 2, &e3m2},
      {"e2m1x2", Type::Float, 4, 2, &e2m1},
      {"ue8m0x2", Type::Bits, 8, 2},
  };
  const Type *found =
      llvm::find_if(types, [&](const Type &type) { return type.name == name; });
  return found == std::end(types) ? nullptr : found;
}

uint64_t Type::saturate(__int128 value) const {
  __int128 end = __int128(1) << (laneBits - (kind == Signed));
  return std::clamp<__int128>(value, kind == Signed ? -end : 0, end - 1);
}

static bool isOneOf(StringRef word, StringRef choices) {
  return llvm::is_contained(llvm::split(choices, '|'), word);
}

static bool matches(const Form &form, StringRef opcode,
                    llvm::ArrayRef<StringRef> modifiers,
                    llvm::ArrayRef<const Type *> types) {
  auto [opcodes, groups] = form.words.split(' ');
  if (!isOneOf(opcode, opcodes))
    return false;
  llvm::SmallVector<StringRef, 4> left(modifiers);
  while (!groups.empty()) {
    StringRef choices;
    std::tie(choices, groups) = groups.split(' ');
    bool isOptional = choices.consume_back("?");
    auto *found = llvm::find_if(
        left, [&](StringRef word) { return isOneOf(word, choices); });
    if (found != left.end())
      left.erase(found);
    else if (!isOptional)
      return false;
  }
  StringRef rest = form.types;
  for (const Type *type : types) {
    auto [choices, others] = rest.split(' ');
    if (!isOneOf(type->name, choices))
      return false;
    rest = others;
  }
  return left.empty() && rest.empty();
}

llvm::SmallVector<const Form *, 2> ptx::decode(StringRef name,
                                               Instruction &op) {
#define TEGULA_SPELLING(name) #name,
  static constexpr llvm::StringLiteral spellings[] = {
      TEGULA_PTX_WORDS(TEGULA_SPELLING)};
#undef TEGULA_SPELLING
  llvm::SmallVector<StringRef, 4> words;
  for (StringRef word : llvm::split(name, '.')) {
    if (const Type *type = words.empty() ? nullptr : findType(word)) {
      op.types.push_back(type);
      continue;
    }
    words.push_back(word);
    for (size_t index = 0; index < std::size(spellings); ++index)
      if (word.equals_insensitive(spellings[index]))
        op.words.set(index);
  }
  llvm::SmallVector<const Form *, 2> found;
  if (words.empty())
    return found;
  for (llvm::ArrayRef<Form> table :
       {getIntegerForms(), getFloatForms(), getComparisonForms(),
        getConversionForms(), getThreadForms()})
    for (const Form &form : table)
      if (matches(form, words.front(), llvm::ArrayRef(words).drop_front(),
                  op.types))
        found.push_back(&form);
  return found;
}
