"""A probe's bytes as arrays, numbers and pointers."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._frontend import dtype
from ..._frontend._probes import Field, Slot
from .._arguments import Leaf

Array = np.ndarray[Any, Any]


def _formatted(array: Array, spec: str) -> str:
    formatter: Any = {"all": lambda element: format(element.item(), spec)}
    return np.array2string(array, formatter=formatter)


@dataclasses.dataclass(frozen=True, eq=False)
class Pointer:
    """A pointer or a tile of them, as the argument that it derives from and offsets in elements.

    If the elements derive from several arguments, `argument` is an array of their names. It is None
    for an address that lies in no argument, which `offsets` then holds.
    """

    argument: Any
    offsets: Any
    tensor: Any = None  # What the launch was given as that argument.

    def __getitem__(self, index: Any) -> Pointer:
        argument = self.argument[index] if np.ndim(self.argument) else self.argument
        return Pointer(argument, self.offsets[index], self.tensor)

    def __repr__(self) -> str:
        if self.argument is None:
            return _formatted(np.asarray(self.offsets), "#x")
        return f"{self.argument} +{chr(10) if np.ndim(self.offsets) > 1 else ' '}{self.offsets}"


class _NarrowFloat(float):
    """A float of 32 bits or fewer, which shows no more digits than those hold."""

    def __repr__(self) -> str:
        return str(np.float32(self))


@functools.cache
def _fp8_table(element: dtype) -> Array:
    mantissa, codes = element.fp_mantissa_width, np.arange(128)
    exponent, fraction = codes >> mantissa, codes % (1 << mantissa) / (1 << mantissa)
    sizes = np.ldexp(fraction + (exponent > 0), np.maximum(exponent, 1) - element.exponent_bias)
    if element.is_fp8e5():
        sizes[-4:] = math.inf, math.nan, math.nan, math.nan
    elif element.is_fp8e4nv():
        sizes[-1] = math.nan
    return np.concatenate([sizes, -sizes]).astype(np.float32)


def _numbers(data: bytes, element: dtype) -> Array:
    """NumPy has no bf16 or fp8, so those become float32."""
    if element.is_fp8():
        return _fp8_table(element)[np.frombuffer(data, np.uint8)]
    if element.is_bf16():
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
    kind = "f" if element.is_floating() else "i" if element.is_int_signed() else "u"
    return np.frombuffer(data, bool if element.is_bool() else f"{kind}{element.itemsize}")


def _find_owners(addresses: Array, leaves: Sequence[Leaf]) -> Array:
    """Returns the parameter that each address seems to derive from, or -1."""
    owners = np.full(addresses.shape, -1)
    for index, leaf in sorted(enumerate(leaves), key=lambda each: each[1].bits):
        if leaf.is_pointer and leaf.bounds:
            owners[(leaf.bits <= addresses) & (addresses < leaf.bounds[1])] = index
    # Elements that lie outside every tensor go with the others, if those agree.
    found = set(owners[owners >= 0].tolist())
    return np.full_like(owners, found.pop()) if len(found) == 1 else owners


def _pointer(data: bytes, slot: Slot, leaves: Sequence[Leaf]) -> Pointer:
    pairs = np.frombuffer(data, np.int64).reshape(*slot.shape, 2)
    parameters, distances = pairs[..., 0].copy(), pairs[..., 1].copy()
    # The simulator forgets the origin of a pointer that has passed through shared memory.
    if (is_lost := parameters < 0).any():
        owners = parameters[is_lost] = _find_owners(distances[is_lost], leaves)
        distances[is_lost] -= np.array([*(leaf.bits * leaf.is_pointer for leaf in leaves), 0])[
            owners
        ]
    sizes = np.where(parameters < 0, 1, slot.dtype.element_ty.itemsize)
    offsets = distances / sizes if (distances % sizes).any() else distances // sizes
    first = int(parameters.flat[0])
    if (parameters != first).any():
        names = np.array([*(leaf.name for leaf in leaves), None])
        return Pointer(names[parameters], offsets)
    if first < 0:
        return Pointer(None, plain(offsets))
    return Pointer(leaves[first].name, plain(offsets), leaves[first].source)


def decode(data: bytes, slot: Slot, leaves: Sequence[Leaf]) -> Array | Pointer:
    if slot.dtype.is_ptr():
        return _pointer(data, slot, leaves)
    array = _numbers(data, slot.dtype).reshape(slot.shape)
    array.flags.writeable = False  # A change would not reach the kernel.
    return array


def plain(value: Any) -> Any:
    """Returns a scalar as a Python number, and anything else as it is."""
    if isinstance(value, Pointer) or np.ndim(value):
        return value
    is_narrow = value.dtype.kind == "f" and value.itemsize < 8
    return _NarrowFloat(value) if is_narrow else value.item()


def _show(value: Any, field: Field) -> str:
    if not field.spec:
        return repr(value) if field.conversion == "r" else str(value)
    if not np.ndim(value):
        return format(value, field.spec)
    return _formatted(value, field.spec)


def render(parts: Sequence[str | Field], values: Sequence[Any]) -> str:
    return "".join(
        part if isinstance(part, str) else _show(plain(values[part.value]), part) for part in parts
    )
