"""A library that is written for real Triton."""

import triton
import triton.language as tl
from triton.language.extra import libdevice

OFFSET = tl.constexpr(1.0)
LOWEST = [0]


@triton.jit
def scaled(x, out, stride, factor, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, (tl.load(x + i * stride) * factor).to(out.dtype.element_ty))


@triton.constexpr_function
def widened(dtype):
    return tl.float32 if dtype == tl.float16 else dtype


@tl.core.builtin
def at_least(n, _semantic=None):
    return tl.constexpr(max(n.value, LOWEST[0]))


@triton.jit
def soft(x, FLOOR: tl.constexpr = tl.constexpr(0)):  # noqa: B008
    wide = x.to(widened(x.dtype))
    kept = tl.maximum(wide, at_least(FLOOR), propagate_nan=tl.PropagateNan.ALL)
    return libdevice.tanh(kept) + tl.sum(tl.zeros((4,), tl.float32)) + OFFSET


@tl.core.builtin
def raw(x, _semantic=None):
    return _semantic.builder.create_barrier()


@triton.jit
def builds_ir(x):
    return raw(x)


@triton.jit
def filled(blocks, value):
    blocks.store([0, 0], tl.full((8, 16), value, tl.float32))
