"""The transition with its residual, and the pair bias, in bf16 with one batch element."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..harness.case import Case, Clock, Machine, Outputs, Problem
from .trimul import Weights, draw, in_fp32

HEADS = 16


def draw_norm(machine: Machine, c: int) -> Weights:
    weight, bias = draw(machine, c, scale=0.2), draw(machine, c, scale=0.1)
    return {"norm_weight": weight + 1, "norm_bias": bias}


def draw_weights(machine: Machine, c: int) -> Weights:
    shapes = {"gate_weight": (4 * c, c), "value_weight": (4 * c, c), "out_weight": (c, 4 * c)}
    weights = {
        name: draw(machine, *shape, scale=shape[1] ** -0.5) for name, shape in shapes.items()
    }
    return draw_norm(machine, c) | weights


def norm(x: Tensor, weights: Weights) -> Tensor:
    scale, shift = weights["norm_weight"], weights["norm_bias"]
    return functional.layer_norm(x.to(scale.dtype), scale.shape, scale, shift)


def update(pair: Tensor, weights: Weights) -> Tensor:
    normal = norm(pair, weights)
    gate, value = (functional.linear(normal, weights[f"{n}_weight"]) for n in ("gate", "value"))
    return functional.linear(functional.silu(gate) * value, weights["out_weight"])


def transition(length: int, c: int, train: bool, machine: Machine) -> Problem:
    length, c = machine.size(length, 9), machine.size(c, 32)
    pair, d_out = (draw(machine, 1, length, length, c) for _ in range(2))
    weights = draw_weights(machine, c)
    leaves = [leaf.requires_grad_(train) for leaf in (pair, *weights.values())]

    def step(function: Callable[..., Tensor], *arguments: Any, **keywords: Any) -> Outputs:
        out = function(pair, *arguments, **keywords)
        return [out, torch.autograd.grad(out, leaves, d_out.to(out.dtype))[0]] if train else [out]

    def eager(pair: Tensor, weights: Weights) -> Tensor:
        return pair + update(pair, weights)

    def exact() -> Outputs:
        change = update(pair, in_fp32(weights))
        return [change, *torch.autograd.grad(change, pair, d_out.float())] if train else [change]

    def compiled() -> Callable[[], Outputs]:
        return functools.partial(step, torch.compile(eager, dynamic=False), weights)

    return Problem(
        lambda kernels: step(kernels.transition, **weights, residual=pair),
        lambda: step(eager, weights),
        exact=exact,
        complete=lambda outs: [a.float() - b for a, b in zip(outs, (pair, d_out), strict=False)],
        floors={"torch.compile": compiled} if machine.device == "cuda" else {},
    )


def pair_bias(length: int, machine: Machine) -> Problem:
    length, c = machine.size(length, 9), machine.size(128, 32)
    pair = draw(machine, 1, length, length, c)
    weights = draw_norm(machine, c) | {"weight": draw(machine, HEADS, c, scale=c**-0.5)}

    def eager(weights: Weights) -> Outputs:
        bias = functional.linear(norm(pair, weights), weights["weight"])
        return [bias.movedim(-1, 1).contiguous()]

    return Problem(
        lambda kernels: [kernels.pair_bias(pair, **weights)],
        lambda: eager(weights),
        moved_bytes=pair.nbytes + pair.nbytes // c * HEADS,
        exact=lambda: eager(in_fp32(weights)),
    )


def cases() -> list[Case]:
    kinds = [("forward", length, c) for length, c in [(384, 128), (705, 128), (705, 256)]]
    kinds += [("training", 705, 128), ("training", 384, 256)]
    return [
        Case(
            f"{kind}-{length}x{c}",
            functools.partial(transition, length, c, kind == "training"),
            clock=Clock.QUEUED,
        )
        for kind, length, c in kinds
    ]


def pair_bias_cases() -> list[Case]:
    return [
        Case(f"forward-{n}", functools.partial(pair_bias, n), clock=Clock.QUEUED)
        for n in (384, 705, 1024)
    ]
