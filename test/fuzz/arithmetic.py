"""Rules for elementwise operations, dots, reductions and scans."""

import math

from . import addresses
from .draft import Index
from .dtypes import BF16, BOOL, E4M3, E5M2, F16, F32, F64, I8, I32, U32
from .memory import plain_load
from .values import any_type, convert, inserted, leaf, number_type, rule, value


@rule(1, leaf=True)
def constant(d, shape, type):
    if shape and d.chance(2):
        axis = d.below(len(shape))
        index = addresses.indices(d, shape[axis], distinct=False)
        text = f"tl.broadcast_to({addresses.along(index.text, axis, len(shape))}, {shape})"
        return d.define(text, shape, I32, index.count)
    if d.chance(2):
        counter = d.pick(d.counters()[-1], Index("tl.num_programs(0)", d.programs + 1))
        return d.define(f"tl.full({shape}, {counter}, {I32})", shape, I32, counter.count)
    return d.define(f"tl.full({shape}, {d.below(2)}, {type})", shape, type, 1)


def _partner(d, shape):
    """A shape that broadcasts to `shape`."""
    if not d.chance(3):
        return shape
    return () if d.chance(4) else tuple(d.pick(1, extent) for extent in shape)


def _share(type, parts):
    """The bound on each of `parts` terms of a sum."""
    return type.exact // parts if type.is_float else None


def _result(d, text, shape, type, bound):
    """Defines a result that may have wrapped, or gone below zero."""
    return d.define(text, shape, type, type.exact + 1 if type.is_unsigned else bound)


@rule(8, tuned=3)
def binary(d, shape, type):
    if type == BOOL:
        a, b = value(d, shape, type), value(d, _partner(d, shape), type)
        return d.define(f"{a} {d.pick('&', '|', '^')} {b}", shape, type, 1)
    type = number_type(d, type)
    kind = d.pick("+", "-", "*", "minimum", "maximum", *(() if type.is_float else "^&|"))
    bound = math.isqrt(type.exact) if kind == "*" and type.is_float else _share(type, 2)
    a, b = d.shuffled((value(d, shape, type, bound), value(d, _partner(d, shape), type, bound)))
    if kind in ("minimum", "maximum"):
        type = F32 if type == BF16 else type
        nan = ", tl.PropagateNan.ALL" * (type.is_float and d.chance(2))
        return d.define(f"tl.{kind}({a}, {b}{nan})", shape, type, max(a.bound, b.bound))
    bound = a.bound * b.bound if kind == "*" else a.bound + b.bound
    return _result(d, f"{a} {kind} {b}", shape, type, bound if kind in "+-*" else 2 * bound)


@rule(2)
def integer_operation(d, shape, type):
    type = d.pick(I32, U32) if type.is_float or type == BOOL else type
    a, b = value(d, shape, type), value(d, _partner(d, shape), type)
    forms = ("{} // ({} & 7 | 1)", "{} % ({} & 7 | 1)", "{} >> ({} & 3)", "{} << ({} & 3)", "~{}")
    forms += ("tl.umulhi({}, {})",) * (4 if type == U32 else 0)
    return _result(d, d.pick(*forms).format(a, b), shape, type, 8 * a.bound + 1)


@rule(2)
def float_operation(d, shape, type):
    type = F64 if type == F64 else F32
    x = value(d, shape, type, 1000)
    forms = ("-{0}", "tl.abs({0})", "tl.sqrt_rn({0} * {0})", "{0} % 5.0", "tl.floor({0} * 0.5)")
    forms += ("tl.ceil(tl.div_rn({0}, tl.full((), 4, {1})))", "tl.fma({0}, {0} * 0.0, {0})")
    forms += ("tl.extra.libdevice.trunc({0} * 0.5)",)
    return d.define(d.pick(*forms).format(x, type), shape, type, x.bound)


