"""Tile sizes and pipeline depths. Nothing here depends on the length or the batch.

Registers bound the tiles of the attention itself. Each of the other kernels takes the first of its
choices that fits the card's shared memory.
"""

import functools
from typing import NamedTuple

import torch

from .._common.device import Card, Config
from .._common.fitting import Choices, fitted, product_choices


class HeadTiling(NamedTuple):
    """How a kernel of the attention itself cuts its work."""

    parts: int
    """The rows of an item, or for the bias's gradient, its tiles of keys."""
    queries: int
    keys: int
    ahead: int
    """How many parts' first dots are under way during another part's turn."""
    stages: int
    outer_stages: int = 1
    specialize: bool = False
    programs: int = 1
    """How many programs to launch for each multiprocessor."""


class PairTiling(NamedTuple):
    """How a kernel cuts a pair tensor into tiles of positions, and its weights into chunks."""

    tile: int
    chunk: int
    tile_stages: int
    chunk_stages: int | None
    """None if the weights stay in shared memory."""
    specialize: bool


_LARGE_SHARED_BYTES = 200 * 1024


def _has_large_tiles(card: Card, d: int, dtype: torch.dtype) -> bool:
    """Whether two warpgroups have the registers and the shared memory for several rows."""
    return card.shared_bytes > _LARGE_SHARED_BYTES and d <= 32 and dtype.itemsize == 2


def _is_lean(card: Card, d: int, bias: torch.dtype) -> bool:
    """Whether dots read operands where they were loaded, and the bias takes little memory."""
    return card.has_wgmma and d % 16 == 0 and bias.itemsize == 2


def _stages(bias: torch.dtype) -> int:
    return 3 if bias.itemsize == 2 else 2


def _small_tile(d: int, dtype: torch.dtype) -> int:
    return 64 if d * dtype.itemsize <= 128 else 32


def _plain(parts: int, queries: int, keys: int, ahead: int = 0, programs: int = 16) -> Config:
    return {"TILING": HeadTiling(parts, queries, keys, ahead, 2, programs=programs), "num_warps": 4}


def _specialized(
    parts: int, queries: int, keys: int, ahead: int, stages: int, **others: int
) -> Config:
    tiling = HeadTiling(parts, queries, keys, ahead, stages, specialize=True, **others)
    return {"TILING": tiling, "num_warps": 8}


@functools.cache
def quick(card: Card, d: int, bias: torch.dtype, is_recorded: bool) -> Config:
    if not _has_large_tiles(card, d, torch.bfloat16):
        return _plain(2 if d <= 32 else 1, 64, 64, ahead=1)
    # Two programs hide each other's waits. The backward's totals would not fit in their registers.
    if _is_lean(card, d, bias) and not is_recorded:
        return _specialized(2, 128, 32, ahead=1, stages=4, programs=2) | {"maxnreg": 80}
    return _specialized(3, 128, 64, ahead=1, stages=_stages(bias), outer_stages=2)


@functools.cache
def careful(card: Card, d: int, dtype: torch.dtype, bias: torch.dtype) -> Config:
    keys = 64 if dtype.itemsize == 2 or d <= 32 else 32
    stages = 3 if d * dtype.itemsize <= 64 and bias.itemsize == 2 else 2
    return {"KEYS": keys, "num_warps": 4, "num_stages": stages}


@functools.cache
def query_gradient(card: Card, d: int, dtype: torch.dtype, bias: torch.dtype) -> Config:
    if not _has_large_tiles(card, d, dtype):
        return _plain(1, _small_tile(d, dtype), 32)
    if _is_lean(card, d, bias):
        return _specialized(3, 128, 64, ahead=0, stages=3)
    return _specialized(2, 128, 64, ahead=1, stages=_stages(bias), outer_stages=2)


