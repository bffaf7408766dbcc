"""Chooses a kernel's config by asking the compiler what fits in shared memory. Nothing is timed."""

import bisect
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from .device import Card, Config, ceil_div

Choices = Iterable[Sequence[Config]]
"""Groups of configs, best first. Within a group, each needs less memory than the one before.

A config fits if it keeps all its buffers. Those of the last group may give some up.
"""


# The driver keeps this much shared memory for each program.
_DRIVER_BYTES = 1024


class SideBySide(dict[str, Any]):
    """A config that fits only if this many of its programs can share a multiprocessor."""

    def __init__(self, programs: int, config: Config) -> None:
        super().__init__(config)
        self.programs = programs


def programs_of(config: Config) -> int:
    return config.programs if isinstance(config, SideBySide) else 1


def kinds_of(value: Any) -> Hashable:
    """What selects a binary in a kernel's arguments, apart from the numbers among them."""
    if isinstance(value, tuple):
        return tuple(map(kinds_of, value))
    if isinstance(value, Tensor):
        return value.dtype
    return None if type(value) in (int, float) else (value,)


def dtypes_of(*tensors: Tensor | None) -> tuple[Hashable, ...]:
    return tuple([None if tensor is None else tensor.dtype for tensor in tensors])


def fitted(choices: Callable[..., Choices]) -> Callable[..., Config]:
    """Makes `choices(*sizes)` a function that returns the first one to fit, and remembers it.

    That takes the kernel, its arguments but for the config, the card, `kinds` and then `sizes`.
    `kinds` has whatever else selects a binary, so that no call's config depends on an earlier call.
    """
    chosen: dict[Hashable, Config] = {}

    def choose(
        kernel: Any, arguments: Sequence[Any], card: Card, kinds: Hashable, *sizes: Hashable
    ) -> Config:
        key = card, kinds, sizes
        if (config := chosen.get(key)) is None:
            # Asking for the simulated card keeps the simulator's own checks out of the choice.
            target = card.place if isinstance(card.place, str) else None
            ask = functools.partial(kernel.footprint, *arguments, target=target)
            config = chosen[key] = _first_to_fit(ask, choices(*sizes))
        return config

    return choose


def product_choices(
    outputs: int, inputs: int, dtype: torch.dtype, precision: str, deepest: int = 64
) -> Choices:
    """For a kernel that sums a block, M x N, of a weight's gradient over K positions at a time."""
    widest = 512 // dtype.itemsize
    m, n = 128 if outputs > 64 else 64, ceil_div(inputs, 8 * ceil_div(inputs, widest)) * 8
    warps = {"num_warps": m // 16, "SPECIALIZE": m == 128 and precision == "tf32"}
    for k, stages in [(64, 4), (64, 3)] * (dtype.itemsize == 2) + [(32, 3), (16, 2)]:
        yield [{"M": m, "N": n, "K": min(k, deepest), "STAGES": stages} | warps]


def _first_to_fit(ask: Callable[..., Any], choices: Choices) -> Config:
    def keeps_buffers(config: Config) -> bool:
        footprint = ask(**config)
        wanted = programs_of(config) * (footprint.wanted + _DRIVER_BYTES)
        return bool(wanted <= footprint.limit + _DRIVER_BYTES)

    *groups, last = choices
    for group in groups:
        if (index := bisect.bisect_left(group, True, key=keeps_buffers)) < len(group):
            return group[index]
    for config in last[:-1]:
        footprint = ask(**config)
        if footprint.shared <= footprint.limit:
            return config
    return last[-1]  # If even this is too large, its launch says by how much.
