//===- Parser.cpp - From inline PTX to a script ---------------------------===//

#include "Forms.h"
#include "Lexer.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <map>

using namespace tegula::sim;
using namespace tegula::sim::ptx;
using llvm::ArrayRef;
using llvm::SmallVector;
using llvm::StringRef;
using llvm::Twine;

/// Each simulated thread has room for all of them.
constexpr size_t maxRegisters = 4096;

namespace {

struct Register {
  uint16_t index;
  unsigned bits;
};

/// `.reg .b32 r<8>` declares r0 to r7.
struct Range {
  uint64_t count;
  unsigned bits;
};

struct Branch {
  StringRef label;
  size_t instruction;
};

/// What is declared between two braces.
struct Scope {
  llvm::StringMap<Register> registers;
  llvm::StringMap<Range> ranges;
  llvm::StringMap<size_t> labels;
  /// A label may come later, so these are resolved at the end.
  SmallVector<Branch, 0> branches;
};

/// A name, or else a constant.
struct Atom {
  StringRef name;
  Constant constant = {0};
};

/// An operand as it is written, before its form says what it must be.
struct Syntax {
  enum Kind : uint8_t { Plain, Negated, Pair, Vector, Address };

  Kind kind = Plain;
  SmallVector<Atom, 4> atoms;
};

class Parser {
public:
  Parser(StringRef text, ArrayRef<Binding> bindings);
  llvm::Expected<std::unique_ptr<Script>> parse();

private:
  void parseStatement();
  void parseDeclaration(StringRef directive);
  void parseInstruction(StringRef name, const Operand &guard);
  Atom parseAtom();
  Syntax parseOperand();
  void closeScope();

  void bind(Instruction &op, StringRef role, const Syntax &syntax);
  Operand bindValue(const Syntax &syntax, const Type &type, bool isResult);
  uint16_t bindAtom(const Atom &atom, const Type &type, bool isResult);
  uint16_t bindConstant(Constant constant, const Type &type);
  std::optional<Register> findRegister(StringRef name);
  Register readSpecialRegister(SpecialRegister special);
  uint16_t addRegister(uint64_t value = unwritten);

  Lexer lexer;
  std::unique_ptr<Script> script = std::make_unique<Script>();
  std::vector<Scope> scopes;
  std::map<uint64_t, uint16_t> constants;
  /// The name of the instruction whose operands are being bound.
  StringRef current;
};

} // namespace

Parser::Parser(StringRef text, ArrayRef<Binding> bindings)
    : lexer(text), scopes(1) {
  script->numBindings = bindings.size();
  for (auto [number, binding] : llvm::enumerate(bindings)) {
    addRegister();
    if (binding.bits > 64)
      lexer.refuse("128-bit operands");
    scopes.front().registers["$" + std::to_string(number)] = {
        static_cast<uint16_t>(binding.index), binding.bits};
  }
}

llvm::Expected<std::unique_ptr<Script>> Parser::parse() {
  while (!lexer.atEnd())
    parseStatement();
  if (scopes.size() > 1)
    lexer.expect("}");
  closeScope();
  if (!lexer.getError().empty())
    return llvm::createStringError(lexer.getError());
  return std::move(script);
}

//===----------------------------------------------------------------------===//
// Syntax
//===----------------------------------------------------------------------===//

void Parser::parseStatement() {
  if (lexer.consume("{")) {
    scopes.emplace_back();
    return;
  }
  if (scopes.size() > 1 && lexer.consume("}"))
    return closeScope();
  if (lexer.consume(";"))
    return;
  Operand guard;
  if (lexer.consume("@")) {
    current = "@";
    Syntax syntax{lexer.consume("!") ? Syntax::Negated : Syntax::Plain};
    syntax.atoms.push_back({lexer.expectName("a predicate")});
    guard = bindValue(syntax, *findType("pred"), /*isResult=*/false);
  }
  StringRef name = lexer.expectName("an instruction");
  if (guard.count == 0 && name.starts_with("."))
    return parseDeclaration(name);
  if (guard.count != 0 || !lexer.consume(":"))
    return parseInstruction(name, guard);
  size_t next = script->instructions.size();
  if (!scopes.back().labels.try_emplace(name, next).second)
    lexer.fail("the label '" + name + "' is defined twice");
}

void Parser::parseDeclaration(StringRef directive) {
  // No space is needed before the type.
  StringRef suffix = directive;
  if (directive == ".reg")
    suffix = lexer.expectName("a type");
  else if (!directive.starts_with(".reg.") || !suffix.consume_front(".reg"))
    return lexer.refuse("'" + directive + "'");
  const Type *type =
      suffix.starts_with(".") ? findType(suffix.drop_front()) : nullptr;
  if (!type)
    return lexer.refuse("'.reg " + suffix + "'");
  Scope &scope = scopes.back();
  do {
    StringRef name = lexer.expectName("a register's name");
    bool isNew = true;
    if (lexer.consume("<")) {
      Range range{lexer.expectConstant().bits, type->getBits()};
      isNew = scope.ranges.try_emplace(name, range).second;
      lexer.expect(">");
    } else {
      Register declared{addRegister(), type->getBits()};
      isNew = scope.registers.try_emplace(name, declared).second;
    }
    if (!isNew)
      lexer.fail("'" + name + "' is declared twice");
  } while (lexer.consume(","));
  lexer.expect(";");
}

