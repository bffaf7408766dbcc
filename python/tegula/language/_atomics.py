"""Atomic operations on global memory."""

from __future__ import annotations

from typing import Any

from .._frontend._convert import convert, reinterpret
from .._frontend._tensor import emit, method, tensor
from .._frontend._types import integer_type, pointer_type
from ._memory import keyword, pointer_argument, written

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
