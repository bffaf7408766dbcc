"""`tegula_kernels.layer_norm` in bf16, beside PyTorch's and a copy of the bytes that it moves."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..harness.case import Case, Machine, Outputs, Problem
from .trimul import draw


def layer_norm(rows: int, width: int, backward: bool, machine: Machine) -> Problem:
    x, d_out = (draw(machine, machine.size(rows, 20), width) for _ in range(2))
    inputs = x, draw(machine, width), draw(machine, width)

    @functools.cache
    def step_of(function: Callable[..., Tensor], dtype: torch.dtype) -> Callable[[], Outputs]:
        leaves = [each.detach().to(dtype).requires_grad_(backward) for each in inputs]
        forward = functools.partial(function, leaves[0], (width,), *leaves[1:])
        if not backward:
            return lambda: [forward()]
        out, gradient = forward(), d_out.to(dtype)
        return lambda: torch.autograd.grad(out, leaves, gradient, retain_graph=True)

    def run(kernels: Any) -> Outputs:
        return step_of(kernels.layer_norm, x.dtype)()

    return Problem(
        run,
        lambda: step_of(functional.layer_norm, x.dtype)(),
        (3 if backward else 2) * x.nbytes,
        exact=lambda: step_of(functional.layer_norm, torch.float32)(),
    )


def cases() -> list[Case]:
    return [
        Case(
            f"{kind}-{rows}x{width}", functools.partial(layer_norm, rows, width, kind != "forward")
        )
        for kind in ("forward", "backward")
        for rows, width in ((1 << 20, 128), (1 << 19, 384), (1 << 15, 4096))
    ]
