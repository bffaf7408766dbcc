"""The backward of the first stage."""

from typing import NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from ..._common.device import card_of
from ..._common.fitting import kinds_of
from ..._common.linear import as_operand, chunk_range, open_linear, value_and_gate
from ..._common.norm import load_norm, normalize
from ..._common.norm_gradients import gradient_scale
from ..._common.tiles import (
    Extent,
    load_pair,
    load_planes,
    locate,
    pair_descriptor,
    persistent_grid,
    planes_descriptor,
    store_planes,
    tile_range,
)
from ..operands import Numerics, Weights
from ..project import load_mask
from ..scaling import scaled
from . import configs


class _Tensors(NamedTuple):
    pair: Tensor
    mask: Tensor | None
    scale: Tensor | None
    d_planes: Tensor


class _Gradients(NamedTuple):
    value: Tensor
    logit: Tensor
    mask: Tensor | None


class _Form(NamedTuple):
    c: int
    outputs: int
    is_fp16: bool
    precision: str


@tegula.jit(do_not_specialize=["extent"])
def project_backward_kernel(
    tensors, parameters, gradients, extent, pitch, eps, FORM: tl.constexpr, CHUNKS: tl.constexpr
):
    pair_ptr, mask_ptr, scale_ptr, d_planes_ptr = tensors
    norm, value_layer, gate_layer = parameters
    C, OUTPUTS, IS_FP16, PRECISION = FORM
    TILE, TILE_STAGES, CHUNK, CHUNK_STAGES, SPECIALIZE = CHUNKS
    pair = pair_descriptor(pair_ptr, extent, C, TILE, C)
    d_planes = planes_descriptor(d_planes_ptr, extent, pitch, OUTPUTS, TILE, CHUNK)
    d_value = planes_descriptor(gradients.value, extent, pitch, OUTPUTS, TILE, CHUNK)
    d_logit = planes_descriptor(gradients.logit, extent, pitch, OUTPUTS, TILE, CHUNK)
    norm = load_norm(norm, C)
    value_layer = open_linear(value_layer, OUTPUTS, C, CHUNK, CHUNK_STAGES)
    gate_layer = open_linear(gate_layer, OUTPUTS, C, CHUNK, CHUNK_STAGES)

    for tile in tile_range(extent, TILE, TILE_STAGES, SPECIALIZE):
        line, j = locate(tile, extent, TILE)
        mask = scaled(load_mask(mask_ptr, line, j, extent.length, TILE), scale_ptr)
        z = load_pair(pair, line, j, 0)
        x, mean, rstd = normalize(z, norm, eps)
        x = as_operand(x, tl.float16 if IS_FP16 else d_planes.dtype, PRECISION)
        factor = mask * gradient_scale(z, mean, rstd)[:, None]
        d_mask = tl.zeros([TILE], tl.float32)
        for first in chunk_range(OUTPUTS, CHUNK, CHUNK_STAGES):
            value, gate = value_and_gate(x, value_layer, x, gate_layer, first, OUTPUTS, PRECISION)
            gated = load_planes(d_planes, line, j, first).to(tl.float32) * gate
            if gradients.mask is not None:
                d_mask += tl.sum(gated * value, axis=1)
            gated *= factor
            store_planes(d_value, line, j, first, as_operand(gated, d_value.dtype, PRECISION))
            gated *= value - value * gate
            store_planes(d_logit, line, j, first, as_operand(gated, d_logit.dtype, PRECISION))
        if gradients.mask is not None:
            columns = j + tl.arange(0, TILE)
            d_mask_ptr = gradients.mask + line.to(tl.int64) * extent.length + columns
            tl.store(d_mask_ptr, scaled(d_mask, scale_ptr), columns < extent.length)


def project_backward(
    d_planes: Tensor,
    pair: Tensor,
    mask: Tensor | None,
    weights: Weights,
    numerics: Numerics,
    d_mask: Tensor | None,
) -> Tensor:
    """Returns the scaled gradient (see `norm_linear`) of the gates' logits.

    That of the values replaces `d_planes`, and the mask's goes to `d_mask`.
    """
    batch, rows, length, c = pair.shape
    outputs, _, _, pitch = d_planes.shape
    gradients = _Gradients(d_planes, torch.empty_like(d_planes), d_mask)
    card, extent = card_of(pair), Extent(batch * rows, length)
    form = _Form(c, outputs, numerics.dtype == torch.float16, numerics.precision)
    tensors = _Tensors(pair, mask, numerics.scale, d_planes)
    arguments = tensors, weights[:3], gradients, extent, pitch, numerics.norm_in_eps, form
    config = configs.project_backward(
        project_backward_kernel, arguments, card, kinds_of(arguments), c, outputs, numerics.dtype
    )
    grid = persistent_grid(card, extent, config["CHUNKS"].tile)
    project_backward_kernel[grid](*arguments, **config)
    return gradients.logit
