"""The update's first stage: LayerNorm, and the projections to q, k, v and the bias."""

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of
from .._common.linear import as_operand, chunk_range, weight_descriptor
from .._common.norm import Norm, load_norm
from . import configs
from .heads import strides_of
from .pairs import (
    apply_norm,
    dense_descriptor,
    grid_for,
    load_keeps,
    load_tile,
    offsets_of,
    place,
    position_range,
    positions_of,
    standardize,
    store_tile,
    strided_descriptor,
    strides_or_none,
)


@tegula.jit
def open_weight(weight, CHUNKS: tl.constexpr, STAGES: tl.constexpr, AXIS: tl.constexpr):
    """Takes a descriptor of chunks along `AXIS`. They stay in shared memory if `STAGES` is None."""
    if STAGES is None:
        return [weight_chunk(weight, n * weight.block_shape[AXIS], AXIS) for n in range(CHUNKS)]
    else:
        return weight


@tegula.jit
def weight_chunk(weight, first, AXIS: tl.constexpr):
    if isinstance(weight, tuple):
        return weight[first // weight[0].shape[AXIS]]
    else:
        return weight.load([0, first] if AXIS else [first, 0])


@tegula.jit(
    do_not_specialize=["z_strides", "mask_strides", "bias_strides", "positions"],
    do_not_specialize_on_alignment=["mask_ptr"],
)
def project_kernel(
    z_ptr, z_strides, mask_ptr, mask_strides, norm, weight_ptrs, out_ptrs,
    bias_weight_ptr, bias_ptr, bias_strides, positions, eps,
    C: tl.constexpr, WIDTH: tl.constexpr, HEADS: tl.constexpr, PRECISION: tl.constexpr,
    TILE: tl.constexpr, CHUNK: tl.constexpr, TILE_STAGES: tl.constexpr, CHUNK_STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
    z = strided_descriptor(z_ptr, z_strides, positions, C, TILE, C)
    outs = [dense_descriptor(ptr, positions, WIDTH, TILE, CHUNK) for ptr in out_ptrs]
    norm = load_norm(norm, C)
    weights = [weight_descriptor(ptr, WIDTH, C, CHUNK) for ptr in weight_ptrs]
    weights = [open_weight(w, tl.cdiv(WIDTH, CHUNK), CHUNK_STAGES, 0) for w in weights]
    bias_weight = weight_descriptor(bias_weight_ptr, HEADS, C, tl.cdiv(HEADS, 8) * 8)
    if bias_ptr is not None:
        bias_weight = bias_weight.load([0, 0])

    for tile in position_range(positions, TILE, TILE_STAGES, SPECIALIZE):
        at = place(tile, positions, TILE)
        keeps = load_keeps(mask_ptr, mask_strides, positions, at, TILE)
        x = apply_norm(standardize(load_tile(z, at, 0), keeps, eps)[0], norm)
        x = as_operand(x, bias_weight.dtype, PRECISION)
        if bias_ptr is not None:
            bias = tl.dot(x, bias_weight.T, input_precision=PRECISION)
            head = tl.arange(0, bias.shape[1])[None, :]
            offsets = (
                offsets_of(bias_strides, at, TILE)[:, None] + head.to(tl.int64) * bias_strides[3]
            )
            inside = at[2] + tl.arange(0, TILE)[:, None] < positions.length
            tl.store(bias_ptr + offsets, bias, inside & (head < HEADS))
        for n in tl.static_range(len(outs)):
            for first in chunk_range(WIDTH, CHUNK, CHUNK_STAGES):
                weight = weight_chunk(weights[n], first, 0)
                store_tile(outs[n], at, first, tl.dot(x, weight.T, input_precision=PRECISION))


def project(
    z: Tensor,
    mask: Tensor | None,
    norm: Norm,
    eps: float,
    weights: tuple[Tensor, ...],
    bias_weight: Tensor,
    bias: Tensor | None,
    precision: str,
) -> tuple[Tensor, ...]:
    """Returns a pair tensor for each weight, and fills `bias`, a view shaped like one, if given.

    The weights are in the dtype of the dots.
    """
    (heads, c), dtype = bias_weight.shape, bias_weight.dtype
    width = len(weights[0]) if weights else 8
    outs = tuple([torch.empty(*z.shape[:3], width, dtype=dtype, device=z.device) for _ in weights])
    if z.numel():
        config = configs.project(card_of(z), c, width, dtype, z.dtype)
        project_kernel[grid_for(z, config["TILE"])](
            z, *strides_of(z), mask, strides_or_none(mask), norm, weights, outs,
            bias_weight, bias, strides_or_none(bias), positions_of(z), eps,
            c, width, heads, precision, **config,
        )  # fmt: skip
    return outs
