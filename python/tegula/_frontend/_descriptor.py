"""Tensor descriptors inside a kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from . import _types
from ._arithmetic import index_range, select
from ._broadcast import expand, reshape_tile
from ._builder import current
from ._convert import convert, reinterpret
from ._ir import Value
from ._keywords import eviction
from ._tensor import Shape, constant_int, describe, is_integer_scalar, mlir_type, tensor, to_tensor
from ._values import Bundle


def extents(shape: Any) -> Shape:
    """Returns a shape given as one constant or a sequence of them."""
    listed = shape if isinstance(shape, (tuple, list)) else (shape,)
    result = tuple(constant_int(extent, "a tile's extent") for extent in listed)
    if any(extent < 1 for extent in result):
        raise ValueError(f"a tile's extents must be positive, not {list(result)}")
    return result


def coordinates(values: Any, rank: int, what: str, dtype: Any = None) -> tuple[tensor, ...]:
    """Returns one integer scalar for each axis, as `dtype` if that is given."""
    listed = values if isinstance(values, (tuple, list)) else (values,)
    if len(listed) != rank:
        raise ValueError(f"{what} needs {rank} entries, one for each axis, but has {len(listed)}")
    for value in listed:
        if not is_integer_scalar(value):
            raise TypeError(f"{what} must hold integer scalars, not {describe(value)}")
    return tuple(convert(value, dtype) if dtype else to_tensor(value) for value in listed)


def scalar_pointer(base: Any) -> tensor:
    if not isinstance(base, tensor) or not base.dtype.is_ptr() or base.shape:
        raise TypeError(f"the base must be one pointer, not {describe(base)}")
    return base


def fill_for(padding: str, element: _types.dtype) -> float:
    if padding not in ("", "zero", "nan"):
        raise ValueError(f"the padding must be 'zero' or 'nan', not {padding!r}")
    if padding == "nan" and not element.is_floating():
        raise TypeError(f"padding with NaN needs floats, not {element}")
    return math.nan if padding == "nan" else 0


def _atomic(name: str) -> Any:
    def apply(self: tensor_descriptor, offsets: Sequence[Any], value: Any) -> None:
        pointers, inside = self._elements(self._indices(offsets))
        getattr(pointers, name)(self._block(value), inside, sem="relaxed")

    return apply


class tensor_descriptor(Bundle):
    """An array in memory that is read and written a block at a time, with bounds checks.

    `load(offsets)` returns the block that starts there, and `store(offsets, value)` writes one.
    `atomic_add`, `atomic_min`, `atomic_max`, `atomic_and`, `atomic_or` and `atomic_xor` take the
    arguments of `store`. With two axes and blocks of one row, `gather(rows, column)` and
    `scatter(value, rows, column)` access the rows that a tile lists. The attributes are `shape`,
    `strides`, `block_shape`, `block_type` and `dtype`.

    Unlike Triton's, `store` also takes the keyword `eviction_policy`, as `tl.store` does.
    """

    def __init__(
        self,
        base: Any,
        shape: Any,
        strides: Any,
        block_shape: Any,
        padding: str = "zero",
        rounds_to_tf32: bool = False,
    ) -> None:
        self._base = scalar_pointer(base)
        self.dtype = base.dtype.element_ty
        self.block_shape = extents(block_shape)
        rank = len(self.block_shape)
        if not 1 <= rank <= 5:
            raise ValueError(f"a tensor descriptor has 1 to 5 axes, not {rank}")
        self.shape = coordinates(shape, rank, "shape", _types.int32)
        *outer, last = coordinates(strides, rank, "strides")
        # Comparing handles also accepts an argument that is known to equal 1.
        if last.handle is not convert(1, last.dtype).handle:
            raise ValueError("the last stride of a tensor descriptor must be 1")
        self.strides = (*(convert(stride, _types.int64) for stride in outer), 1)
        self._nan_fill = math.isnan(fill_for(padding, self.dtype))
        self._rounds_to_tf32 = rounds_to_tf32 and self.dtype.is_fp32()
        self._stored = _types.int8 if self.dtype.is_bool() else self.dtype

    @property
    def block_type(self) -> _types.block_type:
        return _types.block_type(self.dtype, self.block_shape)

    def _access(self, offsets: Sequence[Any]) -> list[Value]:
        """Returns the descriptor and the offsets. Making it here keeps it out of control flow."""
        strides = coordinates(self.strides, len(self.shape), "strides", _types.int64)
        operands = [x.handle for x in (self._base, *self.shape, *strides)]
        type = f"!tile.descriptor<{mlir_type(self._stored, self.block_shape)}>"
        made = current().op("tile.make_descriptor", operands, [type], {"nan_fill": self._nan_fill})
        starts = coordinates(offsets, len(self.shape), "offsets", _types.int32)
        return [*made, *(start.handle for start in starts)]

    def _block(self, value: Any) -> tensor:
        return expand(convert(value, self.dtype), self.block_shape, "a value")

    def _loaded(self, x: tensor) -> tensor:
        if not self._rounds_to_tf32:
            return x
        # Adding just under half a unit, and the unit's own bit, rounds to even.
        bits = reinterpret(x, _types.int32)
        rounded = (bits + 0xFFF + ((bits >> 13) & 1)) & -0x2000
        return select(x == x, reinterpret(rounded, x.dtype), x)

    def load(self, offsets: Sequence[Any]) -> tensor:
        type = mlir_type(self._stored, self.block_shape)
        (block,) = current().op("tile.descriptor_load", self._access(offsets), [type])
        return self._loaded(convert(tensor(block, self._stored, self.block_shape), self.dtype))

    def store(self, offsets: Sequence[Any], value: Any, *, eviction_policy: str = "") -> None:
        if self._base.dtype.is_const():
            raise TypeError("cannot store through a const pointer")
        block = convert(self._block(value), self._stored)
        descriptor, *starts = self._access(offsets)
        attributes = {"evict": eviction(eviction_policy)}
        current().op("tile.descriptor_store", [descriptor, block.handle, *starts], [], attributes)

    def _indices(self, offsets: Sequence[Any]) -> list[tensor]:
        rank = len(self.shape)
        starts = enumerate(coordinates(offsets, rank, "offsets", _types.int32))
        return [
            start + index_range(0, self.block_shape[axis], axis, rank) for axis, start in starts
        ]

    def _elements(self, indices: list[tensor]) -> tuple[tensor, Any]:
        """Returns pointers to the elements at `indices`, and which of them are in bounds."""
        pointers = self._base
        inside: Any = True
        for index, extent, stride in zip(indices, self.shape, self.strides, strict=True):
            pointers += convert(index, _types.int64) * stride
            inside &= (index >= 0) & (index < extent)
        return pointers, inside

    def _rows(self, rows: Any, column: Any) -> tuple[tensor, Any]:
        if len(self.block_shape) != 2 or self.block_shape[0] != 1:
            raise ValueError(
                f"gather and scatter need blocks of shape [1, n], not {self.block_shape}"
            )
        if not isinstance(rows, tensor) or len(rows.shape) != 1 or not rows.dtype.is_int():
            raise TypeError(f"the rows must be integers along one axis, not {describe(rows)}")
        columns = self._indices((0, column))[1]
        return self._elements([reshape_tile(rows, (rows.numel, 1)), columns])

    def gather(self, rows: tensor, column: Any) -> tensor:
        pointers, inside = self._rows(rows, column)
        return self._loaded(pointers.load(inside, math.nan if self._nan_fill else 0))

    def scatter(self, value: Any, rows: tensor, column: Any) -> None:
        pointers, inside = self._rows(rows, column)
        pointers.store(value, inside)

    atomic_add = _atomic("atomic_add")
    atomic_min = _atomic("atomic_min")
    atomic_max = _atomic("atomic_max")
    atomic_and = _atomic("atomic_and")
    atomic_or = _atomic("atomic_or")
    atomic_xor = _atomic("atomic_xor")
