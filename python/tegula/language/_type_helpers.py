"""Types that describe compile-time values, and ways to name a type."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._frontend._types import (
    block_type,
    dtype,
    dtype_from_signature,
    int32,
    integer_type,
    pointer_type,
)

pi32_t = pointer_type(int32)


class constexpr_type(NamedTuple):
    """Describes a constexpr with this `value`."""

    value: Any


class tuple_type(NamedTuple):
    """Describes a tuple by the `types` of its items, and their names if it has `fields`."""

    types: Any
    fields: Any = None


class tensor_descriptor_type(NamedTuple):
    """Describes a tensor descriptor."""

    block_type: block_type
    shape_type: Any
    strides_type: Any


def get_int_dtype(bitwidth: int, signed: bool) -> dtype:
    """Returns the integer type of that width and signedness."""
    return integer_type(bitwidth, signed)


def str_to_ty(name: str, c: Any = None) -> Any:
    """Returns the type that a signature writes as `name`, such as "i32" or "*fp16"."""
    return constexpr_type(c) if name == "constexpr" else dtype_from_signature(name)
