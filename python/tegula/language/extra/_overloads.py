"""The table of libdevice's functions, built at its first use."""

from __future__ import annotations

import functools
from typing import NamedTuple

from ..._frontend import _types

_LETTERS = {
    "b": _types.int1,
    "i": _types.int32,
    "u": _types.uint32,
    "l": _types.int64,
    "U": _types.uint64,
    "f": _types.float32,
    "d": _types.float64,
}

# Functions called `name` for fp64 and `namef` for fp32, by signature. `x` is that float type.
_REGULAR = {
    "x:x": """acos acosh asin asinh atan atanh cbrt ceil cos cosh cospi cyl_bessel_i0 cyl_bessel_i1
        erf erfc erfcinv erfcx erfinv exp exp10 exp2 expm1 floor j0 j1 lgamma log log10 log1p log2
        logb nearbyint normcdf normcdfinv rcbrt rint round rsqrt sin sinh sinpi sqrt tan tanh
        tgamma trunc y0 y1""",
    "xx:x": "atan2 copysign fdim fmod hypot nextafter pow remainder rhypot",
    "xxx:x": "fma norm3d rnorm3d",
    "xxxx:x": "norm4d rnorm4d",
    "xi:x": "ldexp scalbn",
    "ix:x": "jn yn",
    "x:i": "ilogb",
    "x:l": "llrint llround",
}

# The rest, as `name symbol signature`, or `name signature` if the symbol is the name.
_IRREGULAR = """abs i:i, abs llabs l:l, abs fabsf f:f, abs fabs d:d, brev i:i, brev brevll l:l,
    byte_perm iii:i, clz i:i, clz clzll l:i, ffs i:i, ffs ffsll l:i, popc i:i, popc popcll l:i,
    hadd ii:i, hadd uhadd uu:u, rhadd ii:i, rhadd urhadd uu:u, mul24 ii:i, mul24 umul24 uu:u,
    mulhi ii:i, mulhi umulhi uu:u, mulhi mul64hi ll:l, mulhi umul64hi UU:U, sad iiu:i,
    sad usad uuu:u, pow powif fi:f, pow powi di:d, rcp64h d:d, rsqrt_rn frsqrt_rn f:f,
    saturatef f:f, isnan isnanf f:b, isnan isnand d:b, isinf isinff f:b, isinf isinfd d:b,
    finitef f:b, isfinited d:b, signbit signbitf f:i, signbit signbitd d:i,
    fast_cosf f:f, fast_sinf f:f, fast_tanf f:f, fast_tanhf f:f, fast_expf f:f, fast_exp10f f:f,
    fast_logf f:f, fast_log2f f:f, fast_log10f f:f, fast_powf ff:f,
    fast_dividef fast_fdividef ff:f, int2double_rn i:d, uint2double_rn u:d, hiloint2double ii:d,
    double2hiint d:i, double2loint d:i, int_as_float i:f, float_as_int f:i, uint_as_float u:f,
    float_as_uint f:i, longlong_as_double l:d, double_as_longlong d:l"""

# These come in four roundings, as `name_rn`, `name_rz`, `name_rd` and `name_ru`.
_ROUNDED = """add fadd ff:f, add dadd dd:d, sub fsub ff:f, sub dsub dd:d, mul fmul ff:f,
    mul dmul dd:d, div fdiv ff:f, div ddiv dd:d, rcp frcp f:f, rcp drcp d:d, sqrt fsqrt f:f,
    sqrt dsqrt d:d, fma fmaf fff:f, fma ddd:d, double2float d:f, double2int d:i, double2uint d:i,
    double2ll d:l, double2ull d:l, float2int f:i, float2uint f:i, float2ll f:l, float2ull f:l,
    int2float i:f, uint2float u:f, ll2float l:f, ull2float U:f, ll2double l:d, ull2double U:d"""


class Overload(NamedTuple):
    symbol: str
    operands: tuple[_types.dtype, ...]
    result: _types.dtype


@functools.cache
def table() -> dict[str, list[Overload]]:
    functions: dict[str, list[Overload]] = {}

    def add(name: str, symbol: str, signature: str) -> None:
        *operands, result = (_LETTERS[letter] for letter in signature.replace(":", ""))
        functions.setdefault(name, []).append(Overload(symbol, tuple(operands), result))

    for signature, names in _REGULAR.items():
        for name in names.split():
            add(name, name + "f", signature.replace("x", "f"))
            add(name, name, signature.replace("x", "d"))
    for entries, suffixes in ((_IRREGULAR, [""]), (_ROUNDED, ["_rn", "_rz", "_rd", "_ru"])):
        for words in map(str.split, entries.split(",")):
            for suffix in suffixes:
                add(words[0] + suffix, words[-2] + suffix, words[-1])
    return functions
