"""LayerNorm as a function and as a module."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from . import _layer_norm_kernels as kernels
from ._checks import FLOATS, check_input, checked_eps, checked_or_none, dense


def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Stands in for `torch.nn.functional.layer_norm`, forward and backward.

    `input` is bf16, fp16 or fp32. `weight` and `bias` may have any of these dtypes, and all
    arithmetic is fp32. As in PyTorch, the result is fp32 under CUDA autocast.
    """
    check_input("input", input)
    shape = (
        tuple(normalized_shape) if isinstance(normalized_shape, Sequence) else (normalized_shape,)
    )
    if not shape or input.shape[-len(shape) :] != shape:
        raise ValueError(
            f"normalized_shape must be the last dimensions of input, which has shape "
            f"{list(input.shape)}, but is {list(shape)}"
        )
    weight = checked_or_none("weight", weight, shape, FLOATS, input.device)
    bias = checked_or_none("bias", bias, shape, FLOATS, input.device)
    dtype = torch.float32 if input.is_cuda and torch.is_autocast_enabled("cuda") else input.dtype
    arguments = (dense(input), math.prod(shape), weight, bias, checked_eps(eps), dtype)
    if torch.is_grad_enabled() and any(
        tensor is not None and tensor.requires_grad for tensor in (input, weight, bias)
    ):
        out: Tensor = _LayerNorm.apply(*arguments)  # type: ignore[no-untyped-call]
        return out
    return kernels.forward(*arguments)


class LayerNorm(torch.nn.LayerNorm):
    """`torch.nn.LayerNorm`, with its arguments and state dict, on tegula's kernels."""

    def forward(self, input: Tensor) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class _LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        width: int,
        weight: Tensor | None,
        bias: Tensor | None,
        eps: float,
        dtype: torch.dtype,
    ) -> Tensor:
        ctx.save_for_backward(x, weight, bias)
        ctx.width, ctx.eps = width, eps
        return kernels.forward(x, width, weight, bias, eps, dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, bias = ctx.saved_tensors
        d_x, d_weight, d_bias = kernels.backward(dense(d_out), x, ctx.width, weight, bias, ctx.eps)
        return d_x, None, d_weight, d_bias, None, None
