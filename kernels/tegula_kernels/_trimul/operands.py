"""What the stages take."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

PARAMETER_NAMES = tuple(
    f"{layer}_{kind}"
    for layer in ("norm_in", "p_in", "g_in", "norm_out", "p_out", "g_out")
    for kind in ("weight", "bias")
)
TENSOR_NAMES = ("x", "mask", "drop_mask", "residual", *PARAMETER_NAMES)

Tensors = Sequence[Any]
"""A call's tensors, or their gradients, in the order of `TENSOR_NAMES`. Absent ones are None.

`x` and `residual` have one batch dimension. A residual that is `x` counts as absent, so that one
kernel can sum its two gradients.
"""


class Norm(NamedTuple):
    weight: Tensor | None
    bias: Tensor | None


class Linear(NamedTuple):
    weight: Tensor
    bias: Tensor | None


class Weights(NamedTuple):
    """The update's parameters, or their gradients."""

    norm_in: Norm
    value_in: Linear
    gate_in: Linear
    norm_out: Norm
    value_out: Linear
    gate_out: Linear


class Numerics(NamedTuple):
    dtype: torch.dtype
    """The type of the planes and of every dot's operands."""
    precision: str
    """The `input_precision` of dots, which matters only in fp32."""
    eps: float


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


def pitch_of(length: int) -> int:
    return (length + 15) // 16 * 16


def new_planes(pair: Tensor, channels: int, dtype: torch.dtype) -> Tensor:
    """Allocates planes with the positions of `pair`."""
    batch, rows, length, _ = pair.shape
    return torch.empty(channels, batch, rows, pitch_of(length), dtype=dtype, device=pair.device)
