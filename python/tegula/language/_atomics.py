"""Atomic operations on global memory."""

from __future__ import annotations

import functools
from typing import Any

from .._frontend._broadcast import expand_together
from .._frontend._builder import current
from .._frontend._convert import convert, filled, reinterpret
from .._frontend._keywords import keyword
from .._frontend._source import JitCallable
from .._frontend._tensor import describe, emit, is_integer_scalar, method, tensor
from .._frontend._types import dtype, int1, int8, int64, integer_type, pointer_type, uint64
from ._memory import load, pointer_argument, written
from ._reductions import reduce_or

_ORDERINGS = {name: name for name in ("relaxed", "acquire", "release", "acq_rel")}
_SCOPES = {name: name for name in ("cta", "gpu", "sys")}
_HALVES = ("fp16", "bf16")
_WORDS = ("int32", "uint32", "int64", "uint64", "fp32", "fp64")
_ELEMENTS = {
    "add": _WORDS + _HALVES,
    "max": _WORDS + _HALVES,
    "min": _WORDS + _HALVES,
    "and": _WORDS,
    "or": _WORDS,
    "xor": _WORDS,
    "xchg": _WORDS,
    "cas": (*_WORDS, *_HALVES, "int16", "uint16"),
}


def _atomic(name: str, pointer: Any, values: list[Any], mask: Any, sem: Any, scope: Any) -> tensor:
    element = pointer_argument(pointer, writing=True).dtype.element_ty
    if element.name not in _ELEMENTS[name]:
        raise TypeError(f"atomic_{name} works on {', '.join(_ELEMENTS[name])}, not on {element}")
    if element.is_floating() and name in ("and", "or", "xor"):
        bits = integer_type(element.primitive_bitwidth, signed=True)
        words = [reinterpret(convert(value, element), bits) for value in values]
        old = _atomic(name, convert(pointer, pointer_type(bits)), words, mask, sem, scope)
        return reinterpret(old, element)
    return _update(name, pointer, values, mask, sem, scope)


def _update(name: str, pointer: Any, values: list[Any], mask: Any, sem: Any, scope: Any) -> tensor:
    element = pointer.dtype.element_ty
    operands = written(pointer, [convert(value, element) for value in values], mask)
    attributes = {
        "sem": keyword(sem or "acq_rel", _ORDERINGS, "sem", "ordering"),
        "scope": keyword(scope or "gpu", _SCOPES, "scope", "scope"),
    }
    if name == "cas":
        return emit("tile.atomic_cas", operands, element, operands[0].shape, attributes)
    if element.is_floating() and name != "xchg":
        name = "f" + name
    elif element.is_int_unsigned() and name in ("max", "min"):
        name = "u" + name
    attributes["kind"] = f"#tile<atomic_kind {name}>"
    return emit("tile.atomic_rmw", operands, element, operands[0].shape, attributes)


