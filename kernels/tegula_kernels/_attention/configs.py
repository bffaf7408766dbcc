"""Tile sizes and pipeline depths, from the widths, the types and the card's shared memory.

Nothing here depends on the length or the batch, and nothing is timed. Where a function also returns
a number, that many programs fit on a multiprocessor.
"""

import functools
from collections.abc import Iterator

import torch

from .._common.device import Card, Config, ceil_div, first_fit, padded_width, warps_for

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


@functools.cache
def quick(card: Card, d: int, bias: torch.dtype, is_recorded: bool) -> tuple[Config, int]:
    if not _has_large_tiles(card, d, torch.bfloat16):
        rows = 2 if d <= 32 else 1
        return {
            "ROWS": rows, "QUERIES": 64, "KEYS": 64, "AHEAD": 1,
            "OUTER_STAGES": 1, "STAGES": 2, "SPECIALIZE": False, "num_warps": 4,
        }, 16  # fmt: skip
    # Two programs hide each other's waits. The backward's totals would not fit in their registers.
    if _is_lean(card, d, bias) and not is_recorded:
        return {
            "ROWS": 2, "QUERIES": 128, "KEYS": 32, "AHEAD": 1,
            "OUTER_STAGES": 1, "STAGES": 4, "SPECIALIZE": True, "num_warps": 8, "maxnreg": 80,
        }, 2  # fmt: skip
    return {
        "ROWS": 3, "QUERIES": 128, "KEYS": 64, "AHEAD": 1,
        "OUTER_STAGES": 2, "STAGES": _stages(bias), "SPECIALIZE": True,
        "num_warps": 8,
    }, 1  # fmt: skip


@functools.cache
def careful(card: Card, d: int, dtype: torch.dtype, bias: torch.dtype) -> Config:
    keys = 64 if dtype.itemsize == 2 else 32
    stages = 3 if d * dtype.itemsize <= 64 and bias.itemsize == 2 else 2
    return {"KEYS": keys, "num_warps": 4, "num_stages": stages}


def _plain_gradient(queries: int, keys: int) -> tuple[Config, int]:
    return {
        "ROWS": 1, "QUERIES": queries, "KEYS": keys, "AHEAD": 0,
        "OUTER_STAGES": 1, "STAGES": 2, "SPECIALIZE": False, "num_warps": 4,
    }, 16  # fmt: skip


@functools.cache
def query_gradient(card: Card, d: int, dtype: torch.dtype, bias: torch.dtype) -> tuple[Config, int]:
    if not _has_large_tiles(card, d, dtype):
        return _plain_gradient(_small_tile(d, dtype), 32)
    if _is_lean(card, d, bias):
        return {
            "ROWS": 3, "QUERIES": 128, "KEYS": 64, "AHEAD": 0,
            "OUTER_STAGES": 1, "STAGES": 3, "SPECIALIZE": True, "num_warps": 8,
        }, 1  # fmt: skip
    return {
        "ROWS": 2, "QUERIES": 128, "KEYS": 64, "AHEAD": 1,
        "OUTER_STAGES": 2, "STAGES": _stages(bias), "SPECIALIZE": True, "num_warps": 8,
    }, 1  # fmt: skip


@functools.cache
def key_gradients(card: Card, d: int, dtype: torch.dtype, bias: torch.dtype) -> tuple[Config, int]:
    if not _has_large_tiles(card, d, dtype):
        return _plain_gradient(32, _small_tile(d, dtype))
    return {
        "ROWS": 2, "QUERIES": 64, "KEYS": 128, "AHEAD": 0,
        "OUTER_STAGES": 2, "STAGES": _stages(bias), "SPECIALIZE": True, "num_warps": 8,
    }, 1  # fmt: skip


@functools.cache
def bias_gradient(card: Card, d: int, dtype: torch.dtype) -> tuple[Config, int]:
    if not _has_large_tiles(card, d, dtype):
        return {
            "QUERIES": _small_tile(d, dtype), "KEYS": 32, "PARTS": 1, "AHEAD": 0,
            "STAGES": 2, "SPECIALIZE": False, "num_warps": 4,
        }, 2  # fmt: skip
    return {
        "QUERIES": 128, "KEYS": 32, "PARTS": 4, "AHEAD": 1,
        "STAGES": 4, "SPECIALIZE": True, "num_warps": 8,
    }, 1  # fmt: skip


def _tiles(c: int, dtype: torch.dtype) -> tuple[int, ...]:
    """The numbers of positions that fit in registers, as fp32 rows of `c` channels."""
    if c > 256:
        return (32, 16)
    return (128, 64, 32, 16) if dtype.itemsize == 2 else (64, 32, 16)


def _slice(c: int) -> int:
    return 64 if c % 64 == 0 else padded_width(c)


