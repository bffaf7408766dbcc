//===- HostFunction.h - A C++ function that a kernel can call ---*- C++ -*-===//

#ifndef TEGULA_SIMULATOR_RUNTIME_HOSTFUNCTION_H
#define TEGULA_SIMULATOR_RUNTIME_HOSTFUNCTION_H

#include "llvm/ADT/StringRef.h"

#include <type_traits>

namespace tegula::sim {

struct HostFunction {
  template <typename Result, typename... Arguments>
  HostFunction(Result (*function)(Arguments...))
      : address(reinterpret_cast<uintptr_t>(function)),
        signature(codes<Result, Arguments...>) {}

  uintptr_t address;
  /// The result and then the parameters: v for void, i and l for 32 and 64 bits
  /// of integer, p for an address, f for float and d for double.
  llvm::StringRef signature;

private:
  template <typename T> static constexpr char getCode() {
    if constexpr (std::is_void_v<T>)
      return 'v';
    else if constexpr (std::is_reference_v<T> || std::is_pointer_v<T>)
      return 'p';
    else if constexpr (std::is_floating_point_v<T>)
      return sizeof(T) == 4 ? 'f' : 'd';
    else
      return sizeof(T) == 4 ? 'i' : 'l';
  }
  template <typename... Types>
  static constexpr char codes[] = {getCode<Types>()..., '\0'};
};

/// The model of `__nv_<name>` from libdevice, or null. Also knows `maximum` and
/// `minimum`, which propagate NaN.
const HostFunction *findMathFunction(llvm::StringRef name);

} // namespace tegula::sim

#endif // TEGULA_SIMULATOR_RUNTIME_HOSTFUNCTION_H
