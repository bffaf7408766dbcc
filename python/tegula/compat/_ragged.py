"""`triton.tools.ragged_tma`: one descriptor for every run of rows of a tensor.

A descriptor checks an index against a fixed extent only. So the ragged axis gets a huge extent, and
a run is addressed so that it ends where that axis does. Two more axes then shift the address: one
by the run's end, and the other back by the huge extent, through a stride that wraps at 64 bits.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..language import constexpr
from ..runtime.jit import jit
from ..tools.tensor_descriptor import TensorDescriptor

__all__ = [
    "atomic_add_ragged",
    "create_ragged_descriptor",
    "load_ragged",
    "store_ragged",
    "to_ragged_indices",
]

_EXTENT = 2**30
_WRAPPING_STRIDE = 2**64 // _EXTENT
_UNCHECKED = 2**31 - 2**16


def create_ragged_descriptor(
    T: Any, block_shape: Sequence[int], ragged_dim: int = 0
) -> TensorDescriptor:
    """Describes a tensor of two or three axes, for accesses to any run along `ragged_dim`."""
    shape, strides = list(T.shape), [T.stride(axis) for axis in range(len(T.shape))]
    axis = ragged_dim + len(shape) * (ragged_dim < 0)
    if len(shape) > 3 or not 0 <= axis < len(shape) - 1:
        raise ValueError(
            f"axis {ragged_dim} of {shape} cannot be ragged: it must be an outer one of 2 or 3"
        )
    if shape[axis] > _EXTENT:
        raise ValueError(f"a ragged axis has at most 2**30 rows, not {shape[axis]}")
    shape[axis] = _EXTENT
    shifts = [_WRAPPING_STRIDE - strides[axis], strides[axis]]
    return TensorDescriptor(T, [_UNCHECKED] * 2 + shape, shifts + strides, [1, 1, *block_shape])


@jit
def to_ragged_indices(slice_off: Any, slice_size: Any, row: Any) -> Any:
    """Returns the offsets along the two added axes and the ragged one, for a row of a run."""
    return _EXTENT, slice_off + slice_size, row + (_EXTENT - slice_size)


@jit
def _offsets(start: Any, size: Any, coords: Any, axis: constexpr) -> Any:
    *shifts, row = to_ragged_indices(start, size, coords[axis])
    offsets = list(coords)
    offsets[axis] = row
    return (*shifts, *offsets)


@jit
def load_ragged(
    TMA: Any, slice_off: Any, slice_size: Any, coords: Any, ragged_dim: constexpr = 0
) -> Any:
    """Loads a block from the run of `slice_size` rows at `slice_off`, with zeros after its end."""
    return TMA.load(_offsets(slice_off, slice_size, coords, ragged_dim)).reshape(
        TMA.block_shape[2:]
    )


@jit
def store_ragged(
    TMA: Any, slice_off: Any, slice_size: Any, coords: Any, data: Any, ragged_dim: constexpr = 0
) -> None:
    """Stores the part of a block that lies before the end of the run."""
    TMA.store(_offsets(slice_off, slice_size, coords, ragged_dim), data[None, None])


@jit
def atomic_add_ragged(
    TMA: Any, slice_off: Any, slice_size: Any, coords: Any, data: Any, ragged_dim: constexpr = 0
) -> None:
    """Like `store_ragged`, but adds atomically."""
    TMA.atomic_add(_offsets(slice_off, slice_size, coords, ragged_dim), data[None, None])