def _projection(
    c: int,
    width: int,
    dtype: torch.dtype,
    *,
    weights: int,
    loaded_bytes: int,
    loads_chunks: bool,
    stored_bytes: int,
) -> Iterator[tuple[int, Config]]:
    """Yields the choices of a kernel that takes `weights` matrices of `width` x `c` in chunks.

    For each position it loads `loaded_bytes` a channel, and has `stored_bytes` on their way out.
    """
    size, row = dtype.itemsize, padded_width(c)
    # A dot's depth is padded to a multiple of 16, and tf32 needs it contiguous. Both take copies.
    is_copied = size == 4 or c % 16 != 0 or width % 16 != 0
    resident = [] if is_copied else [(64, stages, None) for stages in (2, 1)]
    streamed = [(64, 1, 3), (64, 1, 2), (32, 1, 3), (32, 1, 2), (16, 1, 2)]
    for tile in _tiles(c, dtype):
        for chunk, tile_stages, stages in resident + streamed + [(16, 1, 1)] * (tile == 16):
            chunk = min(chunk, width)
            weight, side = (
                weights * padded_width(chunk) * row * size,
                loads_chunks * tile * chunk * size,
            )
            if stages is None:
                shared_bytes = ceil_div(width, chunk) * (weight + tile_stages * side)
            else:
                shared_bytes = stages * (weight + side) + is_copied * weight
            shared_bytes += (
                tile * (tile_stages * row * loaded_bytes + stored_bytes) + 16 * row * size
            )
            shared_bytes += (size == 4 or c > 256) * tile * row * size + 8 * row
            config = {"TILE": tile, "CHUNK": chunk, "TILE_STAGES": tile_stages}
            yield shared_bytes, config | {"CHUNK_STAGES": stages} | warps_for(tile, dtype)


@functools.cache
def project(card: Card, c: int, width: int, dtype: torch.dtype, z: torch.dtype) -> Config:
    choices = _projection(
        c, width, dtype, weights=3, loaded_bytes=z.itemsize, loads_chunks=False,
        stored_bytes=2 * 64 * dtype.itemsize,
    )  # fmt: skip
    return first_fit(card, choices)


@functools.cache
def emit(
    card: Card,
    c: int,
    width: int,
    dtype: torch.dtype,
    z: torch.dtype,
    residual: torch.dtype | None,
    residual_is_z: bool,
) -> Config:
    # A tile of z stays in registers for the residual if it fits beside the update.
    way = "kept" if residual_is_z and c * z.itemsize <= 256 else "buffered"
    if way == "buffered" and residual and c * max(z.itemsize, residual.itemsize) > 256:
        way = "direct"
    added_bytes = residual.itemsize if residual and way == "buffered" else 0
    out_bytes = 4 if residual not in (None, dtype) else dtype.itemsize
    choices = _projection(
        c, width, dtype, weights=2, loaded_bytes=z.itemsize + added_bytes, loads_chunks=True,
        stored_bytes=_slice(c) * max(out_bytes, 4),
    )  # fmt: skip
    return first_fit(card, choices) | {"RESIDUAL": way}


@functools.cache
def emit_backward(
    card: Card, c: int, width: int, dtype: torch.dtype, z: torch.dtype, d_out: torch.dtype
) -> Config:
    choices = _projection(
        c, width, dtype, weights=2, loaded_bytes=z.itemsize + d_out.itemsize, loads_chunks=True,
        stored_bytes=2 * max(_slice(c), 64) * dtype.itemsize,
    )  # fmt: skip
    return first_fit(card, choices)


@functools.cache
def input_gradient(
    card: Card, c: int, width: int, dtype: torch.dtype, z: torch.dtype, addend: torch.dtype | None
) -> Config:
    size, row = dtype.itemsize, padded_width(c)
    is_buffered = addend is not None and c * addend.itemsize <= 256
    position_bytes = row * (z.itemsize + (addend.itemsize if addend and is_buffered else 0))
    position_bytes += _slice(c) * z.itemsize + 32 * size

    def choices() -> Iterator[tuple[int, Config]]:
        for tile in _tiles(c, dtype)[c > 128 and c <= 256 and size == 2 :]:
            for chunk, stages in [(64, 4), (64, 3), (32, 4), (32, 3), (16, 2)]:
                chunk = min(chunk, width)
                rings = (stages + (size == 4 or chunk % 16 != 0)) * chunk * (tile + row) * size
                config = {"TILE": tile, "CHUNK": chunk, "STAGES": stages} | warps_for(tile, dtype)
                yield rings + tile * position_bytes + 32 * row * size, config

    return first_fit(card, choices()) | {"IS_BUFFERED": is_buffered}


@functools.cache
def products(card: Card, width: int, outputs: int, dtype: torch.dtype) -> Config:
    widest = 256 if dtype.itemsize == 2 else 64
    m, n = 128 if outputs > 64 else 64, ceil_div(width, 8 * ceil_div(width, widest)) * 8
    pipelines = [(64, 4), (64, 3), (32, 3)] if dtype.itemsize == 2 else [(16, 3)]
    choices = (
        (stages * k * (m + padded_width(n)) * dtype.itemsize + 16384, {"K": k, "STAGES": stages})
        for k, stages in pipelines
    )
    return first_fit(card, choices) | {"M": m, "N": n} | warps_for(m, dtype)
