"""Tile sizes and pipeline depths. Each kernel takes the first of its choices that fits the card.

All weights pass through L2 for each tile, so a tall tile comes before a deep pipeline.
"""

from typing import Any, NamedTuple

import torch

from .._common.device import Config
from .._common.fitting import Choices, fitted, product_choices

LARGEST_TILE, LARGEST_CHUNK = 128, 64


class Tiling(NamedTuple):
    tile: int
    """The positions of a tile."""
    chunk: int
    """The hidden units of a chunk."""
    stages: int
    specialize: bool
    parked: int = 0
    """The channels of the normalised tile that wait in shared memory, in the forward."""
    by_pointer: bool = False
    """Whether `x` goes straight into registers, in the backward."""


def _config(dtype: torch.dtype, tile: int, chunk: int, stages: int, **others: Any) -> Config:
    tiling = Tiling(tile, chunk, stages, tile == 128 and dtype.itemsize == 2, **others)
    return {"TILING": tiling, "num_warps": 8 if tile == 128 else 4}


def _tiles(c: int, dtype: torch.dtype) -> list[int]:
    is_tall = dtype.itemsize == 2 or (c <= 128 and c % 16 == 0)
    return [32, 16] if c > 256 else [128] * is_tall + [64, 32, 16]


def _pipelines(precision: str) -> list[tuple[int, int]]:
    """The hidden units of a chunk, and the stages. Full fp32 leaves registers only for 16."""
    return [(32, 3), (32, 2), (16, 3), (16, 2)] if precision == "tf32" else [(16, 2)]


@fitted
def forward(c: int, dtype: torch.dtype, precision: str) -> Choices:
    def config(tile: int, chunk: int, stages: int) -> Config:
        # ptxas has 212 registers for wgmma's operands, and serialises it if they need more.
        parked = 64 if tile == 128 and c % 64 == 0 and 3 * c // 4 + chunk > 212 else 0
        return _config(dtype, tile, chunk, stages, parked=parked)

    pipelines = [(64, 3), (64, 2)] * (c <= 128 and dtype.itemsize == 2) + _pipelines(precision)
    for tile in _tiles(c, dtype):
        yield [config(tile, *each) for each in pipelines]
    yield [config(16, 16, 1), config(16, 8, 1)]


@fitted
def hidden_gradient(c: int, dtype: torch.dtype, precision: str) -> Choices:
    # The stores bound this kernel, and with longer rows a third stage would take their slots.
    is_long = c * dtype.itemsize > 256
    pipelines = [each for each in _pipelines(precision) if not (is_long and each == (32, 3))]
    for tile in _tiles(c, dtype):
        ways = [False] + [True] * (tile == 128 and c % 16 == 0)
        for chunk, stages in pipelines:
            yield [_config(dtype, tile, chunk, stages, by_pointer=way) for way in ways]
    yield [_config(dtype, 16, chunk, 1) for chunk in (16, 8)]


@fitted
def input_gradient(tiling: Tiling, warps: int) -> Choices:
    """It reads the tiles and chunks that `hidden_gradient` has chosen."""
    # Fusing the product with gamma into its uses would keep gamma in registers beside e.
    options = {"num_warps": warps, "enable_fp_fusion": False}
    for stages in (4, 3, 2, 1):
        yield [{"TILING": tiling._replace(stages=stages)} | options]


@fitted
def products(c: int, h: int, tile: int, dtype: torch.dtype, precision: str) -> Choices:
    return product_choices(h, c, dtype, precision, deepest=tile)
