//===- Symbol.h - The names of a kernel in files and in PTX -----*- C++ -*-===//

#ifndef TEGULA_ABI_SYMBOL_H
#define TEGULA_ABI_SYMBOL_H

#include <string>
#include <string_view>

namespace tegula {

/// Turns any text into an ASCII identifier, which is safe in C, in LLVM IR and
/// as the name of a file. An identifier that this returned stays as it is.
std::string toIdentifier(std::string_view name);

/// The symbol of a kernel in PTX: its identifier, unless PTX reserves that.
std::string getPtxSymbol(std::string identifier);

} // namespace tegula

#endif // TEGULA_ABI_SYMBOL_H
