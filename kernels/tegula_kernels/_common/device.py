"""What launch configurations need to know of a device."""

import functools
import os
from typing import NamedTuple

import torch


class Card(NamedTuple):
    multiprocessors: int
    shared_bytes: int
    """The most shared memory that one program may use."""


# The simulator has few multiprocessors, so that persistent loops repeat on small inputs too.
SIMULATED = {
    "sm_90a": Card(3, 227 * 1024),
    "sm_80": Card(3, 163 * 1024),
    "sm_86": Card(3, 99 * 1024),  # No supported card has less, so it stands for all others.
}


def card_of(tensor: torch.Tensor) -> Card:
    if tensor.is_cuda:
        return _gpu(tensor.get_device())
    return SIMULATED.get(os.environ.get("TEGULA_TARGET") or "sm_90a", SIMULATED["sm_86"])


@functools.cache
def _gpu(index: int) -> Card:
    properties = torch.cuda.get_device_properties(index)
    shared_bytes = properties.shared_memory_per_block_optin  # type: ignore[attr-defined]
    return Card(properties.multi_processor_count, shared_bytes)


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
