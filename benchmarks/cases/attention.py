"""Triangle attention in bf16, with one batch element, four heads of 32 and two padded tokens.

The peers are PyTorch's `scaled_dot_product_attention`, with the key mask folded into the bias, and
cuEquivariance where it is installed.
"""

import functools
import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..harness.case import Case, Clock, Machine, Outputs, Problem
from .transition import draw_norm, norm
from .trimul import TOLERANCE, Weights, draw, in_fp32

HEADS = 4
Core = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]


def sdpa(q: Tensor, k: Tensor, v: Tensor, bias: Tensor, mask: Tensor) -> Tensor:
    """All rows but those of any padding have the same mask, so it can go into the bias."""
    bias = bias[0].masked_fill(~mask[0, 0], -1e9)
    return functional.scaled_dot_product_attention(q[0], k[0], v[0], bias)[None]


def peers(machine: Machine, call: Callable[[Core], Outputs]) -> dict[str, Any]:
    if machine.device != "cuda" or not importlib.util.find_spec("cuequivariance_torch"):
        return {}

    def set_up() -> Callable[[], Outputs]:
        core = importlib.import_module("cuequivariance_torch").triangle_attention
        return functools.partial(call, core)

    return {"cuEquivariance": set_up}


def kept_keys(length: int, like: Tensor) -> Tensor:
    return (torch.arange(length, device=like.device) < length - 2).expand(1, length, length)


def core(length: int, machine: Machine) -> Problem:
    length, d = machine.size(length, 5), machine.size(32, 16)
    q, k, v = (draw(machine, 1, length, length, HEADS, d).transpose(2, 3) for _ in range(3))
    bias, mask = draw(machine, 1, 1, HEADS, length, length), kept_keys(length, q)[:, :, None, None]

    def call(function: Core) -> Outputs:
        return [function(q, k, v, bias, mask)]

    return Problem(
        lambda kernels: call(kernels.triangle_attention),
        lambda: call(sdpa),
        exact=lambda: [sdpa(q.float(), k.float(), v.float(), bias.float(), mask)],
        floors=peers(machine, call),
    )


def draw_weights(machine: Machine, c: int) -> Weights:
    rows = dict.fromkeys(("q", "k", "v", "gate", "out"), c) | {"bias": HEADS}
    weights = {f"{name}_weight": draw(machine, n, c, scale=c**-0.5) for name, n in rows.items()}
    return draw_norm(machine, c) | weights


def eager_update(pair: Tensor, node: str, keys: Tensor, weights: Weights, core: Core) -> Tensor:
    """`keys` is the mask in the attention's frame."""
    normal = norm(pair.transpose(1, 2) if node == "ending" else pair, weights)
    q, k, v, gate, bias = (
        functional.linear(normal, weights[f"{name}_weight"])
        for name in ("q", "k", "v", "gate", "bias")
    )
    q, k, v = (x.view(*x.shape[:3], HEADS, -1).transpose(2, 3) for x in (q, k, v))
    attended = core(q, k, v, bias.permute(0, 3, 1, 2)[:, None].contiguous(), keys[:, :, None, None])
    gated = attended.transpose(2, 3).flatten(3) * gate.sigmoid()
    change = functional.linear(gated, weights["out_weight"])
    return change.transpose(1, 2) if node == "ending" else change


def update(length: int, node: str, train: bool, machine: Machine) -> Problem:
    length, c = machine.size(length, 5), machine.size(128, 64)
    pair, d_out = (draw(machine, 1, length, length, c) for _ in range(2))
    weights = draw_weights(machine, c)
    leaves = [leaf.requires_grad_(train) for leaf in (pair, *weights.values())]
    keys = kept_keys(length, pair)
    mask = keys.mT if node == "ending" else keys

    def step(out: Tensor) -> Outputs:
        return [out, torch.autograd.grad(out, leaves, d_out)[0]] if train else [out]

    def call(core: Core) -> Outputs:
        return step(pair + eager_update(pair, node, keys, weights, core))

    def exact() -> Outputs:
        change = eager_update(pair, node, keys, in_fp32(weights), sdpa)
        return [change, *torch.autograd.grad(change, pair, d_out.float())] if train else [change]

    return Problem(
        lambda kernels: step(
            kernels.triangle_attention_update(pair, node, mask, **weights, residual=pair)
        ),
        lambda: call(sdpa),
        exact=exact,
        complete=lambda outs: [a.float() - b for a, b in zip(outs, (pair, d_out), strict=False)],
        floors=peers(machine, call),
    )


def cases() -> list[Case]:
    lengths = (384, 705, 1024)
    kinds = [(node, n, node, False) for node in ("starting", "ending") for n in lengths]
    kinds += [("training", n, "starting", True) for n in lengths[:2]]
    cores = [Case(f"core-{n}", functools.partial(core, n)) for n in lengths]
    updates = [
        Case(f"{name}-{n}", functools.partial(update, n, node, train), tolerance=TOLERANCE)
        for name, n, node, train in kinds
    ]
    return [case._replace(clock=Clock.QUEUED) for case in cores + updates]
