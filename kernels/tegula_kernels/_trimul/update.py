"""The whole update, forward and backward, on checked and dense tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._common.checks import dense
from .._common.derivatives import first_derivative, needs_backward
from .._common.tiles import new_planes
from .backward.emit import emit_backward
from .backward.norm_linear import NormInput, input_gradient, parameter_gradients
from .backward.project import project_backward
from .contract import contract, contract_backward
from .emit import emit
from .operands import Plan, Tensors, output_dtype, unpack
from .project import project
from .repeat import Results, repeat_or_run
from .scaling import with_scale

NAME = "triangle_multiplicative_update"


class Mixer:
    """The steps that mix rows, for a process that has them all. `bands` has the other kind."""

    def contract(self, planes: Tensor, plan: Plan, keep: bool) -> tuple[Tensor, Tensor | None]:
        """Returns the product and, if asked, what `contract_backward` needs of the planes."""
        if planes.numel() == 0:
            return torch.empty_like(planes[len(planes) // 2 :]), planes
        return contract(planes, plan.outgoing, plan.numerics.precision), planes if keep else None

    def contract_backward(self, d_product: Tensor, kept: Tensor, plan: Plan) -> Tensor:
        if kept.numel() == 0:
            return torch.empty_like(kept, dtype=d_product.dtype)
        return contract_backward(d_product, kept, plan.outgoing, plan.numerics.precision)

    def own_rows(self, drop_mask: Tensor | None, pair: Tensor) -> Tensor | None:
        """Returns the part of the drop mask that applies to the rows of `pair`."""
        return drop_mask

    def all_rows(self, d_own_rows: Tensor, drop_mask: Tensor) -> Tensor:
        """The backward of `own_rows`."""
        return d_own_rows

    def complete(self, gradients: Tensors) -> None:
        """Adds the share of the rows held elsewhere to gradients that are sums over all rows."""


_LOCAL = Mixer()


def update(tensors: Tensors, plan: Plan, mixer: Mixer = _LOCAL) -> Tensor:
    if needs_backward(tensors):
        out: Tensor = _Update.apply(plan, mixer, *tensors)  # type: ignore[no-untyped-call]
        return out
    return forward(tensors, plan, False, mixer)[0]


def forward(tensors: Tensors, plan: Plan, keep: bool, mixer: Mixer = _LOCAL) -> Results:
    """Returns the result, and for `backward` the planes (if `keep`) and their product."""
    if mixer is _LOCAL:
        return repeat_or_run(_forward_by_stages, tensors, plan, keep)
    return _forward_by_stages(tensors, plan, keep, mixer)


def _forward_by_stages(tensors: Tensors, plan: Plan, keep: bool, mixer: Mixer = _LOCAL) -> Results:
    pair, mask, drop_mask, residual, weights = unpack(tensors, plan)
    numerics, is_empty = plan.numerics, pair.numel() == 0
    if is_empty:
        planes = new_planes(pair, len(weights.value_in.weight), numerics.dtype)
    else:
        numerics = with_scale(numerics, weights, pair)
        planes = project(pair, mask, weights.norm_in, weights.value_in, weights.gate_in, numerics)
    product, kept = mixer.contract(planes, plan, keep)
    del planes  # Unless they are kept, the output takes their memory.
    out = torch.empty_like(pair, dtype=output_dtype(residual, numerics))
    if not is_empty:
        emit(pair, product, weights, mixer.own_rows(drop_mask, pair), residual, numerics, out)
    return out, kept, product


def backward(
    d_out: Tensor, saved: list[Any], plan: Plan, needs: Sequence[bool], mixer: Mixer = _LOCAL
) -> Tensors:
    """Returns the gradients that `needs` asks for, and None for the others.

    `saved` has the planes, the product and then the call's tensors. It is emptied, so that each
    `del` below frees pair-sized tensors if nothing else holds them.
    """
    planes, product, *tensors = saved
    saved.clear()
    needs_pair, needs_mask, needs_drop, _, *needs_weight = needs
    pair, mask, drop_mask, _, weights = unpack(tensors, plan)
    numerics, precision = plan.numerics, plan.numerics.precision
    if pair.numel() == 0:
        # Other ranks may depend on this one.
        mixer.contract_backward(product.to(numerics.gradient_dtype), planes, plan)
        tensors[3] = d_out
        zeros = [torch.zeros_like(t) if n else None for t, n in zip(tensors, needs, strict=True)]
        mixer.complete(zeros)
        return zeros

    numerics = with_scale(numerics, weights, pair)
    d_value, d_gate_out, pair_statistics, product_statistics, d_drop_mask = emit_backward(
        d_out, pair, product, weights, mixer.own_rows(drop_mask, pair), numerics, needs_drop
    )
    if drop_mask is not None and d_drop_mask is not None:
        d_drop_mask = mixer.all_rows(d_drop_mask, drop_mask)
    source = NormInput(product, product_statistics, is_planes=True)
    layers = [(weights.value_out, d_value)]
    if any(needs_weight):
        d_norm_out, (d_value_out,) = parameter_gradients(
            source, weights.norm_out, layers, precision
        )
    d_product = input_gradient(source, weights.norm_out, layers, None, precision)
    del source, layers, product, d_value

    d_planes = mixer.contract_backward(d_product, planes, plan)
    del d_product, planes

    d_mask = torch.empty_like(mask) if mask is not None and needs_mask else None
    d_value = d_planes  # Each tile is overwritten once it has been read.
    d_gate = project_backward(d_planes, pair, mask, *weights[:3], numerics, d_value, d_mask)
    source = NormInput(pair, pair_statistics, is_planes=False)
    layers = [
        (weights.gate_out, d_gate_out),
        (weights.value_in, d_value),
        (weights.gate_in, d_gate),
    ]
    d_parameters: Tensors = [None] * len(needs_weight)
    if any(needs_weight):
        d_norm_in, (d_last, *d_first) = parameter_gradients(
            source, weights.norm_in, layers, precision
        )
        d_parameters = (*d_norm_in, *d_first[0], *d_first[1], *d_norm_out, *d_value_out, *d_last)
    d_pair = None
    if needs_pair:
        addend = d_out if plan.residual_is_pair else None
        d_pair = input_gradient(source, weights.norm_in, layers, addend, precision)
    every = (d_pair, d_mask, d_drop_mask, d_out, *d_parameters)
    gradients = [d if need else None for d, need in zip(every, needs, strict=True)]
    mixer.complete(gradients)
    return gradients


def save(ctx: Any, planes: Tensor | None, product: Tensor, tensors: Tensors) -> None:
    """The residual's gradient does not depend on it, so it is left out."""
    ctx.save_for_backward(planes, product, *tensors[:3], None, *tensors[4:])


class _Update(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: Plan, mixer: Mixer, *tensors: Tensor | None) -> Tensor:
        out, planes, product = forward(tensors, plan, True, mixer)
        ctx.plan, ctx.mixer = plan, mixer
        save(ctx, planes, product, tensors)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        saved = list(ctx.saved_tensors)
        ctx.maybe_clear_saved_tensors()
        needs = ctx.needs_input_grad[2:]

        def run() -> Tensors:
            return backward(dense(d_out), saved, ctx.plan, needs, ctx.mixer)

        return None, None, *first_derivative(NAME, run, d_out, saved)
