"""Tile sizes and pipeline depths. Each kernel takes the first of its choices that fits the card.

Nothing here depends on the length or the batch.
"""

import torch

from .._common.device import Config, ceil_div, warps_for
from .._common.fitting import Choices, fitted
from .gating import Tiling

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


def _config(dtype: torch.dtype, tiling: Tiling, num_warps: int | None = None) -> Config:
    roles = warps_for(tiling.tile, dtype)
    tiling = tiling._replace(specialize=roles["SPECIALIZE"])
    return {"TILING": tiling, "num_warps": num_warps or roles["num_warps"]}


def _whole_rows(
    dtype: torch.dtype, precision: str, width: int, outputs: int, resident: bool
) -> Choices:
    """Nothing if the rows are too wide for registers."""
    if width > (256 if dtype.itemsize == 2 else 128 if precision == "tf32" else 32):
        return
    for tile in (128, 64) if dtype.itemsize == 2 else (64,):
        if resident:
            yield [_config(dtype, Tiling(tile, min(64, outputs), None))]
        # Operands in fp32 leave no registers for wide chunks.
        for chunk in (64, 32) if dtype.itemsize == 2 else (32,):
            # A tile moves to registers at once, so even one stage of it is a prefetch.
            tilings = [Tiling(tile, min(chunk, outputs), stages) for stages in (3, 2)]
            deeper = [tilings[0]._replace(tile_stages=2)] * (width < 128)
            yield [_config(dtype, tiling) for tiling in deeper + tilings]


def _slabs(dtype: torch.dtype, precision: str, width: int, outputs: int, at_once: bool) -> Choices:
    """With `at_once` there is one chunk, so that a tile is read to its end before it is written."""
    if at_once:
        shapes = [(32 if outputs <= 384 else 16, 64 * ceil_div(outputs, 64))]
    else:
        shapes = [(128, 128)] * (dtype.itemsize == 2) + [(128, 64)]
    # Without tensor cores, deeper slabs spill. The first slab must be full, for its mean.
    deepest = 64 if dtype.itemsize == 2 else 32 if precision == "tf32" else 16
    depths = [depth for depth in (64, 32, 16, 8) if depth <= min(deepest, width)]
    for tile, chunk in shapes:
        tilings = [Tiling(tile, chunk, stages, depth) for depth in depths[:2] for stages in (3, 2)]
        yield [_config(dtype, tiling, num_warps=8) for tiling in tilings]
    yield [_config(dtype, Tiling(tile, chunk, 2, depth), num_warps=8) for depth in depths]


@fitted
def project(
    c: int, outputs: int, dtype: torch.dtype, precision: str, weight: torch.dtype
) -> Choices:
    resident = outputs <= 256 and _can_stay(dtype, weight, c)
    for group in _whole_rows(dtype, precision, c, outputs, resident):
        # All programs stream the same weights, and this stage waits for little else.
        yield [
            config | {"multicast": True} if config["TILING"].stages else config for config in group
        ]
    yield from _slabs(dtype, precision, c, outputs, at_once=False)


@fitted
def emit(
    c: int, h: int, dtype: torch.dtype, precision: str, weight: torch.dtype, in_place: bool
) -> Choices:
    resident = c <= 128 and _can_stay(dtype, weight, c, h)
    yield from _whole_rows(dtype, precision, max(c, h), c, resident)
    yield from _slabs(dtype, precision, min(c, h), c, at_once=in_place)


@fitted
def contract(dtype: torch.dtype) -> Choices:
    shapes = [(128, 256, 64, 4), (128, 128, 64, 4), (128, 128, 32, 4)]
    for m, n, k, stages in shapes if dtype.itemsize == 2 else [(128, 64, 16, 3)]:
        yield [{"M": m, "N": n, "K": k, "STAGES": stages} | warps_for(m, dtype)]
