"""LayerNorm's four launches as operators and as autograd functions.

Each one's derivatives are made of the others, so reverse and forward mode compose in any order, up
to the second derivative:

    launch      its backward             its forward-mode derivative
    forward     backward                 tangent
    backward    tangent and curvature    backward and curvature
    tangent     backward and curvature   tangent and curvature
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._common.derivatives import is_transformed, map_over_batch, without_derivative
from .._common.library import define, differentiate, is_traced
from . import kernels, second_order

_NO_GRADIENTS = (None, None, None)  # Those of the settings, with which all arguments end.


def _like(*tensors: Tensor | None) -> tuple[Tensor | None, ...]:
    return tuple(None if t is None else t.new_empty(t.shape) for t in tensors)


_SETTINGS = "SymInt width, float eps"
forward_operator = define(
    f"_layer_norm_forward(Tensor x, Tensor? weight, Tensor? bias, {_SETTINGS}, ScalarType dtype) "
    "-> Tensor",
    kernels.forward,
    fake=lambda x, *rest: x.new_empty(x.shape, dtype=rest[-1]),
)
_backward_operator = define(
    f"_layer_norm_backward(Tensor d_out, Tensor x, Tensor? weight, Tensor? bias, {_SETTINGS}) "
    "-> (Tensor, Tensor, Tensor)",
    kernels.backward,
    fake=lambda d_out, x, weight, bias, *settings: _like(x, weight, bias),
)
_tangent_operator = define(
    "_layer_norm_tangent(Tensor x, Tensor? weight, Tensor t_x, Tensor? t_weight, Tensor? t_bias, "
    f"{_SETTINGS}, ScalarType dtype) -> Tensor",
    second_order.tangent,
    fake=lambda x, *rest: x.new_empty(x.shape, dtype=rest[-1]),
)
_curvature_operator = define(
    "_layer_norm_curvature(Tensor d_out, Tensor x, Tensor? weight, Tensor t_x, Tensor? t_weight, "
    f"{_SETTINGS}) -> (Tensor, Tensor)",
    second_order.curvature,
    fake=lambda d_out, x, weight, *rest: _like(x, weight),
)


def _launch(run: Callable[..., Any], operator: Any, arguments: Sequence[Any]) -> Any:
    return (operator if is_traced(arguments[0]) else run)(*arguments)


def _add(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    return None if first is None or second is None else first + second


class _Launch(torch.autograd.Function):
    """The arguments are tensors and then the settings: the width, eps and the dtype of y."""

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.save_for_backward(*inputs[:-3])
        ctx.save_for_forward(*inputs[:-3])
        ctx.settings = inputs[-3:]

    @classmethod
    def call(cls, *arguments: Any) -> Any:
        return cls.apply(*arguments)  # type: ignore[no-untyped-call]

    @classmethod
    def vmap(cls, info: Any, axes: Sequence[int | None], *arguments: Any) -> Any:
        return map_over_batch(cls.call, info.batch_size, axes, arguments)


class _Forward(_Launch):
    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _launch(kernels.forward, forward_operator, arguments)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> Any:
        run = _Backward.call if torch.is_grad_enabled() or is_transformed() else _Backward.forward
        return *run(d_out, *ctx.saved_tensors, *ctx.settings), *_NO_GRADIENTS

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        x, weight, _ = ctx.saved_tensors
        return _Tangent.call(x, weight, *tangents[:3], *ctx.settings)

    @classmethod
    def vmap(cls, info: Any, axes: Sequence[int | None], *arguments: Any) -> Any:
        if axes[1] is None and axes[2] is None:  # With shared parameters, a batch is more rows.
            return cls.call(arguments[0].movedim(axes[0], 0), *arguments[1:]), 0
        return super().vmap(info, axes, *arguments)


class _Backward(_Launch):
    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _launch(kernels.backward, _backward_operator, arguments[:-1])

    @staticmethod
    def backward(ctx: Any, *of_gradients: Any) -> Any:
        d_out, x, weight, _ = ctx.saved_tensors
        of_d_out = None
        if ctx.needs_input_grad[0]:
            of_d_out = _Tangent.call(x, weight, *of_gradients, *ctx.settings)
        of_inputs = _curvature(d_out, x, weight, *of_gradients[:2], *ctx.settings)
        return of_d_out, *of_inputs, None, *_NO_GRADIENTS

    @staticmethod
    def jvp(ctx: Any, t_d_out: Tensor, t_x: Tensor, t_weight: Tensor | None, *unused: Any) -> Any:
        d_out, x, weight, bias = ctx.saved_tensors
        of_x, of_weight, of_bias = _Backward.call(t_d_out, x, weight, bias, *ctx.settings)
        bent_x, bent_weight = _curvature(d_out, x, weight, t_x, t_weight, *ctx.settings)
        return of_x + bent_x, _add(of_weight, bent_weight), of_bias


class _Tangent(_Launch):
    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _launch(second_order.tangent, _tangent_operator, arguments)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> Any:
        x, weight, t_x, t_weight, t_bias = ctx.saved_tensors
        of_inputs = _curvature(d_out, x, weight, t_x, t_weight, *ctx.settings)
        return *of_inputs, *_Backward.call(d_out, x, weight, t_bias, *ctx.settings), *_NO_GRADIENTS

    @staticmethod
    def jvp(ctx: Any, u_x: Tensor, u_weight: Tensor | None, *of_tangents: Any) -> Any:
        """The inputs move along `u_x` and `u_weight`."""
        x, weight, t_x, t_weight, _ = ctx.saved_tensors
        out = _Tangent.call(x, weight, *of_tangents[:3], *ctx.settings)
        bent, _ = _curvature(t_x, x, None, u_x, None, *ctx.settings)
        if weight is not None:
            bent = bent * weight + _Tangent.call(x, u_weight, t_x, None, None, *ctx.settings)
            bent = bent + _Tangent.call(x, t_weight, u_x, None, None, *ctx.settings)
        return (out + bent).to(out.dtype)


class _Curvature(_Launch):
    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _launch(second_order.curvature, _curvature_operator, arguments[:-1])

    @staticmethod
    def backward(ctx: Any, *of_results: Any) -> Any:
        """The Hessian is symmetric. `_curvature` refuses the gradients that are left out here."""
        of_tangents = _Curvature.call(*ctx.saved_tensors[:3], *of_results, *ctx.settings)
        return None, None, None, *of_tangents, *_NO_GRADIENTS


def _curvature(d_out: Tensor, x: Tensor, weight: Tensor | None, *rest: Any) -> Any:
    message = "layer_norm has no third derivative"
    point = (
        t if t is None else without_derivative(message, Tensor.detach, t)
        for t in (d_out, x, weight)
    )
    return _Curvature.call(*point, *rest)


class EagerForward(torch.autograd.Function):
    """`_Forward` for a plain call. PyTorch takes far longer to apply one with `setup_context`."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        ctx.save_for_backward(*arguments[:3])
        ctx.settings = arguments[3:]
        return kernels.forward(*arguments)

    backward: Any = staticmethod(_Forward.backward)


def normalize(*arguments: Any) -> Any:
    return _Forward.call(*arguments)


differentiate(forward_operator, _Forward)
