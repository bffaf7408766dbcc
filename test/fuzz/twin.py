"""The oracle: as much of `tl` as the generator uses, written in NumPy.

A kernel's twin is its own code object, run by Python with this module as `tl`. Nothing here comes
from tegula. Operands have one type, or are literals, so there are no promotion rules to mirror.
"""

import builtins
import math
import sys
import types

import numpy as np

from .dtypes import BF16, BOOL, BY_NAME, F32, F64, I8, I32, I64, U32, decode, encode

globals().update(BY_NAME)

_program = {"id": 0, "count": 1}


class Inexact(Exception):
    """A float left the range in which every order of operations gives the same result."""


def _mirror(function):
    """The twin of a kernel's Python function, which calls the twins of other jit functions."""
    scope = {"tl": sys.modules[__name__], "range": range}
    for name in function.__code__.co_names:
        if callee := getattr(function.__globals__.get(name), "fn", None):
            scope[name] = _mirror(callee)
    return types.FunctionType(
        function.__code__, scope, argdefs=function.__defaults__, closure=function.__closure__
    )


def run(function, programs, arguments):
    """Runs the twin of a kernel's Python function, one program after another."""
    twin = _mirror(function)
    for program in builtins.range(programs):
        _program.update(id=program, count=programs)
        with np.errstate(over="ignore"):
            twin(**arguments)


def _operator(function, type=None, reflected=False):
    def apply(self, other):
        if isinstance(other, Pointers):
            return NotImplemented
        other = _tile(other, self.dtype)
        if {self.dtype, other.dtype} == {I32, I64}:
            self, other = self.to(I64), other.to(I64)
        assert other.dtype == self.dtype, f"operands of {self.dtype} and {other.dtype}"
        operands = (other.data, self.data) if reflected else (self.data, other.data)
        return Tile(function(*operands), type or self.dtype)

    return apply


def _truncating_division(a, b):
    return (a - np.fmod(a, b)) // b


class Tile:
    """A tile or a scalar."""

    def __init__(self, data, dtype):
        self.data, self.dtype = np.asarray(data).astype(dtype.numpy), dtype
        if dtype.is_float and np.abs(self.data).max() > dtype.exact:
            raise Inexact(f"{np.abs(self.data).max()} in {dtype}")

    def like(self, data):
        return Tile(data, self.dtype)

    def to(self, dtype, bitcast=False):
        if bitcast:
            return Tile(
                decode(encode(self.data.ravel(), self.dtype), dtype).reshape(self.data.shape), dtype
            )
        return Tile(self.data, dtype)

    def __getitem__(self, index):
        return self.like(self.data[index])

    def __index__(self):
        return int(self.data)

    def __bool__(self):
        return bool(self.data)

    def __neg__(self):
        return self.like(-self.data)

    def __invert__(self):
        return self.like(~self.data)


for _name, _function in {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "floordiv": _truncating_division,
    "mod": np.fmod,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}.items():
    setattr(Tile, f"__{_name}__", _operator(_function))
    setattr(Tile, f"__r{_name}__", _operator(_function, reflected=True))
for _name, _function in {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}.items():
    setattr(Tile, f"__{_name}__", _operator(_function, BOOL))


def _tile(value, dtype=I32):
    return value if isinstance(value, Tile) else Tile(value, dtype)


class Pointers:
    """Positions in the flat array `memory`."""

    def __init__(self, memory, dtype, data=0):
        self.memory, self.dtype, self.data = memory, dtype, np.asarray(data, np.int64)

    def like(self, data):
        return Pointers(self.memory, self.dtype, data)

    def __add__(self, offset):
        return self.like(self.data + _tile(offset).data)

    __radd__ = __add__

    def __sub__(self, offset):
        return self.like(self.data - _tile(offset).data)

    def __getitem__(self, index):
        return self.like(self.data[index])

    def to(self, dtype):
        """A round trip through another type, which the kernel does not use for anything else."""
        return self

    def active(self, mask, *values):
        """Broadcasts the operands of an access, and picks the elements that it touches."""
        values = (_tile(value, self.dtype).to(self.dtype).data for value in values)
        mask = True if mask is None else mask.data
        places, mask, *values = np.broadcast_arrays(self.data, mask, *values)
        assert (places[mask] >= 0).all(), "a negative offset"
        return places[mask], mask, *values


