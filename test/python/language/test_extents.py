"""A tile costs what its elements cost, not what the next power of two would."""

import re

import pytest

import tegula
import tegula.language as tl

each_target = pytest.mark.parametrize("architecture", ["sm_90a", "sm_80"])


@tegula.jit
def exponentials(x, out, WIDTH: tl.constexpr):
    i = tl.arange(0, 64)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    tl.store(out + i, tl.exp2(tl.load(x + i)))


@tegula.jit
def scores(q, k, out, WIDTH: tl.constexpr):
    rows = tl.arange(0, 64)
    i = rows[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    tl.store(out + rows[:, None] * 64 + rows[None, :], tl.dot(tl.load(q + i), tl.load(k + i).T))


def count(compiled, pattern):
    return len(re.findall(pattern, compiled.asm["ptx"]))


@each_target
@pytest.mark.parametrize("width", [80, 96, 384])
def test_elementwise_work_and_accesses(architecture, width):
    compiled = exponentials.warmup(tl.float32, tl.float32, width, grid=(1,), target=architecture)
    per_thread = 64 * width // 128
    assert count(compiled, r"ex2\.approx") == per_thread
    assert count(compiled, r"ld\.global") == count(compiled, r"st\.global") == per_thread // 4


@each_target
@pytest.mark.parametrize("width", [80, 96, 384])
def test_products_and_shared_memory(architecture, width):
    types = tl.float16, tl.float16, tl.float32
    compiled = scores.warmup(*types, width, grid=(1,), target=architecture)
    if architecture == "sm_90a":
        assert count(compiled, r"wgmma\.mma_async") == width // 16
    else:
        assert count(compiled, r"mma\.sync") == 8 * width // 16
    # Both operands, each with rows rounded up to at most 64 bytes.
    assert compiled.metadata.shared <= 2 * 64 * tegula.cdiv(2 * width, 64) * 64
