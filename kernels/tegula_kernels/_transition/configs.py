"""Tile sizes and pipeline depths. Each kernel takes the first of its choices that fits the card."""

import functools
from collections.abc import Iterator

import torch

from .._common.device import Card, Config, ceil_div, first_fit, padded_width, warps_for


def _choices(
    c: int, dtype: torch.dtype, precision: str, chunks: list[tuple[int, int]], is_tall: bool
) -> Iterator[tuple[int, int, int, Config]]:
    """Yields the positions of a tile, the hidden units of a chunk, the stages, and their config.

    All weights pass through L2 for each tile, so a tall tile comes before a deep pipeline.
    """
    for tile in [32, 16] if c > 256 else [128] * is_tall + [64, 32, 16]:
        for chunk, stages in [*chunks, (16, 3), (16, 2), *[(16, 1), (8, 1)] * (tile == 16)]:
            config = {"TILE": tile, "CHUNK": chunk, "STAGES": stages} | warps_for(tile, dtype)
            # Without tensor cores, more threads spill less.
            yield tile, chunk, stages, config | ({"num_warps": 8} if precision == "ieee" else {})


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
def forward(card: Card, c: int, dtype: torch.dtype, x: torch.dtype, precision: str) -> Config:
    width, is_narrow = padded_width(c), dtype.itemsize == 2
    has_tall_tf32 = not is_narrow and precision == "tf32" and c <= 128 and c % 16 == 0
    chunks = [(64, 3), (64, 2)] * (c <= 128 and is_narrow)
    chunks += [(32, 3), (32, 2)] * (precision == "tf32")

    def choices() -> Iterator[tuple[int, Config]]:
        is_tall = is_narrow or has_tall_tf32
        for tile, chunk, stages, config in _choices(c, dtype, precision, chunks, is_tall):
            # ptxas has 212 registers for wgmma's operands, and serialises it if they need more.
            parked = 64 if tile == 128 and c % 64 == 0 and 3 * c // 4 + chunk > 212 else 0
            rings = (tile * x.itemsize + stages * 3 * chunk * dtype.itemsize) * width
            copies = 4 * tile * chunk if has_tall_tf32 else _copies(c, dtype, tile, chunk, 1)
            rest = copies + tile * parked * dtype.itemsize + _store_bytes(tile) + 4 * width
            yield rings + rest, config | {"PARKED": parked}

    return first_fit(card, choices())


@functools.cache
def backward(
    card: Card, c: int, dtype: torch.dtype, x: torch.dtype, d_out: torch.dtype, precision: str
) -> tuple[Config, Config | None]:
    """The second config is that of the kernel for x's gradient, if that needs one of its own."""
    width, is_narrow = padded_width(c), dtype.itemsize == 2
    is_fused = c <= 128 and is_narrow

    def choices() -> Iterator[tuple[int, Config]]:
        chunks = [(32, 3), (32, 2)] * (precision == "tf32")
        for tile, chunk, stages, config in _choices(c, dtype, precision, chunks, is_narrow):
            for by_pointer in [False] + [True] * (tile == 128 and c % 16 == 0):
                position = (0 if by_pointer else 1 + is_fused) * x.itemsize + d_out.itemsize
                rings = (tile * position + stages * 3 * chunk * dtype.itemsize) * width
                # The stores bound this kernel, and each would wait for the last with one slot.
                rest = _copies(c, dtype, tile, chunk, 2) + 2 * _store_bytes(tile) + 8 * width
                yield rings + rest, config | {"X_BY_POINTER": by_pointer}

    config = first_fit(card, choices())
    if is_fused:
        return config, None
    tile, chunk = config["TILE"], config["CHUNK"]
    shape = {name: value for name, value in config.items() if name != "X_BY_POINTER"}

    def input_choices() -> Iterator[tuple[int, Config]]:
        for stages in (4, 3, 2, 1):
            rings = stages * 2 * chunk * (width + tile) * dtype.itemsize + tile * width * x.itemsize
            rest = _copies(c, dtype, tile, chunk, 0) + _store_bytes(tile) + 4 * width
            yield rings + rest, shape | {"STAGES": stages}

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