Atom Parser::parseAtom() {
  if (lexer.consume("WARP_SZ"))
    return {"", {32}};
  return lexer.atName() ? Atom{lexer.take()} : Atom{"", lexer.expectConstant()};
}

Syntax Parser::parseOperand() {
  Syntax syntax;
  if (lexer.consume("{")) {
    syntax.kind = Syntax::Vector;
    do
      syntax.atoms.push_back(parseAtom());
    while (lexer.consume(","));
    lexer.expect("}");
  } else if (lexer.consume("[")) {
    syntax = {Syntax::Address, {parseAtom()}};
    if (lexer.consume("+"))
      lexer.expectConstant();
    lexer.expect("]");
  } else if (lexer.consume("!")) {
    syntax = {Syntax::Negated, {parseAtom()}};
  } else {
    syntax.atoms.push_back(parseAtom());
    if (lexer.consume("|"))
      syntax = {Syntax::Pair, {syntax.atoms.front(), parseAtom()}};
  }
  return syntax;
}

static SmallVector<StringRef> getRoles(const Form &form) {
  SmallVector<StringRef> roles;
  form.operands.split(roles, ' ', /*MaxSplit=*/-1, /*KeepEmpty=*/false);
  return roles;
}

void Parser::parseInstruction(StringRef name, const Operand &guard) {
  Instruction op;
  op.guard = guard;
  SmallVector<const Form *, 2> forms = decode(name, op);
  if (forms.empty())
    return lexer.refuse("'" + name + "'");
  SmallVector<Syntax> operands;
  if (lexer.peek() != ";" && !lexer.atEnd()) {
    do
      operands.push_back(parseOperand());
    while (lexer.consume(","));
  }
  lexer.expect(";");

  const auto *found = llvm::find_if(forms, [&](const Form *form) {
    return getRoles(*form).size() == operands.size();
  });
  if (found == forms.end())
    return lexer.fail("'" + name + "' takes " +
                      Twine(getRoles(*forms.front()).size()) +
                      " operands, not " + Twine(operands.size()));
  op.form = *found;
  current = name;
  for (auto [role, syntax] : llvm::zip_equal(getRoles(*op.form), operands))
    bind(op, role, syntax);
  script->instructions.push_back(std::move(op));
}

