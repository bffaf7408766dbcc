"""Tiles of a pair tensor, and the persistent loop over them.

Tensors come in two forms, both contiguous:

    pair       [batch, rows, length, channels]
    planes     [channels, batch, rows, pitch]

`pitch` is `length` rounded up to a multiple of 16, and the columns past `length` hold zeros. Rows
of planes are therefore aligned, and no kernel depends on the length when it is compiled.

A line is one row of one batch element. A tile is up to TILE consecutive positions of a line,
starting at column `j`, and is held as [positions, channels] whichever form it is stored in.
Descriptors read zeros outside their tensor and clip what they write, so edges need no code.
"""

from typing import NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .device import Card, ceil_div


class Extent(NamedTuple):
    """The positions of a tensor. Kernels list it under `do_not_specialize`."""

    lines: int
    length: int


def pitch_of(length: int) -> int:
    return (length + 15) // 16 * 16


def new_planes(pair: Tensor, channels: int, dtype: torch.dtype) -> Tensor:
    """Allocates planes with the positions of `pair`."""
    batch, rows, length, _ = pair.shape
    return torch.empty(channels, batch, rows, pitch_of(length), dtype=dtype, device=pair.device)


def persistent_grid(card: Card, extent: Extent, tile: int) -> tuple[int]:
    return (min(extent.lines * ceil_div(extent.length, tile), card.multiprocessors),)


@tegula.jit
def tile_range(extent, TILE: tl.constexpr, STAGES: tl.constexpr, SPECIALIZE: tl.constexpr):
    """This program's tiles. No tile may touch memory that another one writes."""
    return tl.range(
        tl.program_id(0), extent.lines * tl.cdiv(extent.length, TILE), tl.num_programs(0),
        num_stages=STAGES, warp_specialize=SPECIALIZE, independent=True,
    )  # fmt: skip


@tegula.jit
def locate(tile, extent, TILE: tl.constexpr):
    """Returns the line and first column of a tile."""
    tiles_in_line = tl.cdiv(extent.length, TILE)
    return tile // tiles_in_line, tile % tiles_in_line * TILE


@tegula.jit
def pair_descriptor(ptr, extent, WIDTH: tl.constexpr, TILE: tl.constexpr, CHUNK: tl.constexpr):
    if ptr is None:
        return None
    else:
        strides = [extent.length.to(tl.int64) * WIDTH, WIDTH, 1]
        return tl.make_tensor_descriptor(ptr, [*extent, WIDTH], strides, [1, TILE, CHUNK])


@tegula.jit
def planes_descriptor(
    ptr, extent, pitch, WIDTH: tl.constexpr, TILE: tl.constexpr, CHUNK: tl.constexpr
):
    strides = [pitch.to(tl.int64), extent.lines.to(tl.int64) * pitch.to(tl.int64), 1]
    return tl.make_tensor_descriptor(ptr, [extent.lines, WIDTH, pitch], strides, [1, CHUNK, TILE])


@tegula.jit
def load_pair(pair, line, j, channel):
    block = pair.load([line, j, channel])
    return block.reshape(block.shape[1], block.shape[2])


@tegula.jit
def combine_with_pair(combine, tile, ptr, line, j, channel, length, WIDTH: tl.constexpr):
    """Combines a tile with part of a pair tensor, read through pointers straight into registers.

    Narrow slices need no shared memory and few registers. They are free where each warp holds
    whole rows.
    """
    SLICE: tl.constexpr = 16 if tile.shape[0] == 128 else tile.shape[1]
    columns = j + tl.arange(0, tile.shape[0])[:, None]
    ptr += line.to(tl.int64) * length * WIDTH
    slices = ()
    for first in tl.static_range(0, tile.shape[1], SLICE):
        part = tile[:, first : first + SLICE]
        channels = channel + first + tl.arange(0, part.shape[1])[None, :]
        inside = (columns < length) & (channels < WIDTH)
        other = tl.load(ptr + (columns * WIDTH + channels), inside, 0)
        slices += (combine(part, other.to(tl.float32)),)
    return tl.cat(slices, dim=1)


@tegula.jit
def store_pair(pair, line, j, channel, tile):
    pair.store([line, j, channel], tile.to(pair.dtype).reshape(1, tile.shape[0], tile.shape[1]))


@tegula.jit
def load_planes(planes, line, j, channel):
    block = planes.load([line, channel, j])
    return block.reshape(block.shape[1], block.shape[2]).T


@tegula.jit
def store_planes(planes, line, j, channel, tile):
    block = tile.to(planes.dtype).T.reshape(1, tile.shape[1], tile.shape[0])
    planes.store([line, channel, j], block)
