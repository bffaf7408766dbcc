"""Brings the caller's mask and bias, of any strides, into the forms that the attention reads."""

from typing import Any

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import ceil_div
from .heads import WORD, Mask, Sizes, in_memory, padded, words_of

_WORDS, _QUERIES, _KEYS = 32, 8, 256

# A bias below this, such as -inf, is raised to it. It then survives being scaled, or being
# multiplied by zero, and still has no weight.
_LOWEST_BIAS = -(2.0**120)


@tegula.jit
def _pack_mask(source, strides, mask, line, sizes, ARE_LENGTHS: tl.constexpr):
    if source is not None:
        source += line // sizes.rows * strides[0] + line % sizes.rows * strides[1]
    words, bit = words_of(sizes.keys), tl.arange(0, WORD)[None, :]
    whole, end = tl.full([_WORDS, WORD], sizes.keys, tl.int32), tl.zeros([_WORDS, WORD], tl.int32)
    for first in range(0, words, _WORDS):
        word = first + tl.arange(0, _WORDS)
        key = word[:, None] * WORD + bit
        kept = key < sizes.keys
        if ARE_LENGTHS:
            kept &= key < tl.load(source)
        elif source is not None:
            kept = tl.load(source + key.to(tl.int64) * strides[2], kept, 0) != 0
        tl.store(
            mask.words + line * words + word, tl.sum(kept.to(tl.int32) << bit, 1), word < words
        )
        whole = tl.where(kept, whole, tl.minimum(whole, key))
        end = tl.where(kept, key + 1, end)
    tl.store(mask.bounds + 2 * line, tl.min(whole))
    tl.store(mask.bounds + 2 * line + 1, tl.max(end))


@tegula.jit
def _pack_bias(source, strides, bias, tile, sizes):
    tiles = tl.cdiv(sizes.queries, _QUERIES)
    head, batch = tile % sizes.heads, tile // sizes.heads // tiles
    query = tile // sizes.heads % tiles * _QUERIES + tl.arange(0, _QUERIES)[:, None]
    source += batch * strides[0] + head * strides[1] + query * strides[2]
    pitch = padded(sizes.keys)
    bias += ((batch * sizes.heads + head) * sizes.queries + query) * pitch
    for first in range(0, pitch, _KEYS):
        key = first + tl.arange(0, _KEYS)[None, :]
        inside = (query < sizes.queries) & (key < sizes.keys)
        values = tl.load(source + key.to(tl.int64) * strides[3], inside, 0).to(tl.float32)
        LOWEST: tl.constexpr = -65504.0 if bias.dtype.element_ty == tl.float16 else _LOWEST_BIAS
        values = tl.where(values < LOWEST, LOWEST, values)
        tl.store(bias + key, values, (query < sizes.queries) & (key < pitch))


@tegula.jit(
    do_not_specialize=["mask_strides", "bias_strides", "sizes"],
    do_not_specialize_on_alignment=["given_mask", "given_bias"],
)
def prepare_kernel(
    given_mask, mask_strides, mask, given_bias, bias_strides, bias, sizes, ARE_LENGTHS: tl.constexpr
):
    index, lines = tl.program_id(0).to(tl.int64), sizes.batch * sizes.rows
    if index < lines:
        _pack_mask(given_mask, mask_strides, mask, index, sizes, ARE_LENGTHS)
    elif given_bias is not None:
        _pack_bias(given_bias, bias_strides, bias, index - lines, sizes)


def new_bias(like: Tensor, sizes: Sizes, dtype: torch.dtype) -> Tensor:
    shape = (sizes.batch, sizes.heads, sizes.queries, padded.fn(sizes.keys))
    return like.new_empty(shape, dtype=dtype)


def new_mask(like: Tensor, sizes: Sizes) -> Mask:
    return Mask(
        like.new_empty((sizes.batch, sizes.rows, words_of.fn(sizes.keys)), dtype=torch.int32),
        like.new_empty((sizes.batch, sizes.rows, 2), dtype=torch.int32),
    )


def prepare(
    like: Tensor, sizes: Sizes, mask: Tensor | None, bias: Tensor | None = None
) -> tuple[Mask, Any]:
    """`mask` is [batch, rows, keys], or [batch, rows] with the numbers of keys to keep.

    `bias` is [batch, heads, queries, keys].
    """
    mask, bias = in_memory(mask), in_memory(bias)
    packed_mask = new_mask(like, sizes)
    programs, packed_bias = sizes.batch * sizes.rows, None
    if bias is not None:
        programs += sizes.batch * sizes.heads * ceil_div(sizes.queries, _QUERIES)
        packed_bias = new_bias(like, sizes, bias.dtype)
    prepare_kernel[(programs,)](
        mask, None if mask is None else mask.stride(), packed_mask,
        bias, None if bias is None else bias.stride(), packed_bias,
        sizes, mask is not None and mask.ndim == 2,
    )  # fmt: skip
    return packed_mask, packed_bias
