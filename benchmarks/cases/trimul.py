"""TriMul in bf16, with one batch element, a mask and the residual.

The inputs and the reference are made here and not by `tegula_kernels`, so that every install that
is measured gets the same ones.
"""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..harness.case import Case, Clock, Machine, Outputs, Problem

Weights = dict[str, Tensor]

FORWARD = [(n, 128) for n in (128, 256, 512, 705, 768, 1024)]
FORWARD += [(n, 256) for n in (512, 705, 768, 1024)]
TRAINING = [(384, 128), (705, 128), (768, 128), (768, 256)]
TOLERANCE = 2e-2  # Five values on the way to the result are rounded to bf16.


def draw(machine: Machine, *shape: int, scale: float = 1) -> Tensor:
    """`tegula_kernels` launches nothing for meta tensors, so untouched host memory stands in."""
    if machine.device == "meta":
        return torch.empty(shape, dtype=torch.bfloat16)
    return machine.draw(*shape, scale=scale)


def draw_weights(draw: Callable[..., Tensor], c: int) -> Weights:
    """Returns parameters, by argument name, that keep every activation near unit scale."""
    rows = {"p_in": 2 * c, "g_in": 2 * c, "p_out": c, "g_out": c}
    weights = {f"{name}_weight": draw(n, c, scale=c**-0.5) for name, n in rows.items()}
    for name in ("norm_in", "norm_out"):
        weights[f"{name}_weight"] = draw(c, scale=0.2)
        weights[f"{name}_bias"] = draw(c, scale=0.1)
        if not weights[f"{name}_weight"].is_meta:
            weights[f"{name}_weight"] += 1
    return weights


def draw_mask(pair: Tensor) -> Tensor:
    where = "cpu" if pair.is_meta else pair.device
    return (torch.rand(pair.shape[:-1], device=where) > 0.1).to(pair.device, pair.dtype)


def update(
    pair: Tensor, direction: str, mask: Tensor, weights: Weights, chosen: Any = slice(None)
) -> Tensor:
    """The update in plain PyTorch and the weights' dtype, at the `chosen` rows and columns.

    That depends on those rows or those columns alone, so a few take little memory at any length.
    """
    dtype, c = weights["p_in_weight"].dtype, pair.shape[-1]

    def norm(name: str, x: Tensor) -> Tensor:
        scale, bias = weights[f"{name}_weight"], weights[f"{name}_bias"]
        return functional.layer_norm(x.to(dtype), (c,), scale, bias)

    def gated(name: str, value: Tensor, gate: Tensor) -> Tensor:
        value = functional.linear(value, weights[f"p_{name}_weight"])
        return value * functional.linear(gate, weights[f"g_{name}_weight"]).sigmoid()

    outgoing = direction == "outgoing"
    lines = (slice(None), chosen) if outgoing else (slice(None), slice(None), chosen)
    normal = norm("norm_in", pair[lines])
    a, b = (gated("in", normal, normal) * mask[lines][..., None]).chunk(2, -1)
    product = torch.einsum("bikc,bjkc->bijc" if outgoing else "bkic,bkjc->bijc", a, b)
    normal = normal[:, :, chosen] if outgoing else normal[:, chosen]
    return gated("out", norm("norm_out", product), normal)


def in_fp32(weights: Weights) -> Weights:
    return {name: weight.detach().float() for name, weight in weights.items()}


class _WithoutResidual(list[Tensor]):
    """The outputs of a peer that returns the update alone."""


def out_of_place(length: int, c: int, direction: str, train: bool, machine: Machine) -> Problem:
    length, c = machine.size(length, 9), machine.size(c, 32)
    pair, d_out = (draw(machine, 1, length, length, c) for _ in range(2))
    weights, mask = draw_weights(functools.partial(draw, machine), c), draw_mask(pair)
    leaves = [leaf.requires_grad_(train) for leaf in (pair, *weights.values())]

    @functools.cache
    def function_of(kernels: Any) -> Any:
        if hasattr(kernels, "make"):
            return kernels.make(weights, c)
        return functools.partial(kernels.triangle_multiplicative_update, residual=pair, **weights)

    def step(function: Callable[..., Tensor]) -> Outputs:
        with torch.set_grad_enabled(train):
            out = function(pair, direction, mask)
        return [out, torch.autograd.grad(out, leaves, d_out)[0]] if train else [out]

    def run(kernels: Any) -> Outputs:
        outputs = step(function_of(kernels))
        return outputs if getattr(kernels, "ADDS_RESIDUAL", True) else _WithoutResidual(outputs)

    def exact() -> Outputs:
        change = update(pair, direction, mask, in_fp32(weights))
        return [change, *torch.autograd.grad(change, pair, d_out.float())] if train else [change]

    def without_residual(outputs: Outputs) -> Outputs:
        """The residual would hide errors, being larger than the update."""
        if isinstance(outputs, _WithoutResidual):
            return outputs
        return [got.float() - added for got, added in zip(outputs, (pair, d_out), strict=False)]

    return Problem(
        run,
        lambda: step(lambda *_: pair + update(pair, direction, mask, weights)),
        exact=exact,
        complete=without_residual,
    )


