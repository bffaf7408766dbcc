"""Tiles change their layout in the cheapest way, and loops hold no work that they do not need."""

import re

import pytest
import torch
from ptx_loops import find_loops

import tegula
import tegula.language as tl


def integers(*shape, low=-2, high=3):
    return torch.randint(low, high, shape, generator=torch.Generator().manual_seed(0))


def count(text, instruction):
    return len(re.findall(rf"\s{instruction}", text))


def only_loop(compiled):
    (loop,) = find_loops(compiled.asm["ptx"])
    return loop


@tegula.jit
def sums_by_sums(source, out):
    i, j = tl.arange(0, 8)[:, None], tl.arange(0, 8)[None, :]
    x = tl.load(source + i * 8 + j)
    rows = tl.max(x, 1).to(x.dtype)
    tl.store(out + i * 8 + j, rows[:, None] * rows[None, :] + tl.max(x, 0).to(x.dtype)[:, None])


@pytest.mark.parametrize("dtype", [torch.int8, torch.float16, torch.int64], ids=str)
def test_small_tiles_move_by_shuffles(device, dtype):
    x = integers(8, 8, low=-9, high=9).to(dtype)
    out = torch.empty_like(x, device=device)
    compiled = sums_by_sums[(1,)](x.to(device), out, num_warps=1)
    assert torch.equal(out.cpu(), x.amax(1)[:, None] * x.amax(1) + x.amax(0)[:, None])
    assert compiled.metadata.shared == 0


@tegula.jit
def permute_both_ways(source, order, out):
    i = tl.arange(0, 32)
    chosen = tl.load(order + i)
    tl.store(out + i[:, None] * 32 + i, tl.load(source + chosen[:, None] * 32 + chosen[None, :]))


def test_indices_are_loaded_in_each_layout_that_needs_them(device):
    source, order = integers(32, 32, high=99).int(), integers(32, low=0, high=32).int()
    out = torch.empty_like(source, device=device)
    compiled = permute_both_ways[(1,)](source.to(device), order.to(device), out)
    assert torch.equal(out.cpu(), source[order][:, order])
    assert compiled.metadata.shared == 0


@tegula.jit
def recurrence(keys, values, out, steps):
    i = tl.arange(0, 64)
    state = tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        key, value = tl.load(keys + step * 64 + i), tl.load(values + step * 64 + i)
        state = state * 0.5 + key[:, None] * value[None, :]
    tl.store(out + i, tl.sum(state, 1))


def test_rows_are_loaded_in_the_layout_of_the_tile_they_are_broadcast_into():
    compiled = recurrence.warmup(tl.float32, tl.float32, tl.float32, 9, target="sm_90a")
    assert {count(loop, "bar") for loop in find_loops(compiled.asm["ptx"])} == {0}


@tegula.jit
def biased_sum(x, bias, out, steps):
    at = tl.arange(0, 512)
    total = tl.zeros((512,), tl.float32)
    for step in range(steps):
        total += tl.load(x + step * 512 + at) * tl.load(bias + at)
    tl.store(out + at, total)


def test_a_loop_that_only_reads_loads_a_fixed_tile_once(device):
    x, out = integers(4, 512).float().to(device), torch.ones(512, device=device)
    compiled = biased_sum[(1,)](x, x[3], out, 3, num_stages=1)
    assert torch.equal(out, x[:3].sum(0) * x[3])
    assert count(only_loop(compiled), r"ld\.global") == 1
    # A loop that never runs reads nothing.
    biased_sum[(1,)](x, torch.empty(0, device=device), out, 0, num_stages=1)
    assert not out.any()


@tegula.jit
def zero_the_tail(x, n):
    i = tl.arange(0, 2048)
    tl.store(x + i, tl.where(i < n, tl.load(x + i), 0), i < n + 8)


def test_neighbours_share_a_comparison_whose_bound_is_a_multiple():
    ptx = zero_the_tail.warmup(tl.float16, 1000, target="sm_90a").asm["ptx"]
    assert count(ptx, "setp") <= 2 * count(ptx, r"ld\.global")
    assert count(ptx, r"selp\.b16") == 0


@tegula.jit
def scale_columns(x, factor):
    at = tl.arange(0, 64)[:, None] + tl.arange(0, 64)[None, :] * 64
    tl.store(x + at, tl.load(x + at) * factor.to(tl.float16))


def test_halves_are_paired_as_they_lie_in_memory():
    sass = scale_columns.warmup(tl.float16, 2.0, target="sm_90a").asm["sass"]
    assert count(sass, "PRMT") <= 1


