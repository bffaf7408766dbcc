"""The stand-ins for transformers' ESMFold2."""

from typing import Any

from torch import Tensor

from .parts import Kernel


def trimul(kernel: Kernel, module: Any, pair_grid: Tensor, visibility: Any = None) -> Tensor:
    return kernel(pair_grid, visibility)


def transition(kernel: Kernel, module: Any, hidden_states: Tensor) -> Tensor:
    return kernel(hidden_states, add=True)


def block(
    kernels: list[Kernel], module: Any, pair_states: Tensor, pair_attention_mask: Any = None
) -> Tensor:
    outgoing, incoming, last = kernels
    z = outgoing(pair_states, pair_attention_mask, add=True)
    return last(incoming(z, pair_attention_mask, add=True), add=True)
