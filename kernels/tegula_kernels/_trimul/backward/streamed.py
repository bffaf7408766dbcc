"""The backward of the first stage and of `norm_in` in one kernel, for up to 256 channels.

The weights stream through shared memory, and each chunk serves twice: to recompute the gates, and
for e of `norm_linear`. The projections' gradients are stored only for the weights' products.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

import tegula
import tegula.language as tl

from ..._common.device import card_of, ceil_div
from ..._common.fitting import kinds_of
from ..._common.norm import load_norm
from ..._common.norm_gradients import through_norm
from ..._common.tiles import (
    Extent,
    load_pair,
    load_planes,
    locate,
    pair_descriptor,
    persistent_grid,
    planes_descriptor,
    store_pair,
    store_planes,
    tile_range,
)
from ..operands import Weights
from ..project import load_mask
from . import configs
from .gate import add_half, through_gate
from .norm_linear import NormInput, Statistics

_TILE, _STAGES = 128, 3


@tegula.jit
def pack_kernel(
    weight_ptrs, packed_ptr, C: tl.constexpr, OUTPUTS: tl.constexpr, CHUNK: tl.constexpr
):
    """Writes a chunk of the gates' rows, the same of the values', and so on, then the last gate's.

    One wide dot then gives both. Zeros fill the chunks.
    """
    gate_ptr, value_ptr, last_ptr = weight_ptrs
    chunk, rows, channels = tl.program_id(0), tl.arange(0, CHUNK)[:, None], tl.arange(0, C)
    BOTH: tl.constexpr = 2 * tegula.cdiv(OUTPUTS, CHUNK)
    if chunk < BOTH:
        ptr, first, count = gate_ptr if chunk % 2 == 0 else value_ptr, chunk // 2 * CHUNK, OUTPUTS
    else:
        ptr, first, count = last_ptr, (chunk - BOTH) * CHUNK, C
    weight = tl.load(ptr + (first + rows) * C + channels, first + rows < count, 0)
    tl.store(packed_ptr + (chunk * CHUNK + rows) * C + channels, weight)


class _Tensors(NamedTuple):
    pair: Tensor
    mask: Tensor | None
    statistics: Statistics
    d_planes: Tensor
    d_last: Tensor
    """The scaled gradient of the last stage's logits."""
    addend: Tensor | None


class _Results(NamedTuple):
    d_pair: Tensor
    d_value: Tensor | None
    d_logit: Tensor | None


@tegula.jit
def _add_products(e, left, weights):
    return [tl.dot(left, weight, part) for weight, part in zip(weights, e, strict=True)]