@functools.cache
def key_gradients(card: Card, d: int, dtype: torch.dtype, bias: torch.dtype) -> Config:
    if not _has_large_tiles(card, d, dtype):
        return _plain(1, 32, _small_tile(d, dtype))
    return _specialized(2, 64, 128, ahead=0, stages=_stages(bias), outer_stages=2)


@functools.cache
def bias_gradient(card: Card, d: int, dtype: torch.dtype) -> Config:
    if not _has_large_tiles(card, d, dtype):
        return _plain(1, _small_tile(d, dtype), 32, programs=2)
    return _specialized(4, 128, 32, ahead=1, stages=4)


def _tiles(c: int, dtype: torch.dtype, is_tall: bool) -> tuple[int, ...]:
    """The numbers of positions that fit in registers, as fp32 rows of `c` channels."""
    if c > 256:
        return (32, 16)
    return (128, 64, 32, 16) if dtype.itemsize == 2 or (is_tall and c <= 128) else (64, 32, 16)


def _pair_config(
    dtype: torch.dtype, tile: int, chunk: int, chunk_stages: int | None, tile_stages: int = 1
) -> Config:
    """Two warpgroups of 64 rows with a producer warpgroup, or four warps on their own."""
    tiling = PairTiling(tile, chunk, tile_stages, chunk_stages, tile == 128 and dtype.itemsize == 2)
    return {"TILING": tiling, "num_warps": 8 if tile == 128 else 4}


def _projection(
    c: int,
    width: int,
    dtype: torch.dtype,
    precision: str,
    *,
    tile_stages: tuple[int, ...] = (1,),
    split_shape: tuple[int, int],
) -> Choices:
    """The choices of a kernel that multiplies each tile by matrices of `width` x `c`.

    Full fp32 splits each operand into three. `split_shape` has the largest tile and chunk that the
    registers then hold.
    """
    # A dot's depth is padded to a multiple of 16, and tf32 needs it contiguous. Both take copies.
    can_stay = dtype.itemsize == 2 and c % 16 == 0 and width % 16 == 0 and c * width <= 128 * 256
    streamed = [(64, 3), (64, 2), (32, 3), (32, 2), (16, 2)]
    if precision != "tf32":
        streamed = [(chunk, 2) for chunk in (32, 16) if chunk <= split_shape[1]]
    for tile in _tiles(c, dtype, precision != "tf32" and split_shape[0] == 128):
        for stages in tile_stages if can_stay else ():
            yield [_pair_config(dtype, tile, min(64, width), None, stages)]
        yield [_pair_config(dtype, tile, min(chunk, width), stages) for chunk, stages in streamed]
    yield [_pair_config(dtype, 16, min(chunk, width), 1) for chunk in (16, 8)]


@fitted
def project(c: int, width: int, dtype: torch.dtype, precision: str) -> Choices:
    return _projection(c, width, dtype, precision, tile_stages=(2, 1), split_shape=(128, 32))


@fitted
def emit(c: int, width: int, dtype: torch.dtype, precision: str) -> Choices:
    return _projection(c, width, dtype, precision, split_shape=(128, 16))


@fitted
def emit_backward(c: int, width: int, dtype: torch.dtype, precision: str) -> Choices:
    return _projection(c, width, dtype, precision, split_shape=(64, 16))


@fitted
def input_gradient(c: int, width: int, dtype: torch.dtype) -> Choices:
    pipelines = [(64, 4), (64, 3), (32, 4), (32, 3)] * (dtype.itemsize == 2) + [(32, 2), (16, 2)]
    for tile in _tiles(c, dtype, is_tall=True)[128 < c <= 256 and dtype.itemsize == 2 :]:
        yield [_pair_config(dtype, tile, min(chunk, width), stages) for chunk, stages in pipelines]
    yield [_pair_config(dtype, 16, min(16, width), 1)]


@fitted
def products(width: int, outputs: tuple[int, ...], dtype: torch.dtype, precision: str) -> Choices:
    return product_choices(max(outputs), width, dtype, precision)
