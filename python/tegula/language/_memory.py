"""Loads and stores, through pointers, block pointers and tensor descriptors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._frontend import _ir, _types
from .._frontend._arithmetic import index_range, truth
from .._frontend._broadcast import expand_together
from .._frontend._builder import current
from .._frontend._convert import convert
from .._frontend._descriptor import (
    coordinates,
    extents,
    fill_for,
    scalar_pointer,
    tensor_descriptor,
)
from .._frontend._keywords import eviction, keyword
from .._frontend._tensor import describe, dtype_of, emit, method, tensor
from .._frontend._values import Bundle
from ._combining import axis_index

_LOAD_CACHES = {".ca": "ca", ".cg": "cg", ".cv": "cv"}
_STORE_CACHES = {".wb": "wb", ".cg": "cg", ".cs": "cs", ".wt": "wt"}


def pointer_argument(pointer: Any, writing: bool) -> tensor:
    if not isinstance(pointer, tensor) or not pointer.dtype.is_ptr():
        raise TypeError(f"expected a pointer or a tile of pointers, not {describe(pointer)}")
    if writing and pointer.dtype.is_const():
        raise TypeError("cannot store through a const pointer")
    return pointer


def mask_argument(mask: Any) -> tensor | None:
    """Returns None for a mask that is absent or always true."""
    if mask is None or mask is True:
        return None
    if not dtype_of(mask).is_int():
        raise TypeError(f"a mask must hold booleans, not {dtype_of(mask)}")
    return truth(mask)


def _in_memory(element: _types.dtype) -> _types.dtype:
    return _types.int8 if element.is_bool() else _types.int64 if element.is_ptr() else element


def _stored(value: Any, element: _types.dtype) -> tensor:
    return convert(convert(value, element), _in_memory(element))


def _address(pointer: tensor) -> tensor:
    return convert(pointer, _types.pointer_type(_in_memory(pointer.dtype.element_ty)))


@method
def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Sequence[int] = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
) -> tensor:
    """Reads memory through a pointer, a tile of pointers or a block pointer.

    Where `mask` is false nothing is read, and the result is `other`, converted to the element
    type; without `other` it is unspecified. A block pointer takes `boundary_check`, the axes to
    check, and `padding_option` ("zero" or "nan") instead. `cache_modifier` is ".ca", ".cg" or
    ".cv", and `eviction_policy` is "evict_first" or "evict_last". A load that goes by TMA keeps
    only the policy, and one that `cp.async` pipelines keeps neither. A `volatile` load is never
    removed, merged or moved, and it acquires: the loads after it see what was released before the
    value that it read.
    """
    if isinstance(pointer, block_pointer):
        if mask is not None or other is not None:
            raise ValueError("a block pointer takes boundary_check and padding_option, not a mask")
        other = fill_for(padding_option or "", pointer.dtype.element_ty)
        pointer, mask = pointer._elements(boundary_check)
    elif boundary_check not in ((), None) or padding_option:
        raise ValueError("boundary_check and padding_option are for block pointers; use a mask")
    elif mask is None and other is not None:
        raise ValueError("`other` needs a mask")
    element = pointer_argument(pointer, writing=False).dtype.element_ty
    operands = [_address(pointer)]
    if (mask := mask_argument(mask)) is not None:
        operands += [mask] if other is None else [mask, _stored(other, element)]
    attributes: _ir.Attributes = {
        "operandSegmentSizes": _ir.array("i32", (int(n < len(operands)) for n in range(3))),
        "cache": keyword(cache_modifier, _LOAD_CACHES, "cache_modifier", "load_cache"),
        "evict": eviction(eviction_policy),
        "is_volatile": bool(volatile),
    }
    operands = expand_together(*operands)
    loaded = emit("tile.load", operands, _in_memory(element), operands[0].shape, attributes)
    return convert(loaded, element)


@method
def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Sequence[int] = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> None:
    """Writes `value`, converted to the element type, where `mask` is true.

    A tile of pointers, `value` and `mask` broadcast together. A block pointer takes
    `boundary_check` in place of a mask. `cache_modifier` is ".wb", ".cg", ".cs" or ".wt", and
    `eviction_policy` is as for `load`.
    """
    if isinstance(pointer, block_pointer):
        if mask is not None:
            raise ValueError("a block pointer takes boundary_check, not a mask")
        pointer, mask = pointer._elements(boundary_check)
    elif boundary_check not in ((), None):
        raise ValueError("boundary_check is for block pointers; use a mask")
    element = pointer_argument(pointer, writing=True).dtype.element_ty
    attributes = {
        "cache": keyword(cache_modifier, _STORE_CACHES, "cache_modifier", "store_cache"),
        "evict": eviction(eviction_policy),
    }
    operands = written(_address(pointer), [_stored(value, element)], mask)
    current().op("tile.store", [operand.handle for operand in operands], (), attributes)


def written(pointer: tensor, values: list[tensor], mask: Any) -> list[tensor]:
    """Returns the operands of a write, broadcast together."""
    mask = mask_argument(mask)
    operands = [pointer, *values] + ([] if mask is None else [mask])
    for operand in operands:
        if not pointer.shape and operand.numel > 1:
            raise ValueError(f"a write through one pointer takes scalars, not a tile ({operand})")
    return expand_together(*operands)


class block_pointer(Bundle):
    """A block of a strided array, as `make_block_ptr` returns it."""

    def __init__(self, base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any) -> None:
        self._base = scalar_pointer(base)
        self.dtype = self.type = base.dtype
        self.block_shape = extents(block_shape)
        rank = len(self.block_shape)
        self._shape = coordinates(shape, rank, "shape")
        self._strides = coordinates(strides, rank, "strides", _types.int64)
        self._offsets = coordinates(offsets, rank, "offsets")

    def _elements(self, checked: Any) -> tuple[tensor, Any]:
        """Returns pointers to the block, and a mask that checks the axes in `checked`."""
        rank = len(self.block_shape)
        listed = (
            checked if isinstance(checked, (tuple, list)) else () if checked is None else (checked,)
        )
        axes = {axis_index(axis, rank) for axis in listed}
        # The moving corner stays scalar, so that the tiles below are the same on every iteration.
        pointers, inside = self._base, None
        for offset, stride in zip(self._offsets, self._strides, strict=True):
            pointers += offset * stride
        for axis, extent in enumerate(self.block_shape):
            steps = index_range(0, extent, axis, rank)
            pointers += steps * self._strides[axis]
            if axis in axes:
                index = steps + self._offsets[axis]
                within = (index >= 0) & (index < self._shape[axis])
                inside = within if inside is None else inside & within
        return pointers, inside

    def advance(self, offsets: Any) -> block_pointer:
        steps = zip(self._offsets, coordinates(offsets, len(self._offsets), "offsets"), strict=True)
        moved = tuple(offset + convert(step, offset.dtype) for offset, step in steps)
        return self._with(_offsets=moved)  # type: ignore[no-any-return]

    load = load
    store = store


def make_block_ptr(
    base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Sequence[int]
) -> block_pointer:
    """Points at the block of `block_shape` that starts at `offsets` in a strided array.

    The array starts at `base`, and has `shape` and `strides` in elements. `order` lists the axes
    from fastest to slowest. It is only checked: the compiler reads the order from the strides.
    """
    pointer = block_pointer(base, shape, strides, offsets, block_shape)
    rank = len(pointer.block_shape)
    listed = order if isinstance(order, (tuple, list)) else (order,)
    if sorted(axis_index(axis, rank) for axis in listed) != list(range(rank)):
        raise ValueError(f"order must list each of the {rank} axes once, not {order}")
    return pointer


@method
def advance(base: Any, offsets: Any) -> block_pointer:
    """Returns a block pointer moved by `offsets`. `base` itself does not change."""
    if not isinstance(base, block_pointer):
        raise TypeError(f"advance takes a block pointer, not {describe(base)}")
    return base.advance(offsets)


def make_tensor_descriptor(
    base: Any, shape: Any, strides: Any, block_shape: Any, padding_option: str = "zero"
) -> tensor_descriptor:
    """Describes the array at `base`, to be accessed in blocks of `block_shape`.

    Strides count elements. The last is 1, and the others and `base` must be multiples of 16 bytes.
    Loads outside `shape` give zero, or NaN with `padding_option="nan"`; stores there are dropped.
    Extents are 32-bit integers.
    """
    return tensor_descriptor(base, shape, strides, block_shape, padding_option)


def _descriptor(desc: Any) -> tensor_descriptor:
    if not isinstance(desc, tensor_descriptor):
        raise TypeError(f"expected a tensor descriptor, not {describe(desc)}")
    return desc


def load_tensor_descriptor(desc: Any, offsets: Sequence[Any]) -> tensor:
    """The same as `desc.load(offsets)`."""
    return _descriptor(desc).load(offsets)


def store_tensor_descriptor(desc: Any, offsets: Sequence[Any], value: Any) -> None:
    """The same as `desc.store(offsets, value)`."""
    _descriptor(desc).store(offsets, value)
