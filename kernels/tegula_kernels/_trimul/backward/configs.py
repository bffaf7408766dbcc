"""The choices of the backward's kernels, best first."""

from typing import NamedTuple

import torch

from ..._common.device import Config, ceil_div, padded_width, warps_for
from ..._common.fitting import Choices, fitted, product_choices

# The outputs of a chunk and its stages, for weights that pass through shared memory for each tile.
_PIPELINES = [(64, 3), (64, 2), (32, 3), (32, 2), (16, 2)]


class Chunks(NamedTuple):
    """How a kernel that recomputes a gated projection divides its work."""

    tile: int
    tile_stages: int
    chunk: int
    stages: int
    specialize: bool


class Steps(NamedTuple):
    """How `input_gradient_kernel` divides its work. Each step takes a chunk of every layer."""

    tile: int
    count: int
    chunks: tuple[int, ...]
    stages: int
    specialize: bool
    stores_by_pointer: bool


def _tiles(dtype: torch.dtype, width: int) -> tuple[int, ...]:
    """The numbers of positions that fit in registers, as fp32 rows of `width` channels."""
    if width > 256:
        return (32, 16)
    return (128, 64, 32, 16) if dtype.itemsize == 2 else (64, 32, 16)


def _roles(tile: int, dtype: torch.dtype, width: int) -> tuple[int, bool]:
    """Returns the number of warps, and whether they get a producer."""
    roles = warps_for(tile, dtype)
    return 8 if width > 512 else roles["num_warps"], roles["SPECIALIZE"]


def _gated_projection(
    dtype: torch.dtype, width: int, outputs: int, pipelines: list[tuple[int, int]]
) -> Choices:
    def config(tile: int, chunk: int, stages: int, tile_stages: int = 1) -> Config:
        warps, specialize = _roles(tile, dtype, width)
        chunks = Chunks(tile, tile_stages, min(chunk, outputs), stages, specialize)
        return {"CHUNKS": chunks, "num_warps": warps}

    if dtype.itemsize == 4:  # Its operands leave no registers for wide chunks.
        pipelines = [(chunk, stages) for chunk, stages in pipelines if chunk <= 32]
    for tile in _tiles(dtype, width):
        # A tile moves to registers at once, so even one stage of it is a prefetch.
        deeper = [config(tile, pipelines[0][0], 3, tile_stages=2)] * (width < 128)
        yield deeper + [config(tile, chunk, stages) for chunk, stages in pipelines]
    # A tile of 16 is the least that writes the planes' padding, and a chunk takes 16 bytes a row.
    least = [config(16, chunk, 1) for chunk in (16, 8, 4) if chunk * dtype.itemsize >= 16]
    yield [*least, least[-1] | {"num_warps": 4}]  # Fewer warps need less for their reductions.


@fitted
def project_backward(c: int, outputs: int, dtype: torch.dtype) -> Choices:
    return _gated_projection(dtype, c, outputs, _PIPELINES)


@fitted
def emit_backward(c: int, h: int, dtype: torch.dtype, has_wgmma: bool) -> Choices:
    # Stores get the memory that loads leave, and a third stage of 64 would take theirs. Without
    # wgmma the weights pass through registers too, and a chunk of 64 spills.
    return _gated_projection(dtype, max(c, h), c, _PIPELINES[1 if has_wgmma else 2 :])


@fitted
def streamed(c: int, outputs: int) -> Choices:
    """The last choice is empty, which says that the kernel does not fit."""
    # ptxas has 212 registers for wgmma's operands, and serialises it if they need more.
    slices = ((0, 64), (64, c)) if c > 224 else ((0, c),)
    # Fusing the product with gamma into its uses would keep gamma in registers beside e.
    options = {"SLICES": slices, "num_warps": 8, "enable_fp_fusion": False}
    for chunk in (64, 32) if c <= 128 and outputs > 32 else (32,):
        yield [{"CHUNK": chunk} | options]
    yield [{}]


@fitted
def input_gradient(width: int, outputs: tuple[int, ...], dtype: torch.dtype) -> Choices:
    def config(tile: int, chunk: int, stages: int, by_pointer: bool = False) -> Config:
        count, (warps, specialize) = ceil_div(max(outputs), chunk), _roles(tile, dtype, width)
        chunks = tuple([16 * ceil_div(n, 16 * count) for n in outputs])
        steps = Steps(tile, count, chunks, stages, specialize, by_pointer)
        return {"STEPS": steps, "num_warps": warps, "enable_fp_fusion": False}

    of_several = [(32, 4), (32, 3), (32, 2), (16, 3), (16, 2)]
    pipelines = of_several if len(outputs) > 1 else [(64, 3), (32, 3)]
    for tile in _tiles(dtype, padded_width(width)):
        yield [config(tile, chunk, stages) for chunk, stages in pipelines]
    # A store through pointers needs no buffer, and TMA's may hold whole rows for every warp.
    yield [config(16, 16, 1), config(16, 16, 1, by_pointer=True)]


@fitted
def weight_products(
    width: int, outputs: tuple[int, ...], dtype: torch.dtype, precision: str
) -> Choices:
    # With more stages, the blocks that share a narrow x drift apart and miss it in L2.
    choices = product_choices(max(outputs), width, dtype, precision)
    return [group for group in choices if group[0]["STAGES"] < 4 or group[0]["N"] > 128]