@method
def atomic_add(
    pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Adds `val` to memory where `mask` is true, and returns what was there before.

    It takes 32-bit and 64-bit types, fp16 and bf16. `sem` is the memory ordering: "acq_rel" (the
    default), "acquire", "release" or "relaxed". `scope` says which threads it holds for: "gpu"
    (the default), "cta" or "sys".
    """
    return _atomic("add", pointer, [val], mask, sem, scope)


@method
def atomic_max(
    pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Like `atomic_add`, but keeps the larger value."""
    return _atomic("max", pointer, [val], mask, sem, scope)


@method
def atomic_min(
    pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Like `atomic_add`, but keeps the smaller value."""
    return _atomic("min", pointer, [val], mask, sem, scope)


@method
def atomic_and(
    pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Like `atomic_add`, but with bitwise and. It takes 32-bit and 64-bit types."""
    return _atomic("and", pointer, [val], mask, sem, scope)


@method
def atomic_or(
    pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Like `atomic_add`, but with bitwise or. It takes 32-bit and 64-bit types."""
    return _atomic("or", pointer, [val], mask, sem, scope)


@method
def atomic_xor(
    pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Like `atomic_add`, but with exclusive or. It takes 32-bit and 64-bit types."""
    return _atomic("xor", pointer, [val], mask, sem, scope)


@method
def atomic_xchg(
    pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Like `atomic_add`, but replaces the value. It takes 32-bit and 64-bit types."""
    return _atomic("xchg", pointer, [val], mask, sem, scope)


@method
def atomic_cas(
    pointer: Any, cmp: Any, val: Any, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Writes `val` where memory holds the bits of `cmp`, and returns what was there before.

    It takes types of 16, 32 and 64 bits. `sem` and `scope` are as for `atomic_add`.
    """
    return _atomic("cas", pointer, [cmp, val], None, sem, scope)


def _ordering(name: str, sem: Any, ordered: str) -> str:
    if sem not in (None, "", ordered, "relaxed"):
        raise ValueError(f"atomic_{name} takes sem={ordered!r} or 'relaxed', not {sem!r}")
    return str(sem or ordered)


def _bits_type(name: str, element: dtype) -> dtype:
    if element.is_ptr():
        raise TypeError(f"atomic_{name} works on numbers, not on {element}")
    return int8 if element.is_bool() else integer_type(element.primitive_bitwidth, signed=True)


@method
def atomic_load(
    pointer: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> tensor:
    """Reads numbers that other programs may be writing with atomics, where `mask` is true.

    `sem` is "acquire" (the default) or "relaxed", and `scope` is as for `atomic_add`. To acquire,
    it writes back what it read, so the memory must be writable.
    """
    sem = _ordering("load", sem, "acquire")
    element = pointer_argument(pointer, writing=sem == "acquire").dtype.element_ty
    bits = _bits_type("load", element)
    keyword(scope, _SCOPES, "scope", "scope")
    if sem == "relaxed":  # In PTX, a volatile load is a relaxed one of the widest scope.
        return load(pointer, mask, volatile=True)
    old = _update("or", convert(pointer, pointer_type(bits)), [0], mask, sem, scope)
    return convert(old, int1) if element.is_bool() else reinterpret(old, element)


@method
def atomic_store(
    pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None
) -> None:
    """Writes numbers that other programs may be reading with atomics, where `mask` is true.

    `sem` is "release" (the default) or "relaxed", and `scope` is as for `atomic_add`.
    """
    sem = _ordering("store", sem, "release")
    element = pointer_argument(pointer, writing=True).dtype.element_ty
    bits, value = _bits_type("store", element), convert(val, element)
    word = convert(value, bits) if element.is_bool() else reinterpret(value, bits)
    _update("xchg", convert(pointer, pointer_type(bits)), [word], mask, sem, scope)


def _now() -> tensor:
    return emit("tile.timer", (), int64, ())


def _poll(pointer: Any, expected: Any, sem: Any, scope: Any, timeout: Any) -> Any:
    """Translated as a jit function, since it needs a loop."""
    waiting = filled(pointer.shape, True, int1)
    start = None if timeout is None else _now()
    while True:
        seen = waiting & (atomic_load(pointer, waiting, "relaxed", scope) == expected)
        if sem == "acquire":  # Spinning on the atomic itself would hold up the writer.
            seen &= atomic_load(pointer, seen, sem, scope) == expected
        waiting &= ~seen
        if not reduce_or(waiting, None):
            break
        if timeout is not None and (_now() - start).to(uint64) >= timeout:
            break
    return ~waiting


_jitted = functools.cache(JitCallable)


@method
def atomic_poll(
    pointer: Any,
    expected_value: Any,
    sem: str | None = None,
    scope: str | None = None,
    timeout_ns: Any = None,
) -> Any:
    """Waits until each integer in memory has equalled `expected_value`. Returns which ones have.

    That is all of them, unless `timeout_ns` nanoseconds pass first. Each is read at least once.
    `sem` and `scope` are as for `atomic_load`.
    """
    sem = _ordering("poll", sem, "acquire")
    element = pointer_argument(pointer, writing=sem == "acquire").dtype.element_ty
    if not element.is_int() or element.primitive_bitwidth < 16:
        raise TypeError(f"atomic_poll works on integers of 16, 32 or 64 bits, not on {element}")
    keyword(scope, _SCOPES, "scope", "scope")
    if timeout_ns is not None:
        if not is_integer_scalar(timeout_ns) or (isinstance(timeout_ns, int) and timeout_ns < 0):
            raise ValueError(f"timeout_ns must be a scalar, 0 or more, not {describe(timeout_ns)}")
        timeout_ns = convert(timeout_ns, uint64)
    operands = expand_together(pointer, convert(expected_value, element))
    return current().call(_jitted(_poll), *operands, sem, scope, timeout_ns)
