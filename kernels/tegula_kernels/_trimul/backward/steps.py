"""The order of the backward's kernels, and what each may free.

A gated projection's backward has three parts: the gradients of its two layers' results, those of
the weights, and that of its input. The more of them one kernel holds, the fewer passes there are.
`resident` has all three, `streamed` the first and the last, and other calls take a kernel for each.
"""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from ..._common.norm_gradients import NormGradients
from ..mixer import Mixer
from ..operands import Plan, Tensors, unpack
from ..scaling import with_scale
from . import resident, streamed
from .emit import emit_backward
from .norm_linear import NormInput, input_gradient, parameter_gradients
from .project import project_backward


def backward(saved: list[Any], plan: Plan, needs: Sequence[bool], mixer: Mixer) -> Tensors:
    """Returns the gradients that `needs` asks for, and None for the others.

    `saved` has the result's gradient, the planes, the product and then the call's tensors. It is
    emptied, so that each `del` below frees pair-sized tensors if nothing else holds them.
    """
    d_out, pair, needs_masks = saved[0], saved[3], any(needs[1:3])
    if pair.numel() == 0:
        every = _of_nothing(saved, plan, mixer)
    elif not needs_masks and resident.can_stay(pair, saved[2], d_out):
        every = _resident(saved, plan, mixer)
    else:
        every = _by_parts(saved, plan, needs, mixer)
    gradients = [d if need else None for d, need in zip(every, needs, strict=True)]
    mixer.complete(gradients)
    return gradients


def _of_nothing(saved: list[Any], plan: Plan, mixer: Mixer) -> Tensors:
    d_out, planes, product, *tensors = saved
    # Other ranks may depend on this one.
    mixer.contract_backward(product.to(plan.numerics.gradient_dtype), planes, plan)
    tensors[3] = d_out
    return [None if t is None else torch.zeros_like(t) for t in tensors]


def _resident(saved: list[Any], plan: Plan, mixer: Mixer) -> Tensors:
    d_out, planes, product, *tensors = saved
    saved.clear()
    pair, mask, drop_mask, _, weights = unpack(tensors, plan)
    of_pair = NormGradients(weights.norm_in, [weights.value_in, weights.gate_in, weights.gate_out])
    of_product = NormGradients(weights.norm_out, [weights.value_out])
    h, eps = product.shape[0], plan.numerics.norm_in_eps

    d_product, e, shares = resident.emit_backward(
        d_out, pair, product, weights, mixer.own_rows(drop_mask, pair), plan.numerics
    )
    of_product.add(shares[0], [0])
    of_pair.add(shares[1], [2])
    del product, shares

    d_halves = mixer.contract_backward_by_halves(d_product, planes, plan)
    del d_product, planes
    for half in (slice(0, h), slice(h, 2 * h)):
        parameters = weights.norm_in, weights.value_in.rows(half), weights.gate_in.rows(half)
        is_last = half.start > 0
        addend = d_out if is_last and plan.residual_is_pair else None
        of_half = resident.project_backward(
            next(d_halves), pair, mask, parameters, eps, e, is_last, addend
        )
        of_pair.add(of_half, [0, 1], half)
        del of_half

    d_norm_in, (d_value_in, d_gate_in, d_gate_out) = of_pair.finish()
    d_norm_out, (d_value_out,) = of_product.finish()
    first, last = (*d_norm_in, *d_value_in, *d_gate_in), (*d_norm_out, *d_value_out, *d_gate_out)
    return e, None, None, d_out, *first, *last


def _by_parts(saved: list[Any], plan: Plan, needs: Sequence[bool], mixer: Mixer) -> Tensors:
    d_out, planes, product, *tensors = saved
    saved.clear()
    needs_pair, needs_mask, needs_drop, _, *needs_weight = needs
    pair, mask, drop_mask, _, weights = unpack(tensors, plan)
    numerics = with_scale(plan.numerics, weights, pair)
    precision, needs_weights = numerics.precision, any(needs_weight)

    d_value, d_last, statistics, product_statistics, d_drop_mask = emit_backward(
        d_out, pair, product, weights, mixer.own_rows(drop_mask, pair), numerics, needs_drop
    )
    if drop_mask is not None and d_drop_mask is not None:
        d_drop_mask = mixer.all_rows(d_drop_mask, drop_mask)
    source = NormInput(product, product_statistics, numerics.norm_out_eps, is_planes=True)
    layers = [(weights.value_out, d_value)]
    if needs_weights:
        d_norm_out, (d_value_out,) = parameter_gradients(
            source, weights.norm_out, layers, precision
        )
    d_product = input_gradient(source, weights.norm_out, layers, None, precision)
    del source, layers, product, product_statistics, d_value

    # Each tile of this is overwritten with the values' gradient once it has been read.
    d_planes = mixer.contract_backward(d_product, planes, plan)
    del d_product, planes

    addend = d_out if plan.residual_is_pair else None
    source = NormInput(pair, statistics, numerics.norm_in_eps, is_planes=False)
    d_pair = d_mask = both = None
    if needs_pair and not needs_mask:
        both = streamed.project_backward(
            d_planes, d_last, source, mask, weights, addend, needs_weights
        )
    if both is not None:
        d_pair, d_logit = both
    else:
        d_mask = torch.empty_like(mask) if mask is not None and needs_mask else None
        d_logit = project_backward(d_planes, pair, mask, weights, numerics, d_mask)
    # `d_logit` is None only if neither of the two steps below is needed.
    gate_in = weights.gate_in, cast(Tensor, d_logit)
    layers = [(weights.gate_out, d_last), (weights.value_in, d_planes), gate_in]
    d_parameters: Tensors = [None] * len(needs_weight)
    if needs_weights:
        d_norm_in, (d_gate_out, *d_first) = parameter_gradients(
            source, weights.norm_in, layers, precision
        )
        first = (*d_norm_in, *d_first[0], *d_first[1])
        d_parameters = (*first, *d_norm_out, *d_value_out, *d_gate_out)
    if needs_pair and d_pair is None:
        d_pair = input_gradient(source, weights.norm_in, layers, addend, precision)
    return d_pair, d_mask, d_drop_mask, d_out, *d_parameters
