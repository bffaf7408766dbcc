//===- Symbol.cpp - The names of a kernel in files and in PTX -------------===//

#include "tegula/Abi/Symbol.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"

using namespace llvm;

namespace tegula {

std::string toIdentifier(std::string_view name) {
  std::string identifier;
  ArrayRef<UTF8> bytes = arrayRefFromStringRef(name);
  for (const UTF8 *at = bytes.begin(); at != bytes.end();) {
    UTF32 code = 0;
    if (const UTF8 *next = at;
        convertUTF8Sequence(&next, bytes.end(), &code, strictConversion) ==
        conversionOK)
      at = next;
    else
      code = *at++;
    if (auto c = static_cast<char>(code);
        code < 128 && (isAlnum(c) || c == '_'))
      identifier += c;
    else
      identifier += "_u" + utohexstr(code, /*LowerCase=*/true,
                                     /*Width=*/code > 0xffff ? 0 : 4);
  }
  // Names that begin with two underscores belong to libdevice and the driver,
  // and so does vprintf.
  StringRef text = identifier;
  if (text.empty() || text == "_" || text == "vprintf" ||
      text.starts_with("__") || isDigit(text.front()))
    return "kernel" + identifier;
  return identifier;
}

std::string getPtxSymbol(std::string identifier) {
  for (const char *reserved : {"A7", "WARP_SZ", "function_name", "inlined_at"})
    if (identifier == reserved)
      return identifier + "$";
  return identifier;
}

} // namespace tegula