# Programs, new tiles and loops.


def program_id(axis):
    return Tile(_program["id"] if axis == 0 else 0, I32)


def num_programs(axis):
    return Tile(_program["count"] if axis == 0 else 1, I32)


def arange(start, end):
    return Tile(np.arange(start, end), I32)


def full(shape, value, dtype):
    return Tile(np.full(shape, _tile(value, dtype).data), dtype)


def zeros(shape, dtype):
    return full(shape, 0, dtype)


def pointer_type(element):
    return element


def cast(x, dtype):
    return _tile(x).to(dtype)


def range(*bounds, **hints):
    type = I32 if all(-(2**31) <= int(bound) < 2**31 for bound in bounds) else I64
    return (Tile(index, type) for index in builtins.range(*bounds))


static_range = builtins.range


def _hint(x=None, *promise):
    return x


multiple_of = max_contiguous = assume = debug_barrier = _hint


def device_assert(condition, message=""):
    assert condition.data.all(), message


# Memory.


def load(pointers, mask=None, other=0, **hints):
    places, mask, other = pointers.active(mask, other)
    result = other.copy()
    result[mask] = pointers.memory[places]
    return Tile(result, pointers.dtype)


def store(pointers, value, mask=None, **hints):
    places, mask, value = pointers.active(mask, value)
    assert len(np.unique(places)) == len(places), "one store writes an address twice"
    pointers.memory[places] = value[mask]


def _atomic(function):
    def apply(pointers, value, mask=None, **hints):
        old = load(pointers, mask)
        places, mask, value = pointers.active(mask, value)
        function.at(pointers.memory, places, value[mask])
        return old

    return apply


atomic_add, atomic_max, atomic_min = map(_atomic, (np.add, np.maximum, np.minimum))
atomic_and, atomic_or, atomic_xor = map(_atomic, (np.bitwise_and, np.bitwise_or, np.bitwise_xor))


def atomic_xchg(pointers, value, mask=None):
    old = load(pointers, mask)
    store(pointers, value, mask)
    return old


def atomic_cas(pointers, expected, value):
    old = load(pointers)
    store(pointers, value, old == expected)
    return old


class make_tensor_descriptor:
    def __init__(self, base, shape, strides, block_shape):
        self.base, self.axes = base, list(zip(shape, strides, block_shape, strict=True))

    def _block(self, offsets):
        places, inside = self.base.data, True
        grid = np.indices([block for _, _, block in self.axes], sparse=True)
        for index, start, (extent, stride, _) in zip(grid, offsets, self.axes, strict=True):
            index = index + int(start)
            places = places + index * int(stride)
            inside = inside & (index >= 0) & (index < int(extent))
        return self.base.like(places), Tile(inside, BOOL)

    def load(self, offsets):
        return load(*self._block(offsets))

    def store(self, offsets, value):
        pointers, inside = self._block(offsets)
        store(pointers, value, inside)


# Shapes.


def _rearranging(function):
    return lambda x, *arguments: x.like(function(x.data, *arguments))


reshape, permute, flip = map(_rearranging, (np.reshape, np.transpose, np.flip))
broadcast_to, expand_dims = map(_rearranging, (np.broadcast_to, np.expand_dims))


def cat(a, b, dim):
    return a.like(np.concatenate((a.data, b.data), dim))


def join(a, b):
    return a.like(np.stack((a.data, b.data), -1))


def split(x):
    return x[..., 0], x[..., 1]


def interleave(a, b):
    return reshape(join(a, b), (*a.data.shape[:-1], -1))


def gather(x, index, axis):
    return x.like(np.take_along_axis(x.data, index.data, axis))


# Element by element.


def where(condition, a, b):
    a = a if isinstance(a, Tile | Pointers) else _tile(a, getattr(b, "dtype", I32))
    b = b if isinstance(b, Tile | Pointers) else _tile(b, a.dtype)
    return a.like(np.where(condition.data, a.data, b.data))


