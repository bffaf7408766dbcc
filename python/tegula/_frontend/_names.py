"""Reading the Python objects around a kernel, and recording each read."""

from __future__ import annotations

import builtins
import enum
import types
from typing import Any

from ._constexpr import constexpr
from ._foreign import adopt
from ._reads import MISSING, Reads
from ._source import KernelSource
from ._tensor import METHODS, dtype_of, tensor, to_tensor
from ._types import dtype
from ._values import Bundle, tensors_in, updated

_PLAIN = frozenset({tensor, dtype, int, float, bool, str, type(None), types.ModuleType})
_IMMUTABLE = (tensor, dtype, Bundle, tuple, str, int, float, enum.Enum, type(None))


def is_ours(module: Any) -> bool:
    return isinstance(module, str) and module.partition(".")[0] == "tegula"


def admit(value: Any, reads: Reads | None = None, name: str = "") -> Any:
    """Returns a Python value as kernels see it: unwrapped, and with tuples for lists.

    With `reads`, the contents of mutable containers are recorded under `name`.
    """
    if type(value) in _PLAIN:
        return value
    if isinstance(value, constexpr):
        return admit(value.value, reads, name)
    if isinstance(value, (tuple, list)):
        if reads and isinstance(value, list):
            reads.other(value, name, lambda: tuple(value))
        items = [admit(item, reads, name) for item in value]
        return updated(value, items) if isinstance(value, tuple) else tuple(items)
    if isinstance(value, dict):
        if reads:
            reads.other(value, name, lambda: tuple(value.items()))
        return {key: admit(item, reads, name) for key, item in value.items()}
    if isinstance(value, set):
        return reads.other(value, name, lambda: frozenset(value)) if reads else frozenset(value)
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        return reads.other(value, name, value.item) if reads else value.item()
    own = adopt(value, reads)
    return value if own is value else admit(own, reads, name)


def outer_name(source: KernelSource, name: str, reads: Reads) -> Any:
    """Looks up a name that is not local: in the closure, the globals, then the builtins."""
    if name in source.cells:
        value = reads.cell(source.cells[name], name)
    else:
        value = reads.item(source.function.__globals__, name)
        if value is MISSING:
            value = vars(builtins).get(name, MISSING)
    if value is MISSING:
        raise NameError(f"name {name!r} is not defined", name=name)
    return admit(value, reads, name)


def _is_computed(owner: Any, name: str) -> bool:
    """Says whether this is a user's property, which may read what changes."""
    found = getattr(type(owner), name, None)
    return (
        isinstance(found, property)
        and not is_ours(getattr(found.fget, "__module__", None))
        and not tensors_in(owner)
    )


def attribute(owner: Any, name: str, reads: Reads) -> Any:
    if isinstance(owner, types.ModuleType):
        value = MISSING if is_ours(owner.__name__) else reads.item(vars(owner), name)
        return admit(getattr(owner, name) if value is MISSING else value, reads, name)
    if isinstance(owner, _IMMUTABLE) and not _is_computed(owner, name):
        value = getattr(owner, name, MISSING)
    else:
        value = reads.other(owner, name, lambda: getattr(owner, name, MISSING))
    if value is not MISSING:
        return admit(value, reads, name)
    if name == "value":  # Constexprs are unwrapped here, but kernels may still ask.
        literal = owner._literal if isinstance(owner, tensor) else owner
        if literal is not None:
            return literal
    if isinstance(owner, (int, float)):
        if name in ("dtype", "type"):
            return dtype_of(owner)
        if name in ("to", "cast"):
            return types.MethodType(METHODS[name], owner)
        return getattr(to_tensor(owner), name)
    return getattr(owner, name)
