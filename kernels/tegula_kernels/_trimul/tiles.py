"""The pieces from which the kernels are built.

A line is one row of one batch element. A tile is up to TILE consecutive positions of a line,
starting at column `j`, and is held as [positions, channels] whichever form it is stored in.
Descriptors read zeros outside their tensor and clip what they write, so edges need no code.
"""

import tegula
import tegula.language as tl

from .._norm import center, shift_columns


@tegula.jit
def pair_descriptor(
    ptr, lines, length, WIDTH: tl.constexpr, TILE: tl.constexpr, CHUNK: tl.constexpr
):
    if ptr is None:
        return None
    else:
        strides = [length.to(tl.int64) * WIDTH, WIDTH, 1]
        return tl.make_tensor_descriptor(ptr, [lines, length, WIDTH], strides, [1, TILE, CHUNK])


@tegula.jit
def planes_descriptor(
    ptr, lines, pitch, WIDTH: tl.constexpr, TILE: tl.constexpr, CHUNK: tl.constexpr
):
    strides = [pitch.to(tl.int64), lines.to(tl.int64) * pitch.to(tl.int64), 1]
    return tl.make_tensor_descriptor(ptr, [lines, WIDTH, pitch], strides, [1, CHUNK, TILE])


@tegula.jit
def weight_descriptor(ptr, OUTPUTS: tl.constexpr, INPUTS: tl.constexpr, CHUNK: tl.constexpr):
    return tl.make_tensor_descriptor(ptr, [OUTPUTS, INPUTS], [INPUTS, 1], [CHUNK, INPUTS])


@tegula.jit
def locate(tile, length, TILE: tl.constexpr):
    """Returns the line and first column of a tile."""
    tiles_in_line = tl.cdiv(length, TILE)
    return tile // tiles_in_line, tile % tiles_in_line * TILE


@tegula.jit
def load_pair(pair, line, j, channel):
    block = pair.load([line, j, channel])
    return block.reshape(block.shape[1], block.shape[2])


@tegula.jit
def combine_with_pair(combine, tile, ptr, line, j, channel, length, WIDTH: tl.constexpr):
    """Combines a tile with part of a pair tensor, read through pointers straight into registers.

    Narrow slices need no shared memory and few registers. They are free where each warp holds
    whole rows.
    """
    SLICE: tl.constexpr = 16 if tile.shape[0] == 128 else tile.shape[1]
    columns = j + tl.arange(0, tile.shape[0])[:, None]
    ptr += line.to(tl.int64) * length * WIDTH
    slices = ()
    for first in tl.static_range(0, tile.shape[1], SLICE):
        part = tile[:, first : first + SLICE]
        channels = channel + first + tl.arange(0, part.shape[1])[None, :]
        inside = (columns < length) & (channels < WIDTH)
        other = tl.load(ptr + (columns * WIDTH + channels), inside, 0)
        slices += (combine(part, other.to(tl.float32)),)
    return tl.cat(slices, dim=1)


@tegula.jit
def store_pair(pair, line, j, channel, tile):
    pair.store([line, j, channel], tile.to(pair.dtype).reshape(1, tile.shape[0], tile.shape[1]))


@tegula.jit
def load_planes(planes, line, j, channel):
    block = planes.load([line, channel, j])
    return block.reshape(block.shape[1], block.shape[2]).T


@tegula.jit
def store_planes(planes, line, j, channel, tile):
    block = tile.to(planes.dtype).T.reshape(1, tile.shape[1], tile.shape[0])
    planes.store([line, channel, j], block)


@tegula.jit
def load_chunks(weight, OUTPUTS: tl.constexpr, CHUNK: tl.constexpr):
    """Loads a whole weight. Ahead of a loop, this keeps it in shared memory."""
    chunks = ()
    for first in tl.static_range(0, OUTPUTS, CHUNK):
        chunks += (weight.load([first, 0]),)
    return chunks


@tegula.jit
def load_vector(ptr, WIDTH: tl.constexpr):
    """Loads a norm's weight or bias as a row. Ahead of a loop, this keeps it in shared memory."""
    return None if ptr is None else tl.load(ptr + tl.arange(0, WIDTH)).to(tl.float32)[None, :]


@tegula.jit
def normalize(tile, weight, bias, eps, DTYPE: tl.constexpr):
    """Returns a tile's LayerNorm as a dot operand, its means and its inverse deviations."""
    normal, mean, rstd = center(tile, eps)
    if weight is not None:
        normal *= weight
    normal *= rstd[:, None]
    if bias is not None:
        normal += bias
    return normal.to(DTYPE), mean, rstd


@tegula.jit
def gradient_scale(rstd, DTYPE: tl.constexpr):
    """What a gradient is stored times, on its way to a norm. `norm_linear` says why."""
    return 1.0 if DTYPE == tl.float16 else rstd[:, None]


@tegula.jit
def value_and_gate(
    value_input, value_weight, value_bias_ptr, gate_input, gate_weight, gate_bias_ptr, first,
    OUTPUTS: tl.constexpr, PRECISION: tl.constexpr, scale=1.0,
):  # fmt: skip
    """Returns the values, and the gates times `scale`, for the chunk of outputs from `first` on."""
    DTYPE: tl.constexpr = gate_input.dtype
    # The gate comes first, so that its sigmoid overlaps the other dot.
    logit = tl.dot(gate_input, gate_weight.to(DTYPE).T, input_precision=PRECISION)
    value = tl.dot(value_input, value_weight.to(DTYPE).T, input_precision=PRECISION)
    outputs = first + tl.arange(0, value.shape[1])
    if OUTPUTS % value.shape[1] != 0:
        outputs = tl.minimum(outputs, OUTPUTS - 1)
    logit = shift_columns(logit, gate_bias_ptr, outputs)
    if DTYPE == tl.bfloat16:
        # The error of the one-instruction tanh is below the rounding of bf16 only.
        gate = tl.math.fast_tanh(0.5 * logit) * (0.5 * scale) + 0.5 * scale
    else:
        gate = tl.sigmoid(logit) * scale
    return shift_columns(value, value_bias_ptr, outputs), gate
