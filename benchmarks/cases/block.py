"""The five updates of the pair tensor in a block of AlphaFold3, in bf16, host included.

There is one batch element, whose last two tokens are padding. A peer has TriMul and the core of
triangle attention, and leaves the rest to PyTorch, as it does in the models.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..harness.case import Case, Clock, Machine, Outputs, Problem
from . import attention, transition, trimul
from .trimul import Weights, draw, in_fp32

DIRECTIONS, NODES = ("outgoing", "incoming"), ("starting", "ending")


def unfused(pair: Tensor, mask: Tensor, weights: Sequence[Weights], peer: Any = None) -> Tensor:
    for direction, each in zip(DIRECTIONS, weights[:2], strict=True):
        if peer is None:
            pair = pair + trimul.update(pair, direction, mask, each)
        else:
            pair = pair + peer.triangle_multiplicative_update(pair, direction, mask, **each)
    core = attention.sdpa if peer is None else peer.triangle_attention
    for node, each in zip(NODES, weights[2:4], strict=True):
        pair = pair + attention.eager_update(pair, node, mask, each, core)
    return pair + transition.update(pair, weights[4])


def fused(pair: Tensor, mask: Tensor, weights: Sequence[Weights], kernels: Any) -> Tensor:
    for direction, each in zip(DIRECTIONS, weights[:2], strict=True):
        pair = kernels.triangle_multiplicative_update(pair, direction, mask, **each, residual=pair)
    for node, each in zip(NODES, weights[2:4], strict=True):
        pair = kernels.triangle_attention_update(pair, node, mask, **each, residual=pair)
    out: Tensor = kernels.transition(pair, **weights[4], residual=pair)
    return out


def block(length: int, train: bool, machine: Machine) -> Problem:
    length, c = machine.size(length, 9), machine.size(128, 32)
    pair, d_out = (draw(machine, 1, length, length, c) for _ in range(2))
    tokens = torch.arange(length, device=pair.device) < length - 2
    mask = (tokens[:, None] & tokens)[None]
    d_out *= mask[..., None]
    weights = [trimul.draw_weights(functools.partial(draw, machine), c) for _ in DIRECTIONS]
    weights += [attention.draw_weights(machine, c) for _ in NODES]
    weights += [transition.draw_weights(machine, c)]
    leaves = [pair, *(weight for each in weights for weight in each.values())]
    for leaf in leaves:
        leaf.requires_grad_(train)

    def finish(out: Tensor, leaves: Sequence[Tensor] = leaves) -> Outputs:
        return [out, torch.autograd.grad(out, leaves, d_out.to(out.dtype))[0]] if train else [out]

    def run(kernels: Any) -> Outputs:
        way = fused if hasattr(kernels, "transition") else unfused
        return finish(way(pair, mask, weights, kernels))

    def of_updates(outputs: Outputs) -> Outputs:
        """The residual would hide errors, and what the padding holds is undefined."""
        pairs = zip(outputs, (pair, d_out), strict=False)
        return [(got.float() - added)[:, :-2, :-2] for got, added in pairs]

    return Problem(
        run,
        lambda: finish(unfused(pair, mask, weights)),
        exact=lambda: of_updates(
            finish(unfused(pair.float(), mask, [*map(in_fp32, weights)]), [pair])
        ),
        complete=of_updates,
    )


def cases() -> list[Case]:
    kinds = [("forward", length) for length in (256, 384, 705, 1024)]
    kinds += [("training", length) for length in (384, 705)]
    return [
        Case(
            f"{kind}-{length}",
            functools.partial(block, length, kind == "training"),
            tolerance=3e-2,  # Each of the five updates rounds the residual stream to bf16.
            clock=Clock.WALL,
            adapter_needs="triangle_attention",
        )
        for kind, length in kinds
    ]
