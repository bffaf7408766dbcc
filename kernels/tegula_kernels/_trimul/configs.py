"""Tile sizes and pipeline depths. Each kernel takes the first of its choices that fits the card.

Nothing here depends on the length or the batch.
"""

import torch

from .._common.device import Config, ceil_div, padded_width, warps_for
from .._common.fitting import Choices, fitted

# CHUNK and CHUNK_STAGES for weights that pass through shared memory for each tile.
_STREAMED = [(64, 3), (64, 2), (32, 3), (32, 2), (16, 2)]


def _tiles(dtype: torch.dtype, width: int) -> tuple[int, ...]:
    """The numbers of positions that fit in registers, as fp32 rows of `width` channels."""
    if width > 256:
        return (32, 16)
    return (128, 64, 32, 16) if dtype.itemsize == 2 else (64, 32, 16)


def _warps(tile: int, dtype: torch.dtype, width: int) -> Config:
    return warps_for(tile, dtype) | ({"num_warps": 8} if width > 512 else {})


def _can_stay(dtype: torch.dtype, weight: torch.dtype, *widths: int) -> bool:
    """Whether dots can read the weights as they were loaded, with no rounding or padding."""
    return weight == dtype and dtype.itemsize == 2 and all(width % 16 == 0 for width in widths)


def _gated_projection(
    dtype: torch.dtype,
    width: int,
    outputs: int,
    resident: bool = False,
    streamed: list[tuple[int, int]] = _STREAMED,
) -> Choices:
    """The choices of a kernel that normalises a tile and projects it chunk by chunk."""

    def config(tile: int, chunk: int, stages: int | None, tile_stages: int = 1) -> Config:
        shape = {"TILE": tile, "CHUNK": min(chunk, outputs)}
        depths = {"TILE_STAGES": tile_stages, "CHUNK_STAGES": stages}
        return shape | depths | _warps(tile, dtype, width)

    if dtype.itemsize == 4:  # Its operands leave no registers for wide chunks.
        streamed = [(chunk, stages) for chunk, stages in streamed if chunk <= 32]
    for tile in _tiles(dtype, width):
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
    return _gated_projection(dtype, c, outputs, outputs <= 256 and _can_stay(dtype, weight, c))


@fitted
def project_backward(c: int, outputs: int, dtype: torch.dtype) -> Choices:
    return _gated_projection(dtype, c, outputs)


@fitted
def emit(
    c: int, h: int, dtype: torch.dtype, weight: torch.dtype, residual_is_pair: bool
) -> Choices:
    def with_residual(config: Config) -> Config:
        # Only unrolled chunks can slice the tile that is at hand. Others read it again, from L2.
        is_sliced = config["CHUNK_STAGES"] is None and c % config["CHUNK"] == 0
        return config | {"RESIDUAL_IS_PAIR": residual_is_pair and is_sliced}

    resident = c <= 128 and _can_stay(dtype, weight, c, h)
    return [
        [*map(with_residual, each)] for each in _gated_projection(dtype, max(c, h), c, resident)
    ]


@fitted
def emit_backward(c: int, h: int, dtype: torch.dtype, has_wgmma: bool) -> Choices:
    # Stores get the memory that loads leave, and a third stage of 64 would take theirs. Without
    # wgmma the weights pass through registers too, and a chunk of 64 spills.
    return _gated_projection(dtype, max(c, h), c, streamed=_STREAMED[1 if has_wgmma else 2 :])


@fitted
def contract(dtype: torch.dtype) -> Choices:
    shapes = [(128, 256, 64, 4), (128, 128, 64, 4), (128, 128, 32, 4)]
    for m, n, k, stages in shapes if dtype.itemsize == 2 else [(128, 64, 16, 3)]:
        yield [{"M": m, "N": n, "K": k, "STAGES": stages} | warps_for(m, dtype)]


@fitted
def input_gradient(width: int, outputs: tuple[int, ...], dtype: torch.dtype) -> Choices:
    """`outputs` has the width of the last stage's layer, and perhaps those of the other two."""
    last, first = (*outputs, 0)[:2]

    def config(tile: int, chunk: int, stages: int) -> Config:
        steps = ceil_div(max(first, last), chunk)
        last_chunk, first_chunk = (16 * ceil_div(n, 16 * steps) for n in (last, first))
        shape = {"TILE": tile, "OUT_CHUNK": last_chunk, "IN_CHUNK": first_chunk, "STEPS": steps}
        # Fusing the product with gamma into its uses would keep gamma in registers beside e.
        options = {"enable_fp_fusion": False} | _warps(tile, dtype, width)
        return shape | {"STAGES": stages, "BY_POINTER": False} | options

    pipelines = [(32, 4), (32, 3), (32, 2), (16, 3), (16, 2)] if first else [(64, 3), (32, 3)]
    for tile in _tiles(dtype, padded_width(width)):
        yield [config(tile, chunk, stages) for chunk, stages in pipelines]
    # A store through pointers needs no buffer, and TMA's may hold whole rows for every warp.
    yield [config(16, 16, 1), config(16, 16, 1) | {"BY_POINTER": True}]


@fitted
def weight_products(width: int, outputs: tuple[int, ...], dtype: torch.dtype) -> Choices:
    widest = 256 if dtype.itemsize == 2 else 64
    m, n = 128 if max(outputs) > 64 else 64, ceil_div(width, 8 * ceil_div(width, widest)) * 8
    # With more stages, the blocks that share x drift apart and miss it in L2.
    pipelines = [(64, 4)] * (n > 128) + [(64, 3), (32, 3), (16, 2)]
    for k, stages in pipelines if dtype.itemsize == 2 else [(16, 3)]:
        yield [{"M": m, "N": n, "K": k, "STAGES": stages} | warps_for(m, dtype)]
