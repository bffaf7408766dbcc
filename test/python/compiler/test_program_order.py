"""A program's accesses keep their order, whichever arguments, iterations and threads make them."""

import numpy as np
import pytest
import torch
from numpy_launch import launch
from ptx_loops import find_loops

import tegula
import tegula.language as tl
from tegula.tools.tensor_descriptor import TensorDescriptor


@tegula.jit
def consume_count(count, a, b, out):
    trips = tl.load(count)
    tl.store(count, 0)
    i = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for step in tl.range(trips, warp_specialize=True):
        total = tl.dot(tl.load(a + step * 4096 + i), tl.load(b + step * 4096 + i), total)
    tl.store(out + i, total)


def test_producers_do_not_read_a_trip_count_that_is_overwritten(device, decided):
    count, ones = np.array([3], np.int32), np.ones((3, 64, 64), np.float16)
    out = np.zeros((64, 64), np.float32)
    compiled = launch(consume_count, device, (1,), count, ones, ones.copy(), out)
    assert (out == 3 * 64).all()
    assert count == 0
    assert decided(compiled, "pipelined", by="all")
    assert not decided(compiled, "pipelined", by="producers")


@tegula.jit
def count_equals(keys, counts, out):
    i = tl.arange(0, 256)
    bins = counts + tl.load(keys + i)
    tl.store(bins, 0)
    tl.atomic_add(bins, 1, sem="relaxed")
    tl.store(out + i, tl.load(bins))


def test_atomics_on_repeated_addresses(device):
    keys = np.arange(256, dtype=np.int32) % 7
    counts, out = np.full(7, 100, np.int32), np.zeros(256, np.int32)
    launch(count_equals, device, (1,), keys, counts, out)
    assert (out == np.bincount(keys)[keys]).all()


@tegula.jit
def increment_selected(keys, values):
    selected = values + tl.load(keys + tl.arange(0, 256))
    tl.store(selected, tl.load(selected) + 1)


def test_update_of_repeated_addresses(device):
    values = np.arange(7, dtype=np.int32)
    launch(increment_selected, device, (1,), np.arange(256, dtype=np.int32) % 7, values)
    assert (values == np.arange(7) + 1).all()


@tegula.jit
def share_first_row(row, out, stride):
    i, j = tl.arange(0, 16)[:, None], tl.arange(0, 32)[None, :]
    shared = row + i * stride + j
    tl.store(shared, i + j, mask=i == 15)
    tl.store(out + i * 32 + j, tl.load(shared))


def test_masked_store_to_repeated_addresses(device):
    row, out = np.zeros(32, np.int32), np.zeros((16, 32), np.int32)
    launch(share_first_row, device, (1,), row, out, 0)
    assert (out == 15 + np.arange(32)).all()


@tegula.jit
def increment_rows(x, stride):
    rows = x + tl.arange(0, 16)[:, None] * stride + tl.arange(0, 32)[None, :]
    tl.store(rows, tl.load(rows) + 1)


def test_update_of_rows_that_coincide(device):
    row = torch.zeros(32, device=device)
    increment_rows[(1,)](row, 0)
    assert (row == 1).all()


@tegula.jit
def recurrence(previous, following, steps, N: tl.constexpr):
    i = tl.arange(0, N)
    for t in range(steps):
        tl.store(following + t * N + i, tl.load(previous + t * N + i) + 1)


@pytest.mark.parametrize("rows", [8, 1], ids=["whole views", "past the views"])
def test_recurrence_through_two_views(device, rows):
    h = torch.zeros(9, 512, device=device)
    recurrence[(1,)](h[:rows], h[1 : rows + 1], 8, 512)
    assert h[:, 0].tolist() == list(range(9))


def test_separate_tensors_keep_their_pipeline(device):
    x, out = torch.rand(8, 512, device=device), torch.empty(8, 512, device=device)
    compiled = recurrence[(1,)](x, out, 8, 512)
    assert torch.equal(out, x + 1)
    assert "cp.async" in compiled.asm["ptx"]


