"""Kernels without dots that mostly wait: for their loads, or for a lock."""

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
