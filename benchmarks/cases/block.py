"""The five updates of the pair tensor in a block of AlphaFold3, in bf16, host included.

There is one batch element, whose last two tokens are padding. A peer has TriMul and the core of
triangle attention, and leaves the rest to PyTorch, as it does in the models.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..harness.case import Case, Clock, Machine, Outputs, Problem
from . import transition, trimul
from .trimul import Weights, draw, in_fp32

HEADS = 4
DIRECTIONS, NODES = ("outgoing", "incoming"), ("starting", "ending")


def draw_attention(machine: Machine, c: int) -> Weights:
    rows = dict.fromkeys(("q", "k", "v", "gate", "out"), c) | {"bias": HEADS}
    weights = {f"{name}_weight": draw(machine, n, c, scale=c**-0.5) for name, n in rows.items()}
    return transition.draw_norm(machine, c) | weights


def pytorch_core(q: Tensor, k: Tensor, v: Tensor, bias: Tensor, mask: Tensor) -> Tensor:
    """All rows but those of the padding have the same mask, so it can go into the bias."""
    bias = bias[0].masked_fill(~mask[0, 0], -1e9)
    return functional.scaled_dot_product_attention(q[0], k[0], v[0], bias)[None]


def attention(
    pair: Tensor, node: str, mask: Tensor, weights: Weights, core: Callable[..., Tensor]
) -> Tensor:
    normal = transition.norm(pair.transpose(1, 2) if node == "ending" else pair, weights)
    q, k, v, gate, bias = (
        functional.linear(normal, weights[f"{name}_weight"])
        for name in ("q", "k", "v", "gate", "bias")
    )
    q, k, v = (torch.unflatten(x, -1, (HEADS, -1)).transpose(2, 3) for x in (q, k, v))
    attended = core(q, k, v, bias.movedim(-1, 1)[:, None].contiguous(), mask[:, :, None, None])
    gated = attended.transpose(2, 3).flatten(3) * gate.sigmoid()
    update = functional.linear(gated, weights["out_weight"])
    return update.transpose(1, 2) if node == "ending" else update


def unfused(pair: Tensor, mask: Tensor, weights: Sequence[Weights], peer: Any = None) -> Tensor:
    for direction, each in zip(DIRECTIONS, weights[:2], strict=True):
        if peer is None:
            pair = pair + trimul.update(pair, direction, mask, each)
        else:
            pair = pair + peer.triangle_multiplicative_update(pair, direction, mask, **each)
    core = pytorch_core if peer is None else peer.triangle_attention
    for node, each in zip(NODES, weights[2:4], strict=True):
        pair = pair + attention(pair, node, mask, each, core)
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
    weights += [draw_attention(machine, c) for _ in NODES] + [transition.draw_weights(machine, c)]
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
