"""Kernels so small that a call costs only its launch."""

import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)


tuned_add = triton.autotune([triton.Config({"BLOCK": n}) for n in (1024, 2048)], ["n"])(add)


@triton.jit
def warm_up(x):
    """Compiled first, so that loading the compiler is not counted as another kernel's time."""
    i = tl.arange(0, 128)
    tl.store(x + i, tl.load(x + i) * 2)