void Parser::closeScope() {
  Scope scope = std::move(scopes.back());
  scopes.pop_back();
  for (Branch branch : scope.branches) {
    if (auto label = scope.labels.find(branch.label);
        label != scope.labels.end())
      script->instructions[branch.instruction].target = label->second;
    else if (!scopes.empty())
      scopes.back().branches.push_back(branch);
    else
      lexer.fail("there is no label '" + branch.label + "'");
  }
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

static const Type &getBitsType(unsigned bits) {
  return *findType("b" + std::to_string(bits));
}

static const Type &getRoleType(const Instruction &op, StringRef role) {
  if (role == "W")
    return getBitsType(2 * op.types.front()->getBits());
  return role == "T" || role == "constant" ? *op.types.front()
         : role == "U"                     ? *op.types[1]
         : role == "S"                     ? *op.types.back()
                                           : *findType(role);
}

void Parser::bind(Instruction &op, StringRef role, const Syntax &syntax) {
  const Atom &first = syntax.atoms.front();
  if (role == "label") {
    if (syntax.kind != Syntax::Plain || first.name.empty())
      return lexer.fail("'" + current + "' needs a label");
    return scopes.back().branches.push_back(
        {first.name, script->instructions.size()});
  }
  if (role == "address") {
    if (syntax.kind != Syntax::Address)
      return lexer.fail("'" + current + "' needs an address in brackets");
    return op.inputs.push_back(
        bindValue({Syntax::Plain, {first}}, getBitsType(64), false));
  }
  if (role == "constant" && !first.name.empty())
    return lexer.fail("'" + current + "' needs a constant, not '" + first.name +
                      "'");
  if (!role.consume_front("="))
    return op.inputs.push_back(bindValue(syntax, getRoleType(op, role), false));
  auto [firstRole, secondRole] = role.split('|');
  const Type &type = getRoleType(op, firstRole);
  if (syntax.kind != Syntax::Pair || secondRole.empty()) {
    op.result = bindValue(syntax, type, true);
    return;
  }
  op.result = bindValue({Syntax::Plain, {first}}, type, true);
  op.secondResult = bindValue({Syntax::Plain, {syntax.atoms.back()}},
                              getRoleType(op, secondRole), true);
}

Operand Parser::bindValue(const Syntax &syntax, const Type &type,
                          bool isResult) {
  size_t count = syntax.atoms.size();
  bool packs = syntax.kind == Syntax::Vector && current.starts_with("mov.b") &&
               (count == 2 || count == 4) && type.getBits() / count >= 8;
  bool negates = syntax.kind == Syntax::Negated && !isResult &&
                 type.kind == Type::Predicate;
  bool isPlain = syntax.kind == Syntax::Plain ||
                 (syntax.kind == Syntax::Vector && count == 1);
  Operand operand;
  if (!isPlain && !packs && !negates) {
    lexer.fail("'" + current +
               "' has an operand of a kind that it cannot take");
    return operand;
  }
  const Type &part = packs ? getBitsType(type.getBits() / count) : type;
  operand.bits = part.getBits();
  operand.isNegated = negates;
  for (const Atom &atom : syntax.atoms)
    operand.registers[operand.count++] = bindAtom(atom, part, isResult);
  return operand;
}

uint16_t Parser::bindAtom(const Atom &atom, const Type &type, bool isResult) {
  if (atom.name.empty()) {
    if (isResult)
      lexer.fail("the result of '" + current + "' must be a register");
    return bindConstant(atom.constant, type);
  }
  if (isResult && atom.name == "_")
    return addRegister();
  std::optional<Register> found = findRegister(atom.name);
  if (!found && findSpecialRegister(atom.name)) {
    if (isResult ||
        !(current.starts_with("mov.") || current.starts_with("cvt.")))
      lexer.fail("only 'mov' and 'cvt' can use '" + atom.name +
                 "', to read it");
    found = readSpecialRegister(*findSpecialRegister(atom.name));
    // Early GPUs had thread and program numbers of 16 bits.
    if (atom.name.contains('.') && type.getBits() == 16)
      found->bits = 16;
  }
  if (!found) {
    // It may be a special register, or be declared by another statement.
    lexer.refuse("the undeclared register '" + atom.name + "'");
    return 0;
  }
  // Only a conversion of the basic types may use a part of a register.
  bool mayBeWider = current.starts_with("cvt.") && !current.contains("bf16") &&
                    !current.contains("x2");
  if (mayBeWider ? found->bits < type.getBits() : found->bits != type.getBits())
    lexer.fail("'" + current + "' needs a ." + type.name + ", but '" +
               atom.name + "' is a " + Twine(found->bits) + "-bit register");
  return found->index;
}

uint16_t Parser::bindConstant(Constant constant, const Type &type) {
  uint64_t bits = constant.bits;
  const Format *format = type.format;
  if (type.kind == Type::Bits &&
      constant.format == (type.getBits() == 32 ? &f32 : &f64) &&
      type.getBits() >= 32)
    format = constant.format;
  bool fits =
      type.lanes == 1 &&
      (constant.format ? format == &f32 || format == constant.format : !format);
  if (!fits)
    lexer.fail("'" + current + "' needs a ." + type.name +
               ", which cannot be this " +
               (constant.format ? "float" : "integer") + " constant");
  else if (format != constant.format)
    bits = format->encode(constant.format->decode(bits));
  else if (type.kind == Type::Predicate)
    bits = bits != 0;
  auto [known, isNew] = constants.try_emplace(bits);
  if (isNew)
    known->second = addRegister(bits);
  return known->second;
}

std::optional<Register> Parser::findRegister(StringRef name) {
  for (Scope &scope : llvm::reverse(scopes)) {
    if (auto known = scope.registers.find(name); known != scope.registers.end())
      return known->second;
    // A member of a range gets its place when it is first used.
    for (const auto &[prefix, range] : scope.ranges) {
      StringRef digits = name;
      uint64_t number = 0;
      if (digits.consume_front(prefix) && !digits.getAsInteger(10, number) &&
          digits == std::to_string(number) && number < range.count)
        return scope.registers[name] = {addRegister(), range.bits};
    }
  }
  return std::nullopt;
}

/// Appends an instruction that copies it, since a clock changes as a loop runs.
Register Parser::readSpecialRegister(SpecialRegister special) {
  Instruction &copy = script->instructions.emplace_back();
  copy.form = &getSpecialRegisterForm();
  copy.target = special.number;
  copy.result = {{addRegister()}, 1, static_cast<uint8_t>(special.bits)};
  return Register{copy.result.registers.front(), special.bits};
}

uint16_t Parser::addRegister(uint64_t value) {
  if (script->registers.size() == maxRegisters) {
    lexer.refuse("more than " + Twine(maxRegisters) + " registers");
    return 0;
  }
  script->registers.push_back(value);
  return script->registers.size() - 1;
}

llvm::Expected<std::unique_ptr<Script>> ptx::parse(StringRef text,
                                                   ArrayRef<Binding> bindings) {
  return Parser(text, bindings).parse();
}
