"""The whole update, forward and backward, on checked arguments."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .._checks import dense
from .contract import contract, contract_backward
from .emit import emit, emit_backward
from .norm_linear import NormInput, input_gradient, parameter_gradients
from .operands import Linear, Norm, Numerics, Weights
from .project import project, project_backward


def update(
    pair: Tensor,
    mask: Tensor | None,
    drop_mask: Tensor | None,
    residual: Tensor | None,
    weights: Weights,
    outgoing: bool,
    numerics: Numerics,
) -> Tensor:
    """`pair` is [batch, length, length, c], and all tensors are dense."""
    if torch.is_grad_enabled():
        # A residual that is the input is passed once, so that one kernel sums its two gradients.
        plan = _Plan(outgoing, numerics, residual_is_pair=residual is pair)
        other_residual = None if residual is pair else residual
        tensors = (pair, mask, drop_mask, other_residual, *_flatten(weights))
        if any(tensor is not None and tensor.requires_grad for tensor in tensors):
            out: Tensor = _Update.apply(plan, *tensors)  # type: ignore[no-untyped-call]
            return out
    if pair.numel() == 0:
        return _new_output(pair, residual, numerics)
    planes = project(pair, mask, weights.norm_in, weights.value_in, weights.gate_in, numerics)
    product = contract(planes, outgoing, numerics.precision)
    del planes  # The output takes their memory.
    out = _new_output(pair, residual, numerics)
    emit(pair, product, weights, drop_mask, residual, numerics, out)
    return out


def _new_output(pair: Tensor, residual: Tensor | None, numerics: Numerics) -> Tensor:
    """The update has the planes' dtype, and adding the residual promotes it."""
    if residual is None or residual.dtype == numerics.dtype:
        return torch.empty_like(pair, dtype=numerics.dtype)
    return torch.empty_like(pair, dtype=torch.float32)


def _flatten(weights: Weights) -> list[Tensor | None]:
    return [tensor for layer in weights for tensor in layer]


def _unflatten(tensors: Iterable[Any]) -> Weights:
    rest = iter(tensors)
    kinds: tuple[Any, ...] = (Norm, Linear, Linear) * 2
    return Weights(*(kind(next(rest), next(rest)) for kind in kinds))


class _Plan(NamedTuple):
    outgoing: bool
    numerics: Numerics
    residual_is_pair: bool


class _Update(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        plan: _Plan,
        pair: Tensor,
        mask: Tensor | None,
        drop_mask: Tensor | None,
        residual: Tensor | None,
        *parameters: Tensor | None,
    ) -> Tensor:
        weights, numerics = _unflatten(parameters), plan.numerics
        residual = pair if plan.residual_is_pair else residual
        out = _new_output(pair, residual, numerics)
        planes = product = None
        if pair.numel() != 0:
            planes = project(pair, mask, *weights[:3], numerics)
            product = contract(planes, plan.outgoing, numerics.precision)
            emit(pair, product, weights, drop_mask, residual, numerics, out)
        ctx.plan = plan
        ctx.save_for_backward(planes, product, pair, mask, drop_mask, *parameters)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        planes, product, pair, mask, drop_mask, *parameters = ctx.saved_tensors
        # Unless the graph is retained, each `del` below now frees pair-sized tensors.
        ctx.maybe_clear_saved_tensors()
        _, needs_pair, needs_mask, needs_drop, needs_residual, *needs_weight = ctx.needs_input_grad
        if pair.numel() == 0:
            inputs = (pair, mask, drop_mask, d_out if needs_residual else None, *parameters)
            return None, *(None if t is None else torch.zeros_like(t) for t in inputs)
        outgoing, numerics, residual_is_pair = ctx.plan
        weights, precision, d_out = _unflatten(parameters), numerics.precision, dense(d_out)

        d_value, d_gate_out, pair_statistics, product_statistics, d_drop_mask = emit_backward(
            d_out, pair, product, weights, drop_mask, numerics, needs_drop
        )
        source = NormInput(product, product_statistics, is_planes=True)
        layers = [(weights.value_out, d_value)]
        if any(needs_weight):
            d_norm_out, (d_value_out,) = parameter_gradients(
                source, weights.norm_out, layers, precision
            )
        d_product = input_gradient(source, weights.norm_out, layers, None, precision)
        del source, layers, product, d_value

        d_planes = contract_backward(d_product, planes, outgoing, precision)
        del d_product, planes

        d_mask = torch.empty_like(mask) if needs_mask else None
        d_value = d_planes  # Each tile is overwritten once it has been read.
        d_gate = project_backward(d_planes, pair, mask, *weights[:3], numerics, d_value, d_mask)
        source = NormInput(pair, pair_statistics, is_planes=False)
        layers = [
            (weights.gate_out, d_gate_out),
            (weights.value_in, d_value),
            (weights.gate_in, d_gate),
        ]
        d_parameters: list[Tensor | None] = [None] * len(parameters)
        if any(needs_weight):
            d_norm_in, (d_last, *d_first) = parameter_gradients(
                source, weights.norm_in, layers, precision
            )
            d_parameters = _flatten(
                Weights(d_norm_in, d_first[0], d_first[1], d_norm_out, d_value_out, d_last)
            )
        d_pair = None
        if needs_pair:
            addend = d_out if residual_is_pair else None
            d_pair = input_gradient(source, weights.norm_in, layers, addend, precision)
        return None, d_pair, d_mask, d_drop_mask, d_out if needs_residual else None, *d_parameters
