"""Tile sizes and pipeline depths. Each kernel takes the first of its choices that fits the card.

Nothing here depends on the length or the batch, and nothing is timed.
"""

import functools
from collections.abc import Iterator

import torch

from .._common.device import Card, Config, ceil_div, first_fit, padded_width, warps_for

# CHUNK, TILE_STAGES and CHUNK_STAGES, best first. With CHUNK_STAGES = None the weights stay in
# shared memory. A tile moves to registers at once, so even one stage of it is a prefetch.
_RESIDENT = [(64, 1, None)]
_STREAMED = [(64, 2, 3), (64, 1, 3), (64, 1, 2), (32, 1, 4), (32, 1, 3), (32, 1, 2), (16, 1, 2)]


def _tiles(dtype: torch.dtype, width: int) -> tuple[int, ...]:
    """The numbers of positions that fit in registers, as fp32 rows of `width` channels."""
    if width > 256:
        return (32, 16)
    return (128, 64, 32, 16) if dtype.itemsize == 2 else (64, 32, 16)


def _converted(dtype: torch.dtype, stored: torch.dtype) -> int:
    """Bytes an element for the copy of an operand that a dot cannot use as it was loaded."""
    return dtype.itemsize if stored != dtype or dtype.itemsize == 4 else 0


def _gated_projection(
    dtype: torch.dtype,
    weight_dtype: torch.dtype,
    *,
    outputs: int,
    widths: tuple[int, int],
    norm_width: int,
    position_bytes: int,
    loaded_bytes: int,
    stored_bytes: int,
    resident: bool,
) -> Iterator[tuple[int, Config]]:
    """Yields the choices of a kernel that normalises a tile and projects it chunk by chunk.

    `widths` are the inputs of the two weights. The norms, `norm_width` wide in all, keep their
    parameters in shared memory. The tile takes `position_bytes` a position, and each output that it
    yields loads `loaded_bytes` more and stores `stored_bytes`.
    """
    # A dot's depth is padded to a multiple of 16, which takes a copy of the weights too.
    is_ragged = any(width % 16 for width in widths)
    copied_bytes = dtype.itemsize if is_ragged else _converted(dtype, weight_dtype)
    resident = resident and not copied_bytes and outputs <= 256
    inputs = sum(map(padded_width, widths))
    for tile in _tiles(dtype, max(widths)):
        for chunk, tile_stages, chunk_stages in _RESIDENT * resident + _STREAMED + [(16, 1, 1)]:
            if chunk_stages == 1 and tile > 16:
                continue
            chunk = min(chunk, outputs)
            weight_bytes, side_bytes = chunk * inputs * weight_dtype.itemsize, chunk * loaded_bytes
            if chunk_stages is None:
                rings = ceil_div(outputs, chunk) * (weight_bytes + tile_stages * tile * side_bytes)
            else:
                rings = chunk_stages * (weight_bytes + tile * side_bytes)
            rings += tile_stages * tile * position_bytes
            copies = chunk * inputs * copied_bytes
            # Only a 16-bit tile of up to 256 channels stays in registers as an operand.
            copies += tile * inputs * dtype.itemsize * (dtype.itemsize == 4 or max(widths) > 256)
            config = {
                "TILE": tile,
                "CHUNK": chunk,
                "TILE_STAGES": tile_stages,
                "CHUNK_STAGES": chunk_stages,
            }
            # Stores like two slots. They can do with one, of at least 1 KiB for each 16 positions.
            slots = tile * chunk * stored_bytes
            rest = max(slots, max(slots // 2, 64 * tile) + 8 * norm_width)
            yield rings + copies + rest, config | warps_for(tile, dtype)


@functools.cache
def project(
    card: Card, c: int, outputs: int, dtype: torch.dtype, pair: torch.dtype, weight: torch.dtype
) -> Config:
    choices = _gated_projection(
        dtype, weight, outputs=outputs, widths=(c, c), norm_width=padded_width(c),
        position_bytes=padded_width(c) * pair.itemsize,
        loaded_bytes=0, stored_bytes=2 * dtype.itemsize, resident=True,
    )  # fmt: skip
    return first_fit(card, choices)


@functools.cache
def project_backward(
    card: Card,
    c: int,
    outputs: int,
    dtype: torch.dtype,
    pair: torch.dtype,
    weight: torch.dtype,
    gradient: torch.dtype,
) -> Config:
    choices = _gated_projection(
        dtype, weight, outputs=outputs, widths=(c, c), norm_width=padded_width(c),
        position_bytes=padded_width(c) * pair.itemsize,
        loaded_bytes=gradient.itemsize, stored_bytes=2 * gradient.itemsize, resident=False,
    )  # fmt: skip
    return first_fit(card, choices)


@functools.cache
def emit(
    card: Card,
    c: int,
    h: int,
    dtype: torch.dtype,
    pair: torch.dtype,
    weight: torch.dtype,
    residual: torch.dtype | None,
    residual_is_pair: bool,
) -> Config:
    def fit(loaded_bytes: int) -> Config:
        choices = _gated_projection(
            dtype, weight, outputs=c, widths=(c, h), norm_width=padded_width(c) + padded_width(h),
            position_bytes=padded_width(c) * pair.itemsize + h * dtype.itemsize,
            loaded_bytes=loaded_bytes, stored_bytes=2 * (residual or dtype).itemsize,
            resident=c <= 128,
        )  # fmt: skip
        return first_fit(card, choices)

    if residual_is_pair:
        # Only unrolled chunks can slice the tile that is at hand. Others read it again, from L2.
        config = fit(0)
        if config["CHUNK_STAGES"] is None and c % config["CHUNK"] == 0:
            return config | {"RESIDUAL_IS_PAIR": True}
    return fit(residual.itemsize if residual else 0) | {"RESIDUAL_IS_PAIR": False}


@functools.cache
def emit_backward(
    card: Card,
    c: int,
    h: int,
    dtype: torch.dtype,
    pair: torch.dtype,
    weight: torch.dtype,
    d_out: torch.dtype,
    gradient: torch.dtype,
    d_drop: torch.dtype | None,
) -> Config:
    choices = _gated_projection(
        dtype, weight, outputs=c, widths=(c, h), norm_width=padded_width(c) + padded_width(h),
        position_bytes=padded_width(c) * pair.itemsize + h * dtype.itemsize,
        loaded_bytes=d_out.itemsize,
        stored_bytes=2 * gradient.itemsize + (d_drop.itemsize if d_drop else 0), resident=False,
    )  # fmt: skip
    return first_fit(card, choices)


@functools.cache
def contract(card: Card, dtype: torch.dtype) -> Config:
    def choices() -> Iterator[tuple[int, Config]]:
        shapes = [(128, 256, 64, 4), (128, 128, 64, 4), (128, 128, 32, 4)]
        for m, n, k, stages in shapes if dtype.itemsize == 2 else [(128, 64, 16, 3)]:
            config = {"M": m, "N": n, "K": k, "STAGES": stages}
            yield (stages * (m + n) * k + m * 128) * dtype.itemsize, config | warps_for(m, dtype)

    return first_fit(card, choices())


@functools.cache
def input_gradient(
    card: Card,
    width: int,
    last: int,
    first: int,
    dtype: torch.dtype,
    x: torch.dtype,
    weight: torch.dtype,
) -> Config:
    """`last` is the width of the last stage's layer, and `first` that of the other two, or 0."""
    width = padded_width(width)

    def choices() -> Iterator[tuple[int, Config]]:
        for tile in _tiles(dtype, width):
            pipelines = (
                [(32, 4), (32, 3), (32, 2), (16, 3), (16, 2)] if first else [(64, 3), (32, 3)]
            )
            for chunk, stages in pipelines + [(16, 1)] * (tile == 16):
                steps = ceil_div(max(first, last), chunk)
                last_chunk, first_chunk = (16 * ceil_div(n, 16 * steps) for n in (last, first))
                depth = last_chunk + 2 * first_chunk
                rings = stages * depth * (tile * dtype.itemsize + width * weight.itemsize)
                copies = depth * width * _converted(dtype, weight)
                epilogue = tile * (width + min(width, 64) + 32 * bool(first)) * x.itemsize
                config = {
                    "TILE": tile,
                    "OUT_CHUNK": last_chunk,
                    "IN_CHUNK": first_chunk,
                    "STEPS": steps,
                    "STAGES": stages,
                }
                yield rings + copies + epilogue, config | warps_for(tile, dtype)

    return first_fit(card, choices())


@functools.cache
def weight_products(
    card: Card, width: int, outputs: int, dtype: torch.dtype, x: torch.dtype
) -> Config:
    def choices() -> Iterator[tuple[int, Config]]:
        widest = 256 if dtype.itemsize == 2 else 64
        m, n = 128 if outputs > 64 else 64, ceil_div(width, 8 * ceil_div(width, widest)) * 8
        # With more stages, the blocks that share x drift apart and miss it in L2.
        pipelines = [(64, 4)] * (n > 128) + [(64, 3), (32, 3), (16, 2)]
        for k, stages in pipelines if dtype.itemsize == 2 else [(16, 3)]:
            ring = stages * k * (m * dtype.itemsize + padded_width(n) * x.itemsize + 32)
            config = {"M": m, "N": n, "K": k, "STAGES": stages}
            copy = _converted(dtype, x)
            yield ring + k * padded_width(n) * copy + 16384, config | warps_for(m, dtype)

    return first_fit(card, choices())
