"""Kernels without dots that mostly wait: for their loads, or for a lock."""

import re

import pytest
import torch
from ptx_loops import find_loops

import tegula
import tegula.language as tl


@tegula.jit
def add_under_lock(lock, total, own):
    i = tl.arange(0, 128)
    tl.store(own + tl.program_id(0) * 128 + i, i)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    if tl.load(lock + 1) == 0:
        tl.atomic_xchg(lock + 1, tl.program_id(0) + 1)
        before = tl.zeros((128,), tl.int32)
    else:
        before = tl.load(total + i)
    tl.store(total + i, before + tl.load(own + (tl.load(lock + 1) - 1) * 128 + 127 - i))
    tl.atomic_xchg(lock, 0)


def test_a_lock_releases_once_for_all_attempts(device):
    lock, total, own = (torch.zeros(n, dtype=torch.int32, device=device) for n in (2, 128, 640))
    ptx = add_under_lock[(5,)](lock, total, own).asm["ptx"]
    assert total.tolist() == [5 * (127 - i) for i in range(128)]
    (spin,) = find_loops(ptx)
    assert "atom.acquire" in spin and "fence" not in spin
    assert "fence.acq_rel.gpu" in ptx


@tegula.jit
def announce(data, flag, seen):
    i = tl.arange(0, 128)
    if tl.program_id(0) == 0:
        tl.store(data + i, i)
        while tl.atomic_cas(flag, 0, 1, sem="release") != 0:
            pass
    else:
        while tl.atomic_add(flag, 0, sem="acquire") == 0:
            pass
        tl.store(seen + i, tl.load(data + 127 - i))


def test_a_spinning_atomic_still_releases_what_came_before(device):
    data, flag, seen = (torch.zeros(n, dtype=torch.int32, device=device) for n in (128, 1, 128))
    announce[(2,)](data, flag, seen)
    assert seen.tolist() == list(range(127, -1, -1))


@tegula.jit
def thin_sums(x, out, n, FACTOR: tl.constexpr):
    i, total = tl.arange(0, 128), tl.zeros((128,), tl.float32)
    for row in tl.range(n, loop_unroll_factor=FACTOR):
        total += tl.load(x + row * 128 + i)
    tl.store(out + i, total)


@pytest.mark.parametrize("factor", [None, 1])
def test_a_loop_that_only_waits_has_several_loads_on_their_way(device, factor):
    x, out = (torch.arange(7 * 128, device=device) % 5).float(), torch.empty(128, device=device)
    ptx = thin_sums[(1,)](x, out, 7, factor, num_stages=1).asm["ptx"]
    assert torch.equal(out, x.view(7, 128).sum(0))
    assert max(loop.count("ld.global") for loop in find_loops(ptx)) == (factor or 4)


@tegula.jit
def merge_splits(table, x, out, used):
    i, total = tl.arange(0, 128), tl.zeros((128,), tl.float32)
    for split in tl.range(8, num_stages=2):
        if split < used:
            total += tl.load(x + tl.load(table + split) * 128 + i)
            tl.store(out + split * 128 + i, total)


@pytest.mark.parametrize("in_place", [False, True])
def test_the_loads_of_a_short_loop_come_first_unless_it_may_write_them(device, in_place):
    x, table = torch.ones(3, 128, device=device), torch.tensor([0, 0, 1], device=device)
    out = x if in_place else torch.empty_like(x)
    ptx = merge_splits[(1,)](table, x, out, 3).asm["ptx"]
    assert out[:, 5].tolist() == [1, 2, 4 if in_place else 3]
    assert not list(find_loops(ptx))
    assert (ptx.rindex("ld.global") < ptx.index("st.global")) != in_place


@tegula.jit
def scale_rows(x, out, n, BLOCK: tl.constexpr, STAGES: tl.constexpr):
    i = tl.arange(0, BLOCK)
    for start in tl.range(0, n, BLOCK, num_stages=STAGES):
        tl.store(out + start + i, tl.exp2(tl.load(x + start + i).to(tl.float32)))


def scale(device, block, stages, **options):
    x = (torch.arange(3 * block, device=device) % 7).bfloat16()
    out = torch.empty_like(x)
    ptx = scale_rows[(1,)](x, out, len(x), block, stages, **options).asm["ptx"]
    assert torch.equal(out, x.exp2())
    return ptx


def test_a_loop_starts_all_its_loads_before_any_arithmetic(device):
    before, after = scale(device, 1024, 1, num_warps=1).split("pmevent")
    assert before.count("ld.global") == 4 and "ld.global" not in after and "ex2" not in before


def test_loads_that_fill_the_registers_get_them_all(device):
    assert ".minnctapersm 1" in scale(device, 8192, 1, num_warps=1)
    assert ".minnctapersm" not in scale(device, 1024, 1, num_warps=1)


def test_a_ring_that_threads_do_not_share_has_no_barrier(device):
    ptx = scale(device, 512, None, num_warps=2, num_stages=3)
    (loop,) = (each for each in find_loops(ptx) if "ex2" in each)
    assert "cp.async" in loop and not re.search(r"\bbar(rier)?\.", loop)


def test_registers_stand_in_for_a_ring_of_two(device):
    ptx = scale(device, 512, None, num_warps=2, num_stages=2)
    assert "cp.async" not in ptx and ptx.count("ld.global") == 2
