"""What the first and last stage share: a LayerNorm, and two layers of which one gates the other.

A tile's rows are normalised once, and stay in registers while the layers' outputs are computed
chunk by chunk. Rows that are too wide for that are taken in *slabs* of their channels. Only their
statistics then stay, and each dot reads and normalises the slabs again.

In bf16 the gate is a tanh, since sigmoid(x) = (tanh(x / 2) + 1) / 2. Both halvings go into the
norm's parameters and the biases, where they are exact and cost nothing.
"""

from typing import Any, NamedTuple

import tegula
import tegula.language as tl

from .._common.linear import Linear, as_operand, open_linear
from .._common.norm import Norm, center, load_norm, normalize


class Tiling(NamedTuple):
    tile: int
    """The positions of a tile."""
    chunk: int
    """The outputs that a dot computes."""
    stages: int | None
    """The buffers for the dots' operands, or None if the weights are resident."""
    slab: int | None = None
    tile_stages: int = 1
    specialize: bool = False
    is_folded: bool = False
    """Whether the gate's norm is in its weight, as `folding` describes."""


class Source(NamedTuple):
    """A tensor that is to be normalised, and the form in which dots take it."""

    load: Any
    """`load_pair` or `load_planes`."""
    descriptor: Any
    width: int
    norm: Norm
    eps: Any
    dtype: tl.dtype
    precision: str


class Layers(NamedTuple):
    gate: Linear
    value: Linear


class _Slabs(NamedTuple):
    source: Source
    line: Any
    j: Any
    mean: Any
    rstd: Any
    mask: Any


@tegula.jit
def _halved(norm, DTYPE: tl.constexpr):
    if DTYPE != tl.bfloat16:
        return norm
    else:
        weight = 0.5 if norm.weight is None else 0.5 * norm.weight
        return Norm(weight, None if norm.bias is None else 0.5 * norm.bias)


@tegula.jit
def _load_columns(ptr, first, COUNT: tl.constexpr, WIDTH: tl.constexpr):
    """Loads part of a vector as a row. Past the vector's end, it repeats the last element."""
    if ptr is None:
        return None
    else:
        columns = first + tl.arange(0, COUNT)
        if WIDTH % COUNT != 0:
            columns = tl.minimum(columns, WIDTH - 1)
        return tl.load(ptr + columns).to(tl.float32)[None, :]


@tegula.jit
def open_source(source, TILING: tl.constexpr):
    """Prepares a source ahead of the loop."""
    if TILING.slab:
        return source
    else:
        norm = _halved(load_norm(source.norm, source.width), source.dtype)
        return source._replace(norm=norm)


@tegula.jit
def open_layer(layer, OUTPUTS: tl.constexpr, INPUTS: tl.constexpr, TILING: tl.constexpr):
    if TILING.slab:
        block: tl.constexpr = [TILING.chunk, TILING.slab]
        weight = tl.make_tensor_descriptor(layer.weight, [OUTPUTS, INPUTS], [INPUTS, 1], block)
        return Linear(weight, layer.bias)
    else:
        return open_linear(layer, OUTPUTS, INPUTS, TILING.chunk, TILING.stages)


@tegula.jit
def _load(source, line, j, first):
    return source.load(source.descriptor, line, j, first)


@tegula.jit
def _as_operand(normal, source, mask):
    """A product with the mask would keep NaN."""
    rows = as_operand(normal, source.dtype, source.precision)
    return rows if mask is None else tl.where(mask != 0, rows, 0.0)


@tegula.jit
def _centered_slab(source, line, j, first, mean):
    slab = _load(source, line, j, first).to(tl.float32) - mean[:, None]
    if source.width % slab.shape[1] != 0:
        slab = tl.where(first + tl.arange(0, slab.shape[1])[None, :] < source.width, slab, 0.0)
    return slab


@tegula.jit
def _measure(source, line, j, mask, SLAB: tl.constexpr):
    """Sums about the first slab's mean, which is exact for a constant row and near any other's."""
    first_slab, guess, _ = center(_load(source, line, j, 0), 1.0, True)
    sums, squares = first_slab, first_slab * first_slab
    for first in tl.range(SLAB, source.width, SLAB, num_stages=2):
        slab = _centered_slab(source, line, j, first, guess)
        sums += slab
        squares += slab * slab
    error = tl.sum(sums, axis=1) * (1.0 / source.width)
    variance = tl.sum(squares, axis=1) * (1.0 / source.width) - error * error
    return _Slabs(source, line, j, guess + error, tl.rsqrt(variance + source.eps), mask)


