"""Blocks that run several programs, and tiles that are stored during the next one's dots."""

import numpy as np
import pytest
from numpy_launch import launch

import tegula
import tegula.language as tl

RANDOM = np.random.default_rng(0)
HOPPER = {"num_warps": 8, "target": "sm_90a"}


def whole_numbers(*shape):
    return RANDOM.integers(-2, 3, shape).astype(np.float16)


@tegula.jit
def multiply(a, b, i, j, depth):
    total = tl.zeros((i.shape[0], j.shape[1]), tl.float32)
    for first in range(0, depth, 16):
        k = first + tl.arange(0, 16)
        left, right = tl.load(a + i * 128 + k[None, :]), tl.load(b + j * 128 + k[:, None])
        total = tl.dot(left, right, total)
    return total


@tegula.jit(do_not_specialize=["depth"])
def linear(a, b, bias, out, depth, N: tl.constexpr, CAUSAL: tl.constexpr = False):
    row = tl.program_id(2) * tl.num_programs(0) + tl.program_id(0)
    i = row * 128 + tl.arange(0, 128)[:, None]
    j = tl.program_id(1) * N + tl.arange(0, N)[None, :]
    total = multiply(a, b, i, j, depth - 32 * row if CAUSAL else depth)
    if bias is not None:
        total = tl.maximum(total + tl.load(bias + j).to(tl.float32), 0.0)
    tl.store(out + i * (tl.num_programs(1) * N) + j, total)


@pytest.mark.parametrize(("n", "biased"), [(256, False), (128, True)])
def test_a_block_runs_several_programs(device, target, decided, n, biased):
    """One loop has fewer trips than a tile has pieces, and one has none."""
    a, b, bias = whole_numbers(512, 128), whole_numbers(2 * n, 128), whole_numbers(2 * n)
    for depth in (128, 32, 0):
        out, added = np.ones((512, 2 * n), np.float16), bias if biased else None
        options = {"num_warps": 8, "num_stages": 16}
        compiled = launch(linear, device, (2, 2, 2), a, b, added, out, depth, n, **options)
        product = a[:, :depth].astype(np.float32) @ b[:, :depth].T.astype(np.float32)
        np.testing.assert_array_equal(out, np.maximum(product + bias, 0) if biased else product)
    assert decided(compiled, "persistent") == (target == "sm_90a")
    assert decided(compiled, "overlap", pieces=n // 64) == (target == "sm_90a")


@pytest.mark.slow
def test_when_a_block_runs_several_programs(decided):
    def compile(causal=False, out=tl.float16, **options):
        types = (tl.float16, tl.float16, None, out)
        return linear.warmup(*types, 128, 256, causal, **HOPPER, **options)

    assert compile().n_spills == 0
    assert not decided(compile(persistent=False), "persistent")
    assert not decided(compile(launch_cooperative_grid=True), "persistent")
    assert not decided(compile(causal=True), "persistent")
    assert decided(compile(causal=True, persistent=True), "persistent")
    # Eighteen stages fit only if the store takes over their memory.
    assert decided(compile(num_stages=18), "pipelined", buffers=18)
    # Registers hold half of a tile of fp32.
    assert decided(compile(out=tl.float32), "overlap", pieces=4, of=8)


@tegula.jit
def add_chain(a, b, out, depth):
    i, j = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None], tl.arange(0, 32)[None, :]
    left, total = tl.load(a + i * 32 + j), tl.zeros((64, 32), tl.float32)
    for first in range(0, depth, 32):
        right = tl.load(b + (first + tl.arange(0, 32)[:, None]) * 32 + j)
        total = tl.dot(tl.dot(left, right).to(tl.float16), right, total)
    tl.store(out + i * 32 + j, tl.load(out + i * 32 + j) + total)


def test_blocks_for_the_last_programs_run_each_once(device, target):
    """The stages leave room for two blocks. A GPU needs many programs for a second round."""
    for programs in (1, 2, 7, 9) if device == "cpu" else (263, 265, 4000):
        a, b = whole_numbers(64 * programs, 32), whole_numbers(2, 32, 32)
        out = np.ones(a.shape, np.float32)
        compiled = launch(add_chain, device, (programs,), a, b, out, 64, num_stages=40)
        np.testing.assert_array_equal(out, 1 + sum(a.astype(np.float32) @ x @ x for x in b))
    assert ("ctaid.y" in compiled.asm["ptx"]) == (target == "sm_90a")


def test_two_resident_blocks_stay_two(decided):
    def compile(stages):
        types = (tl.float16, tl.float16, tl.float16, tl.float16)
        return linear.warmup(*types, 128, 128, num_stages=stages, target="sm_90a")

    assert decided(compile(12), "persistent") and not decided(compile(12), "overlap")
    # The store's scratch memory would leave no room for the second block.
    assert not decided(compile(14), "persistent")


