"""Tile sizes and pipeline depths. Each kernel takes the first of its choices that fits the card.

Nothing here depends on the length or the batch.
"""

import torch

from .._common.device import Config, warps_for
from .._common.fitting import Choices, fitted

# CHUNK and CHUNK_STAGES for weights that pass through shared memory for each tile.
STREAMED = [(64, 3), (64, 2), (32, 3), (32, 2), (16, 2)]


def tiles(dtype: torch.dtype, width: int) -> tuple[int, ...]:
    """The numbers of positions that fit in registers, as fp32 rows of `width` channels."""
    if width > 256:
        return (32, 16)
    return (128, 64, 32, 16) if dtype.itemsize == 2 else (64, 32, 16)


def warps(tile: int, dtype: torch.dtype, width: int) -> Config:
    return warps_for(tile, dtype) | ({"num_warps": 8} if width > 512 else {})


def _can_stay(dtype: torch.dtype, weight: torch.dtype, *widths: int) -> bool:
    """Whether dots can read the weights as they were loaded, with no rounding or padding."""
    return weight == dtype and dtype.itemsize == 2 and all(width % 16 == 0 for width in widths)


def gated_projection(
    dtype: torch.dtype,
    width: int,
    outputs: int,
    resident: bool = False,
    streamed: list[tuple[int, int]] = STREAMED,
) -> Choices:
    """The choices of a kernel that normalises a tile and projects it chunk by chunk."""

    def config(tile: int, chunk: int, stages: int | None, tile_stages: int = 1) -> Config:
        shape = {"TILE": tile, "CHUNK": min(chunk, outputs)}
        depths = {"TILE_STAGES": tile_stages, "CHUNK_STAGES": stages}
        return shape | depths | warps(tile, dtype, width)

    if dtype.itemsize == 4:  # Its operands leave no registers for wide chunks.
        streamed = [(chunk, stages) for chunk, stages in streamed if chunk <= 32]
    for tile in tiles(dtype, width):
        if resident:
            yield [config(tile, 64, None)]
        # A tile moves to registers at once, so even one stage of it is a prefetch.
        deeper = [config(tile, streamed[0][0], 3, tile_stages=2)] * (width < 128)
        yield deeper + [config(tile, chunk, stages) for chunk, stages in streamed]
    # A tile of 16 is the least that writes the planes' padding, and a chunk takes 16 bytes a row.
    least = [config(16, chunk, 1) for chunk in (16, 8, 4) if chunk * dtype.itemsize >= 16]
    yield [*least, least[-1] | {"num_warps": 4}]  # Fewer warps need less for their reductions.


@fitted
def project(c: int, outputs: int, dtype: torch.dtype, weight: torch.dtype) -> Choices:
    return gated_projection(dtype, c, outputs, outputs <= 256 and _can_stay(dtype, weight, c))


@fitted
def emit(
    c: int, h: int, dtype: torch.dtype, weight: torch.dtype, residual_is_pair: bool
) -> Choices:
    def with_residual(config: Config) -> Config:
        # Only unrolled chunks can slice the tile that is at hand. Others read it again, from L2.
        is_sliced = config["CHUNK_STAGES"] is None and c % config["CHUNK"] == 0
        return config | {"RESIDUAL_IS_PAIR": residual_is_pair and is_sliced}

    resident = c <= 128 and _can_stay(dtype, weight, c, h)
    return [[*map(with_residual, each)] for each in gated_projection(dtype, max(c, h), c, resident)]


@fitted
def contract(dtype: torch.dtype) -> Choices:
    shapes = [(128, 256, 64, 4), (128, 128, 64, 4), (128, 128, 32, 4)]
    for m, n, k, stages in shapes if dtype.itemsize == 2 else [(128, 64, 16, 3)]:
        yield [{"M": m, "N": n, "K": k, "STAGES": stages} | warps_for(m, dtype)]
