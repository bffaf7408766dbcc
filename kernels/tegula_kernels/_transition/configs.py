"""Tile sizes and pipeline depths. Each kernel takes the first of its choices that fits the card."""

import functools
from collections.abc import Iterator

import torch

from .._common.device import Card, Config, ceil_div, first_fit, padded_width, warps_for


def _choices(
    c: int, dtype: torch.dtype, chunks: list[tuple[int, int]]
) -> Iterator[tuple[int, int, int, Config]]:
    """Yields the positions of a tile, the hidden units of a chunk, the stages, and their config."""
    if c > 256:
        tiles = [32, 16]
    else:
        tiles = [128, 64, 32, 16] if dtype.itemsize == 2 else [64, 32, 16]
    for tile in tiles:
        for chunk, stages in [*chunks, (16, 3), (16, 2), *[(16, 1), (8, 1)] * (tile == 16)]:
            config = {"TILE": tile, "CHUNK": chunk, "STAGES": stages}
            yield tile, chunk, stages, config | warps_for(tile, dtype)


def _copies(c: int, dtype: torch.dtype, tile: int, chunk: int, operands: int) -> int:
    """The bytes of dot operands that can be read neither from registers nor as they were loaded."""
    elements = 0
    if dtype.itemsize == 4 or tile < 64:
        elements += operands * tile * padded_width(c) + 3 * tile * chunk
    if dtype.itemsize == 4 or c % 16 or chunk % 16:
        elements += 3 * chunk * padded_width(c)
    return elements * dtype.itemsize


def _store_bytes(tile: int) -> int:
    """Stores can do with one slot, of 128 bytes a position."""
    return 128 * max(tile, 64)


@functools.cache
def forward(card: Card, c: int, dtype: torch.dtype, x: torch.dtype, out: torch.dtype) -> Config:
    width = padded_width(c)
    chunks = [(64, 3), (64, 2)] * (c <= 128 and dtype.itemsize == 2) + [(32, 3), (32, 2)]

    def choices() -> Iterator[tuple[int, Config]]:
        for tile, chunk, stages, config in _choices(c, dtype, chunks):
            rings = (tile * x.itemsize + stages * 3 * chunk * dtype.itemsize) * width
            yield rings + _copies(c, dtype, tile, chunk, 1) + _store_bytes(tile) + 4 * width, config

    return first_fit(card, choices())


@functools.cache
def backward(
    card: Card, c: int, dtype: torch.dtype, x: torch.dtype, d_out: torch.dtype
) -> tuple[Config, Config | None]:
    """The second config is that of the kernel for x's gradient, if that needs one of its own."""
    width, is_fused = padded_width(c), c <= 128 and dtype.itemsize == 2

    def choices() -> Iterator[tuple[int, Config]]:
        for tile, chunk, stages, config in _choices(c, dtype, [(32, 4), (32, 3), (32, 2)]):
            position = (1 + is_fused) * x.itemsize + d_out.itemsize
            rings = (tile * position + stages * 3 * chunk * dtype.itemsize) * width
            stores = _store_bytes(tile) * (2 if is_fused else 1)
            yield rings + _copies(c, dtype, tile, chunk, 2) + stores + 8 * width, config

    config = first_fit(card, choices())
    if is_fused:
        return config, None
    tile, chunk = config["TILE"], config["CHUNK"]

    def input_choices() -> Iterator[tuple[int, Config]]:
        for stages in (4, 3, 2, 1):
            rings = stages * 2 * chunk * (width + tile) * dtype.itemsize + tile * width * x.itemsize
            rest = _copies(c, dtype, tile, chunk, 0) + _store_bytes(tile) + 4 * width
            yield rings + rest, config | {"STAGES": stages}

    return config, first_fit(card, input_choices())


@functools.cache
def products(card: Card, c: int, h: int, tile: int, dtype: torch.dtype) -> Config:
    widest = 256 if dtype.itemsize == 2 else 64
    m, n = 128 if h > 64 else 64, ceil_div(c, 8 * ceil_div(c, widest)) * 8

    def choices() -> Iterator[tuple[int, Config]]:
        for k, stages in [(64, 4), (64, 3), (32, 3), (16, 2)] if dtype.itemsize == 2 else [(16, 3)]:
            config = {"M": m, "N": n, "K": min(k, tile), "STAGES": stages}
            ring = stages * config["K"] * (m + padded_width(n)) * dtype.itemsize
            yield ring + 32768, config | warps_for(m, dtype)

    return first_fit(card, choices())