@tegula.jit
def normal_rows(source, line, j, TILING: tl.constexpr, mask=None):
    """Returns a tile's LayerNorm for `multiply`, and its inverse deviations.

    Where `mask` is 0, the rows are zeros, on which the tensor cores spend the least power.
    """
    if TILING.slab:
        slabs = _measure(source, line, j, mask, TILING.slab)
        return slabs, slabs.rstd
    else:
        normal, _, rstd = normalize(_load(source, line, j, 0), source.norm, source.eps)
        return _as_operand(normal, source, mask), rstd


@tegula.jit
def _dot(x, weight, total, PRECISION: tl.constexpr):
    return tl.dot(x, as_operand(weight, x.dtype, PRECISION).T, total, input_precision=PRECISION)


@tegula.jit
def _multiply_slabs(slabs, weight, output, TILING: tl.constexpr):
    source, line, j, mean, rstd, mask = slabs
    total = tl.zeros([TILING.tile, TILING.chunk], tl.float32)
    for first in tl.range(0, source.width, TILING.slab, num_stages=TILING.stages):
        vectors = [_load_columns(ptr, first, TILING.slab, source.width) for ptr in source.norm]
        norm = _halved(Norm(*vectors), source.dtype)
        x = _centered_slab(source, line, j, first, mean) * rstd[:, None]
        if norm.weight is not None:
            x *= norm.weight
        if norm.bias is not None:
            x += norm.bias
        x = _as_operand(x, source, mask)
        total = _dot(x, weight.load([output, first]), total, source.precision)
    return total


@tegula.jit
def multiply(layers, gate_rows, value_rows, first, PRECISION: tl.constexpr, TILING: tl.constexpr):
    """Returns a chunk of both layers' products, for `gated`.

    The gate comes first, so that its sigmoid overlaps the other dot.
    """
    gate, value = layers.gate.weight, layers.value.weight
    if TILING.slab:
        logits = _multiply_slabs(gate_rows, gate, first, TILING)
        return logits, _multiply_slabs(value_rows, value, first, TILING)
    elif TILING.stages is None:
        gate, value = gate[first // TILING.chunk], value[first // TILING.chunk]
    else:
        # With both loads ahead of the dots, no wait comes between those.
        gate, value = gate.load([first, 0]), value.load([first, 0])
    return _dot(gate_rows, gate, None, PRECISION), _dot(value_rows, value, None, PRECISION)


@tegula.jit
def _add_bias(x, ptr, first, OUTPUTS: tl.constexpr, DTYPE: tl.constexpr):
    if ptr is not None:
        x += _load_columns(ptr, first, x.shape[1], OUTPUTS) * (0.5 if DTYPE == tl.bfloat16 else 1.0)
    return x


@tegula.jit
def gated(layers, products, first, mask, OUTPUTS: tl.constexpr, DTYPE: tl.constexpr):
    """Returns a chunk of one layer's outputs, times the sigmoid of the other's and any `mask`."""
    logits = _add_bias(products[0], layers.gate.bias, first, OUTPUTS, DTYPE)
    # The error of the one-instruction tanh is below the rounding of bf16 only.
    gate = tl.math.fast_tanh(logits) if DTYPE == tl.bfloat16 else tl.sigmoid(logits)
    if mask is not None:
        gate = gate * mask + mask if DTYPE == tl.bfloat16 else gate * mask
    value = _add_bias(products[1], layers.value.bias, first, OUTPUTS, DTYPE)
    return value * gate + value if DTYPE == tl.bfloat16 and mask is None else value * gate


@tegula.jit
def output_chunks(OUTPUTS: tl.constexpr, TILING: tl.constexpr):
    """The first output of each chunk. No chunk may touch memory that another one writes."""
    if TILING.stages is None or TILING.is_folded:
        return tl.static_range(0, OUTPUTS, TILING.chunk)
    else:
        STAGES: tl.constexpr = 1 if TILING.slab else TILING.stages
        return tl.range(0, OUTPUTS, TILING.chunk, num_stages=STAGES, independent=True)
