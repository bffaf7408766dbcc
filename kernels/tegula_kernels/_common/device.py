"""What launch configurations need to know of a device."""

import functools
import os
from typing import Any, NamedTuple

import torch

import tegula

Config = dict[str, Any]


class Card(NamedTuple):
    multiprocessors: int
    shared_bytes: int
    """The most shared memory that one program may use."""
    has_wgmma: bool
    place: int | str
    """The index of the GPU, or the architecture that is simulated."""
    target: str | None = None
    """The code path that `TEGULA_TARGET` asks of a GPU. Each needs its own shared memory."""


# The simulator has few multiprocessors, so that persistent loops repeat on small inputs too.
SIMULATED_MULTIPROCESSORS = 3


def card_of(tensor: torch.Tensor) -> Card:
    if tensor.is_cuda:
        return _gpu(tensor.get_device(), os.environ.get("TEGULA_TARGET"))
    card = tegula.get_architecture()
    return Card(SIMULATED_MULTIPROCESSORS, card.max_shared_bytes, card.has_wgmma, card.name)


@functools.cache
def _gpu(index: int, target: str | None) -> Card:
    properties = torch.cuda.get_device_properties(index)
    shared_bytes = properties.shared_memory_per_block_optin  # type: ignore[attr-defined]
    has_wgmma = properties.major == 9 and tegula.get_architecture(target).has_wgmma
    return Card(properties.multi_processor_count, shared_bytes, has_wgmma, index, target)


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def warps_for(rows: int, dtype: torch.dtype) -> Config:
    """Two warpgroups of 64 rows with a producer warpgroup, or four warps on their own."""
    return {"num_warps": 8 if rows == 128 else 4, "SPECIALIZE": rows == 128 and dtype.itemsize == 2}


def padded_width(width: int) -> int:
    """An upper bound on the channels that a row takes in shared memory."""
    return width if width % 32 == 0 else 1 << (width - 1).bit_length()
