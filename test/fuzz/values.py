"""Writes the code for a value of a wanted shape and type, from the result backwards.

A rule takes the draft, a shape and a type. It returns a value of that shape, whose type `value`
then converts, or None if it does not apply. Floats hold whole numbers whose bounds are tracked,
so that no operation rounds and the comparison with the twin is exact.
"""

from .dtypes import BOOL, F32, I32, TYPES

_RULES = []
_TUNED_RULES = []
_LEAVES = []


def rule(weight, leaf=False, tuned=0):
    """Registers a rule. A leaf asks for no other value. `tuned` adds weight in tuned kernels."""

    def register(function):
        (_LEAVES if leaf else _RULES).extend([function] * weight)
        _TUNED_RULES.extend([function] * tuned)
        return function

    return register


def any_type(d):
    return d.pick(*TYPES[:4], *TYPES)


def number_type(d, type):
    """`type`, if it has arithmetic."""
    return d.pick(I32, F32) if type.is_fp8 or type == BOOL else type


def convert(d, x, type, bound=None):
    """Converts `x`, first folding it into a small range if it may be above `bound`."""
    is_exact = type.is_float or x.type.is_float
    bound = min(bound or x.bound, type.exact if is_exact else x.bound)
    if type != BOOL and x.bound > bound:
        modulus = next(prime for prime in (61, 13, 7, 3, 2) if prime <= bound + 1)
        wide = convert(d, x, F32) if x.type.is_fp8 else x
        x = d.define(f"{wide}.to({I32}) % {modulus}", x.shape, I32, modulus - 1)
    if x.type == type:
        return x
    if x.type.is_fp8 or (type.is_fp8 and not x.type.is_float):
        x = d.define(f"{x}.to({F32})", x.shape, F32, x.bound)
    if type.is_unsigned and type != BOOL and not x.type.is_unsigned:
        x = d.define(f"tl.abs({x})", x.shape, x.type, x.bound)
    return d.define(f"{x}.to({type})", x.shape, type, x.bound)


def leaf(d, shape, type, bound=None):
    result = None
    while result is None:
        result = d.pick(*_LEAVES)(d, shape, type)
    return convert(d, result, type, bound)


def _value(d, shape, type, bound):
    if d.below(5) and d.fuel > 0:
        d.fuel -= 1
        for _ in range(4):
            if result := d.pick(*(_TUNED_RULES if d.is_tuned and not d.chance(3) else _RULES))(
                d, shape, type
            ):
                return convert(d, result, type, bound)
    return leaf(d, shape, type, bound)


def value(d, shape, type, bound=None):
    return d.grouped(_value, tuple(shape), type, bound)


def with_extent(shape, axis, *extent):
    return (*shape[:axis], *extent, *shape[axis + 1 :])


def inserted(shape, axis, extent):
    return (*shape[:axis], extent, *shape[axis:])
