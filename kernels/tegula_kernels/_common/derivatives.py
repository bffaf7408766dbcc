"""Help for autograd functions, so that a derivative is either right or an error.

PyTorch drops a derivative in silence in two cases: a tangent that reaches a kernel directly, and a
gradient that a kernel computed, when it is differentiated again.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

Tensors = Sequence[Any]
"""A call's tensors, or their gradients. Absent ones are None."""

is_in_torch_func = torch._C._are_functorch_transforms_active


def needs_backward(tensors: Iterable[Tensor | None]) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


def is_transformed() -> bool:
    """Whether the call is inside `forward_ad.dual_level` or a transform of `torch.func`."""
    return forward_ad._current_level >= 0 or is_in_torch_func()


def has_tangent(values: Iterable[object]) -> bool:
    return forward_ad._current_level >= 0 and any(
        isinstance(value, Tensor) and forward_ad.unpack_dual(value).tangent is not None  # type: ignore[no-untyped-call]
        for value in values
    )


def refuse_transforms(operation: str, values: Iterable[object]) -> None:
    if is_in_torch_func():
        raise NotImplementedError(f"{operation} does not support the transforms of torch.func")
    if has_tangent(values):
        raise NotImplementedError(f"{operation} has no forward-mode derivative")


def without_derivative(message: str, run: Callable[..., Any], *tensors: Tensor | None) -> Any:
    """Returns `run(*tensors)`. Differentiating the result raises an error with this message."""
    return _WithoutDerivative.apply(message, run, *tensors)  # type: ignore[no-untyped-call]


def first_derivative(
    operation: str, run: Callable[[], Tensors], d_out: Tensor, saved: Tensors
) -> Tensors:
    """Returns the gradients that `run` computes. Differentiating them raises an error."""
    if not (torch.is_grad_enabled() or is_transformed()):
        return run()
    message = f"{operation} has no second derivative"
    gradients: Tensors = without_derivative(message, lambda *_: tuple(run()), d_out, *saved)
    return gradients


class _WithoutDerivative(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(message: str, run: Callable[..., Any], *tensors: Tensor | None) -> Any:
        return run(*tensors)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.message = inputs[0]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> None:
        raise NotImplementedError(ctx.message)

    jvp = backward


def map_over_batch(
    run: Callable[..., Any], size: int, axes: Sequence[int | None], arguments: Sequence[Any]
) -> tuple[Any, Any]:
    """A `vmap` rule that calls `run` for each element. Returns the results and their batch axes."""
    pairs = list(zip(arguments, axes, strict=True))
    results = [
        run(*(value if axis is None else value.select(axis, index) for value, axis in pairs))
        for index in range(size)
    ]
    if isinstance(results[0], Tensor):
        return torch.stack(results), 0
    stacked = tuple(None if t[0] is None else torch.stack(t) for t in zip(*results, strict=True))
    return stacked, tuple(None if tensor is None else 0 for tensor in stacked)
