"""A kernel's parameters and launch options, and what one launch tells the compiler of them."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import itertools
import operator
import struct
import sys
import types
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .. import _frontend
from ..compiler import _settings
from ._arguments import Kind, Leaf, is_numpy_scalar, kind_of, read_number

# Options that choose between equally correct codes, in ways that tegula does not have.
_IGNORED_OPTIONS = ("launch_pdl", "sanitize_overflow", "enable_reflect_ftz")
# Options that are accepted only with the value that turns them off.
_UNSUPPORTED_OPTIONS = {
    "num_ctas": 1,
    "launch_cooperative_grid": False,
    "instrumentation_mode": "",
    "ir_override": None,
}
_OPTIONS = ("num_warps", "num_stages", "maxnreg", "enable_fp_fusion", "debug")
_IMMUTABLE = (
    *(type(None), int, float, str, bytes, enum.Enum, type, types.FunctionType),
    *(_frontend.dtype, _frontend.JitCallable),
)
_WARP_COUNTS = [2**power for power in range(11)]
_NUMBERS = itertools.count()


class KernelParam(NamedTuple):
    """One parameter of a kernel."""

    num: int
    name: str
    default: Any
    is_constexpr: bool
    is_const: bool
    dtype: _frontend.dtype | None  # The type that an annotation fixes.
    do_not_specialize: bool
    do_not_specialize_on_alignment: bool

    @property
    def has_default(self) -> bool:
        return self.default is not _frontend.NO_DEFAULT


def constant_key(value: Any) -> Hashable:
    """Returns a key that is equal for two constants when their types and bits are."""
    cls: Any = type(value)
    if isinstance(value, float):
        return cls, struct.pack("d", value)
    if is_numpy_scalar(cls):
        return constant_key(read_number(value))
    if isinstance(value, _frontend.constexpr):
        return constant_key(value.value)
    if isinstance(value, tuple | list):
        return cls, *map(constant_key, value)
    if isinstance(value, dict):
        return cls, *map(constant_key, value.items())
    if hasattr(cls, "__dataclass_fields__"):
        return cls, *(constant_key(getattr(value, f.name)) for f in dataclasses.fields(cls))
    if kind_of(cls) is Kind.TENSOR:
        raise TypeError("a tensor is not a constant")
    return cls, value


def _is_immutable(value: Any) -> bool:
    value = _frontend.unwrap(value)
    if isinstance(value, tuple):
        return all(map(_is_immutable, value))
    torch = sys.modules.get("torch")
    return isinstance(value, _IMMUTABLE) or (torch is not None and isinstance(value, torch.dtype))


def _plain(value: Any) -> Any:
    """Returns a constant as the front end wants it: unwrapped, and with Python's numbers."""
    value = _frontend.unwrap(value)
    if type(value) in (tuple, list):
        return type(value)(map(_plain, value))
    return read_number(value) if is_numpy_scalar(type(value)) else value


class Signature:
    """What the native launcher needs to bind a kernel's arguments."""

    def __init__(self, source: _frontend.KernelSource, parameters: Sequence[KernelParam]) -> None:
        kinds = [parameter.kind for parameter in source.parameters]
        if {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD} & set(kinds):
            raise TypeError(f"{source.name}() has *args or **kwargs, so it cannot be launched")
        self.kernel_name = source.name
        self.parameters = parameters
        self.positional_limit = len(kinds) - kinds.count(inspect.Parameter.KEYWORD_ONLY)
        self.defaults = {p.name: p.default for p in parameters if p.has_default}
        options = (*_OPTIONS, *_UNSUPPORTED_OPTIONS, *_IGNORED_OPTIONS)
        self.names = tuple(map(sys.intern, (*(p.name for p in parameters), *options)))
        self._constants: dict[Hashable, int] = {}

    def identify(self, constant: Any, name: str) -> tuple[int, bool]:
        """Returns a number for a constant, and whether that object will always have it."""
        try:
            number = self._constants.setdefault(constant_key(constant), next(_NUMBERS))
        except TypeError:
            raise TypeError(
                f"{self.kernel_name}(): argument '{name}' must be a constant, such as a number, a "
                f"string, a dtype or a jit function, not {type(constant).__name__}"
            ) from None
        return number, _is_immutable(constant)

    def describe(
        self, values: Mapping[str, Any], leaves: Sequence[Leaf]
    ) -> list[_frontend.Argument]:
        """Returns what the front end may know of each argument."""
        remaining = iter(leaves)
        return [
            _frontend.Constant(_plain(values[parameter.name]))
            if parameter.is_constexpr
            else _describe(values[parameter.name], remaining, parameter.is_const)
            for parameter in self.parameters
        ]

    def read_options(self, given: Mapping[str, Any], target: str) -> _frontend.Options:
        def integer(name: str, default: Any, allowed: Collection[int], wanted: str) -> Any:
            if (value := given.get(name)) is None:
                return default
            if not hasattr(value, "__index__") or operator.index(value) not in allowed:
                raise ValueError(f"{self.kernel_name}(): {name} must be {wanted}, not {value!r}")
            return operator.index(value)

        own = {parameter.name for parameter in self.parameters}
        for name, off in _UNSUPPORTED_OPTIONS.items():
            if name not in own and given.get(name) not in (None, off):
                raise ValueError(f"{self.kernel_name}(): {name}={given[name]!r} is not supported")
        return _frontend.Options(
            target=target,
            num_warps=integer("num_warps", 4, _WARP_COUNTS, "a power of two"),
            num_stages=max(1, integer("num_stages", 3, range(2**16), "0 or more")),
            maxnreg=integer("maxnreg", None, range(1, 257), "from 1 to 256"),
            enable_fp_fusion=bool(given.get("enable_fp_fusion", True)),
            debug=bool(given.get("debug")) or _settings.debug(),
        )


def _describe(value: Any, leaves: Iterator[Leaf], is_const: bool) -> _frontend.Argument:
    """Walks an argument as the native launcher did, taking the leaves that it made."""
    kind = kind_of(type(value))
    if kind is Kind.CONSTANT:
        return _frontend.Constant(_plain(value))
    if kind is Kind.TUPLE:
        items = tuple(_describe(item, leaves, is_const) for item in value)
        return _frontend.Aggregate(items, getattr(value, "_fields", None))
    leaf = next(leaves)
    dtype = _frontend.dtype_from_signature(leaf.type)
    if kind is Kind.DESCRIPTOR:
        _check_descriptor(value, leaf)
        integers = [next(leaves) for _ in range(2 * len(value.shape))]
        divisible = any(integer.divisible for integer in integers)
        block_shape = tuple(map(operator.index, value.block_shape))
        return _frontend.Descriptor(dtype, block_shape, value.padding, divisible)
    if leaf.is_pointer:
        dtype = _frontend.pointer_type(dtype, const=is_const)
    return _frontend.Scalar(dtype, leaf.divisible, leaf.nonnegative, leaf.equals_one)


def _check_descriptor(descriptor: Any, base: Leaf) -> None:
    """Repeats the checks that matter to compiling, since hooks change descriptors in place."""
    if not len(descriptor.shape) == len(descriptor.strides) == len(descriptor.block_shape):
        raise ValueError(f"argument '{base.name}': shape, strides and block_shape differ in rank")
    if not base.divisible:
        raise ValueError(f"argument '{base.name}': the base must be aligned to 16 bytes")
