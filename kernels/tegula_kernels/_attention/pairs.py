"""Tiles of pair tensors in the attention's frame, in which each row attends within itself.

For the ending node that frame is the transpose of the caller's, and a band of rows is a band of the
caller's columns. Only the strides tell: a pair tensor here is [batch, rows, length, channels], with
contiguous channels.
"""

from typing import NamedTuple

from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import Config, card_of, ceil_div
from .._common.norm import center
from .heads import addressable


class Positions(NamedTuple):
    """Kernels list it under `do_not_specialize`."""

    batch: int
    rows: int
    length: int


def positions_of(pair: Tensor) -> Positions:
    return Positions(*pair.shape[:3])


class Strided(NamedTuple):
    """A tensor of any alignment and strides. Kernels list it under `do_not_specialize`."""

    ptr: Tensor
    strides: tuple[int, ...]


def strided(tensor: Tensor | None) -> Strided | None:
    return None if tensor is None else Strided(tensor, tensor.stride())


def position_strides(tensor: Tensor | None, of_ones: int = 1) -> tuple[int, ...] | None:
    """Strides that count positions show the compiler that channels are aligned.

    Axes of size 1 get the stride `of_ones`, which is 0 to broadcast them.
    """
    if tensor is None:
        return None
    *sizes, c = tensor.shape
    pairs = zip(sizes, tensor.stride(), strict=False)
    return tuple([of_ones if size == 1 else step // c for size, step in pairs])


def as_pair(tensor: Tensor) -> Tensor:
    """Copies a tensor unless both descriptors and `position_strides` can describe it."""
    c = tensor.shape[3]
    is_whole = tensor.is_contiguous() or all(step % c == 0 for step in tensor.stride()[:3])
    return addressable(tensor) if is_whole else tensor.contiguous()


def grid_for(pair: Tensor, config: Config) -> tuple[int]:
    """Two programs of one warpgroup share a multiprocessor where they fit."""
    (batch, rows, length, _), tile = pair.shape, config["TILING"].tile
    programs = card_of(pair).multiprocessors * (1 if tile > 64 else 2)
    return (min(batch * rows * ceil_div(length, tile), programs),)


@tegula.jit
def position_range(positions, TILING: tl.constexpr):
    """This program's tiles. No tile may touch memory that another one writes."""
    tiles = positions.batch * positions.rows * tl.cdiv(positions.length, TILING.tile)
    return tl.range(
        tl.program_id(0), tiles, tl.num_programs(0),
        num_stages=TILING.tile_stages, warp_specialize=TILING.specialize, independent=True,
    )  # fmt: skip


@tegula.jit
def place(tile, positions, TILE: tl.constexpr):
    """Returns a tile's batch element, row and first column."""
    across = tl.cdiv(positions.length, TILE)
    line = tile // across
    return line // positions.rows, line % positions.rows, tile % across * TILE


@tegula.jit
def strided_descriptor(
    ptr, strides, positions, WIDTH: tl.constexpr, TILE: tl.constexpr, CHUNK: tl.constexpr
):
    if ptr is None:
        return None
    else:
        strides = [stride.to(tl.int64) for stride in strides]
        return tl.make_tensor_descriptor(
            ptr, [*positions, WIDTH], [*strides, 1], [1, 1, TILE, CHUNK]
        )


@tegula.jit
def dense_descriptor(ptr, positions, WIDTH: tl.constexpr, TILE: tl.constexpr, CHUNK: tl.constexpr):
    if ptr is None:
        return None
    else:
        line = positions.length.to(tl.int64) * WIDTH
        strides = [positions.rows.to(tl.int64) * line, line, WIDTH, 1]
        return tl.make_tensor_descriptor(ptr, [*positions, WIDTH], strides, [1, 1, TILE, CHUNK])


@tegula.jit
def load_tile(pair, at, channel):
    block = pair.load([*at, channel])
    return block.reshape(block.shape[2], block.shape[3])


@tegula.jit
def store_tile(pair, at, channel, tile):
    pair.store([*at, channel], tile.to(pair.dtype).reshape(1, 1, tile.shape[0], tile.shape[1]))


@tegula.jit
def slice_width(WIDTH: tl.constexpr):
    """Wide tiles are stored in slices, which need less shared memory."""
    return 64 if WIDTH % 64 == 0 else WIDTH


@tegula.jit
def store_slices(pair, at, tile):
    for first in tl.static_range(0, tile.shape[1], pair.block_shape[3]):
        store_tile(pair, at, first, tile[:, first : first + pair.block_shape[3]])


@tegula.jit
def offsets_of(strides, at, TILE: tl.constexpr):
    """The offsets of a tile's positions in a tensor with these strides."""
    batch, row, first = [index.to(tl.int64) for index in at]
    return batch * strides[0] + row * strides[1] + (first + tl.arange(0, TILE)) * strides[2]


@tegula.jit
def load_keeps(mask, positions, at, TILE: tl.constexpr):
    if mask is None:
        return None
    else:
        inside = at[2] + tl.arange(0, TILE) < positions.length
        return tl.load(mask.ptr + offsets_of(mask.strides, at, TILE), inside, 0)


@tegula.jit
def standardize(tile, keeps, eps):
    """Returns the rows with mean 0 and variance 1, and their inverse deviations.

    A masked-out position that holds NaN or an infinity gives zeros for both. Later stages then
    meet only finite numbers, which a weight of zero cancels.
    """
    centered, _, rstd = center(tile, eps, tile.dtype == tl.float32)
    if keeps is None:
        return centered * rstd[:, None], rstd
    else:
        counts = (rstd > 0) | (keeps != 0)
        return tl.where(counts[:, None], centered * rstd[:, None], 0.0), tl.where(counts, rstd, 0.0)


@tegula.jit
def apply_norm(standard, norm):
    """`norm` is loaded."""
    if norm.weight is not None:
        standard *= norm.weight
    if norm.bias is not None:
        standard += norm.bias
    return standard


@tegula.jit
def combine(function, tile, ptr, strides, positions, at, VARIES: tl.constexpr = (True, True)):
    """Combines a tile with a tensor that goes straight into registers, a slice at a time.

    Its strides are `position_strides`, and `VARIES` says if it does by column and by channel.
    """
    if ptr is None:
        return tile
    else:
        inside = None
        position = at[0].to(tl.int64) * strides[0] + at[1].to(tl.int64) * strides[1]
        if VARIES[0]:
            columns = at[2] + tl.arange(0, tile.shape[0])[:, None]
            position += columns.to(tl.int64) * strides[2]
            inside = columns < positions.length
        if VARIES[1]:
            ptr += position * tile.shape[1]
            slices = ()
            for first in tl.static_range(0, tile.shape[1], 16):
                part = tile[:, first : first + 16]
                channels = first + tl.arange(0, part.shape[1])[None, :]
                slices += (function(part, _load_or_zero(ptr + channels, inside)),)
            return tl.cat(slices, dim=1)
        else:
            return function(tile, _load_or_zero(ptr + position, inside))


@tegula.jit
def _load_or_zero(ptr, inside):
    return (tl.load(ptr) if inside is None else tl.load(ptr, inside, 0)).to(tl.float32)


@tegula.jit
def add_pair(tile, ptr, strides, positions, at, IS_BUFFERED: tl.constexpr):
    """Adds a pair tensor with these `position_strides`, by way of shared memory or not."""
    if ptr is not None and IS_BUFFERED:
        C: tl.constexpr = tile.shape[1]
        strides = [stride.to(tl.int64) * C for stride in strides]
        return tile + load_tile(strided_descriptor(ptr, strides, positions, C, *tile.shape), at, 0)
    else:
        return combine(tl.add, tile, ptr, strides, positions, at)
