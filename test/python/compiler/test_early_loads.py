"""Loads into registers that start before the loops, stores and reductions ahead of them."""

import pytest
import torch

import tegula
import tegula.language as tl


@tegula.jit
def center_and_weigh(x, centered, weights, out, weighs):
    i = tl.arange(0, 512)
    values = tl.load(x + i)
    values -= tl.max(values)
    tl.store(centered + i, values)
    if weighs:
        tl.store(out + i, values * tl.load(weights + 511 - i))


def test_a_load_passes_a_reduction_and_a_store_to_another_tensor(device, decided):
    x, weights, centered, out = (torch.arange(512.0, device=device) for _ in range(4))
    compiled = center_and_weigh[(1,)](x, centered, weights, out, True)
    assert torch.equal(out, (x - 511) * weights.flip(0)) and decided(compiled, "started-early")
    ptx = compiled.asm["ptx"]
    assert ptx.rindex("ld.global") < ptx.index("shfl")


@pytest.mark.parametrize("offset", [0, 256])
def test_a_load_stays_behind_a_store_that_it_may_see(device, offset):
    x, out = torch.arange(512.0, device=device), torch.empty(512, device=device)
    shared = torch.ones(768, device=device)
    weights = shared[offset : offset + 512]
    center_and_weigh[(1,)](x, shared[:512], weights, out, True)
    assert torch.equal(out, (x - 511) * weights.flip(0))


def test_a_load_that_leaves_its_branch_reads_nothing_unless_that_is_taken(device, decided):
    x, centered = torch.arange(512.0, device=device), torch.empty(512, device=device)
    too_short, out = torch.ones(4, device=device), torch.ones(4, device=device)
    compiled = center_and_weigh[(1,)](x, centered, too_short, out, False)
    assert torch.equal(centered, x - 511) and decided(compiled, "started-early")
