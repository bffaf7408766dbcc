"""Tensor descriptors made on the host and passed to a kernel as one argument."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

__all__ = ["TensorDescriptor"]


@dataclasses.dataclass
class TensorDescriptor:
    """Describes `base` as an array of `shape` and `strides`, accessed in tiles of `block_shape`.

    The kernel receives what `tl.make_tensor_descriptor` returns. Strides count elements. The last
    one is 1, and the others and the base address are multiples of 16 bytes. Loads outside `shape`
    give zero, or NaN with `padding="nan"`. With `round_f32_to_tf32`, loads round fp32 to the
    nearest tf32, where a `dot` would cut it off. That happens in registers, at some cost.
    """

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"
    round_f32_to_tf32: bool = False

    def __post_init__(self) -> None:
        rank = len(self.shape)
        if not 1 <= rank <= 5:
            raise ValueError(f"a tensor descriptor has 1 to 5 dimensions, not {rank}")
        if len(self.strides) != rank or len(self.block_shape) != rank:
            raise ValueError(f"shape has {rank} dimensions, so strides and block_shape need {rank}")
        if not all(0 < extent < 2**31 for extent in self.shape):
            raise ValueError(f"extents must be positive and below 2**31, not {tuple(self.shape)}")
        if self.strides[-1] != 1:
            raise ValueError(f"the last stride must be 1, not {self.strides[-1]}")
        if any(
            stride < 0 or stride * self.base.dtype.itemsize % 16 for stride in self.strides[:-1]
        ):
            raise ValueError(
                f"strides must be non-negative multiples of 16 bytes, not {tuple(self.strides)}"
            )
        if self.padding not in ("zero", "nan"):
            raise ValueError(f"padding must be 'zero' or 'nan', not {self.padding!r}")
        if self.padding == "nan" and "float" not in str(self.base.dtype):
            raise ValueError(f"padding with NaN needs a float tensor, not {self.base.dtype}")
        self.round_f32_to_tf32 = bool(self.round_f32_to_tf32)
        if self.round_f32_to_tf32 and not str(self.base.dtype).endswith(("float32", "fp32")):
            raise ValueError(f"round_f32_to_tf32 needs an fp32 tensor, not {self.base.dtype}")

    @staticmethod
    def from_tensor(
        tensor: Any,
        block_shape: Sequence[int],
        padding: str = "zero",
        round_f32_to_tf32: bool = False,
    ) -> TensorDescriptor:
        """Describes the whole of a torch tensor, or of a NumPy or CuPy array."""
        if hasattr(tensor, "stride"):
            strides = tensor.stride()
        else:
            strides = tuple(stride // tensor.itemsize for stride in tensor.strides)
        return TensorDescriptor(
            tensor, tensor.shape, strides, block_shape, padding, round_f32_to_tf32
        )
