//===- Libdevice.cpp - libdevice through the host's libm ------------------===//
//
// These are at least as accurate as NVIDIA's, so their last bits can differ,
// except where IEEE 754 fixes the result.
//
//===----------------------------------------------------------------------===//

#include "HostFunction.h"
#include "Numbers.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <cfenv>
#include <limits>

using namespace tegula::sim;
using llvm::bit_cast;
using llvm::numbers::pi;
using llvm::numbers::sqrt2;

using Table = llvm::StringMap<HostFunction>;

//===----------------------------------------------------------------------===//
// What libm lacks
//===----------------------------------------------------------------------===//

static double sinPi(double x) {
  double turn = std::remainder(x, 2);
  if (std::fabs(turn) > 0.5)
    turn = std::copysign(1, turn) - turn;
  return turn == 0 ? std::copysign(0, x) : std::sin(pi * turn);
}

static double cosPi(double x) {
  return sinPi(0.5 - std::fabs(std::remainder(x, 2)));
}

static double scaledErfc(double x) {
  long double wide = x;
  if (!(x > 100))
    return double(std::exp(wide * wide) * std::erfc(wide));
  double t = 0.5 / x / x;
  return (1 - t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t)))) / std::sqrt(pi) / x;
}

static double inverseErf(double y);

static double inverseErfc(double y) {
  if (y > 0.5 && y < 1.5)
    return inverseErf(1 - y);
  if (y > 1)
    return -inverseErfc(2 - y);
  // Newton's method on log erfc, which is concave, from beyond the root.
  double x = std::sqrt(-std::log(y));
  for (int step = 0; step < 8 && std::isfinite(x); ++step) {
    double scaled = scaledErfc(x);
    x += (std::log(scaled) - x * x - std::log(y)) * scaled * std::sqrt(pi) / 2;
  }
  return x;
}

static double inverseErf(double y) {
  if (std::fabs(y) >= 0.5)
    return std::copysign(inverseErfc(1 - std::fabs(y)), y);
  double x = y;
  for (int step = 0; step < 6; ++step)
    x -= (std::erf(x) - y) * std::exp(x * x) * std::sqrt(pi) / 2;
  return x;
}

/// The modified Bessel function of the first kind, by its power series.
template <int Order> static double besselI(double x) {
  if (!(std::fabs(x) < 750))
    return (Order == 0 ? std::fabs(x) : x) * INFINITY;
  long double term = Order == 0 ? 1 : x / 2, sum = term;
  for (int k = 1; std::fabs(term) > std::fabs(sum) * 1e-20; ++k)
    sum += term *= static_cast<long double>(x) * x / (4 * k * (k + Order));
  return double(sum);
}

/// NaN wins if it `Propagates`, and else loses. -0 is less than +0.
template <typename T, bool IsMax, bool Propagates> static T choose(T a, T b) {
  if (std::isnan(a) || std::isnan(b))
    return std::isnan(a) == Propagates ? a : b;
  bool isLess = a == b ? std::signbit(a) : a < b;
  return isLess == IsMax ? b : a;
}

template <typename Integer> static Integer saturate(double x) {
  constexpr uint32_t bits = 8 * sizeof(Integer);
  // From NaN, only the conversions of f32 to 32 bits give 0 on the GPU.
  if (std::isnan(x))
    return Integer(uint64_t(1) << (bits - 1));
  return std::is_signed_v<Integer> ? Integer(truncateToSigned(x, bits))
                                   : Integer(truncateToUnsigned(x, bits));
}

