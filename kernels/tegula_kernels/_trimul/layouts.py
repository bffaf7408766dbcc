"""Planes with any strides, which only the first stage and the contraction take."""

from typing import NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of, ceil_div
from .._common.tiles import pitch_of

_UNIT = 16
_LINE_BYTES = 128
# The product of each plane then reads from all the pages. Up to this size that was measured to cost
# less than the stores gain.
_MOST_INTERLEAVED_BYTES = 1 << 29


class Layout(NamedTuple):
    """The pitch and the strides count 16 elements, so that one binary serves all their values."""

    channels: int
    batch: int
    rows: int
    pitch: int
    channel_stride: int
    batch_stride: int
    row_stride: int


def layout_of(planes: Tensor) -> Layout:
    channels, batch, rows, pitch = planes.shape
    return Layout(channels, batch, rows, *[n // _UNIT for n in (pitch, *planes.stride()[:3])])


@tegula.jit
def in_elements(layout):
    strides = [stride.to(tl.int64) * _UNIT for stride in layout[4:]]
    return Layout(layout.channels, layout.batch, layout.rows, layout.pitch * _UNIT, *strides)


def _room_of(length: int, dtype: torch.dtype) -> int:
    """Rows start on lines of L2, unless that takes an eighth more memory."""
    pitch, line = pitch_of(length), _LINE_BYTES // dtype.itemsize
    room = line * ceil_div(pitch, line)
    return room if 8 * room < 9 * pitch else pitch


def _are_small(pair: Tensor, channels: int, dtype: torch.dtype) -> bool:
    _, rows, length, _ = pair.shape
    return channels * rows * _room_of(length, dtype) * dtype.itemsize <= _MOST_INTERLEAVED_BYTES


def new_passing_planes(pair: Tensor, channels: int, dtype: torch.dtype) -> Tensor:
    """Allocates planes that only the contraction reads, in the layout that moves fastest.

    In small planes the same row of all channels lies together, so that a tile's stores fall into
    few pages of memory.
    """
    batch, rows, length, _ = pair.shape
    room, shape = _room_of(length, dtype), (channels, batch, rows, pitch_of(length))
    if _are_small(pair, channels, dtype):
        strides = room, rows * channels * room, channels * room, 1
    else:
        strides = batch * rows * room, rows * room, room, 1
    return pair.new_empty_strided(shape, strides, dtype=dtype)


def gains_from_transposing(pair: Tensor, channels: int, dtype: torch.dtype) -> bool:
    """Whether an outgoing update should transpose its passing planes, and contract as incoming.

    That reads them in longer runs. The first stage then reads each position apart, so a position
    must fill two lines of L2, and be read only once.
    """
    is_cheap = 2 * _LINE_BYTES <= pair.shape[3] * pair.itemsize <= 4 * _LINE_BYTES
    has_wgmma = dtype.itemsize == 2 and card_of(pair).has_wgmma
    return is_cheap and has_wgmma and _are_small(pair, channels, dtype)