@tegula.jit
def mix(source, target, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(target + (N - 1 - i), 2 * tl.load(source + i) + tl.load(source + (i + N // 2) % N))


def test_permutation_in_place(device):
    x = torch.arange(128.0, device=device)
    want = (2 * x + x.roll(64)).flip(0)
    mix[(1,)](x, x, 128)
    assert torch.equal(x, want)


@tegula.jit
def powers(previous, following, matrix, steps, SPECIALIZE: tl.constexpr):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    for t in tl.range(steps, warp_specialize=SPECIALIZE):
        product = tl.dot(tl.load(previous + t * 4096 + at), tl.load(matrix + at))
        tl.store(following + t * 4096 + at, product)


@pytest.mark.parametrize("specialize", [False, True])
def test_dot_reads_what_the_iteration_before_stored(device, specialize):
    shift = torch.eye(64, device=device).half().roll(1, 1)
    h = torch.zeros(5, 64, 64, device=device).half()
    h[0] = torch.arange(64)
    powers[(1,)](h[:-1], h[1:], shift, 4, specialize)
    assert torch.equal(h[4], h[0].roll(4, 1))


@tegula.jit
def stamp(out, shift, UNROLLED: tl.constexpr):
    i = tl.arange(0, 128)
    for t in tl.static_range(4) if UNROLLED else range(4):
        tl.store(out + t * shift + i, t)


@pytest.mark.parametrize("unrolled", [False, True])
def test_a_later_iteration_of_a_store_wins(device, unrolled):
    out, want = torch.full((2, 256), -1, device=device)
    stamp[(1,)](out, 40, unrolled)
    for t in range(4):
        want[t * 40 : t * 40 + 128] = t
    assert torch.equal(out, want)


@tegula.jit
def fill_blocks(out, n, UNROLLED: tl.constexpr):
    i = tl.arange(0, 256)
    for first in tl.static_range(0, 1024, 256) if UNROLLED else range(0, n, 256):
        tl.store(out + 2 * (first + i), first)
        tl.store(out + 2 * (first + i) + 1, i)


@pytest.mark.parametrize("unrolled", [False, True])
def test_stores_that_cannot_meet_need_no_barrier(unrolled):
    compiled = fill_blocks.warmup(tl.int32, 1024, unrolled, target="sm_80")
    assert "bar" not in compiled.asm["ptx"]


@tegula.jit
def stamp_blocks(blocks, steps, shift):
    for t in range(steps):
        blocks.store([t * shift, 0], tl.full((64, 64), t, tl.int32))


@tegula.jit
def stamp_grid(blocks, steps, period):
    for t in range(steps):
        blocks.store([t % period * 64, 0], tl.full((64, 64), t, tl.int32))


@pytest.mark.parametrize("shift", [0, 24])
def test_a_later_store_to_a_block_wins(device, target, shift):
    out, want = torch.zeros(2, 256, 64, dtype=torch.int32, device=device)
    compiled = stamp_blocks[(1,)](TensorDescriptor.from_tensor(out, [64, 64]), 7, shift)
    for t in range(7):
        want[t * shift : t * shift + 64] = t
    assert torch.equal(out, want)
    assert ("cp.async.bulk.tensor" in compiled.asm["ptx"]) == (target == "sm_90a")


@pytest.mark.parametrize("stride", [64, 32], ids=["dense", "rows overlap"])
def test_blocks_on_a_grid_keep_their_order(device, stride):
    out, want = torch.zeros(2, 129 * 64, dtype=torch.int32, device=device)
    stamp_grid[(1,)](TensorDescriptor(out, [128, 64], [stride, 1], [64, 64]), 5, 2)
    for t in range(5):
        want[t % 2 * 64 * stride :][: 63 * stride + 64] = t
    assert torch.equal(out, want)


@tegula.jit
def square_blocks(x, out, count, INDEPENDENT: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [count * 64, 64], [64, 1], [64, 64])
    target = tl.make_tensor_descriptor(out, [count * 64, 64], [64, 1], [64, 64])
    for t in tl.range(count, warp_specialize=True, independent=INDEPENDENT):
        block = source.load([t * 64, 0])
        target.store([t * 64, 0], tl.dot(block, block).to(tl.float16))


@pytest.mark.parametrize("independent", [False, True])
def test_an_independent_loop_is_pipelined_in_place(device, independent):
    x = torch.randint(0, 2, (5, 64, 64), device=device).half()
    want = (x.float() @ x.float()).half()
    compiled = square_blocks[(1,)](x, x, 5, independent)
    assert torch.equal(x, want)
    assert ("cp.async" in compiled.asm["ptx"]) == independent


@tegula.jit
def histogram_rows(keys, counts, rows):
    for row in range(rows):
        tl.atomic_add(counts + tl.load(keys + row * 128 + tl.arange(0, 128)), 1, sem="relaxed")


def test_relaxed_sums_need_no_barrier_between_iterations():
    ptx = histogram_rows.warmup(tl.int32, tl.int32, 8, target="sm_80").asm["ptx"]
    loops = list(find_loops(ptx))
    assert loops and not any("bar" in loop for loop in loops)


@tegula.jit
def wait_for(flag, VOLATILE: tl.constexpr):
    seen, tries = 0, 0
    while (seen == 0) & (tries < 200_000):
        seen = tl.load(flag, volatile=True) if VOLATILE else tl.atomic_add(flag, 0, sem="acquire")
        tries += 1
    return seen


@tegula.jit
def hand_over(data, flags, out, one):
    """Program 1 reads data[0] first, so that data[1] is stale in its cache."""
    if tl.program_id(0) == 0:
        if wait_for(flags, False) != 0:
            tl.store(data + one, 42)
            tl.atomic_xchg(flags + 64, 1, sem="release")
    else:
        tl.atomic_xchg(flags, 1 + tl.load(data), sem="relaxed")
        seen = wait_for(flags + 64, True)
        tl.store(out, seen)
        tl.store(out + 1, tl.load(data + (seen + one) // 2))


def test_data_is_fresh_after_a_volatile_flag(device):
    data, flags, out = (torch.zeros(128, dtype=torch.int32, device=device) for _ in range(3))
    compiled = hand_over[(2,)](data, flags, out, 1, num_warps=1)
    assert out[:2].tolist() in ([1, 42], [0, 0])  # The wait is bounded, and may give up.
    assert "ld.acquire" in compiled.asm["ptx"]


@tegula.jit
def shift_by_descriptor(source, destination):
    i, j = tl.arange(0, 16)[:, None], tl.arange(0, 64)[None, :]
    rows = tl.make_tensor_descriptor(destination, [16, 64], [64, 1], [16, 64])
    rows.store([0, 0], tl.load(source + i * 64 + j) + 1)


def test_a_descriptor_store_waits_for_earlier_loads(device, monkeypatch):
    monkeypatch.setenv("TEGULA_CHECK", "compiler,races")
    memory = torch.arange(17.0 * 64, device=device).view(17, 64).half()
    expected = torch.cat([memory[:1], memory[:-1] + 1])
    shift_by_descriptor[(1,)](memory[:-1], memory[1:], num_warps=8)
    assert torch.equal(memory, expected)
