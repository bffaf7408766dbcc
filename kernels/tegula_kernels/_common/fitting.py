"""Chooses a kernel's config by asking the compiler what fits in shared memory. Nothing is timed."""

import bisect
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from torch import Tensor

from .device import Card, Config

Choices = Iterable[Sequence[Config]]
"""Groups of configs, best first. Within a group, each needs less memory than the one before.

A config fits if it keeps all its buffers. Those of the last group may give some up.
"""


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


def _first_to_fit(ask: Callable[..., Any], choices: Choices) -> Config:
    def keeps_buffers(config: Config) -> bool:
        footprint = ask(**config)
        return bool(footprint.wanted <= footprint.limit)

    *groups, last = choices
    for group in groups:
        if (index := bisect.bisect_left(group, True, key=keeps_buffers)) < len(group):
            return group[index]
    for config in last[:-1]:
        footprint = ask(**config)
        if footprint.shared <= footprint.limit:
            return config
    return last[-1]  # If even this is too large, its launch says by how much.
