"""What the kernels of the attention itself share: how they find a head, and which keys count.

Queries, keys and values are [batch, rows, heads, length, D] with any strides that descriptors
take. All rows of a batch element share one bias, so a program works on several rows at a time.
Logits are in units of log 2 inside the kernels.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

LOG2_E = math.log2(math.e)

WORD = 32
"""The keys in one word of a packed mask."""


class Sizes(NamedTuple):
    """Kernels list it under `do_not_specialize`."""

    batch: int
    rows: int
    heads: int
    queries: int
    keys: int


class Mask(NamedTuple):
    """Which keys each row keeps. Keys past the last count as masked out."""

    words: Tensor
    """int32 [batch, rows, words_of(keys)], with a bit for each key."""
    bounds: Tensor
    """int32 [batch, rows, 2]: the first key that is masked out, and one past the last kept."""


def sizes_of(q: Tensor, k: Tensor) -> Sizes:
    return Sizes(*q.shape[:4], k.shape[3])


def strides_of(*tensors: Tensor) -> tuple[tuple[int, ...], ...]:
    """All strides but the last. An axis of size 1 may have any stride, which TMA would refuse."""
    return tuple(
        tuple([16 if size == 1 else step for size, step in zip(t.shape, t.stride()[:-1])])  # noqa: B905
        for t in tensors
    )


def is_addressable(tensor: Tensor) -> bool:
    """Whether a descriptor can read the tensor where it lies."""
    address, multiple = tensor.data_ptr(), 16 // tensor.itemsize
    if address == 0 or address % 16 or tensor.stride(-1) != 1 or tensor.is_neg():
        return False
    return all(step > 0 and step % multiple == 0 for step in strides_of(tensor)[0])


def addressable(tensor: Tensor) -> Tensor:
    return tensor if is_addressable(tensor) else tensor.clone(memory_format=torch.contiguous_format)


def in_memory(tensor: Tensor | None) -> Tensor | None:
    """For a kernel that takes any strides. A ZeroTensor or a lazily negated one is copied."""
    is_virtual = tensor is not None and (tensor.data_ptr() == 0 or tensor.is_neg())
    return tensor.clone() if tensor is not None and is_virtual else tensor


def new_statistic(q: Tensor) -> Tensor:
    """Allocates an fp32 number for each query, in rows of `padded` length."""
    return q.new_empty((*q.shape[:3], padded.fn(q.shape[3])), dtype=torch.float32)


@tegula.jit
def padded(length):
    """The pitch of the bias and of statistics, which aligns their rows at every length."""
    return (length + 15) // 16 * 16


@tegula.jit
def words_of(keys):
    """The words in a row of a packed mask, which are enough for any tile of up to 128 keys."""
    return (keys + WORD - 1) // WORD + 3


@tegula.jit
def heads_descriptor(ptr, strides, sizes, length, TILE: tl.constexpr, D: tl.constexpr):
    shape = [sizes.batch, sizes.rows, sizes.heads, length, D]
    strides = [stride.to(tl.int64) for stride in strides]
    return tl.make_tensor_descriptor(ptr, shape, [*strides, 1], [1, 1, 1, TILE, D])


@tegula.jit
def load_head(heads, batch, row, head, first):
    block = heads.load([batch, row, head, first, 0])
    return block.reshape(block.shape[3], block.shape[4])


@tegula.jit
def store_head(heads, batch, row, head, first, tile):
    block = tile.to(heads.dtype).reshape(1, 1, 1, tile.shape[0], tile.shape[1])
    heads.store([batch, row, head, first, 0], block)


@tegula.jit
def bias_descriptor(ptr, pitch, sizes, QUERIES: tl.constexpr, KEYS: tl.constexpr):
    """The bias is [batch, heads, queries, pitch]."""
    shape = [sizes.batch * sizes.heads, sizes.queries, sizes.keys]
    strides = [sizes.queries.to(tl.int64) * pitch.to(tl.int64), pitch.to(tl.int64), 1]
    return tl.make_tensor_descriptor(ptr, shape, strides, [1, QUERIES, KEYS])


@tegula.jit
def load_bias(bias, sizes, batch, head, query, key):
    block = bias.load([batch * sizes.heads + head, query, key])
    return block.reshape(block.shape[1], block.shape[2])


@tegula.jit
def line_of(sizes, batch, row):
    """A row's place in a mask. The rows that fill up a program's last group repeat the last."""
    return batch.to(tl.int64) * sizes.rows + tl.minimum(row, sizes.rows - 1)


@tegula.jit
def load_kept(mask, sizes, batch, row, first, KEYS: tl.constexpr):
    """Returns whether a row keeps each key of a tile."""
    words = mask.words + line_of(sizes, batch, row) * words_of(sizes.keys) + first // WORD
    key = tl.arange(0, KEYS)
    word = tl.load(words)
    for index in tl.static_range(1, KEYS // WORD):
        word = tl.where(key < index * WORD, word, tl.load(words + index))
    return (word >> (key % WORD)) & 1 != 0


@tegula.jit
def is_huge(log2_sum):
    return tl.abs(log2_sum) > 2.0**12


@tegula.jit
def statistic_offset(sizes, batch, row, head):
    return (line_of(sizes, batch, row) * sizes.heads + head) * padded(sizes.queries)


@tegula.jit
def store_statistic(ptr, sizes, batch, row, head, first, values):
    if ptr is not None:
        queries = first + tl.arange(0, values.shape[0])
        inside = (queries < sizes.queries) & (row < sizes.rows)
        tl.store(ptr + statistic_offset(sizes, batch, row, head) + queries, values, inside)
