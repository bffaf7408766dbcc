"""Totals that a loop adds reductions to, of which each thread keeps its own part."""

import math

import pytest
import torch
from ptx_loops import find_loops

import tegula
import tegula.language as tl


@tegula.jit
def log_sum_exp(x, out, n, SHAPE: tl.constexpr, AXIS: tl.constexpr):
    """Each trip takes one tile. A line of minus infinity so far has a stand-in for its maximum."""
    at = tl.arange(0, SHAPE[0])[:, None] * SHAPE[1] + tl.arange(0, SHAPE[1])[None, :]
    top = tl.full((SHAPE[1 - AXIS],), float("-inf"), tl.float32)
    total = tl.zeros_like(top)
    for trip in range(n):
        s = tl.load(x + trip * SHAPE[0] * SHAPE[1] + at)
        new_top = tl.maximum(top, tl.max(s, AXIS))
        shift = tl.where(new_top == float("-inf"), 0.0, new_top)
        terms = tl.exp(s - tl.expand_dims(shift, AXIS))
        total, top = total * tl.exp(top - shift) + tl.sum(terms, AXIS), new_top
    tl.store(out + tl.arange(0, SHAPE[1 - AXIS]), top + tl.log(total))


@pytest.mark.parametrize(("shape", "axis"), [((6, 256), 1), ((32, 24), 0)])
def test_an_online_softmax_keeps_its_divisor_in_parts(device, decided, shape, axis):
    x = 9 * torch.randn(3, *shape, generator=torch.Generator().manual_seed(0))
    lines = x.movedim(2 - axis, 0)
    lines[0], lines[1, :2], lines[2, 1, 5] = -math.inf, -math.inf, math.nan
    out = torch.empty(len(lines), device=device)
    compiled = log_sum_exp[(1,)](x.to(device), out, 3, shape, axis)
    torch.testing.assert_close(out.cpu(), lines.logsumexp((1, 2)), equal_nan=True)
    assert decided(compiled, "partial-sums")


@tegula.jit
def add_up(x, out, n, start, factor, SQUARES: tl.constexpr):
    total = start
    for trip in range(n):
        terms = tl.load(x + trip * 512 + tl.arange(0, 512))
        if factor is not None:
            total *= factor
        total += tl.sum(terms * terms if SQUARES else terms)
    tl.store(out, total)


@pytest.mark.parametrize(("trips", "start"), [(3, 5.0), (0, 1 / 3), (0, -0.0)])
def test_a_sum_of_squares_leaves_no_exchange_in_its_loop(device, trips, start):
    x, out = torch.arange(3 * 512.0, device=device) % 7, torch.empty(1, device=device)
    compiled = add_up[(1,)](x, out, trips, start, None, True)
    want = x.square().sum().item() + start if trips else start
    assert torch.equal(out.cpu().view(torch.int32), torch.tensor([want]).view(torch.int32))
    assert not any("shfl" in loop for loop in find_loops(compiled.asm["ptx"]))


def test_terms_that_may_cancel_are_added_trip_by_trip(device):
    x, out = torch.zeros(2, 512, device=device), torch.empty(1, device=device)
    x[0, 0], x[0, 511], x[1] = 1e20, -1e20, 1
    add_up[(1,)](x, out, 2, 0.0, None, False)
    assert out.item() == 512


def test_an_infinite_factor_meets_no_empty_part(device):
    x, out = torch.zeros(512, device=device), torch.empty(1, device=device)
    add_up[(1,)](x, out, 1, 1.0, math.inf, True)
    assert out.item() == math.inf


def test_the_order_stays_without_fusion(target, decided):
    types = (tl.float32, tl.float32, 3, 0.0, None, True)
    compiled = add_up.warmup(*types, target=target, enable_fp_fusion=False)
    assert not decided(compiled, "partial-sums")