def _extremum(function):
    def apply(a, b, propagate_nan=None):
        result = _operator(function)(_tile(a), b)
        return result.to(F32) if result.dtype == BF16 else result

    return apply


minimum, maximum = map(_extremum, (np.minimum, np.maximum))
abs, floor, ceil = map(_rearranging, (np.abs, np.floor, np.ceil))


exp, exp2, log, log2 = map(_rearranging, (np.exp, np.exp2, np.log, np.log2))
sin, cos, sqrt, erf = map(_rearranging, (np.sin, np.cos, np.sqrt, np.vectorize(math.erf)))
rsqrt, sigmoid = map(_rearranging, (lambda x: x**-0.5, lambda x: 1 / (1 + np.exp(-x))))
sqrt_rn = sqrt
PropagateNan = types.SimpleNamespace(ALL=None)
extra = types.SimpleNamespace(libdevice=types.SimpleNamespace(trunc=_rearranging(np.trunc)))


def map_elementwise(function, *tiles):
    def apply(*numbers):
        return function(*map(_tile, numbers)).data

    return Tile(np.vectorize(apply)(*(x.data for x in tiles)), I32)


def fma(a, b, c):
    return a * b + c


def div_rn(a, b):
    return a.like(a.data / _tile(b, a.dtype).data)


def umulhi(a, b):
    wide = a.data.astype(U32.numpy).astype(np.uint64) * b.data.astype(U32.numpy)
    return a.like(wide >> np.uint64(32))


# Across elements.


def dot(a, b, acc=None, input_precision=None):
    result = Tile(a.data.astype(float) @ b.data.astype(float), F64)
    result = result.to({I8: I32, F64: F64}.get(a.dtype, F32))
    return result if acc is None else result + acc


def _widened(x):
    return x.to(F32 if x.dtype.is_float else I32) if x.dtype.bytes < 4 else x


def sum(x, axis=None, dtype=None):
    x = x.to(dtype) if dtype else x if x.dtype.is_float else _widened(x)
    return x.like(x.data.sum(axis, x.data.dtype))


def max(x, axis=None):
    return _widened(x.like(x.data.max(axis)))


def min(x, axis=None):
    return _widened(x.like(x.data.min(axis)))


def xor_sum(x, axis=None):
    return x.like(np.bitwise_xor.reduce(x.data, axis))


def argmax(x, axis):
    return Tile(x.data.argmax(axis), I32)


def argmin(x, axis):
    return Tile(x.data.argmin(axis), I32)


def associative_scan(tiles, axis, combine, reverse=False):
    if isinstance(tiles, Tile):
        return associative_scan((tiles,), axis, lambda a, b: (combine(a, b),), reverse)[0]
    order = slice(None, None, -1 if reverse else 1)
    moved = [x.like(np.moveaxis(x.data, axis, 0)[order]) for x in tiles]
    steps = [tuple(x[0] for x in moved)]
    for index in builtins.range(1, len(moved[0].data)):
        steps.append(combine(*steps[-1], *(x[index] for x in moved)))
    stacks = (np.stack([x.data for x in part]) for part in zip(*steps, strict=True))
    return tuple(
        x.like(np.moveaxis(stack[order], 0, axis)) for x, stack in zip(tiles, stacks, strict=True)
    )


def reduce(tiles, axis, combine):
    scanned = associative_scan(tiles, axis, combine)
    last = (slice(None),) * axis + (-1,)
    return scanned[last] if isinstance(tiles, Tile) else tuple(x[last] for x in scanned)


def cumsum(x, axis, reverse=False, dtype=None):
    return associative_scan(x.to(dtype or x.dtype), axis, lambda a, b: a + b, reverse)


def sort(x, dim, descending=False):
    result = x.like(np.sort(x.data, dim))
    return flip(result, dim) if descending else result


def histogram(x, bins, mask=None):
    counted = (x.data >= 0) & (x.data < bins) & (True if mask is None else mask.data)
    return Tile(np.bincount(x.data[counted], minlength=bins), I32)
