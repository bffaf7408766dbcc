"""The gate's backward in bf16, from halves of both layers' results.

sigmoid(l) = (1 + tanh(l / 2)) / 2, and the error of the one-instruction tanh is below the rounding
of bf16. The halves come from halving the norm's result, which is exact and costs nothing.
"""

import tegula
import tegula.language as tl


@tegula.jit
def add_half(x, bias_ptr, outputs):
    return x if bias_ptr is None else x + 0.5 * tl.load(bias_ptr + outputs).to(tl.float32)[None, :]


@tegula.jit
def through_gate(half_d, tanh, half_value, factor=None):
    """Returns the gradient of the value, and that of the logit times any `factor`."""
    d_value = tl.fma(half_d, tanh, half_d)
    # The value comes last, so that the rest overlaps its dot and leaves one tile in registers.
    slope = tl.fma(-d_value, tanh, d_value)
    if factor is not None:
        half_value *= factor
    return d_value.to(tl.bfloat16), (slope * half_value).to(tl.bfloat16)
