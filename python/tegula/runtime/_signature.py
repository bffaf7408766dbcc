"""A kernel's parameters and launch options, and what one launch tells the compiler of them."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import itertools
import operator
import re
import struct
import sys
import types
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .. import _core, _frontend
from ..compiler import _settings
from ._arguments import (
    Arguments,
    Kind,
    Leaf,
    Node,
    is_numpy_scalar,
    kind_of,
    read_number,
    refuse_keyword,
)

# Options that choose between equally correct codes, in ways that tegula does not have.
_IGNORED_OPTIONS = ("num_ctas", "sanitize_overflow", "enable_reflect_ftz")
# Options that are accepted only with the value that turns them off.
_UNSUPPORTED_OPTIONS = {
    "instrumentation_mode": "",
    "ir_override": None,
    "extern_libs": None,
    "ptx_options": None,
    "ptx_version": None,
    "fpsan_homomorphic_casts": False,
}
_OPTIONS = (
    *("num_warps", "num_stages", "maxnreg", "enable_fp_fusion", "debug", "check_bounds"),
    *("launch_pdl", "launch_cooperative_grid", "multicast", "persistent", "arch"),
)
_ALL_OPTIONS = (*_OPTIONS, *_UNSUPPORTED_OPTIONS, *_IGNORED_OPTIONS)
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
    if cls is int or cls is bool or cls is str or value is None:
        return cls, value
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


class Constants:
    """Numbers the constants of one kernel, for the native launcher's keys."""

    def __init__(self, kernel_name: str) -> None:
        self._kernel_name = kernel_name
        self._numbers: dict[Hashable, int] = {}

    def identify(self, constant: Any, name: str) -> tuple[int, bool]:
        """Returns a number for a constant, and whether that object will always have it."""
        try:
            number = self._numbers.setdefault(constant_key(constant), next(_NUMBERS))
        except TypeError:
            raise TypeError(
                f"{self._kernel_name}(): argument '{name}' must be a constant, such as a number, "
                f"a string, a dtype or a jit function, not {type(constant).__name__}"
            ) from None
        return number, _is_immutable(constant)


def native_parameter(
    name: str,
    dtype: Any,
    is_constexpr: bool = False,
    on_value: bool = True,
    on_alignment: bool = True,
) -> _core.Parameter:
    """`dtype` fixes the parameter's type, unless it is None."""
    is_pointer = dtype is not None and dtype.is_ptr()
    fixed = dtype.element_ty if is_pointer else dtype
    signature = None if fixed is None else fixed.signature
    return (
        sys.intern(name),
        is_constexpr,
        on_value,
        on_value and on_alignment,
        signature,
        is_pointer,
    )


