"""Blocks share the columns of the programs that are left after the full waves.

Under the checks on the compiler, the simulator has four blocks for these grids. A GPU has more
than enough for every program to be shared.
"""

import numpy as np
import pytest
from numpy_launch import launch

import tegula
import tegula.language as tl

RANDOM = np.random.default_rng(0)
OPTIONS = {"num_warps": 8, "num_stages": 3}


def whole_numbers(*shape):
    return RANDOM.integers(-2, 3, shape).astype(np.float16)


@tegula.jit(do_not_specialize=["m"])
def linear(a, b, bias, out, m, n, k, b_step, b_column, END: tl.constexpr):
    i, j = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None], tl.arange(0, 256)[None, :]
    total = tl.zeros((128, 256), tl.float32)
    for first in range(0, k, 32):
        s = first + tl.arange(0, 32)
        left = tl.load(a + i * k + s[None, :], i < m, 0.0)
        total = tl.dot(left, tl.load(b + s[:, None] * b_step + j * b_column, j < n, 0.0), total)
    total += tl.load(bias + j, j < n, 0.0)
    at, inside = out + i * n + j, (i < m) & (j < n)
    if END == "descriptor":
        described = tl.make_tensor_descriptor(out, [m, n], [n, 1], [128, 256])
        described.store([tl.program_id(0) * 128, 0], total.to(tl.float16))
    elif END == "center":
        tl.store(at, total - tl.max(total, 1)[:, None], inside)
    elif END == "update":
        tl.store(at, total + tl.load(out + i * n, i < m), inside)
    else:
        tl.store(at, total, inside)
    if END == "flag":
        tl.store(bias + n, 1.0)


@pytest.mark.parametrize(("end", "multicast"), [("pointers", True), ("descriptor", False)])
def test_quarters_and_halves(device, target, decided, end, multicast):
    n, k = 208, 128
    b, bias = whole_numbers(k, n), whole_numbers(n)
    stored, strides = (b, (n, 1)) if multicast else (b.T.copy(), (1, k))
    for programs in (5, 2):
        m = 128 * programs - 3
        a, out = whole_numbers(m, k), np.ones((m, n), np.float16)
        arguments = (a, stored, bias, out, m, n, k, *strides, end)
        compiled = launch(linear, device, (programs,), *arguments, multicast=multicast, **OPTIONS)
        np.testing.assert_array_equal(out, a.astype(np.float32) @ b.astype(np.float32) + bias)
    assert decided(compiled, "last-wave", parts=4) == (target == "sm_90a")


@pytest.mark.slow
def test_only_independent_columns_are_shared(decided):
    def compile(end, **options):
        arguments = (*[tl.float16] * 4, 128, 256, 256, 256, 1, end)
        return linear.warmup(*arguments, target="sm_90a", **OPTIONS, **options)

    for end in ("center", "update", "flag"):
        compiled = compile(end)
        assert decided(compiled, "persistent") and not decided(compiled, "last-wave"), end
    compiled = compile("pointers")
    assert not compiled.wgmma_serialized
    # The parts' rings lie where the whole's was.
    assert compiled.metadata.shared < 4 * (128 + 256) * 32 * 2
