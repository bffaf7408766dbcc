"""The update as operators. To a tracer each is one opaque call, so no length reaches a guard."""

import functools
from typing import Any

import torch
from torch import Tensor

from .._common.checks import all_dense, dense
from .._common.derivatives import first_derivative, needs_backward
from .._common.library import define, differentiate
from .._common.precision import torch_precision
from .._common.tiles import new_planes
from . import chunks, update
from .arguments import checked_call
from .operands import PARAMETER_NAMES, TENSOR_NAMES, Numerics, Plan, Tensors, output_dtype, unpack

_RESIDUAL = TENSOR_NAMES.index("residual")


def _schema(name: str, own: str, results: str) -> str:
    """A private operator takes a call's tensors and its plan, around its `own` arguments."""
    tensors = ", ".join(f"Tensor? {name}" for name in TENSOR_NAMES)
    plan = "bool outgoing, bool residual_is_pair, ScalarType dtype, str precision, float eps"
    return f"{name}({tensors}, {plan}, {own}, float? norm_out_eps=None) -> {results}"


def _join(tensors: Tensors, plan: Plan, *own: Any) -> tuple[Any, ...]:
    dtype, precision, eps, norm_out_eps, _ = plan.numerics
    return *tensors, plan.outgoing, plan.residual_is_pair, dtype, precision, eps, *own, norm_out_eps


def _split(arguments: tuple[Any, ...], count: int) -> tuple[Tensors, Plan, list[Any]]:
    """Undoes `_join` for `count` own arguments. The dispatcher leaves out a trailing default."""
    outgoing, residual_is_pair, dtype, precision, eps, *rest = arguments[len(TENSOR_NAMES) :]
    norm_out_eps = (*rest, None)[count] or eps
    numerics = Numerics(dtype, precision or torch_precision(), eps, norm_out_eps)
    return arguments[: len(TENSOR_NAMES)], Plan(outgoing, residual_is_pair, numerics), rest[:count]


def _forward(*arguments: Any) -> tuple[Tensor | None, ...]:
    tensors, plan, (keep,) = _split(arguments, 1)
    out, planes, product = update.forward(all_dense(tensors), plan, keep)
    return (out, planes, product) if keep else (out, product.new_empty(0), product.new_empty(0))


def _fake_forward(*arguments: Any) -> tuple[Tensor, ...]:
    tensors, plan, (keep,) = _split(arguments, 1)
    pair, _, _, residual, weights = unpack(tensors, plan)
    out = pair.new_empty(pair.shape, dtype=output_dtype(residual, plan.numerics))
    h, dtype = weights.value_out.weight.shape[1], plan.numerics.dtype
    if keep:
        return out, new_planes(pair, 2 * h, dtype), new_planes(pair, h, dtype)
    return out, pair.new_empty(0, dtype=dtype), pair.new_empty(0, dtype=dtype)


def _backward(*arguments: Any) -> list[Tensor]:
    tensors, plan, (d_out, planes, product, needs) = _split(arguments, 4)
    gradients = update.backward(dense(d_out), all_dense((planes, product, *tensors)), plan, needs)
    return [gradient for gradient in gradients if gradient is not None]


def _fake_backward(*arguments: Any) -> list[Tensor]:
    tensors, _, (*_, needs) = _split(arguments, 4)
    return [t.new_empty(t.shape) for t, need in zip(tensors, needs, strict=True) if need]


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, ...]:
        tensors, ctx.plan, (ctx.kept,) = _split(arguments, 1)
        out, planes, product = _forward_operator(*arguments)
        ctx.mark_non_differentiable(planes, product)
        ctx.set_materialize_grads(False)
        update.save(ctx, planes, product, tensors)
        return out, planes, product

    @staticmethod
    def backward(ctx: Any, d_out: Tensor | None, *unused: None) -> tuple[Tensor | None, ...]:
        gradients: Tensors = ()
        if d_out is not None:
            saved = ctx.saved_tensors
            run = functools.partial(_gradients, ctx, d_out, saved)
            gradients = first_derivative(update.NAME, run, d_out, saved)
        return *gradients, *[None] * (len(ctx.needs_input_grad) - len(gradients))

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> None:
        raise NotImplementedError(f"{update.NAME} has no forward-mode derivative")


def _gradients(ctx: Any, d_out: Tensor, saved: Tensors) -> Tensors:
    planes, product, *tensors = saved
    if not ctx.kept:  # The graph was traced for inference.
        _, planes, product = _forward_operator(*_join(tensors, ctx.plan, True))
    needs = list(ctx.needs_input_grad[: len(tensors)])
    # An operator may not return its own argument, which the residual's gradient is.
    d_residual, needs[_RESIDUAL] = d_out if needs[_RESIDUAL] else None, False
    computed = iter(_backward_operator(*_join(tensors, ctx.plan, d_out, planes, product, needs)))
    gradients = [next(computed) if need else None for need in needs]
    gradients[_RESIDUAL] = d_residual
    return gradients


def _into(*arguments: Any) -> None:
    tensors, plan, (out, workspace_bytes) = _split(arguments, 2)
    chunks.update_into(tensors, plan, out, workspace_bytes)


def update_into(tensors: Tensors, plan: Plan, out: Tensor, workspace_bytes: int | None) -> None:
    _into_operator(*_join(tensors, plan, out, workspace_bytes))


def _composite(
    x: Tensor,
    direction: str = "outgoing",
    mask: Tensor | None = None,
    *rest: Any,
    residual: Tensor | None = None,
    drop_mask: Tensor | None = None,
    norm_out_eps: float | None = None,
) -> Tensor:
    # The dispatcher leaves out the trailing arguments that have their defaults.
    defaults: tuple[Any, ...] = (*[None] * len(PARAMETER_NAMES), 1e-5, None)
    *parameters, eps, precision = rest + defaults[len(rest) :]
    given = (x, mask, drop_mask, residual, *parameters)
    tensors, plan = checked_call(given, direction, (eps, norm_out_eps), precision)
    out: Tensor = _forward_operator(*_join(tensors, plan, needs_backward(tensors)))[0]
    return out if x.ndim == 4 else out.view(x.shape)


_forward_operator = define(
    _schema("_trimul_forward", "bool keep", "(Tensor, Tensor, Tensor)"), _forward, _fake_forward
)
differentiate(_forward_operator, _Forward)
_backward_operator = define(
    _schema(
        "_trimul_backward", "Tensor d_out, Tensor planes, Tensor product, bool[] needs", "Tensor[]"
    ),
    _backward,
    _fake_backward,
)
_into_operator = define(
    _schema("_trimul_into", "Tensor(a!) result, SymInt? workspace_bytes", "()"),
    _into,
    fake=lambda *arguments: None,
)
operator = define(
    'triangle_multiplicative_update(Tensor x, str direction="outgoing", Tensor? mask=None, '
    + "".join(f"Tensor? {name}=None, " for name in PARAMETER_NAMES)
    + "float eps=1e-5, str? precision=None, *, Tensor? residual=None, Tensor? drop_mask=None, "
    + "float? norm_out_eps=None) -> Tensor",
    _composite,
)
