"""What the stages take."""

from typing import NamedTuple

import torch
from torch import Tensor

from .._device import ceil_div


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


def new_planes(pair: Tensor, channels: int, dtype: torch.dtype) -> Tensor:
    """Allocates planes with the positions of `pair`."""
    batch, rows, length, _ = pair.shape
    pitch = ceil_div(length, 16) * 16
    return torch.empty(channels, batch, rows, pitch, dtype=dtype, device=pair.device)
