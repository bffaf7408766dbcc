"""The backward of the first stage."""

from typing import NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from ..._common.device import card_of
from ..._common.fitting import dtypes_of
from ..._common.linear import Linear, as_operand, chunk_range, open_linear, value_and_gate
from ..._common.norm import Norm, load_norm, normalize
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
from ..operands import Numerics
from ..project import load_mask
from ..scaling import scaled
from . import configs


class _Gradients(NamedTuple):
    value: Tensor
    logit: Tensor
    mask: Tensor | None


@tegula.jit(do_not_specialize=["extent"])
def project_backward_kernel(
    pair_ptr, mask_ptr, norm, value_layer, gate_layer, scale_ptr, d_planes_ptr, gradients,
    extent, pitch, eps,
    C: tl.constexpr, OUTPUTS: tl.constexpr, IS_FP16: tl.constexpr, PRECISION: tl.constexpr,
    TILE: tl.constexpr, CHUNK: tl.constexpr, TILE_STAGES: tl.constexpr, CHUNK_STAGES: tl.constexpr,
    SPECIALIZE: tl.constexpr,
):  # fmt: skip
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
        x, _, rstd = normalize(load_pair(pair, line, j, 0), norm, eps)
        x = as_operand(x, tl.float16 if IS_FP16 else d_planes.dtype, PRECISION)
        factor = mask * rstd[:, None]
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
    norm: Norm,
    value: Linear,
    gate: Linear,
    numerics: Numerics,
    d_value: Tensor,
    d_mask: Tensor | None,
) -> Tensor:
    """Returns the scaled gradient (see `norm_linear`) of the gates' logits.

    That of the values goes to `d_value`, which may be `d_planes`, and the mask's to `d_mask`.
    """
    batch, rows, length, c = pair.shape
    outputs = value.weight.shape[0]
    d_logit = torch.empty_like(d_planes)
    card, extent = card_of(pair), Extent(batch * rows, length)
    arguments = (
        pair, mask, norm, value, gate, numerics.scale, d_planes,
        _Gradients(d_value, d_logit, d_mask), extent, d_planes.shape[3], numerics.norm_in_eps,
        c, outputs, numerics.dtype == torch.float16, numerics.precision,
    )  # fmt: skip
    kinds = numerics.precision, dtypes_of(pair, mask, *norm, *value, *gate, d_mask)
    config = configs.project_backward(
        project_backward_kernel, arguments, card, kinds, c, outputs, numerics.dtype
    )
    project_backward_kernel[persistent_grid(card, extent, config["TILE"])](*arguments, **config)
    return d_logit
