"""What launch configurations need to know of a device."""

import functools
from typing import NamedTuple

import torch

import tegula


class Card(NamedTuple):
    multiprocessors: int
    shared_bytes: int
    """The most shared memory that one program may use."""


# The simulator has few multiprocessors, so that persistent loops repeat on small inputs too.
SIMULATED_MULTIPROCESSORS = 3


def card_of(tensor: torch.Tensor) -> Card:
    if tensor.is_cuda:
        return _gpu(tensor.get_device())
    return Card(SIMULATED_MULTIPROCESSORS, tegula.get_architecture().max_shared_bytes)


@functools.cache
def _gpu(index: int) -> Card:
    properties = torch.cuda.get_device_properties(index)
    shared_bytes = properties.shared_memory_per_block_optin  # type: ignore[attr-defined]
    return Card(properties.multi_processor_count, shared_bytes)


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
