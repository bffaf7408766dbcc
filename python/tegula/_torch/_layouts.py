"""Splitting a launch's arguments into an operator's operands and a layout, and joining them again.

A layout is a nested tuple of constants that describes a value. It refers to the tensors and the
numbers in the value by their places among the operands. Dynamo traces `Splitter`.
"""

from __future__ import annotations

import dataclasses
import enum
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import (
    guard_or_false,
    guard_scalar,
    statically_known_true,
)

from .. import _frontend
from ..runtime import _interface
from ..runtime._tensors import TensorWrapper
from ..tools.tensor_descriptor import TensorDescriptor

Layout = tuple[Any, ...]

# Added to integers in the graph: Inductor asserts on a bare size beside a mutated input.
BIAS = 1
_LARGEST_OPERAND = 2**63 - 1 - BIAS

# What Dynamo treats as a constant, and guards on.
_CONSTANTS = (
    type(None),
    enum.Enum,
    str,
    bytes,
    type,
    types.FunctionType,
    torch.dtype,
    torch.device,
)

# torch has imported NumPy, if that is installed.
_NUMPY_TYPES = (np.ndarray, np.generic) if (np := sys.modules.get("numpy")) else ()


class Operands(NamedTuple):
    """The values that a layout refers to. The integers are without `BIAS`."""

    tensors: Sequence[Any] = ()
    ints: Sequence[Any] = ()
    floats: Sequence[Any] = ()


_kept: dict[str, list[Any]] = {}


def keep(value: Any) -> Layout:
    """Returns a layout for a value of any type that comes from outside the trace."""
    text = repr(value)
    values = _kept.setdefault(text, [])
    for index, each in enumerate(values):
        if _frontend.same_constant(each, value):
            return "kept", text, index
    values.append(value)
    return "kept", text, len(values) - 1


class Splitter:
    """Collects the operands of the values that it is given, and returns their layouts."""

    def __init__(self, run_time: tuple[str, ...]) -> None:
        self.run_time = run_time  # The parameters that are no constexprs.
        self.tensors: list[torch.Tensor] = []
        self.ints: list[Any] = []
        self.floats: list[Any] = []
        # The tensors that stand for NumPy scalars, which Dynamo turns into arrays.
        self.scalars: list[int] = []

    def add_named(self, named: dict[str, Any], known: dict[str, Layout]) -> Layout:
        """Returns the layout of some arguments and launch options, given those of a few."""
        items = [
            (
                name,
                known[name] if name in known else self.add(each, name, name not in self.run_time),
            )
            for name, each in named.items()
        ]
        return "named", tuple(items)

    def add(self, value: Any, name: str, constant: bool) -> Layout:
        """With `constant`, numbers go into the layout, and so the graph is guarded on them."""
        if isinstance(value, _CONSTANTS):
            return "constant", value
        if isinstance(value, torch.Tensor):
            self.tensors.append(value)
            return "tensor", len(self.tensors) - 1
        if isinstance(value, _NUMPY_TYPES):
            return self._add_numpy(value, name, constant)
        if isinstance(value, (int, float, torch.SymBool, torch.SymInt, torch.SymFloat)):
            return self._add_number(value, constant)
        if isinstance(value, (tuple, list)):
            cls = type(value) if hasattr(value, "_fields") else tuple
            items = tuple([self.add(item, name, constant) for item in value])
            return "sequence", list if constant and isinstance(value, list) else cls, items
        if isinstance(value, _frontend.constexpr):
            return "constexpr", self.add(value.value, name, True)
        if isinstance(value, _frontend.dtype):
            return "dtype", value.signature
        if isinstance(value, _interface.KernelInterface):
            return "kernel", value._token
        if isinstance(value, TensorWrapper):
            return "wrapper", self.add(value.base, name, False), self.add(value.dtype, name, True)
        if is_descriptor(value):
            memory = self.add((value.base, value.shape, value.strides), name, False)
            tile = value.block_shape, value.padding, getattr(value, "round_f32_to_tf32", False)
            return "descriptor", memory, self.add(tile, name, True)
        if constant and isinstance(value, dict):
            return "dict", self.add(list(value.items()), name, True)
        if constant and hasattr(value, "__dataclass_fields__"):
            fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
            return "object", type(value), self.add(fields, name, True)
        if constant and hasattr(value, "__dict__"):
            return "object", type(value), self.add(dict(value.__dict__), name, True)
        raise TypeError(f"argument '{name}' has a type that cannot be traced: {type(value)}")

    def _add_number(self, value: Any, constant: bool) -> Layout:
        if constant or isinstance(value, (bool, torch.SymBool)):
            return "constant", guard_scalar(value)
        if isinstance(value, (float, torch.SymFloat)):
            self.floats.append(value)
            return "float", len(self.floats) - 1
        if _exceeds_operands(value):
            return "constant", guard_scalar(value)
        self.ints.append(value + BIAS)
        return "int", len(self.ints) - 1

    def _add_numpy(self, value: Any, name: str, constant: bool) -> Layout:
        if value.ndim == 0 and not torch.compiler.is_dynamo_compiling():
            return self.add(value.item(), name, constant)
        self.tensors.append(torch.from_numpy(value))
        if value.ndim > 0:
            return "tensor", len(self.tensors) - 1
        self.scalars.append(len(self.tensors) - 1)
        return "scalar", len(self.tensors) - 1


