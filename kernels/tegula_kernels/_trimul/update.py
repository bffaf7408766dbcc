"""The whole update, forward and backward, on checked and dense tensors."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from .._common.checks import dense
from .._common.derivatives import first_derivative, needs_backward
from .._common.replay import Replayed
from .._common.tiles import new_planes
from .backward import steps
from .emit import emit
from .folding import new_rstd
from .inference import passing_product
from .mixer import Mixer
from .operands import Plan, Tensors, output_dtype, unpack
from .project import project
from .scaling import with_scale

NAME = "triangle_multiplicative_update"

Results = tuple[Tensor, Tensor | None, Tensor]


_LOCAL = Mixer()


def update(tensors: Tensors, plan: Plan, mixer: Mixer = _LOCAL) -> Tensor:
    if needs_backward(tensors):
        out: Tensor = _Update.apply(plan, mixer, *tensors)  # type: ignore[no-untyped-call]
        return out
    return forward(tensors, plan, False, mixer)[0]


def forward(tensors: Tensors, plan: Plan, keep: bool, mixer: Mixer = _LOCAL) -> Results:
    """Returns the result, and for `backward` the planes (if `keep`) and their product."""
    if mixer is _LOCAL:
        return cast(Results, _replayed_forward([*tensors], plan, keep))
    return _forward_by_stages(tensors, plan, keep, mixer)


def _forward_by_stages(tensors: Tensors, plan: Plan, keep: bool, mixer: Mixer = _LOCAL) -> Results:
    pair, mask, drop_mask, residual, weights = unpack(tensors, plan)
    numerics, is_empty, rstd = plan.numerics, pair.numel() == 0, new_rstd(tensors, plan)
    if not is_empty:
        numerics = with_scale(numerics, weights, pair)
    if mixer is _LOCAL and not keep and not is_empty:
        product, kept = passing_product(pair, mask, weights, numerics, plan.outgoing, rstd), None
    else:
        if is_empty:
            planes = new_planes(pair, len(weights.value_in.weight), numerics.dtype)
        else:
            planes = project(pair, mask, *weights[:3], numerics, rstd=rstd)
        product, kept = mixer.contract(planes, plan, keep)
        del planes  # Unless they are kept, the output takes their memory.
    out = torch.empty_like(pair, dtype=output_dtype(residual, numerics))
    if not is_empty:
        drop_mask = mixer.own_rows(drop_mask, pair)
        emit(pair, product, weights, drop_mask, residual, numerics, out, rstd)
    return out, kept, product


_replayed_forward = Replayed(_forward_by_stages)


def backward(
    d_out: Tensor, saved: list[Any], plan: Plan, needs: Sequence[bool], mixer: Mixer = _LOCAL
) -> Tensors:
    """Returns the gradients that `needs` asks for, and None for the others.

    `saved` has the planes, the product and then the call's tensors. It is emptied, so that each is
    freed after its last use if nothing else holds it.
    """
    saved.insert(0, d_out)
    run = _replayed_backward if mixer is _LOCAL else steps.backward
    return run(saved, plan, tuple(needs), mixer)


_replayed_backward = Replayed(steps.backward)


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
