"""What a translation is told about a kernel's arguments and options."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import _types


class Constant(NamedTuple):
    """A compile-time argument: a constexpr or None. It takes no parameter in the IR."""

    value: Any


class Scalar(NamedTuple):
    """A number or a pointer, and the facts known about it. It takes one parameter."""

    dtype: _types.dtype
    divisor: int = 1  # Of the value, or of a pointer's address: 1, 4, 8 or 16.
    nonnegative: bool = False
    equals_one: bool = False


class Aggregate(NamedTuple):
    """A tuple. Its items take their parameters in order."""

    items: tuple[Argument, ...]
    fields: tuple[str, ...] | None = None  # Of a named tuple.


class Descriptor(NamedTuple):
    """A host-side tensor descriptor.

    Its parameters are the base pointer, an int32 for each extent, then an int64 for each stride.
    """

    element: _types.dtype
    block_shape: tuple[int, ...]
    padding: str = "zero"
    divisor: int = 1  # Of the last extent.
    rounds_to_tf32: bool = False


Argument = Constant | Scalar | Aggregate | Descriptor


class Options(NamedTuple):
    """The launch options that reach the IR."""

    target: str = "sm_90a"
    num_warps: int = 4
    num_stages: int = 3
    maxnreg: int | None = None
    enable_fp_fusion: bool = True
    debug: bool = False
    check_bounds: bool = False
    launch_pdl: bool = False
    launch_cooperative_grid: bool = False
    multicast: bool | None = None
    persistent: bool | None = None
