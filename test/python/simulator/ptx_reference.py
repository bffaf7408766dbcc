"""What the PTX ISA says that an instruction gives, in exact arithmetic and bit by bit.

It shares no method with the simulator, which computes in f64 and with masks.
"""

import functools
import math
import operator
from fractions import Fraction

import numpy as np
from ptx_forms import FLOATS, is_type, operand_types, width

_FORMATS = {**FLOATS, "tf32": (8, 10), "e4m3": (4, 3), "e5m2": (5, 2)}
_LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_ORDERS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}


def _field(x, first, count):
    return x >> first & 2**count - 1


def _number(type, bits, size=None):
    size = size or width(type)
    bits %= 2**size
    return bits - 2**size if type[0] == "s" and bits >> size - 1 else bits


def _clamp(type, x):
    end = 2 ** (width(type) - (type[0] == "s"))
    return max(min(x, end - 1), -end if type[0] == "s" else 0)


def _join(parts, size):
    return sum(part % 2**size << size * index for index, part in enumerate(parts))


def _decode(type, bits, flushes=False):
    e, m = _FORMATS[type]
    exponent, mantissa = _field(bits, m, e), _field(bits, 0, m)
    if exponent == 2**e - 1 and (type != "e4m3" or mantissa == 7):
        size = math.nan if mantissa else math.inf
    elif exponent:
        size = math.ldexp(2**m + mantissa, exponent - 2 ** (e - 1) + 1 - m)
    else:
        size = 0.0 if flushes else math.ldexp(mantissa, 2 - 2 ** (e - 1) - m)
    return -size if bits >> e + m & 1 else size


def _rounder(words):
    if "rna" in words:
        return lambda x: math.trunc(x + Fraction(1 if x > 0 else -1, 2))
    modes = {"rz": math.trunc, "rm": math.floor, "rp": math.ceil}
    return next((f for mode, f in modes.items() if words & {mode, mode + "i"}), round)


def _encode(type, x, words):
    """`x` is a float, or any other number that is not zero."""
    e, m = _FORMATS[type]
    if "sat" in words:
        x = min(x, 1.0) if x > 0 else 0.0
    if "relu" in words and x <= 0:
        x = 0.0
    if x != x:
        return 2 ** (e + m) - 1
    sign = (x < 0 or (x == 0 and math.copysign(1, x) < 0)) << e + m
    infinity = 0x7F if type == "e4m3" else 2**e - 1 << m
    if abs(x) == math.inf:
        return sign | infinity - ("satfinite" in words)
    x, to_integer = Fraction(x), _rounder(words)
    power = x.numerator.bit_length() - x.denominator.bit_length()
    lowest = 2 - 2 ** (e - 1)
    power -= abs(x) < Fraction(2) ** power
    # The hardware decides on flushing after it rounds as if exponents had no lower limit.
    unit = Fraction(2) ** (power - m)
    if "ftz" in words and abs(to_integer(x / unit)) * unit < Fraction(2) ** lowest:
        return sign
    power = max(power, lowest) if x else lowest
    bits = (power - lowest << m) + abs(to_integer(x / Fraction(2) ** (power - m)))
    if bits >= infinity:
        bits = infinity - ("satfinite" in words or not to_integer(-0.75 if sign else 0.75))
    return sign | bits


def _root(x):
    """Close enough to round like the root, and equal to it if that has few bits."""
    scaled = int(x * 4**1200)
    root = math.isqrt(scaled)
    return Fraction(2 * root + (root * root != scaled), 2**1201)


_ARITHMETIC = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")},
    **dict.fromkeys(("fma", "mad"), lambda a, b, c: a * b + c),
    "div": operator.truediv,
    "rcp": lambda a: 1 / a,
    "sqrt": lambda a: _root(a) if isinstance(a, Fraction) else np.sqrt(a),
}


def _float(op, words, type, bits):
    x = [_decode(type, each, "ftz" in words) for each in bits]
    top = width(type) - 1
    if op == "copysign":
        return bits[0] >> top << top | _field(bits[1], 0, top)
    if op in ("min", "max"):
        numbers = [abs(each) if "abs" in words else each for each in x if each == each]
        if len(numbers) < (2 if "NaN" in words else 1):
            return _encode(type, math.nan, words)
        best = {"min": min, "max": max}[op](numbers, key=lambda y: (y, math.copysign(1, y)))
        flips = "xorsign" in words and (bits[0] ^ bits[1]) >> top
        return _encode(type, -best if flips else best, words)
    is_finite = all(map(math.isfinite, x))
    has_pole = (op in ("div", "rcp") and x[-1] == 0) or (op == "sqrt" and x[0] < 0)
    if is_finite and not has_pole and (exact := _ARITHMETIC[op](*map(Fraction, x))):
        return _encode(type, exact, words)
    # What is left is a zero, an infinity or a NaN. A finite product must not overflow on the way.
    if len(x) == 3:
        if is_finite and x[2]:
            return _encode(type, -0.0 if "rm" in words else 0.0, words)
        factors = [math.copysign(1, y) if y and math.isfinite(y) else y for y in x[:2]]
        op, x = "add", [factors[0] * factors[1], x[2]]
    if op in ("add", "sub") and "rm" in words:  # A sum that cancels is then a negative zero.
        return _encode(type, -_ARITHMETIC[op](-x[0], -x[1]), words)
    return _encode(type, float(_ARITHMETIC[op](*map(np.float64, x))), words)