@tegula.jit
def product(a, b, out, depth):
    i, k = tl.arange(0, 64), tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for first in range(0, depth, 64):
        left = tl.load(a + i[:, None] * depth + first + k)
        total = tl.dot(left, tl.load(b + (first + k[:, None]) * 64 + i), total)
    tl.store(out + i[:, None] * 64 + i, total)


def test_fragments_arrive_in_the_order_that_mma_takes():
    compiled = product.warmup(tl.float16, tl.float16, tl.float32, 256, target="sm_80")
    ptx = compiled.asm["ptx"]
    loaded = re.findall(r"ldmatrix\S*\s+\{([^}]*)\}", ptx)
    operands = re.findall(r"mma\.sync\S*\s+\{[^}]*\},\s*\{([^}]*)\},\s*\{([^}]*)\}", ptx)
    assert operands
    for fragment in (each for pair in operands for each in pair):
        assert any(fragment.replace(" ", "") in each.replace(" ", "") for each in loaded)


@tegula.jit
def double(x, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(x + i, 2 * tl.load(x + i))


@pytest.mark.parametrize(("block", "is_told"), [(2048, False), (8192, True)])
def test_ptxas_is_told_at_once_when_a_tile_needs_every_register(block, is_told):
    compiled = double.warmup(tl.float32, block, num_warps=1, target="sm_90a")
    assert (".minnctapersm 1" in compiled.asm["ptx"]) == is_told


@tegula.jit
def sines(x):
    i = tl.arange(0, 1024)
    tl.store(x + i, tl.sin(tl.load(x + i)))


def test_a_sine_holds_one_register_while_the_others_are_computed():
    assert sines.warmup(tl.float32, num_warps=1, target="sm_90a").n_regs < 2 * 1024 // 32


@tegula.jit
def compare_indices(starts, out, TYPE: tl.constexpr, ALIGNED: tl.constexpr):
    first, second = tl.load(starts).to(TYPE), tl.load(starts + 1).to(TYPE)
    if ALIGNED:
        first, second = first & -32, second & -32
    at = tl.arange(0, 32)
    i, j = (first + at)[:, None], (second + at)[None, :]
    bound = tl.load(starts + 1).to(TYPE)
    for bit, holds in enumerate((i < j, i <= j, i > j, i >= j, i < bound, bound <= j)):
        tl.store(out + bit * 1024 + at[:, None] * 32 + at, holds)


@pytest.mark.parametrize("aligned", [True, False])
@pytest.mark.parametrize(("type", "dtype"), [(tl.int32, torch.int32), (tl.int64, torch.int64)])
def test_masks_are_right_at_the_ends_of_the_integers(device, type, dtype, aligned):
    least, most = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    out = torch.empty(6, 32, 32, dtype=torch.int32, device=device)
    pairs = [(0, 0), (64, 77), (-20, -9), (least, most), (most - 9, least), (most - 9, most - 20)]
    for pair in [*pairs, (0, min(most, 2**32))]:
        starts = torch.tensor(pair, dtype=dtype)
        compare_indices[(1,)](starts.to(device), out, type, aligned)
        first, second = starts & -32 if aligned else starts
        at = torch.arange(32, dtype=dtype)
        i, j = (first + at)[:, None], (second + at)[None, :]
        wanted = i < j, i <= j, i > j, i >= j, i < starts[1], starts[1] <= j
        assert torch.equal(out.cpu().bool(), torch.stack(torch.broadcast_tensors(*wanted))), pair


@tegula.jit
def causal(x, out, block):
    at = tl.arange(0, 32)
    rows, columns = tl.program_id(0) * 32 + at[:, None], block * 32 + at[None, :]
    places = at[:, None] * 32 + at
    tl.store(out + places, tl.where(rows >= columns, tl.load(x + places), 0))


def test_a_causal_mask_compares_one_register_with_constants():
    ptx = causal.warmup(tl.float32, tl.float32, 5, num_warps=1, target="sm_90a").asm["ptx"]
    assert count(ptx, r"add\.s32") + count(ptx, r"or\.b32") < 8
    assert len(set(re.findall(r"setp\S*\s+%p\d+, (%r\d+), \d+;", ptx))) == 1


@tegula.jit
def scaled_product(a, b, factor, out):
    i = tl.arange(0, 64)
    at = i[:, None] * 64 + i
    right = tl.exp(tl.load(b + at) * tl.load(factor + i)[:, None] + 1)
    scores = tl.dot(tl.load(a + at), right.to(tl.float16))
    tl.store(out + i, tl.sum(scores, 1))


def test_an_operand_that_all_warps_need_is_computed_once():
    compiled = scaled_product.warmup(tl.float16, *[tl.float32] * 3, target="sm_80")
    assert count(compiled.asm["ptx"], "ex2") * 128 <= 64 * 64
