"""What the stages take."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._common.linear import Linear
from .._common.norm import Norm

PARAMETER_NAMES = tuple(
    f"{layer}_{kind}"
    for layer in ("norm_in", "p_in", "g_in", "norm_out", "p_out", "g_out")
    for kind in ("weight", "bias")
)
TENSOR_NAMES = ("x", "mask", "drop_mask", "residual", *PARAMETER_NAMES)

Tensors = Sequence[Any]
"""A call's tensors, or their gradients, in the order of `TENSOR_NAMES`. Absent ones are None.

`x` and `residual` have one batch dimension. A residual that is `x` counts as absent, so that one
kernel can sum its two gradients. `mask` has an entry for each position, and `drop_mask_axes` gives
the form of `drop_mask`.
"""


class Weights(NamedTuple):
    """The update's parameters."""

    norm_in: Norm
    value_in: Linear
    gate_in: Linear
    norm_out: Norm
    value_out: Linear
    gate_out: Linear


class Numerics(NamedTuple):
    dtype: torch.dtype
    """The type of the planes and of the operands of the forward's dots."""
    precision: str
    """The `input_precision` of dots in fp32."""
    norm_in_eps: float
    norm_out_eps: float
    scale: Tensor | None = None
    """The factor that keeps fp16 planes in range, once `with_scale` has computed it."""

    @property
    def gradient_dtype(self) -> torch.dtype:
        """The type of the planes that hold gradients.

        These span more than fp16's range: a position's gradient is divided by its deviation, which
        is sqrt(eps) where all terms of the product are masked out and can be huge elsewhere.
        """
        return torch.float32 if self.dtype == torch.float16 else self.dtype


class Plan(NamedTuple):
    """What a call consists of besides its tensors."""

    outgoing: bool
    residual_is_pair: bool
    numerics: Numerics


def unpack(
    tensors: Tensors, plan: Plan
) -> tuple[Tensor, Tensor | None, Tensor | None, Tensor | None, Weights]:
    """Returns the pair tensor, the mask, the drop mask, the residual and the weights."""
    t, new = tensors, tuple.__new__  # A named tuple's own constructor takes twice as long.
    weights = new(Weights, (
        new(Norm, (t[4], t[5])), new(Linear, (t[6], t[7])), new(Linear, (t[8], t[9])),
        new(Norm, (t[10], t[11])), new(Linear, (t[12], t[13])), new(Linear, (t[14], t[15])),
    ))  # fmt: skip
    return t[0], t[1], t[2], t[0] if plan.residual_is_pair else t[3], weights


def output_dtype(residual: Tensor | None, numerics: Numerics) -> torch.dtype:
    """The update has the planes' dtype, and adding the residual promotes it."""
    return numerics.dtype if residual is None or residual.dtype == numerics.dtype else torch.float32


def drop_mask_axes(drop_mask: Tensor, pair: Tensor) -> Tensor:
    """Returns the drop mask as [batch, rows or 1, length or 1, c or 1].

    With any other number of axes than four, it holds one row for each batch element.
    """
    return drop_mask if drop_mask.ndim == 4 else drop_mask.view(len(pair), 1, *pair.shape[2:])


def rows_of_drop_mask(drop_mask: Tensor | None, pair: Tensor, rows: slice) -> Tensor | None:
    """Returns what a band of rows needs of the drop mask."""
    if drop_mask is None:
        return None
    drop_mask = drop_mask_axes(drop_mask, pair)
    return drop_mask if drop_mask.shape[1] == 1 else drop_mask[:, rows].contiguous()
