"""Linear layers inside a kernel, which computes CHUNK of their outputs at a time.

The weight is either resident, loaded into shared memory once ahead of the persistent loop, or
streamed through it chunk by chunk for every tile.
"""

from typing import NamedTuple

from torch import Tensor

import tegula
import tegula.language as tl

from .norm import shift_columns


class Linear(NamedTuple):
    weight: Tensor
    bias: Tensor | None

    def rows(self, at: slice) -> "Linear":
        """The layer that has only these outputs."""
        return Linear(self.weight[at], None if self.bias is None else self.bias[at])


@tegula.jit
def as_operand(x, DTYPE: tl.constexpr, PRECISION: tl.constexpr):
    """Rounds to the nearest value that a dot takes. Tensor cores would truncate fp32 to tf32."""
    if DTYPE == tl.float32 and x.dtype == tl.float32 and PRECISION == "tf32":
        rounded = ((x.to(tl.int32, bitcast=True) + 0x1000) & -0x2000).to(tl.float32, bitcast=True)
        x = tl.where(tl.abs(x) < 2.0**127, rounded, x)  # The carry would spoil a NaN.
    return x.to(DTYPE)


@tegula.jit
def weight_descriptor(ptr, OUTPUTS: tl.constexpr, INPUTS: tl.constexpr, CHUNK: tl.constexpr):
    return tl.make_tensor_descriptor(ptr, [OUTPUTS, INPUTS], [INPUTS, 1], [CHUNK, INPUTS])


@tegula.jit
def open_linear(
    layer, OUTPUTS: tl.constexpr, INPUTS: tl.constexpr, CHUNK: tl.constexpr, STAGES: tl.constexpr
):
    """Prepares a layer ahead of the loop. Its weight is resident if `STAGES` is None."""
    weight = weight_descriptor(layer.weight, OUTPUTS, INPUTS, CHUNK)
    if STAGES is None:
        weight = [weight.load([first, 0]) for first in range(0, OUTPUTS, CHUNK)]
    return Linear(weight, layer.bias)


@tegula.jit
def chunk_range(OUTPUTS: tl.constexpr, CHUNK: tl.constexpr, STAGES: tl.constexpr):
    """The first output of each chunk. No chunk may touch memory that another one writes."""
    if STAGES is None:
        return tl.static_range(0, OUTPUTS, CHUNK)
    else:
        return tl.range(0, OUTPUTS, CHUNK, num_stages=STAGES, independent=True)


@tegula.jit
def _weight_chunk(weight, first):
    if isinstance(weight, tuple):
        return weight[first // weight[0].shape[0]]
    else:
        return weight.load([first, 0])


@tegula.jit
def _multiply(x, weight, PRECISION: tl.constexpr):
    return tl.dot(x, as_operand(weight, x.dtype, PRECISION).T, input_precision=PRECISION)


@tegula.jit
def value_and_gate(
    value_input, value_layer, gate_input, gate_layer, first,
    OUTPUTS: tl.constexpr, PRECISION: tl.constexpr, scale=1.0,
):  # fmt: skip
    """Returns a chunk of one layer's outputs, and the sigmoid of the other's times `scale`."""
    value_weight = _weight_chunk(value_layer.weight, first)
    gate_weight = _weight_chunk(gate_layer.weight, first)
    # The gate comes first, so that its sigmoid overlaps the other dot.
    logit = _multiply(gate_input, gate_weight, PRECISION)
    value = _multiply(value_input, value_weight, PRECISION)
    outputs = first + tl.arange(0, value.shape[1])
    if OUTPUTS % value.shape[1] != 0:
        outputs = tl.minimum(outputs, OUTPUTS - 1)
    logit = shift_columns(logit, gate_layer.bias, outputs)
    if gate_input.dtype == tl.bfloat16:
        # The error of the one-instruction tanh is below the rounding of bf16 only.
        gate = tl.math.fast_tanh(0.5 * logit) * (0.5 * scale) + 0.5 * scale
    else:
        gate = tl.sigmoid(logit) * scale
    return shift_columns(value, value_layer.bias, outputs), gate