@tegula.jit(do_not_specialize=["extent"])
def streamed_project_kernel(
    tensors, results, norm, biases, packed_ptr, extent, pitch, eps,
    C: tl.constexpr, OUTPUTS: tl.constexpr, CHUNK: tl.constexpr, SLICES: tl.constexpr,
):  # fmt: skip
    """The dots take the channels in `SLICES`. Of two, the first waits in shared memory."""
    pair = pair_descriptor(tensors.pair, extent, C, _TILE, C)
    d_pair = pair_descriptor(results.d_pair, extent, C, _TILE, C)
    # Slabs of the size of a chunk of weights can take its buffers, and so arrive early.
    SLAB: tl.constexpr = 32 * CHUNK * C // (_TILE * pair.dtype.primitive_bitwidth)
    addends = pair_descriptor(tensors.addend, extent, C, _TILE, SLAB)
    d_planes, d_values, d_logits = [
        None if ptr is None else planes_descriptor(ptr, extent, pitch, OUTPUTS, _TILE, CHUNK)
        for ptr in (tensors.d_planes, results.d_value, results.d_logit)
    ]
    d_last = planes_descriptor(tensors.d_last, extent, pitch, C, _TILE, CHUNK)
    statistics = [planes_descriptor(ptr, extent, pitch, 1, _TILE, 1) for ptr in tensors.statistics]
    LAST: tl.constexpr = 2 * tegula.cdiv(OUTPUTS, CHUNK) * CHUNK
    SPAN: tl.constexpr = CHUNK * tegula.cdiv(OUTPUTS, CHUNK * tegula.cdiv(C, 2 * CHUNK))
    packed = [
        (tl.make_tensor_descriptor(packed_ptr, [LAST + C, C], [C, 1], [2 * CHUNK, end - k]), k)
        for k, end in SLICES
    ]
    # Half of x gives half of each layer's result, for sigmoid(l) = (1 + tanh(l / 2)) / 2.
    gamma, beta = load_norm(norm, C)
    gamma, half_beta = 1.0 if gamma is None else gamma, 0.0 if beta is None else 0.5 * beta

    for tile in tile_range(extent, _TILE, 1, True):
        line, j = locate(tile, extent, _TILE)
        mask = load_mask(tensors.mask, line, j, extent.length, _TILE)
        # These share a buffer, in which they wait for the epilogue.
        z, loaded = pair.load([line, j, 0]), [each.load([line, 0, j]) for each in statistics]
        z, (mean, deviation) = z.reshape(_TILE, C), [each.reshape(_TILE) for each in loaded]
        rstd = (
            1.0 / deviation[:, None]
        )  # Past the planes' padding it is infinite, and never stored.
        x = tl.fma((z - mean[:, None]) * (0.5 * rstd), gamma, half_beta)
        x = [x[:, k:end] for k, end in SLICES]
        # A tile that was rounded as its transpose goes to the dot through shared memory.
        x = [x[0].T.to(tl.bfloat16).T] * (len(x) - 1) + [x[-1].to(tl.bfloat16)]
        factor, e = 0.5 * mask * rstd, [tl.zeros(part.shape, tl.float32) for part in x]

        # The last gate's chunks wait for memory, so they are spread among those that compute.
        for turn in tl.range(tl.cdiv(C, 2 * CHUNK), independent=True):
            end = tl.minimum((turn + 1) * SPAN, OUTPUTS)
            for first in tl.range(turn * SPAN, end, CHUNK, num_stages=_STAGES, independent=True):
                weights = [each.load([2 * first, k]) for each, k in packed]
                both = tl.zeros([_TILE, 2 * CHUNK], tl.float32)
                for n in tl.static_range(len(x)):
                    both = tl.dot(x[n], weights[n].T, both)
                outputs = tl.minimum(first + tl.arange(0, CHUNK), OUTPUTS - 1)
                tanh = tl.math.fast_tanh(add_half(both[:, :CHUNK], biases[0], outputs))
                d = load_planes(d_planes, line, j, first) * factor
                value = add_half(both[:, CHUNK:], biases[1], outputs)
                d_value, d_logit = through_gate(d, tanh, value)
                e = _add_products(e, tl.cat(d_logit, d_value, dim=1), weights)
                if d_values is not None:
                    store_planes(d_values, line, j, first, d_value)
                    store_planes(d_logits, line, j, first, d_logit)
            # Loops whose blocks have the same shapes share their buffers. This has one trip.
            end = tl.minimum((turn + 1) * 2 * CHUNK, C)
            for first in tl.range(turn * 2 * CHUNK, end, 2 * CHUNK, num_stages=_STAGES):
                halves = [load_planes(d_last, line, j, first + k) for k in (0, CHUNK)]
                weights = [each.load([LAST + first, k]) for each, k in packed]
                e = _add_products(e, tl.cat(halves, dim=1), weights)

        gradient = through_norm(tl.cat(e, dim=1) * gamma, z, mean, deviation, eps)
        if addends is not None:
            slabs = [load_pair(addends, line, j, k) for k in range(0, C, SLAB)]
            gradient += tl.cat(slabs, dim=1)
        store_pair(d_pair, line, j, 0, gradient)


def project_backward(
    d_planes: Tensor,
    d_last: Tensor,
    read: NormInput,
    mask: Tensor | None,
    weights: Weights,
    addend: Tensor | None,
    for_weights: bool,
) -> tuple[Tensor, Any] | None:
    """Returns the input's gradient plus `addend`, or None if the kernel does not suit the call.

    With `for_weights`, the scaled gradient of the values replaces `d_planes`, and that of the
    gates' logits is returned too.
    """
    pair, statistics, eps, _ = read
    batch, rows, length, c = pair.shape
    outputs, _, _, pitch = d_planes.shape
    card, extent = card_of(pair), Extent(batch * rows, length)
    if not card.has_wgmma or d_planes.dtype != torch.bfloat16 or c > 256 or c % 32:
        return None
    tensors = _Tensors(pair, mask, statistics, d_planes, d_last, addend)
    stored = (d_planes, torch.empty_like(d_planes)) if for_weights else (None, None)
    results = _Results(torch.empty_like(pair), *stored)
    first = tensors, results, weights.norm_in, (weights.gate_in.bias, weights.value_in.bias)
    sizes = extent, pitch, eps, c, outputs
    # The shape of the packed weights follows from the config, so their dtype stands in for them.
    config = configs.streamed(
        streamed_project_kernel, (*first, torch.bfloat16, *sizes), card, kinds_of(first), c, outputs
    )
    if not config:
        return None

    chunk = config["CHUNK"]
    chunks = 2 * ceil_div(outputs, chunk) + ceil_div(c, chunk)
    packed = d_planes.new_empty(chunks * chunk, c)
    layers = weights.gate_in, weights.value_in, weights.gate_out
    pack_kernel[(chunks,)](tuple([layer.weight for layer in layers]), packed, c, outputs, chunk)
    streamed_project_kernel[persistent_grid(card, extent, _TILE)](*first, packed, *sizes, **config)
    return results.d_pair, results.d_logit
