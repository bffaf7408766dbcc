//===- Lexer.cpp - The tokens and constants of PTX ------------------------===//

#include "Lexer.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/raw_ostream.h"

using namespace tegula::sim::ptx;
using llvm::StringRef;
using llvm::Twine;

/// Keeps parentheses from exhausting the stack.
constexpr unsigned maxDepth = 64;

/// `$$` stays as it is, so that no name of the user's can be an operand's.
static std::string spellOperands(StringRef source) {
  std::string text;
  while (!source.empty()) {
    if (source.consume_front("$$")) {
      text += "$$";
    } else if (source.consume_front("${:uid}")) {
      text += '0';
    } else if (source.consume_front("$")) {
      bool isBraced = source.consume_front("{");
      text += '$';
      if (unsigned index = 0; !source.consumeInteger(10, index))
        text += std::to_string(index);
      if (isBraced)
        source.consume_front("}");
    } else {
      text += source.front();
      source = source.drop_front();
    }
  }
  return text;
}

Lexer::Lexer(StringRef source) : text(spellOperands(source)), rest(text) {
  take();
}

static bool isInWord(char c) {
  return llvm::isAlnum(c) || StringRef("_$%.").contains(c);
}

static bool isNumber(StringRef token) {
  token.consume_front(".");
  return !token.empty() && llvm::isDigit(token.front());
}

bool Lexer::atName() const {
  return !atEnd() && isInWord(token.front()) && !isNumber(token);
}

void Lexer::skipSpace() {
  for (rest = rest.ltrim();; rest = rest.ltrim()) {
    if (rest.consume_front("//")) {
      rest = rest.split('\n').second;
    } else if (rest.consume_front("/*")) {
      if (!rest.contains("*/"))
        return fail("a comment has no end");
      rest = rest.split("*/").second;
    } else {
      return;
    }
  }
}

static size_t getTokenSize(StringRef text) {
  if (text.starts_with("<<") || text.starts_with(">>"))
    return 2;
  size_t size = 0;
  while (size < text.size()) {
    StringRef head = text.take_front(size), tail = text.drop_front(size);
    bool signsExponent = (tail.front() == '-' || tail.front() == '+') &&
                         head.ends_with_insensitive("e") &&
                         head.drop_back().ltrim(".0123456789").empty() &&
                         isNumber(head);
    if (size > 0 && tail.starts_with("::"))
      size += 2;
    else if (isInWord(tail.front()) || signsExponent)
      ++size;
    else
      break;
  }
  return std::max<size_t>(size, 1);
}

StringRef Lexer::take() {
  StringRef taken = token;
  skipSpace();
  token = rest.take_front(getTokenSize(rest));
  rest = rest.drop_front(token.size());
  return taken;
}

bool Lexer::consume(StringRef wanted) {
  if (token != wanted)
    return false;
  take();
  return true;
}

void Lexer::expect(StringRef wanted) {
  if (!consume(wanted))
    failExpecting("'" + wanted + "'");
}

StringRef Lexer::expectName(StringRef what) {
  if (!atName())
    failExpecting(what);
  return take();
}

void Lexer::stop(const Twine &message) {
  if (error.empty())
    error = message.str();
  token = rest = "";
}

void Lexer::fail(const Twine &message) {
  stop("in inline assembly, " + message);
}

void Lexer::refuse(const Twine &what) {
  stop("the simulator has no model of " + what +
       " in inline assembly; launch this kernel on a GPU");
}

void Lexer::failExpecting(const Twine &what) {
  if (atEnd())
    return fail("expected " + what + " before the end of the text");
  // The token may be one byte of a character.
  std::string shown;
  llvm::raw_string_ostream out(shown);
  llvm::printEscapedString(token, out);
  fail("expected " + what + ", but found '" + shown + "'");
}

//===----------------------------------------------------------------------===//
// Constants
//===----------------------------------------------------------------------===//

static std::optional<Constant> readNumber(StringRef text) {
  uint64_t bits = 0;
  auto read = [&](unsigned radix, const Format *format) {
    return text.getAsInteger(radix, bits)
               ? std::nullopt
               : std::optional(Constant{bits, format});
  };
  if (text.consume_front_insensitive("0f"))
    return text.size() == 8 ? read(16, &f32) : std::nullopt;
  if (text.consume_front_insensitive("0d"))
    return text.size() == 16 ? read(16, &f64) : std::nullopt;
  if (!text.starts_with_insensitive("0x") &&
      text.find_first_of(".eE") != StringRef::npos) {
    double value = 0;
    if (text.getAsDouble(value))
      return std::nullopt;
    return Constant{f64.encode(value), &f64};
  }
  text.consume_back("U");
  if (text.consume_front_insensitive("0x"))
    return read(16, nullptr);
  if (text.consume_front_insensitive("0b"))
    return read(2, nullptr);
  return read(text.starts_with("0") ? 8 : 10, nullptr);
}

Constant Lexer::parseNumber() {
  if (!isNumber(token))
    failExpecting("a register or a number");
  StringRef text = take();
  std::optional<Constant> number = readNumber(text);
  if (!number)
    fail("'" + text + "' is not a number");
  return number.value_or(Constant{0});
}

Constant Lexer::parseUnary(unsigned depth) {
  if (depth > maxDepth) {
    fail("an expression is nested too deeply");
    return {0};
  }
  if (consume("(")) {
    Constant value = parseBinary(1, depth + 1);
    expect(")");
    return value;
  }
  if (token != "-" && token != "+" && token != "~")
    return parseNumber();
  StringRef op = take();
  Constant value = parseUnary(depth + 1);
  if (op == "~" && value.format)
    fail("'~' needs an integer");
  else if (op == "~")
    value.bits = ~value.bits;
  else if (op == "-")
    value.bits =
        value.format ? value.bits ^ value.format->getSignBit() : -value.bits;
  return value;
}

/// Zero for a token that is no operator.
static unsigned getPrecedence(StringRef op) {
  return llvm::StringSwitch<unsigned>(op)
      .Case("|", 1)
      .Case("^", 2)
      .Case("&", 3)
      .Cases({"<<", ">>"}, 4)
      .Cases({"+", "-"}, 5)
      .Cases({"*", "/"}, 6)
      .Default(0);
}

/// Nothing where the value would depend on whether the operands are signed.
static std::optional<uint64_t> apply(char op, uint64_t a, uint64_t b) {
  bool isNegative = int64_t(a | b) < 0;
  switch (op) {
  case '|':
    return a | b;
  case '^':
    return a ^ b;
  case '&':
    return a & b;
  case '+':
    return a + b;
  case '-':
    return a - b;
  case '*':
    return a * b;
  case '<':
    return b >= 64 ? std::nullopt : std::optional(a << b);
  case '>':
    return isNegative || b >= 64 ? std::nullopt : std::optional(a >> b);
  default:
    return isNegative || b == 0 ? std::nullopt : std::optional(a / b);
  }
}

Constant Lexer::parseBinary(unsigned minPrecedence, unsigned depth) {
  Constant left = parseUnary(depth);
  while (getPrecedence(token) >= minPrecedence) {
    StringRef op = take();
    Constant right = parseBinary(getPrecedence(op) + 1, depth + 1);
    std::optional<uint64_t> value = apply(op.front(), left.bits, right.bits);
    if (!value || left.format || right.format)
      refuse("'" + op + "' on these constants");
    left.bits = value.value_or(0);
  }
  return left;
}

Constant Lexer::expectConstant() { return parseBinary(1, 0); }
