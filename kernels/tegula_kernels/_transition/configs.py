"""Tile sizes and pipeline depths. Each kernel takes the first of its choices that fits the card.

All weights pass through L2 for each tile, so a tall tile comes before a deep pipeline.
"""

from typing import NamedTuple

import torch

from .._common.device import Config, ceil_div, warps_for
from .._common.fitting import Choices, fitted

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


def _config(
    dtype: torch.dtype, precision: str, tile: int, chunk: int, stages: int, **others: int
) -> Config:
    tiling = Tiling(tile, chunk, stages, tile == 128 and dtype.itemsize == 2)
    # Without tensor cores, more threads spill less.
    warps = 8 if tile == 128 or precision == "ieee" else 4
    return {"TILING": tiling._replace(**others), "num_warps": warps}  # type: ignore[arg-type]


def _tiles(c: int, is_tall: bool) -> list[int]:
    return [32, 16] if c > 256 else [128] * is_tall + [64, 32, 16]


def _pipelines(precision: str) -> list[tuple[int, int]]:
    """The hidden units of a chunk, and the stages."""
    return [(32, 3), (32, 2)] * (precision != "ieee") + [(16, 3), (16, 2)]


@fitted
def forward(c: int, dtype: torch.dtype, precision: str) -> Choices:
    def config(tile: int, chunk: int, stages: int) -> Config:
        # ptxas has 212 registers for wgmma's operands, and serialises it if they need more.
        parked = 64 if tile == 128 and c % 64 == 0 and 3 * c // 4 + chunk > 212 else 0
        return _config(dtype, precision, tile, chunk, stages, parked=parked)

    is_narrow = dtype.itemsize == 2
    pipelines = [(64, 3), (64, 2)] * (c <= 128 and is_narrow) + _pipelines(precision)
    for tile in _tiles(c, is_narrow or (precision == "tf32" and c <= 128 and c % 16 == 0)):
        yield [config(tile, *each) for each in pipelines]
    yield [config(16, 16, 1), config(16, 8, 1)]


@fitted
def hidden_gradient(c: int, dtype: torch.dtype, precision: str) -> Choices:
    for tile in _tiles(c, dtype.itemsize == 2):
        ways = [False] + [True] * (tile == 128 and c % 16 == 0)
        # The stores bound this kernel, and at larger widths a third stage would take their slots.
        for chunk, stages in _pipelines(precision)[c > 128 and precision != "ieee" :]:
            yield [_config(dtype, precision, tile, chunk, stages, by_pointer=way) for way in ways]
    yield [_config(dtype, precision, 16, chunk, 1) for chunk in (16, 8)]


@fitted
def input_gradient(tiling: Tiling, warps: int) -> Choices:
    """It reads the tiles and chunks that `hidden_gradient` has chosen."""
    # Fusing the product with gamma into its uses would keep gamma in registers beside e.
    options = {"num_warps": warps, "enable_fp_fusion": False}
    for stages in (4, 3, 2, 1):
        yield [{"TILING": tiling._replace(stages=stages)} | options]


@fitted
def products(c: int, h: int, tile: int, dtype: torch.dtype) -> Choices:
    widest = 256 if dtype.itemsize == 2 else 64
    m, n = 128 if h > 64 else 64, ceil_div(c, 8 * ceil_div(c, widest)) * 8
    for k, stages in [(64, 4), (64, 3), (32, 3), (16, 2)] if dtype.itemsize == 2 else [(16, 3)]:
        yield [{"M": m, "N": n, "K": min(k, tile), "STAGES": stages} | warps_for(m, dtype)]