@tegula.jit
def running_sum(a, b, sums, seen, tiles, LOOKS_FIRST: tl.constexpr):
    rows, j = tl.arange(0, 128)[:, None], tl.arange(0, 256)[None, :]
    at = rows * 256 + j
    for tile in range(tiles):
        if LOOKS_FIRST:
            tl.store(seen + tile, tl.load(sums))
        total = multiply(a, b, tile * 128 + rows, j, 32 * (tile % 3))
        tl.store(sums + at, tl.load(sums + at) + total.to(tl.float16))


@pytest.mark.parametrize("looks_first", [False, True])
def test_the_next_tile_sees_a_store(device, target, decided, looks_first):
    a, b = whole_numbers(5, 128, 128), whole_numbers(256, 128)
    sums, seen = np.zeros((128, 256), np.float16), np.zeros(5, np.float16)
    compiled = launch(running_sum, device, (1,), a, b, sums, seen, 5, looks_first, num_warps=8)
    depths = [32 * (tile % 3) for tile in range(5)]
    steps = np.cumsum([x[:, :k] @ b[:, :k].T for x, k in zip(a, depths, strict=True)], axis=0)
    np.testing.assert_array_equal(sums, steps[-1])
    np.testing.assert_array_equal(seen[1:], steps[:-1, 0, 0] * looks_first)
    assert decided(compiled, "no-overlap" if looks_first else "overlap") == (target == "sm_90a")


@tegula.jit
def counted(a, b, lengths, out, counts, depth):
    """The loop of dots also adds up how many rows to store."""
    tile, rows = tl.program_id(0), tl.arange(0, 128)[:, None]
    i, j = tile * 128 + rows, tl.arange(0, 256)[None, :]
    total, count = tl.zeros((128, 256), tl.float32), 0
    for first in range(0, depth, 16):
        k = first + tl.arange(0, 16)
        total = tl.dot(tl.load(a + i * 128 + k[None, :]), tl.load(b + j * 128 + k[:, None]), total)
        count += tl.load(lengths + tile * 8 + first // 16)
    tl.store(out + i * 256 + j, total, rows < count)
    tl.store(counts + tile, count)


def test_a_store_that_waits_keeps_the_scalars_of_its_own_loop(device, target, decided):
    a, b = whole_numbers(4, 128, 128), whole_numbers(256, 128)
    lengths = RANDOM.integers(16, size=(4, 8), dtype=np.int32)
    out, counts = np.zeros((4, 128, 256), np.float16), np.zeros(4, np.int32)
    options = {"num_warps": 8, "num_stages": 16}
    compiled = launch(counted, device, (4,), a, b, lengths, out, counts, 128, **options)
    np.testing.assert_array_equal(counts, lengths.sum(1))
    is_stored = np.arange(128)[:, None] < counts[:, None, None]
    np.testing.assert_array_equal(out, np.where(is_stored, a @ b.T, 0))
    assert decided(compiled, "overlap") == (target == "sm_90a")


@tegula.jit
def clamped(a, b, out, m, depth, STEP: tl.constexpr):
    """Rows past the end read the first, and the store counts the tiles for itself."""
    j, stored = tl.arange(0, 64)[None, :], tl.program_id(0) - 2
    for tile in tl.range(tl.program_id(0), tl.cdiv(m, 128), 2, flatten=True):
        i = tile % 8 * 128 + tl.arange(0, 128)
        total = multiply(a, b, tl.where(i < m, i, 0)[:, None], j, depth)
        stored += STEP
        i = stored % 8 * 128 + tl.arange(0, 128)[:, None]
        tl.store(out + i * 64 + j, total, i < m)


def test_rows_that_are_clamped_count_as_masked(device, target, decided):
    a, b = whole_numbers(300, 128), whole_numbers(64, 128)
    out = np.zeros((300, 64), np.float16)
    compiled = launch(clamped, device, (2,), a, b, out, 300, 128, 2, num_warps=8)
    np.testing.assert_array_equal(out, a @ b.T)
    assert ("hw.copy" in compiled.asm["gpu"]) == (target != "sm_90a")
    # With another step, rows that were clamped may be stored.
    assert "hw.copy" in clamped.warmup(*[tl.float16] * 3, 300, 128, 1, **HOPPER).asm["gpu"]


def test_two_stages_become_three_only_beside_other_programs(decided):
    def compile(n, **options):
        types = (tl.float16, tl.float16, None, tl.float16)
        return linear.warmup(*types, 128, n, num_stages=2, target="sm_90a", **options)

    assert decided(compile(64), "pipelined", buffers=3)
    assert decided(compile(256, num_warps=8, persistent=False), "pipelined", buffers=2)