@rule(1)
def function(d, shape, type):
    """For 1, 2, 3 and 4, none of these comes near the edge of the rounding."""
    name = d.pick("exp", "exp2", "log", "log2", "sin", "cos", "sqrt", "rsqrt", "erf", "sigmoid")
    x, type = value(d, shape, I32), F64 if type == F64 else F32
    text = f"tl.floor(tl.{name}((({x} & 3) + 1).to({type})) * 8.0 + 0.3)"
    return d.define(text, shape, type, 500)


@rule(4)
def cast(d, shape, type):
    return value(d, shape, any_type(d))


@rule(1)
def bitcast(d, shape, type):
    # The sign of a zero depends on the order of operations, and adding zero clears it.
    x = value(d, shape, F32)
    return d.define(f"({x} + 0.0).to({I32}, bitcast=True) >> 16", shape, I32, 2**15)


@rule(3)
def select(d, shape, type):
    compared = number_type(d, any_type(d) if d.chance(2) else type)
    test_shape = shape if type == BOOL else _partner(d, shape)
    left, right = value(d, test_shape, compared), leaf(d, _partner(d, test_shape), compared)
    test = f"{left} {d.pick('<', '<=', '>', '>=', '==', '!=')} {right}"
    if type == BOOL:
        return d.define(test, shape, BOOL, 1)
    a, b = d.shuffled((value(d, shape, type), value(d, _partner(d, shape), type)))
    return d.define(f"tl.where({test}, {a}, {b})", shape, type, max(a.bound, b.bound))


def accumulator_type(d, type):
    return type if type in (I32, F64) and d.chance(2) else d.pick(F32, F32, F32, F32, F32, I32)


def _operand(d, shape, type):
    bound = 8 if type.is_fp8 else 13
    make = d.pick(leaf, value, *[plain_load] * (8 if d.is_tuned else 1))
    if d.chance(3):
        order = (*range(len(shape) - 2), len(shape) - 1, len(shape) - 2)
        x = make(d, tuple(shape[axis] for axis in order), type, bound)
        return d.define(f"tl.permute({x}, {order})", shape, type, x.bound)
    if d.loops() and d.chance(6):
        with d.before(d.pick(*d.loops())):
            return make(d, shape, type, bound)
    return make(d, shape, type, bound)


def is_product(d, shape):
    """Whether a dot can give `shape`. Each matrix of a batch is padded for the tensor cores."""
    return len(shape) >= 2 and d.fits((*shape[:-2], max(shape[-2], 16), max(shape[-1], 8)), 128)


