"""The update's first stage: LayerNorm, and the projections to q, k, v and the bias."""

from typing import NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from .._common.device import card_of
from .._common.fitting import kinds_of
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
    strided,
    strided_descriptor,
)


class Input(NamedTuple):
    """The stage's parameters, with the weights in the dtype of the dots."""

    norm: Norm
    eps: float
    weights: tuple[Tensor, ...]
    bias_weight: Tensor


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


@tegula.jit(do_not_specialize=["z_strides", "mask", "bias", "positions"])
def project_kernel(
    z_ptr, z_strides, mask, layers, out_ptrs, bias, positions,
    C: tl.constexpr, WIDTH: tl.constexpr, HEADS: tl.constexpr, PRECISION: tl.constexpr,
    TILING: tl.constexpr,
):  # fmt: skip
    TILE: tl.constexpr = TILING.tile
    CHUNK: tl.constexpr = TILING.chunk
    z = strided_descriptor(z_ptr, z_strides, positions, C, TILE, C)
    outs = [dense_descriptor(ptr, positions, WIDTH, TILE, CHUNK) for ptr in out_ptrs]
    norm = load_norm(layers.norm, C)
    weights = [weight_descriptor(ptr, WIDTH, C, CHUNK) for ptr in layers.weights]
    weights = [open_weight(w, tl.cdiv(WIDTH, CHUNK), TILING.chunk_stages, 0) for w in weights]
    bias_weight = weight_descriptor(layers.bias_weight, HEADS, C, tl.cdiv(HEADS, 8) * 8)
    if bias is not None:
        bias_weight = bias_weight.load([0, 0])

    for tile in position_range(positions, TILING):
        at = place(tile, positions, TILE)
        keeps = load_keeps(mask, positions, at, TILE)
        x = apply_norm(standardize(load_tile(z, at, 0), keeps, layers.eps)[0], norm)
        x = as_operand(x, bias_weight.dtype, PRECISION)
        if bias is not None:
            values = tl.dot(x, bias_weight.T, input_precision=PRECISION)
            head = tl.arange(0, values.shape[1])[None, :]
            offsets = offsets_of(bias.strides, at, TILE)[:, None]
            offsets += head.to(tl.int64) * bias.strides[3]
            inside = at[2] + tl.arange(0, TILE)[:, None] < positions.length
            tl.store(bias.ptr + offsets, values, inside & (head < HEADS))
        for n in tl.static_range(len(outs)):
            for first in chunk_range(WIDTH, CHUNK, TILING.chunk_stages):
                weight = weight_chunk(weights[n], first, 0)
                store_tile(outs[n], at, first, tl.dot(x, weight.T, input_precision=PRECISION))


def project(
    z: Tensor, mask: Tensor | None, layers: Input, bias: Tensor | None, precision: str
) -> tuple[Tensor, ...]:
    """Returns a pair tensor for each weight, and fills `bias`, a view shaped like one, if given."""
    (heads, c), dtype, weights = layers.bias_weight.shape, layers.bias_weight.dtype, layers.weights
    width = weights[0].shape[0] if weights else 8
    outs = tuple([torch.empty(*z.shape[:3], width, dtype=dtype, device=z.device) for _ in weights])
    if z.numel():
        arguments = (
            z, *strides_of(z), strided(mask), layers, outs, strided(bias), positions_of(z),
            c, width, heads, precision,
        )  # fmt: skip
        kinds, sizes = (kinds_of(arguments), heads), (c, width, dtype, precision)
        config = configs.project(project_kernel, arguments, card_of(z), kinds, *sizes)
        project_kernel[grid_for(z, config)](*arguments, **config)
    return outs