def in_place(
    length: int, c: int, direction: str, budget: float | None, machine: Machine
) -> Problem:
    """`budget` is the workspace, in tensors of the pair's size."""
    length, c = machine.size(length, 32), machine.size(c, 64)
    pair = draw(machine, 1, length, length, c)
    weights, mask = draw_weights(functools.partial(draw, machine), c), draw_mask(pair)
    chosen = torch.linspace(0, length - 1, 12, device=pair.device).round().long()
    before = pair[:, chosen[:, None], chosen].float()
    workspace = budget and int(budget * pair.nbytes)

    def run(kernels: Any) -> Outputs:
        kernels.triangle_multiplicative_update(
            pair, direction, mask, **weights, residual=pair, out=pair, workspace_bytes=workspace
        )
        return [pair]

    return Problem(
        run,
        exact=lambda: [update(pair, direction, mask, in_fp32(weights), chosen)],
        complete=lambda _: [pair[:, chosen[:, None], chosen] - before],
    )


def cases() -> Iterator[Case]:
    def case(kind: str, length: int, c: int, direction: str, train: bool) -> Case:
        return Case(
            f"{kind}-{length}x{c}",
            functools.partial(out_of_place, length, c, direction, train),
            tolerance=TOLERANCE,
            clock=Clock.WALL if length <= 384 else Clock.DEVICE,  # Short ones wait for the host.
            adapter_needs="TRAINS" if train else "make",
        )

    yield from (case("forward", *shape, "outgoing", False) for shape in FORWARD)
    yield from (case("incoming", n, c, "incoming", False) for n, c in FORWARD if n >= 512)
    yield from (case("training", *shape, "outgoing", True) for shape in TRAINING)
    yield from (case("training-incoming", 768, c, "incoming", True) for c in (128, 256))
    for length, c, direction, budget in [
        (768, 128, "outgoing", None),
        (768, 256, "incoming", None),
        (2048, 128, "outgoing", 1.5),
        (2048, 128, "incoming", 1.5),
    ]:
        yield in_place_case(length, c, direction, budget)


def in_place_case(length: int, c: int, direction: str, budget: float | None) -> Case:
    name = f"in-place-{direction}-{length}x{c}" + "-budget" * bool(budget)
    return Case(
        name, functools.partial(in_place, length, c, direction, budget), tolerance=TOLERANCE
    )


def large_cases() -> list[Case]:
    """Without a budget these need 69 GB, so only one contender fits on a card."""
    directions = ("outgoing", "incoming")
    return [in_place_case(8192, 128, way, budget) for way in directions for budget in (None, 1.5)]


def hub(train: bool, machine: Machine) -> Problem:
    """With gradients enabled, the package uses its own kernel for the contraction too."""
    n, c = machine.size(512, 16), 128
    pair, d_out = machine.draw(1, n, n, c).requires_grad_(train), machine.draw(1, n, n, c)
    residual = torch.zeros(pair.shape, device=pair.device, dtype=pair.dtype)
    weights, mask = draw_weights(machine.draw, c), draw_mask(pair)

    def finish(out: Tensor) -> Outputs:
        return [out, *torch.autograd.grad(out, pair, d_out.to(out.dtype))] if train else [out]

    def run(package: Any) -> Outputs:
        function = package.triangle_multiplicative_update_with_residual
        return finish(function(pair, "outgoing", residual, None, mask=mask, **weights))

    return Problem(
        run,
        lambda: finish(update(pair, "outgoing", mask, weights)),
        exact=lambda: finish(update(pair, "outgoing", mask, in_fp32(weights))),
    )


def hub_cases(package: Path) -> list[Case]:
    """The Hub kernel `esmfold2-trimul`, unchanged, under each compiler."""
    return [
        Case(name, functools.partial(hub, train), source=package, tolerance=TOLERANCE)
        for name, train in (("hub-forward", False), ("hub-training", True))
    ]