def product(d, shape, wide, accumulator=None):
    """The text of a dot that gives `wide`, and the bound on its product."""
    # The tensor cores add fp8 products with fewer bits, so those start from zero.
    floats = (F16, F16, BF16, BF16, F32, F32, *(() if accumulator else (E4M3, E5M2)))
    type = {I32: I8, F64: F64}.get(wide) or d.pick(*floats)
    *batch, rows, columns = shape
    depth = d.extent(*batch, max(rows, columns), per_thread=64)
    precision = d.pick("tf32", "tf32", "ieee", "tf32x3") if type == F32 else None
    uses_fma = type == F64 or precision == "ieee"
    while depth > 1 and not d.fits((math.prod(shape) * depth // 512,), 1 if uses_fma else 32):
        depth //= 2
    a, b = _operand(d, (*batch, rows, depth), type), _operand(d, (*batch, depth, columns), type)
    options = f", {accumulator}" if accumulator else ""
    options += f", input_precision='{precision}'" if precision else ""
    return f"tl.dot({a}, {b}{options})", a.bound * b.bound * depth


@rule(12, tuned=6)
def dot(d, shape, type):
    if not is_product(d, shape):
        return None
    wide = accumulator_type(d, type)
    start = value(d, shape, wide, 2**16) if d.chance(3) else None
    text, bound = product(d, shape, wide, start)
    return d.define(text, shape, wide, bound + (start.bound if start else 0))


def _summable(d, shape, type, count):
    type = number_type(d, type)
    type = F32 if type.is_float and type.exact < 2 * count else type
    return value(d, shape, type, _share(type, count))


@rule(8, tuned=1)
def reduce(d, shape, type):
    if len(shape) > 3:
        return None
    axis, extent = d.below(len(shape) + 1), d.extent(*shape)
    return reduced(d, _summable(d, inserted(shape, axis, extent), type, extent), axis)


@rule(2)
def total(d, shape, type):
    """Reduces all axes at once."""
    if shape:
        return None
    x = value(d, d.shape(d.pick(2, 3)), I32)
    return d.define(f"tl.{d.pick('sum', 'max', 'xor_sum')}({x})", (), I32, 2**31)


@rule(1)
def branching_function(d, shape, type):
    if not shape or math.prod(shape) > 2048:
        return None
    a, b = value(d, shape, I32), value(d, shape, I32)
    text = f"tl.map_elementwise(lambda a, b: a // (b & 7) if (b & 7) != 0 else b, {a}, {b})"
    return d.define(text, shape, I32, max(a.bound, b.bound))


def reduced(d, x, axis):
    shape, extent = x.shape[:axis] + x.shape[axis + 1 :], x.shape[axis]
    x = convert(d, x, number_type(d, x.type))
    kind = d.pick("sum", "sum", "max", "min", "argmax", "argmin", "custom", "xor_sum")
    if kind in ("max", "min"):
        type = x.type if x.type.bytes >= 4 else F32 if x.type.is_float else I32
        return d.define(f"tl.{kind}({x}, {axis})", shape, type, x.bound)
    if kind in ("argmax", "argmin"):
        return d.define(f"tl.{kind}({x}, {axis})", shape, I32, extent)
    if kind == "xor_sum" and not x.type.is_float:
        return d.define(f"tl.xor_sum({x}, {axis})", shape, x.type, 2 * x.bound)
    if kind == "custom":
        # Padding would spoil this, whatever it held: 0 is not its identity.
        x = convert(d, x, I32)
        return d.define(
            f"tl.reduce({x}, {axis}, lambda a, b: a + b + 1)", shape, I32, (x.bound + 1) * extent
        )
    if x.type.is_float and x.bound * extent > x.type.exact:
        x = convert(d, x, F32, F32.exact // extent)
    return d.define(f"tl.sum({x}, {axis}, dtype={x.type})", shape, x.type, x.bound * extent)


@rule(3)
def scan(d, shape, type):
    if not shape:
        return None
    axis = d.below(len(shape))
    reverse = ", reverse=True" * d.chance(2)
    if d.chance(3):
        # Composing affine maps is associative, but not commutative.
        a, b = value(d, shape, I32), value(d, shape, I32)
        combine = "lambda a, b, c, d: (a * c, b * c + d)"
        text = f"tl.associative_scan(({a} | 1, {b}), {axis}, {combine}{reverse})[1]"
        return d.define(text, shape, I32, 2**31)
    x = _summable(d, shape, type, shape[axis])
    text = f"tl.cumsum({x}, {axis}{reverse}, dtype={x.type})"
    return d.define(text, shape, x.type, x.bound * shape[axis])


@rule(1)
def sort(d, shape, type):
    axis = d.below(len(shape)) if shape else None
    if axis is None or shape[axis] > 64 or not d.fits(shape, 8):
        return None
    x = value(d, shape, number_type(d, type))
    return d.define(f"tl.sort({x}, {axis}, descending={d.chance(2)})", shape, x.type, x.bound)


@rule(2)
def histogram(d, shape, type):
    if len(shape) != 1:
        return None
    x = value(d, d.shape(d.pick(1, 2)), I32)
    mask = f", mask={value(d, x.shape, BOOL)}" if d.chance(2) else ""
    return d.define(f"tl.histogram({x}, {shape[0]}{mask})", shape, I32, math.prod(x.shape))
