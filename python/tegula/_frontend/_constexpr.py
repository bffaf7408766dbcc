"""Values and functions that belong to compile time."""

from __future__ import annotations

import operator
import struct
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


class constexpr:
    """A value known when the kernel compiles.

    As an annotation it marks a parameter or a local variable as a constant: the kernel compiles
    once for each value. `tl.constexpr(value)` wraps a global, though plain constants serve too.
    As a decorator it is `tegula.constexpr_function`.
    """

    __slots__ = ("value",)

    value: Any

    def __init__(self, value: Any) -> None:
        object.__setattr__(self, "value", unwrap(value))
        if isinstance(value, types.FunctionType) and not f"{value.__module__}".startswith(
            "tegula."
        ):
            constexpr_function(value)

    def __setattr__(self, name: str, value: Any) -> None:
        # Compiled kernels notice a global that is bound anew, not one that changes inside.
        raise AttributeError("a constexpr cannot change: bind the name to a new one")

    def __reduce__(self) -> tuple[Any, ...]:
        return constexpr, (self.value,)

    def __repr__(self) -> str:
        return f"constexpr[{self.value!r}]"

    def __hash__(self) -> int:
        return hash(self.value)

    def __eq__(self, other: object) -> bool:
        return bool(self.value == unwrap(other))

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __iter__(self) -> Iterator[Any]:
        yield from self.value

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value(*args, **kwargs)


def unwrap(value: Any) -> Any:
    """Returns `value` without its `constexpr` wrapper, if it has one."""
    return value.value if isinstance(value, constexpr) else value


def _forward_operators() -> None:
    def forward(apply: Callable[..., Any]) -> Callable[..., constexpr]:
        return lambda *operands: constexpr(apply(*map(unwrap, operands)))

    def reflect(apply: Callable[..., Any]) -> Callable[..., constexpr]:
        return lambda right, left: constexpr(apply(left, right.value))

    binary = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
    for name in (*binary, "and", "or", "xor", "lshift", "rshift"):
        setattr(constexpr, f"__{name}__", forward(getattr(operator, f"__{name}__")))
        setattr(constexpr, f"__r{name}__", reflect(getattr(operator, f"__{name}__")))
    for name in ("lt", "le", "gt", "ge", "neg", "pos", "invert", "getitem"):
        setattr(constexpr, f"__{name}__", forward(getattr(operator, name)))


_forward_operators()


def constexpr_function(fn: _Function) -> _Function:
    """Lets kernels call the plain Python function `fn`, which runs while they compile."""
    fn._runs_at_compile_time = True  # type: ignore[attr-defined]
    return fn


def same_constant(a: Any, b: Any) -> bool:
    """Compares by type and bits, so that 1, 1.0 and True differ, as do 0.0 and -0.0."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, constexpr):
        return same_constant(a.value, b.value)
    if isinstance(a, float):
        return struct.pack("d", a) == struct.pack("d", b)
    if isinstance(a, (tuple, list)):
        return len(a) == len(b) and all(map(same_constant, a, b))
    return (a == b) is True