def _permute(words, a, b, c):
    k = c % 4
    modes = {
        "f4e": lambda i: k + i,
        "b4e": lambda i: (k - i) % 8,
        "rc8": lambda i: k,
        "ecl": lambda i: max(i, k),
        "ecr": lambda i: min(i, k),
        "rc16": lambda i: k % 2 * 2 + i % 2,
    }
    choose = next((modes[word] for word in words if word in modes), lambda i: _field(c, 4 * i, 4))
    picks = [(choose(i), _field(b << 32 | a, 8 * (choose(i) % 8), 8)) for i in range(4)]
    return _join((-(byte >> 7) if pick >= 8 else byte for pick, byte in picks), 8)


def _integer(op, words, types, bits):
    type, size = types[0], width(types[0])
    a, b, c, d = (*bits, 0, 0, 0)[:4]
    x, y = (_number(type, each, 24 if "24" in op else size) for each in (a, b))

    def amount(n):
        return min(n, 32) if "clamp" in words else n % 32

    def saturated(n):
        return _clamp(type, n) if "sat" in words else n

    def by_bit(function):
        return _join(map(function, range(size)), 1)

    def product():
        return x * y >> ((16 if "24" in op else size) if "hi" in words else 0)

    def dot(count):
        left = [_number(type, a >> 32 // count * i, 32 // count) for i in range(count)]
        right = [_number(types[1], b >> 8 * i, 8) for i in range(4)][2 * ("hi" in words) :]
        return c + sum(map(operator.mul, left, right))

    def top_bit():
        top = max(x, ~x).bit_length() - 1
        return size - 1 - top if "shiftamt" in words and top >= 0 else top

    def extended(n, count):
        return _number(type, n, count) if count else 0

    return {
        "mov": lambda: a,
        "add": lambda: saturated(x + y),
        "sub": lambda: saturated(x - y),
        **dict.fromkeys(("mul", "mul24"), product),
        "mad": lambda: saturated(product() + (c if "wide" in words else _number(type, c))),
        "mad24": lambda: saturated(product() + _number(type, c)),
        "sad": lambda: c + abs(x - y),
        "div": lambda: y and int(Fraction(x, y)),
        "rem": lambda: y and x - y * int(Fraction(x, y)),
        "abs": lambda: abs(x),
        "neg": lambda: -x,
        "min": lambda: max(min(x, y), 0) if "relu" in words else min(x, y),
        "max": lambda: max(x, y, 0) if "relu" in words else max(x, y),
        "dp4a": lambda: dot(4),
        "dp2a": lambda: dot(2),
        **dict.fromkeys(_LOGIC, lambda: _LOGIC[op](a, b)),
        "not": lambda: ~a,
        "cnot": lambda: a == 0,
        "lop3": lambda: by_bit(lambda i: d >> _join((c >> i, b >> i, a >> i), 1)),
        "shl": lambda: a << min(b, size),
        "shr": lambda: x >> b,
        "shf": lambda: (
            (b << 32 | a) << amount(c) >> 32 if "l" in words else (b << 32 | a) >> amount(c)
        ),
        "popc": a.bit_count,
        "clz": lambda: size - a.bit_length(),
        "bfind": top_bit,
        "brev": lambda: by_bit(lambda i: a >> size - 1 - i),
        "bfe": lambda: extended(x >> b, c),
        "bfi": lambda: by_bit(lambda i: a >> i - c if c <= i < c + d else b >> i),
        "szext": lambda: extended(a, amount(b)),
        "bmsk": lambda: by_bit(lambda i: amount(a) <= i < amount(a) + amount(b)),
        "prmt": lambda: _permute(words, a, b, c),
    }[op]()


def _value(type, bits, words):
    return _decode(type, bits, "ftz" in words) if type in _FORMATS else _number(type, bits)


def _holds(test, x, y):
    if x != x or y != y:
        return test == "nan" or test.endswith("u")
    if test in ("num", "nan"):
        return test == "num"
    return getattr(operator, _ORDERS.get(test, test[:2]))(x, y)


def _convert(words, to, source, bits):
    # The ISA has `.ftz` flush every f32 input, but the hardware keeps one that goes to f16.
    x = _value(source, bits, words if source == "f32" and to != "f16" else ())
    # The ISA leaves these NaNs open. They follow the code that ptxas makes.
    if to == "f32" and source in ("f32", "bf16") and not words:
        return bits << 32 - width(source)
    if "rna" in words and x != x:
        return (bits >> 13) - ("satfinite" in words) << 13
    if words & {"rni", "rzi", "rmi", "rpi"} and math.isfinite(x):
        x = math.copysign(_rounder(words)(x), x)
    if to in _FORMATS:
        return _encode(to, x, words if to == "f32" else words - {"ftz"}) << 13 * (to == "tf32")
    if x != x:
        return 2 ** (width(to) - 1) if 64 in (width(to), width(source)) else 0
    return int(_clamp(to, x)) if source in _FORMATS or "sat" in words else x


def _lanes(type, bits):
    size = width(type) // 2
    return [_field(bits, 0, size), bits >> size] if type.endswith("x2") else [bits]


def _element(op, modifiers, types, size, bits):
    """Returns the result, and the second one if the instruction has one."""
    words = set(modifiers)
    first, last = (type.removesuffix("x2") for type in (types[0], types[-1]))
    lanes = list(zip(*(_lanes(types[-1], each) for each in bits), strict=True))
    if op in ("set", "setp"):
        tests = [
            _holds(modifiers[0], *(_value(last, x, words) for x in lane[:2])) for lane in lanes
        ]
        join = next((_LOGIC[word] for word in words if word in _LOGIC), lambda test, _: test)
        if op == "setp":
            return [join(test, bits[-1]) for test in (*tests, not tests[0])]
        truth = _encode(first, 1.0, set()) if first in _FORMATS else -1
        return [_join((truth * join(test, bits[-1]) for test in tests), size // len(tests))]
    if op in ("selp", "slct"):
        return [bits[0 if (bits[2] if op == "selp" else _value(last, bits[2], words) >= 0) else 1]]
    if op == "testp":
        x = _decode(first, bits[0])
        is_tiny = x == x != _decode(first, bits[0], flushes=True)
        kinds = {"finite": math.isfinite(x), "infinite": math.isinf(x), "subnormal": is_tiny}
        kinds |= {"number": x == x, "notanumber": x != x, "normal": math.isfinite(x) - is_tiny}
        return [kinds[modifiers[0]]]
    if "pack" in words:
        parts = [_clamp(first, _number("s32", x)) for x in bits[1::-1]]
        return [_join(parts, width(first)) | sum(bits[2:]) << 2 * width(first)]
    if op == "cvt":
        sources = [x for each in reversed(bits) for x in _lanes(types[-1], each)]
        return [_join((_convert(words, first, last, x) for x in sources), size // len(sources))]
    if first in _FORMATS and op != "mov":
        return [_join((_float(op, words, first, lane) for lane in lanes), size // len(lanes))]
    result = _join((_integer(op, words, (first, last), x) for x in lanes), size // len(lanes))
    return [result, *(_LOGIC[word](result != 0, bits[-1]) for word in words & _LOGIC.keys())]


def _collective(op, mode, type, warp, lane):
    values = [bits[0] for bits in warp]
    if op == "vote":
        votes = {"any": any(values), "all": all(values), "uni": len(set(values)) == 1}
        return [votes.get(mode, _join(values, 1))]
    if op == "redux":
        combine = {"add": operator.add, "min": min, "max": max, **_LOGIC}[mode]
        return [functools.reduce(combine, (_number(type, x) for x in values))]
    _, offset, control, _ = warp[lane]
    b, segment = offset % 32, _field(control, 8, 5)
    limit = lane & segment | control & 31 & ~segment
    source = {
        "up": lane - b,
        "down": lane + b,
        "bfly": lane ^ b,
        "idx": lane & segment | b & ~segment,
    }
    is_inside = source[mode] >= limit if mode == "up" else source[mode] <= limit
    return [values[source[mode] if is_inside else lane], is_inside]


@np.errstate(all="ignore")
def results(name, roles, inputs):
    """Returns what `ptx_forms.run` should give for these inputs, of which each warp has 32."""
    op, *suffixes = name.split(".")
    types = [word for word in suffixes if is_type(word)]
    modifiers = [word for word in suffixes if not is_type(word)]
    outputs, operands = operand_types(name, roles)
    columns = iter(inputs.tolist())
    count, size = inputs.shape[1], width(outputs[0])
    operands = [next(columns) if x[0].isalpha() else [int(x, 0)] * count for x in operands]
    rows, found = list(zip(*operands, strict=True)), []
    for index, bits in enumerate(rows):
        if "sync" in modifiers:
            values = _collective(op, modifiers[1], types[0], rows[index & -32 :][:32], index % 32)
        else:
            values = _element(op, modifiers, types, size, bits)
        found.append(values[0] % 2**size | (values[1] << 32 if len(outputs) == 2 else 0))
    return np.array(found, np.uint64)