static uint32_t permuteBytes(uint32_t low, uint32_t high, uint32_t selectors) {
  uint64_t bytes = uint64_t(high) << 32 | low;
  uint32_t result = 0;
  for (unsigned i = 0; i < 4; ++i)
    result |= (bytes >> 8 * (selectors >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

//===----------------------------------------------------------------------===//
// The table
//===----------------------------------------------------------------------===//

template <typename Lambda>
static void add(Table &table, const std::string &name, Lambda lambda) {
  table.try_emplace(name, +lambda);
}

/// Adds the f64 function `name` and its f32 twin, which computes in f64.
#define ADD_PAIR(name, parameters, expression)                                 \
  {                                                                            \
    using T = double;                                                          \
    add(table, name, [] parameters -> T { return expression; });               \
  }                                                                            \
  {                                                                            \
    using T = float;                                                           \
    add(table, name "f", [] parameters -> T { return T(expression); });        \
  }
#define ADD_LIBM(name)                                                         \
  add(table, #name, [](double x) { return ::name(x); });                       \
  add(table, #name "f", [](float x) { return ::name##f(x); })
#define ADD_LIBM2(name, First, Second)                                         \
  ADD_PAIR(#name, (First x, Second y), ::name(x, y))

static void addRealFunctions(Table &table) {
  // clang-format off
  ADD_LIBM(acos); ADD_LIBM(acosh); ADD_LIBM(asin); ADD_LIBM(asinh);
  ADD_LIBM(atan); ADD_LIBM(atanh); ADD_LIBM(cbrt); ADD_LIBM(ceil);
  ADD_LIBM(cos); ADD_LIBM(cosh); ADD_LIBM(erf); ADD_LIBM(erfc);
  ADD_LIBM(exp); ADD_LIBM(exp10); ADD_LIBM(exp2); ADD_LIBM(expm1);
  ADD_LIBM(fabs); ADD_LIBM(floor); ADD_LIBM(ilogb); ADD_LIBM(j0);
  ADD_LIBM(j1); ADD_LIBM(lgamma); ADD_LIBM(log); ADD_LIBM(log10);
  ADD_LIBM(log1p); ADD_LIBM(log2); ADD_LIBM(logb); ADD_LIBM(nearbyint);
  ADD_LIBM(rint); ADD_LIBM(round); ADD_LIBM(sin); ADD_LIBM(sinh);
  ADD_LIBM(sqrt); ADD_LIBM(tan); ADD_LIBM(tanh); ADD_LIBM(tgamma);
  ADD_LIBM(trunc); ADD_LIBM(y0); ADD_LIBM(y1);

  ADD_LIBM2(atan2, T, T) ADD_LIBM2(copysign, T, T) ADD_LIBM2(fdim, T, T)
  ADD_LIBM2(fmod, T, T) ADD_LIBM2(hypot, T, T) ADD_LIBM2(pow, T, T)
  ADD_LIBM2(remainder, T, T) ADD_LIBM2(ldexp, T, int) ADD_LIBM2(scalbn, T, int)
  ADD_LIBM2(jn, int, T) ADD_LIBM2(yn, int, T)

  ADD_PAIR("fma", (T a, T b, T c), std::fma(a, b, c))
  ADD_PAIR("nextafter", (T a, T b), std::nextafter(a, b))
  ADD_PAIR("fmax", (T a, T b), (choose<T, true, false>(a, b)))
  ADD_PAIR("fmin", (T a, T b), (choose<T, false, false>(a, b)))
  ADD_PAIR("maximum", (T a, T b), (choose<T, true, true>(a, b)))
  ADD_PAIR("minimum", (T a, T b), (choose<T, false, true>(a, b)))
  ADD_PAIR("powi", (T x, int n), ::pow(x, n))
  ADD_PAIR("rsqrt", (T x), 1 / ::sqrt(x))
  ADD_PAIR("rcbrt", (T x), 1 / ::cbrt(x))
  ADD_PAIR("rhypot", (T a, T b), 1 / ::hypot(a, b))
  ADD_PAIR("norm3d", (T a, T b, T c), ::hypot(::hypot(a, b), c))
  ADD_PAIR("rnorm3d", (T a, T b, T c), 1 / ::hypot(::hypot(a, b), c))
  ADD_PAIR("norm4d", (T a, T b, T c, T d), ::hypot(::hypot(a, b), ::hypot(c, d)))
  ADD_PAIR("rnorm4d", (T a, T b, T c, T d),
           1 / ::hypot(::hypot(a, b), ::hypot(c, d)))
  ADD_PAIR("sinpi", (T x), sinPi(x))
  ADD_PAIR("cospi", (T x), cosPi(x))
  ADD_PAIR("erfcx", (T x), scaledErfc(x))
  ADD_PAIR("erfinv", (T x), inverseErf(x))
  ADD_PAIR("erfcinv", (T x), inverseErfc(x))
  ADD_PAIR("normcdf", (T x), ::erfc(-x / sqrt2) / 2)
  ADD_PAIR("normcdfinv", (T x), -sqrt2 * inverseErfc(2.0 * x))
  ADD_PAIR("cyl_bessel_i0", (T x), besselI<0>(x))
  ADD_PAIR("cyl_bessel_i1", (T x), besselI<1>(x))
      // clang-format on

      for (const char *name : {"cosf", "sinf", "tanf", "tanhf", "expf",
                               "exp10f", "logf", "log2f", "log10f"})
          table.try_emplace(std::string("fast_") + name,
                            HostFunction(table.at(name)));
  add(table, "fast_powf", [](float x, float y) { return exp2f(y * log2f(x)); });
  add(table, "fast_fdividef", [](float a, float b) {
    return std::fabs(b) > 0x1p126f ? a * std::copysign(0.0f, b) : a / b;
  });
  add(table, "frsqrt_rn", [](float x) { return float(1 / ::sqrt(x)); });
  add(table, "saturatef",
      [](float x) { return x > 0 ? std::min(x, 1.0f) : 0; });
  add(table, "rcp64h", [](double x) {
    auto high = [](double y) {
      return bit_cast<double>(bit_cast<uint64_t>(y) >> 32 << 32);
    };
    return high(1 / high(x));
  });
}

/// Evaluates `Function` under a rounding mode of the host.
template <int Mode, typename Result, typename... Arguments> struct Rounded {
  template <Result (*Function)(Arguments...)>
  static Result call(Arguments... arguments) {
    // The compiler may not move what it cannot see across the mode's changes.
    Result (*volatile function)(Arguments...) = Function;
    if (Mode == FE_TONEAREST)
      return function(arguments...);
    std::fesetround(Mode);
    Result result = function(arguments...);
    std::fesetround(FE_TONEAREST);
    return result;
  }
};

namespace basic {
template <typename T> static T add(T a, T b) { return a + b; }
template <typename T> static T sub(T a, T b) { return a - b; }
template <typename T> static T mul(T a, T b) { return a * b; }
template <typename T> static T div(T a, T b) { return a / b; }
template <typename T> static T rcp(T x) { return 1 / x; }
template <typename T> static T sqrt(T x) { return std::sqrt(x); }
template <typename T> static T fma(T a, T b, T c) { return std::fma(a, b, c); }
template <typename To, typename From> static To convert(From x) {
  if constexpr (std::is_floating_point_v<To>)
    return static_cast<To>(x);
  else if (std::isnan(x) && sizeof(To) == 4 && sizeof(From) == 4)
    return 0;
  else
    return saturate<To>(std::nearbyint(x));
}
} // namespace basic

template <int Mode, typename T>
static void addRounded(Table &table, const std::string &type,
                       const std::string &mode) {
  auto name = [&](const char *op) { return type.front() + (op + mode); };
  using Unary = Rounded<Mode, T, T>;
  using Binary = Rounded<Mode, T, T, T>;
  add(table, name("add"), Binary::template call<basic::add<T>>);
  add(table, name("sub"), Binary::template call<basic::sub<T>>);
  add(table, name("mul"), Binary::template call<basic::mul<T>>);
  add(table, name("div"), Binary::template call<basic::div<T>>);
  add(table, name("rcp"), Unary::template call<basic::rcp<T>>);
  add(table, name("sqrt"), Unary::template call<basic::sqrt<T>>);
  add(table, (type == "float" ? "fmaf" : "fma") + mode,
      Rounded<Mode, T, T, T, T>::template call<basic::fma<T>>);

  auto addConversions = [&](const std::string &otherType, auto other) {
    using U = decltype(other);
    add(table, type + "2" + otherType + mode,
        Rounded<Mode, U, T>::template call<basic::convert<U, T>>);
    add(table, otherType + "2" + type + mode,
        Rounded<Mode, T, U>::template call<basic::convert<T, U>>);
  };
  addConversions("int", int32_t());
  addConversions("uint", uint32_t());
  addConversions("ll", int64_t());
  addConversions("ull", uint64_t());
  if constexpr (std::is_same_v<T, double>)
    addConversions("float", float());
}

template <int Mode> static void addRounded(Table &table, const char *mode) {
  addRounded<Mode, float>(table, "float", mode);
  addRounded<Mode, double>(table, "double", mode);
}

template <typename T>
static void addClassifiers(Table &table, const std::string &suffix) {
  std::string plain = suffix == "f" ? "f" : "";
  add(table, "isnan" + suffix, [](T x) -> int { return std::isnan(x); });
  add(table, "isinf" + suffix, [](T x) -> int { return std::isinf(x); });
  add(table, "signbit" + suffix, [](T x) -> int { return std::signbit(x); });
  add(table, suffix == "f" ? "finitef" : "isfinited",
      [](T x) -> int { return std::isfinite(x); });
  add(table, "llrint" + plain,
      [](T x) { return saturate<int64_t>(std::rint(x)); });
  add(table, "llround" + plain,
      [](T x) { return saturate<int64_t>(std::round(x)); });
}

template <typename U>
static void addBitFunctions(Table &table, const std::string &suffix) {
  add(table, "clz" + suffix, [](U x) -> int { return llvm::countl_zero(x); });
  add(table, "popc" + suffix, [](U x) -> int { return llvm::popcount(x); });
  add(table, "brev" + suffix, [](U x) { return llvm::reverseBits(x); });
  add(table, "ffs" + suffix,
      [](U x) -> int { return x ? llvm::countr_zero(x) + 1 : 0; });
  add(table, suffix + "abs",
      [](U x) { return std::make_signed_t<U>(x) < 0 ? U(0) - x : x; });
}

/// `T` is the 32-bit type, and `Wide` has 64 bits and the same signedness.
template <typename T, typename Wide>
static void addIntegerFunctions(Table &table, const std::string &prefix) {
  using Widest =
      std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>;
  add(table, prefix + "hadd", [](T a, T b) { return T((Wide(a) + b) >> 1); });
  add(table, prefix + "rhadd",
      [](T a, T b) { return T((Wide(a) + b + 1) >> 1); });
  add(table, prefix + "mulhi", [](T a, T b) { return T(Wide(a) * b >> 32); });
  add(table, prefix + "mul64hi",
      [](Wide a, Wide b) { return Wide(Widest(a) * b >> 64); });
  add(table, prefix + "mul24", [](uint32_t a, uint32_t b) {
    return T(Wide(T(a << 8) >> 8) * (T(b << 8) >> 8));
  });
  add(table, prefix + "sad", [](T a, T b, uint32_t c) {
    return uint32_t(std::max(a, b)) - uint32_t(std::min(a, b)) + c;
  });
}

static void addReinterpretations(Table &table) {
  for (std::string integer : {"int", "uint"}) {
    add(table, "float_as_" + integer,
        [](float x) { return bit_cast<uint32_t>(x); });
    add(table, integer + "_as_float",
        [](uint32_t x) { return bit_cast<float>(x); });
  }
  add(table, "double_as_longlong",
      [](double x) { return bit_cast<uint64_t>(x); });
  add(table, "longlong_as_double",
      [](uint64_t x) { return bit_cast<double>(x); });
  add(table, "double2hiint",
      [](double x) { return uint32_t(bit_cast<uint64_t>(x) >> 32); });
  add(table, "double2loint",
      [](double x) { return uint32_t(bit_cast<uint64_t>(x)); });
  add(table, "hiloint2double", [](uint32_t high, uint32_t low) {
    return bit_cast<double>(uint64_t(high) << 32 | low);
  });
  add(table, "byte_perm", permuteBytes);
}

const HostFunction *tegula::sim::findMathFunction(llvm::StringRef name) {
  static const Table table = [] {
    Table table;
    addRealFunctions(table);
    addRounded<FE_TONEAREST>(table, "_rn");
    addRounded<FE_TOWARDZERO>(table, "_rz");
    addRounded<FE_DOWNWARD>(table, "_rd");
    addRounded<FE_UPWARD>(table, "_ru");
    addClassifiers<float>(table, "f");
    addClassifiers<double>(table, "d");
    addBitFunctions<uint32_t>(table, "");
    addBitFunctions<uint64_t>(table, "ll");
    addIntegerFunctions<int32_t, int64_t>(table, "");
    addIntegerFunctions<uint32_t, uint64_t>(table, "u");
    addReinterpretations(table);
    return table;
  }();
  auto found = table.find(name);
  return found == table.end() ? nullptr : &found->second;
}