class Signature:
    """How a jit function's arguments and launch options are bound."""

    def __init__(self, source: _frontend.KernelSource, parameters: Sequence[KernelParam]) -> None:
        kinds = [parameter.kind for parameter in source.parameters]
        if {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD} & set(kinds):
            raise TypeError(f"{source.name}() has *args or **kwargs, so it cannot be launched")
        self.kernel_name = source.name
        self.parameters = parameters
        self.positional_limit = len(kinds) - kinds.count(inspect.Parameter.KEYWORD_ONLY)
        self.defaults = {p.name: p.default for p in parameters if p.has_default}

    def launcher(
        self,
        resolve: _core.Resolve,
        divert: _core.Divert,
        diversions: Sequence[list[Any]],
    ) -> _core.Launcher:
        parameters = [
            native_parameter(
                *(each.name, each.dtype, each.is_constexpr),
                on_value=not each.do_not_specialize,
                on_alignment=not each.do_not_specialize_on_alignment,
            )
            for each in self.parameters
        ]
        return _core.jit_launcher(
            self.kernel_name,
            parameters,
            options=_ALL_OPTIONS,
            positional_limit=self.positional_limit,
            defaults=self.defaults,
            identify=Constants(self.kernel_name).identify,
            resolve=resolve,
            divert=divert,
            diversions=diversions,
        )

    def describe(self, given: Arguments) -> list[_frontend.Argument]:
        pairs = zip(given.trees, self.parameters, strict=True)
        return [describe(tree, parameter.is_const) for tree, parameter in pairs]

    def check_option_names(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in _ALL_OPTIONS:
                refuse_keyword(self.kernel_name, name, _ALL_OPTIONS)

    def read_architecture(self, given: Mapping[str, Any]) -> str | None:
        """Returns the architecture that the option `arch` names, as Triton writes it or as here."""
        if given.get("arch") is None or any(each.name == "arch" for each in self.parameters):
            return None
        name = re.sub(r"^sm(?=\d)", "sm_", str(given["arch"]))
        return _settings.check_target(name, f"{self.kernel_name}(): arch")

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
        # A kernel may have a parameter of this name, which is then no option.
        checks_bounds = "check_bounds" not in own and bool(given.get("check_bounds"))
        if "num_ctas" not in own:
            integer("num_ctas", 1, (1, 2, 4, 8, 16), "a power of two up to 16")

        def wish(name: str) -> bool | None:
            return None if name in own or given.get(name) is None else bool(given[name])

        return _frontend.Options(
            target=target,
            num_warps=integer("num_warps", 4, _WARP_COUNTS, "a power of two"),
            num_stages=max(1, integer("num_stages", 3, range(2**16), "0 or more")),
            maxnreg=integer("maxnreg", None, range(1, 257), "from 1 to 256"),
            enable_fp_fusion=bool(given.get("enable_fp_fusion", _settings.fuses_by_default())),
            launch_pdl=bool(given.get("launch_pdl")),
            launch_cooperative_grid=bool(given.get("launch_cooperative_grid")),
            multicast=wish("multicast"),
            persistent=wish("persistent"),
            debug=bool(given.get("debug")) or _settings.debug(),
            check_bounds=checks_bounds or _settings.checks_bounds(),
        )


def describe(tree: Leaf | Node, is_const: bool = False) -> _frontend.Argument:
    """Returns what the front end may know of an argument."""
    if isinstance(tree, Leaf):
        dtype = _frontend.dtype_from_signature(tree.type)
        if tree.is_pointer:
            dtype = _frontend.pointer_type(dtype, const=is_const)
        return _frontend.Scalar(dtype, tree.divisor, tree.nonnegative, tree.equals_one)
    if tree.kind == Kind.CONSTANT:
        return _frontend.Constant(_plain(tree.value))
    if tree.kind == Kind.TUPLE:
        items = tuple(describe(child, is_const) for child in tree.children)
        return _frontend.Aggregate(items, getattr(tree.value, "_fields", None))
    return _describe_descriptor(tree.value, *tree.children)


def _describe_descriptor(descriptor: Any, base: Any, *integers: Any) -> _frontend.Descriptor:
    # Hooks change descriptors in place, so the checks that matter to compiling are repeated.
    if not len(descriptor.shape) == len(descriptor.strides) == len(descriptor.block_shape):
        raise ValueError(f"argument '{base.name}': shape, strides and block_shape differ in rank")
    if base.divisor < 16:
        raise ValueError(f"argument '{base.name}': the base must be aligned to 16 bytes")
    return _frontend.Descriptor(
        _frontend.dtype_from_signature(base.type),
        tuple(map(operator.index, descriptor.block_shape)),
        descriptor.padding,
        divisor=max(integer.divisor for integer in integers),
        rounds_to_tf32=getattr(descriptor, "round_f32_to_tf32", False) is True,
    )


def without_divisors(value: Any) -> Any:
    """Leaves out of an argument's description what only the binary knows whether it needs."""
    if isinstance(value, _frontend.Aggregate):
        return value._replace(items=tuple(map(without_divisors, value.items)))
    if isinstance(value, _frontend.Scalar | _frontend.Descriptor):
        return value._replace(divisor=1)
    return value


def satisfies(actual: _frontend.Argument, assumed: _frontend.Argument) -> bool:
    """Whether code that was compiled for `assumed` is right for `actual`."""
    if isinstance(actual, _frontend.Scalar) and isinstance(assumed, _frontend.Scalar):
        types = {each.dtype.signature.replace("*k", "*") for each in (actual, assumed)}
        return len(types) == 1 and all(map(operator.ge, actual[1:], assumed[1:]))
    if isinstance(actual, _frontend.Aggregate) and isinstance(assumed, _frontend.Aggregate):
        has_shape = len(actual.items) == len(assumed.items) and actual.fields == assumed.fields
        return has_shape and all(map(satisfies, actual.items, assumed.items))
    if isinstance(actual, _frontend.Descriptor) and isinstance(assumed, _frontend.Descriptor):
        return assumed == actual._replace(divisor=min(actual.divisor, assumed.divisor))
    return constant_key(actual) == constant_key(assumed)


def show(value: Any) -> str:
    """Writes an argument's description, or an option's value, for a message."""
    if isinstance(value, _frontend.Constant):
        return repr(value.value)
    if isinstance(value, _frontend.Aggregate):
        return f"({', '.join(map(show, value.items))})"
    if isinstance(value, _frontend.Scalar):
        facts = {
            "equal to 1": value.equals_one,
            f"divisible by {value.divisor}": value.divisor > 1,
            "not negative": value.nonnegative and not value.equals_one,
        }
        known = ", ".join(fact for fact, holds in facts.items() if holds)
        return value.dtype.signature + (f" ({known})" if known else "")
    return repr(value)