def _exceeds_operands(value: Any) -> bool:
    # A guard would restrict the range of an exported size.
    holds = statically_known_true if torch.compiler.is_exporting() else guard_or_false
    return bool(holds(value > _LARGEST_OPERAND))


def is_descriptor(value: Any) -> bool:
    # Triton's own class serves as well.
    return isinstance(value, TensorDescriptor) or type(value).__name__ == "TensorDescriptor"


class Descriptor(TensorDescriptor):
    """A descriptor that was checked when the user made it. Its parts may be stand-ins."""

    def __post_init__(self) -> None:
        pass


def _make_object(cls: type, fields: dict[str, Any]) -> Any:
    value: Any = object.__new__(cls)
    for name, field in fields.items():
        object.__setattr__(value, name, field)  # The class may be frozen.
    return value


def joiner(layout: Layout) -> Callable[[Operands], Any]:
    """Returns a function that makes the value of a layout from its operands."""

    def call(make: Callable[..., Any], *parts: Layout) -> Callable[[Operands], Any]:
        joiners = [joiner(part) for part in parts]
        return lambda operands: make(*[join(operands) for join in joiners])

    match layout:
        case "constant", value:
            return lambda operands: value
        case "kept", text, index:
            return joiner(("constant", _kept[text][index]))
        case "tensor", index:
            return lambda operands: operands.tensors[index]
        case "scalar", index:
            return lambda operands: operands.tensors[index].item()
        case "int", index:
            return lambda operands: operands.ints[index]
        case "float", index:
            return lambda operands: operands.floats[index]
        case "named", items:
            joiners = [(name, joiner(part)) for name, part in items]
            return lambda operands: {name: join(operands) for name, join in joiners}
        case "sequence", cls, parts:
            make: Any = getattr(cls, "_make", cls)
            return call(lambda *items: make(items), *parts)
        case "dict", items:
            return call(dict, items)
        case "constexpr", value:
            return call(_frontend.constexpr, value)
        case "dtype", signature:
            return joiner(("constant", _frontend.dtype_from_signature(signature)))
        case "kernel", token:
            return joiner(("constant", _interface.kernels[token]))
        case "wrapper", base, dtype:
            return call(TensorWrapper, base, dtype)
        case "descriptor", memory, tile:
            return call(lambda memory, tile: Descriptor(*memory, *tile), memory, tile)
        case "object", cls, fields:
            return _object_joiner(cls, joiner(fields))
    raise AssertionError(f"unknown layout {layout}")


def _object_joiner(cls: type, join_fields: Callable[[Operands], Any]) -> Callable[[Operands], Any]:
    """An object may select a binary by its identity, so equal fields give the same object."""
    made: list[tuple[dict[str, Any], Any]] = []

    def join(operands: Operands) -> Any:
        fields = join_fields(operands)
        if not made or made[0][0] != fields:
            made[:] = [(fields, _make_object(cls, fields))]
        return made[0][1]

    return join
