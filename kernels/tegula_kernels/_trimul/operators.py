"""The update as operators. To a tracer each is one opaque call, so no length reaches a guard."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .._checks import all_dense, dense
from .._library import define, needs_backward
from . import chunks, update
from .arguments import checked_call, torch_precision
from .operands import (
    PARAMETER_NAMES,
    TENSOR_NAMES,
    Numerics,
    Plan,
    Tensors,
    new_planes,
    output_dtype,
    unpack,
)

# The private operators all begin with a call's tensors and its plan.
_CALL = ", ".join(f"Tensor? {name}" for name in TENSOR_NAMES)
_CALL += ", bool outgoing, bool residual_is_pair, ScalarType dtype, str precision, float eps"
_RESIDUAL = TENSOR_NAMES.index("residual")


def _join(tensors: Tensors, plan: Plan) -> tuple[Any, ...]:
    return *tensors, plan.outgoing, plan.residual_is_pair, *plan.numerics


def _split(arguments: tuple[Any, ...]) -> tuple[Tensors, Plan, list[Any]]:
    outgoing, residual_is_pair, dtype, precision, eps, *rest = arguments[len(TENSOR_NAMES) :]
    plan = Plan(outgoing, residual_is_pair, Numerics(dtype, precision or torch_precision(), eps))
    return arguments[: len(TENSOR_NAMES)], plan, rest


def _forward(*arguments: Any) -> tuple[Tensor | None, ...]:
    tensors, plan, (keep,) = _split(arguments)
    out, planes, product = update.forward(all_dense(tensors), plan, keep)
    return (out, planes, product) if keep else (out, product.new_empty(0), product.new_empty(0))


def _fake_forward(*arguments: Any) -> tuple[Tensor, ...]:
    tensors, plan, (keep,) = _split(arguments)
    pair, _, _, residual, weights = unpack(tensors, plan)
    out = pair.new_empty(pair.shape, dtype=output_dtype(residual, plan.numerics))
    h, dtype = weights.value_out.weight.shape[1], plan.numerics.dtype
    if keep:
        return out, new_planes(pair, 2 * h, dtype), new_planes(pair, h, dtype)
    return out, pair.new_empty(0, dtype=dtype), pair.new_empty(0, dtype=dtype)


def _backward(*arguments: Any) -> list[Tensor]:
    tensors, plan, (d_out, planes, product, needs) = _split(arguments)
    gradients = update.backward(dense(d_out), all_dense((planes, product, *tensors)), plan, needs)
    return [gradient for gradient in gradients if gradient is not None]


def _fake_backward(*arguments: Any) -> list[Tensor]:
    tensors, _, (*_, needs) = _split(arguments)
    return [t.new_empty(t.shape) for t, need in zip(tensors, needs, strict=True) if need]


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    tensors, ctx.plan, (ctx.kept,) = _split(inputs)
    _, planes, product = output
    ctx.mark_non_differentiable(planes, product)
    ctx.set_materialize_grads(False)
    update.save(ctx, planes, product, tensors)


@once_differentiable
def _gradients(ctx: Any, d_out: Tensor | None, *unused: None) -> tuple[Tensor | None, ...]:
    gradients: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
    if d_out is None:
        return tuple(gradients)
    planes, product, *tensors = ctx.saved_tensors
    call = _join(tensors, ctx.plan)
    if not ctx.kept:  # The graph was traced for inference.
        _, planes, product = _forward_operator(*call, True)
    needs = list(ctx.needs_input_grad[: len(tensors)])
    if needs[_RESIDUAL]:  # An operator may not return its own argument.
        needs[_RESIDUAL], gradients[_RESIDUAL] = False, d_out
    computed = iter(_backward_operator(*call, d_out, planes, product, needs))
    for index, need in enumerate(needs):
        if need:
            gradients[index] = next(computed)
    return tuple(gradients)


def _into(*arguments: Any) -> None:
    tensors, plan, (out, workspace_bytes) = _split(arguments)
    chunks.update_into(tensors, plan, out, workspace_bytes)
    torch.autograd.graph.increment_version(out)


def update_into(tensors: Tensors, plan: Plan, out: Tensor, workspace_bytes: int | None) -> None:
    _into_operator(*_join(tensors, plan), out, workspace_bytes)


def _composite(
    x: Tensor,
    direction: str = "outgoing",
    mask: Tensor | None = None,
    *rest: Any,
    residual: Tensor | None = None,
    drop_mask: Tensor | None = None,
) -> Tensor:
    # The dispatcher leaves out the trailing arguments that have their defaults.
    defaults: tuple[Any, ...] = (*[None] * len(PARAMETER_NAMES), 1e-5, None)
    *parameters, eps, precision = rest + defaults[len(rest) :]
    given = (x, mask, drop_mask, residual, *parameters)
    tensors, plan = checked_call(given, direction, eps, precision)
    out: Tensor = _forward_operator(*_join(tensors, plan), needs_backward(tensors))[0]
    return out if x.ndim == 4 else out.view(x.shape)


_forward_operator = define(
    f"_trimul_forward({_CALL}, bool keep) -> (Tensor, Tensor, Tensor)", _forward, _fake_forward
)
_backward_operator = define(
    f"_trimul_backward({_CALL}, Tensor d_out, Tensor planes, Tensor product, bool[] needs) "
    "-> Tensor[]",
    _backward,
    _fake_backward,
)
torch.library.register_autograd(_forward_operator, _gradients, setup_context=_save)
_into_operator = define(
    f"_trimul_into({_CALL}, Tensor(a!) result, SymInt? workspace_bytes) -> ()",
    _into,
    fake=lambda *arguments: None,
)
operator = define(
    'triangle_multiplicative_update(Tensor x, str direction="outgoing", Tensor? mask=None, '
    + "".join(f"Tensor? {name}=None, " for name in PARAMETER_NAMES)
    + "float eps=1e-5, str? precision=None, *, Tensor? residual=None, Tensor? drop_mask=None) "
    + "-> Tensor",
    _composite,
)
