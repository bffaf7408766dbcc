//===- Lexer.h - The tokens and constants of PTX ----------------*- C++ -*-===//

#ifndef TEGULA_SIMULATOR_ASSEMBLY_LEXER_H
#define TEGULA_SIMULATOR_ASSEMBLY_LEXER_H

#include "Formats.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/ADT/Twine.h"

#include <optional>

namespace tegula::sim::ptx {

struct Constant {
  uint64_t bits;
  /// Null for an integer, f32 for the notation `0f`, and else f64.
  const Format *format = nullptr;
};

/// Reads tokens, and keeps the first error. After that, the text seems to end.
class Lexer {
public:
  /// Operands become names, of the form `$0`.
  explicit Lexer(llvm::StringRef source);
  Lexer(const Lexer &) = delete;
  Lexer &operator=(const Lexer &) = delete;

  bool atEnd() const { return token.empty(); }
  /// Whether a name comes next. Its dots and suffixes are a part of it.
  bool atName() const;
  llvm::StringRef peek() const { return token; }
  llvm::StringRef take();
  bool consume(llvm::StringRef wanted);
  void expect(llvm::StringRef wanted);
  llvm::StringRef expectName(llvm::StringRef what);
  /// A number, or an expression of integers in C's notation.
  Constant expectConstant();

  /// Records a mistake in the text.
  void fail(const llvm::Twine &message);
  /// Records that `what` may be valid PTX, but is not modelled.
  void refuse(const llvm::Twine &what);
  const std::string &getError() const { return error; }

private:
  void failExpecting(const llvm::Twine &what);
  void stop(const llvm::Twine &message);
  void skipSpace();
  Constant parseNumber();
  Constant parseUnary(unsigned depth);
  Constant parseBinary(unsigned minPrecedence, unsigned depth);

  std::string text, error;
  llvm::StringRef token, rest;
};

} // namespace tegula::sim::ptx

#endif // TEGULA_SIMULATOR_ASSEMBLY_LEXER_H
