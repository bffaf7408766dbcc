"""LayerNorm as a function, as a module and as an operator."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from . import _layer_norm_kernels as kernels
from ._checks import FLOATS, all_dense, check, check_input, checked_eps, dense
from ._library import define, is_traced, needs_backward

# The input, its weight and bias, the width, eps and the result's dtype.
_Arguments = tuple[Tensor, Tensor | None, Tensor | None, int, float, torch.dtype]
_SEQUENCES = (tuple, Sequence)  # The test for a tuple is the faster.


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
    shape = normalized_shape if isinstance(normalized_shape, _SEQUENCES) else (normalized_shape,)
    out: Tensor
    if is_traced(input):
        out = _operator(input, shape, weight, bias, eps)
    else:
        arguments = _checked(input, shape, weight, bias, eps)
        if not needs_backward(arguments[:3]):
            return _forward(*arguments)
        out = _LayerNorm.apply(*arguments)  # type: ignore[no-untyped-call]
    return out


class LayerNorm(torch.nn.LayerNorm):
    """`torch.nn.LayerNorm`, with its arguments and state dict, on tegula's kernels."""

    def forward(self, input: Tensor) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


def _checked(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> _Arguments:
    check_input("input", input)
    shape = tuple(normalized_shape)
    if not shape or input.shape[-len(shape) :] != shape:
        raise ValueError(
            f"normalized_shape must be the last dimensions of input, which has shape "
            f"{list(input.shape)}, but is {list(shape)}"
        )
    device = input.device
    if weight is not None:
        check("weight", weight, shape, FLOATS, device)
    if bias is not None:
        check("bias", bias, shape, FLOATS, device)
    dtype = torch.float32 if input.is_cuda and torch.is_autocast_enabled("cuda") else input.dtype
    return input, weight, bias, math.prod(shape), checked_eps(eps), dtype


def _forward(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    width: int,
    eps: float,
    dtype: torch.dtype,
) -> Tensor:
    x, weight, bias = all_dense((x, weight, bias))
    return kernels.forward(x, width, weight, bias, eps, dtype)


def _backward(
    d_out: Tensor, x: Tensor, weight: Tensor | None, bias: Tensor | None, width: int, eps: float
) -> tuple[Tensor | None, ...]:
    x, weight, bias = all_dense((x, weight, bias))
    return kernels.backward(dense(d_out), x, width, weight, bias, eps)


def _save(ctx: Any, inputs: Sequence[Any], output: Tensor | None = None) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.width, ctx.eps = inputs[3:5]


@once_differentiable
def _gradients(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
    run: Any = _backward_operator if is_traced(d_out) else _backward
    return *run(d_out, *ctx.saved_tensors, ctx.width, ctx.eps), None, None, None


class _LayerNorm(torch.autograd.Function):
    """`_forward_operator` without the dispatcher."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        _save(ctx, arguments)
        return _forward(*arguments)

    backward: Any = staticmethod(_gradients)


_TENSORS = "Tensor x, Tensor? weight, Tensor? bias"
_forward_operator = define(
    f"_layer_norm_forward({_TENSORS}, SymInt width, float eps, ScalarType dtype) -> Tensor",
    _forward,
    fake=lambda x, weight, bias, width, eps, dtype: x.new_empty(x.shape, dtype=dtype),
)
_backward_operator = define(
    f"_layer_norm_backward(Tensor d_out, {_TENSORS}, SymInt width, float eps) "
    "-> (Tensor, Tensor, Tensor)",
    _backward,
    fake=lambda d_out, *rest: tuple(t if t is None else t.new_empty(t.shape) for t in rest[:3]),
)
torch.library.register_autograd(_forward_operator, _gradients, setup_context=_save)
_operator = define(
    "layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None, "
    "float eps=1e-5) -> Tensor",
    lambda *arguments: _forward_operator(*_checked(*arguments)),
)
