"""LayerNorm as a function, as a module and as an operator."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._common.checks import FLOATS, check, check_input, checked_eps
from .._common.derivatives import is_transformed, needs_backward
from .._common.library import define, is_traced, opaque
from . import functions, kernels

# The input, its weight and bias, the width, eps and the result's dtype.
_Arguments = tuple[Tensor, Tensor | None, Tensor | None, int, float, torch.dtype]
_SEQUENCES = (tuple, Sequence)  # The test for a tuple is the faster.


def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    keep_dtype: bool = False,
) -> Tensor:
    """Stands in for `torch.nn.functional.layer_norm`, with first and second derivatives.

    `input` is bf16, fp16 or fp32. `weight` and `bias` may have any of these dtypes, and all
    arithmetic is fp32. As in PyTorch, the result is fp32 under CUDA autocast, unless `keep_dtype`
    asks for the dtype of `input` there too.
    """
    shape = normalized_shape if isinstance(normalized_shape, _SEQUENCES) else (normalized_shape,)
    out: Tensor
    if is_transformed():
        out = opaque(functions.normalize)(*_checked(input, shape, weight, bias, eps, keep_dtype))
    elif is_traced(input):
        out = _operator(input, shape, weight, bias, eps, keep_dtype)
    else:
        arguments = _checked(input, shape, weight, bias, eps, keep_dtype)
        if not needs_backward(arguments[:3]):
            return kernels.forward(*arguments)
        out = functions.EagerForward.apply(*arguments)  # type: ignore[no-untyped-call]
    return out


class LayerNorm(torch.nn.LayerNorm):
    """`torch.nn.LayerNorm`, with its arguments and state dict, on tegula's kernels."""

    keep_dtype = False

    def __init__(self, *args: Any, keep_dtype: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.keep_dtype = keep_dtype

    def forward(self, input: Tensor) -> Tensor:
        shape, weight, bias = self.normalized_shape, self.weight, self.bias
        return layer_norm(input, shape, weight, bias, self.eps, keep_dtype=self.keep_dtype)


def _checked(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    keep_dtype: bool = False,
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
    is_widened = not keep_dtype and input.is_cuda and torch.is_autocast_enabled("cuda")
    dtype = torch.float32 if is_widened else input.dtype
    return input, weight, bias, math.prod(shape), checked_eps(eps), dtype


_operator = define(
    "layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None, "
    "float eps=1e-5, bool keep_dtype=False) -> Tensor",
    lambda *arguments: functions.forward_operator(*_checked(*arguments)),
)
