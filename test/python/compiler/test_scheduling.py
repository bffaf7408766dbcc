"""Each kind of loop that the scheduler must speed up, with its result and its decision."""

import pytest
import torch

import tegula
import tegula.language as tl


def whole_numbers(*shape, device):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randint(-2, 3, shape, generator=generator).to(device, torch.float16)


def count(compiled, id):
    return sum(each.id == id for each in compiled.remarks)


@tegula.jit
def wrapping_matmul(a, b, out, m, n, k, stored_rows, OWN_BOUND: tl.constexpr):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    j = tl.program_id(1) * 64 + tl.arange(0, 64)
    s = tl.arange(0, 32)
    left, right = a + (i % m)[:, None] * k + s[None, :], b + s[:, None] * n + (j % n)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for _ in range(0, k, 32):
        total = tl.dot(tl.load(left), tl.load(right), total)
        left, right = left + 32, right + 32 * n
    rows = stored_rows if OWN_BOUND else m
    tl.store(out + i[:, None] * n + j[None, :], total, (i[:, None] < rows) & (j[None, :] < n))


@pytest.mark.parametrize("stores_wrapped_rows", [False, True])
def test_a_remainder_becomes_a_mask_if_its_rows_are_dead(device, target, stores_wrapped_rows):
    a, b = whole_numbers(70, 96, device=device), whole_numbers(96, 80, device=device)
    out = torch.zeros(100 if stores_wrapped_rows else 70, 80, device=device)
    compiled = wrapping_matmul[(2, 2)](a, b, out, 70, 80, 96, 100, stores_wrapped_rows)
    assert torch.equal(out, (a.float() @ b.float()).repeat(2, 1)[: len(out)])
    assert count(compiled, "tma") == 2 * (target == "sm_90a" and not stores_wrapped_rows)
    assert not count(compiled, "versioned")


@tegula.jit
def walk(x, w, table, sums, out, first, end, FORM: tl.constexpr):
    """Adds up `x @ block` for blocks of 64 rows of `w`."""
    i = tl.arange(0, 64)
    tile = i[:, None] * 64 + i[None, :]
    left, total = tl.load(x + tile), tl.zeros((64, 64), tl.float32)
    if FORM == "while":
        while first < end:
            total = tl.dot(left, tl.load(w + first * 4096 + tile), total)
            first += 1
    else:
        for block in range(first, end):
            if FORM == "break":
                if block == 3:
                    break
            if FORM == "paged":
                block = tl.load(table + block)
            if FORM == "atomic":
                tl.atomic_add(sums + i, 1)
            mask = block * 64 + i[:, None] >= 100 if FORM == "lower bound" else None
            if FORM != "if" or block != 1:
                total = tl.dot(left, tl.load(w + block * 4096 + tile, mask), total)
    tl.store(out + tile, total)


BLOCKS = {"break": [0, 1, 2], "paged": [4, 0, 0, 2, 1], "if": [0, 2, 3, 4]}


@pytest.mark.parametrize("form", ["while", "break", "paged", "atomic", "if", "lower bound"])
def test_loads_run_ahead_in_every_form_of_loop(device, target, decided, form):
    x, w = whole_numbers(64, 64, device=device), whole_numbers(5, 64, 64, device=device)
    table = torch.tensor(BLOCKS["paged"], dtype=torch.int32, device=device)
    sums, out = torch.zeros(64, dtype=torch.int32, device=device), x.new_empty(64, 64).float()
    compiled = walk[(1,)](x, w, table, sums, out, 0, 5, form)
    if form == "lower bound":
        w.view(-1, 64)[:100] = 0
    assert torch.equal(out, (x.float() @ w[BLOCKS.get(form, range(5))].float()).sum(0))
    assert decided(compiled, "pipelined", buffers=3)
    assert decided(compiled, "tma") == (target == "sm_90a")
    assert decided(compiled, "register-prefetch", iterations=3) == (form == "paged")


@tegula.jit
def after_a_ticket(x, w, counter, out, n):
    i = tl.arange(0, 64)
    tile = i[:, None] * 64 + i[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for block in range(n):
        ticket = tl.atomic_add(counter, 1)
        total = tl.dot(tl.load(x + tile), tl.load(w + block * 4096 + tile), total) + ticket
    tl.store(out + tile, total)


def test_no_load_passes_an_acquire_whose_value_is_used(decided):
    compiled = after_a_ticket.warmup(tl.float16, tl.float16, tl.int32, tl.float32, 5)
    assert decided(compiled, "not-pipelined") and not decided(compiled, "pipelined")


@tegula.jit(do_not_specialize=["first", "limit"])
def masked_scores(x, out, first, limit, trips):
    i = tl.arange(0, 64)
    tile = i[:, None] * 64 + i[None, :]
    both, total = tl.load(x + tile), tl.zeros((64, 64), tl.float32)
    for trip in range(trips):
        j = first + trip * 64 + i
        scores = tl.dot(tl.load(x + trip * 4096 + tile), both)
        total += tl.where(j[None, :] <= limit + i[:, None], scores, 0.5)
    tl.store(out + tile, total)


@pytest.mark.parametrize(
    ("first", "limit"), [(0, 127), (0, 126), (-500, 9), (2**31 - 100, 2**31 - 20), (0, 2**31 - 9)]
)
def test_a_mask_is_skipped_only_where_it_keeps_everything(device, decided, first, limit):
    x, out = whole_numbers(3, 64, 64, device=device), torch.empty(64, 64, device=device)
    compiled = masked_scores[(1,)](x, out, first, limit, 3)
    j = (first + torch.arange(192, device=device)).int().view(3, 1, 64)
    kept = j <= (limit + torch.arange(64, device=device)).int()[:, None]
    assert torch.equal(out, torch.where(kept, x.float() @ x[0].float(), 0.5).sum(0))
    assert decided(compiled, "mask-skipped")


@tegula.jit
def row_sums(x, out, n, BLOCK: tl.constexpr):
    total = tl.zeros((BLOCK,), tl.float32)
    for first in range(0, n, BLOCK):
        total += tl.load(x + tl.program_id(0) * n + first + tl.arange(0, BLOCK))
    tl.store(out + tl.program_id(0), tl.sum(total))


@pytest.mark.parametrize(("block", "buffers"), [(1024, 4), (8192, 2)])
def test_a_stream_gets_no_buffers_at_the_price_of_occupancy(decided, block, buffers):
    compiled = row_sums.warmup(tl.float32, tl.float32, 2**16, block, num_warps=8, num_stages=4)
    assert decided(compiled, "pipelined", buffers=buffers)
    assert decided(compiled, "loop-bound", unit="memory")


@tegula.jit
def loaded_descriptors(a, b, sizes, out):
    depth, pitch = tl.load(sizes), tl.load(sizes + 1)
    left = tl.make_tensor_descriptor(a, [64, depth], [pitch, 1], [64, 32])
    right = tl.make_tensor_descriptor(b, [64, depth], [pitch, 1], [64, 32])
    total, i = tl.zeros((64, 64), tl.float32), tl.arange(0, 64)
    for k in range(0, depth, 32):
        total = tl.dot(left.load([0, k]), right.load([0, k]).T, total)
    tl.store(out + i[:, None] * 64 + i[None, :], total)


@pytest.mark.parametrize("depth", [1, 75, 96])
def test_a_ragged_row_is_copied_in_whole_vectors(device, target, decided, depth):
    a, b = whole_numbers(2, 64, 96, device=device)
    sizes, out = torch.tensor([depth, 96], device=device).int(), a.new_empty(64, 64).float()
    compiled = loaded_descriptors[(1,)](a, b, sizes, out)
    assert torch.equal(out, a[:, :depth].float() @ b[:, :depth].float().T)
    assert decided(compiled, "pipelined")
    assert (
        decided(compiled, "tma")
        if target == "sm_90a"
        else decided(compiled, "ragged-copy", bytes=16)
    )


@tegula.jit
def ragged_invariant(a, b, out, depth, outer, inner, l1, l2, l3, l4, l5, l6):
    i, k = tl.arange(0, 64)[:, None], tl.arange(0, 32)[None, :]
    j, total = tl.arange(0, 64)[None, :], tl.zeros((64, 64), tl.float32)
    for left in range(outer):
        for right in range(inner):
            tl.assume(right >= 0)
            kept = (k < depth) & (i < l1) & (i < l2) & (i < l3) & (i < l4) & (i < l5) & (i < l6)
            x = tl.load(a + left * 2048 + i * 32 + k, kept, 0.0)
            total = tl.dot(x, tl.load(b + right * 2048 + tl.arange(0, 32)[:, None] * 64 + j), total)
    tl.store(out + i * 64 + j, total)


def test_a_hoisted_load_keeps_its_ragged_edge(device):
    a, b = whole_numbers(3, 64, 32, device=device), whole_numbers(2, 32, 64, device=device)
    out = torch.empty(64, 64, device=device)
    ragged_invariant[(1,)](a, b, out, 27, 3, 2, *[65] * 6)
    assert torch.equal(out, a.float().sum(0)[:, :27] @ b.float().sum(0)[:27])


@tegula.jit
def two_passes(x, weight, out, n, BLOCK: tl.constexpr):
    row, i = tl.program_id(0) * n, tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for first in range(0, n, BLOCK):
        total += tl.load(x + row + first + i)
    for first in range(0, n, BLOCK):
        scaled = tl.load(x + row + first + i) * tl.load(weight + first + i)
        tl.store(out + row + first + i, scaled / tl.sum(total))


def test_what_l1_serves_is_not_copied_past_it(decided):
    compiled = two_passes.warmup(tl.float32, tl.float32, tl.float32, 4096, 1024, num_warps=8)
    assert not decided(compiled, "pipelined")


@tegula.jit
def unequal_loops(x, w, out, n):
    i, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    for part in tl.static_range(2):
        k = tl.arange(0, 64 << part)
        left = tl.load(x + i[:, None] * 128 + k[None, :])
        for block in range(n):
            total = tl.dot(left, tl.load(w + block * 8192 + k[:, None] * 64 + i[None, :]), total)
    tl.store(out + i[:, None] * 64 + i[None, :], total)


def test_producers_do_not_cost_the_second_resident_program():
    types = tl.float16, tl.float16, tl.float32
    compiled = unequal_loops.warmup(*types, 7, num_stages=5, target="sm_90a")
    assert compiled.metadata.shared < 113 * 1024


@tegula.jit
def gathered_weights(x, w, table, out, trips, M: tl.constexpr):
    m, n, k = tl.arange(0, M), tl.arange(0, 256), tl.arange(0, 64)
    w += tl.load(table + n)[:, None] * 128 + k
    acc = tl.zeros((256, M), tl.float32)
    for i in range(trips):
        weights = tl.load(w + i * 64).to(tl.float16) - 1
        acc = tl.dot(weights, tl.load(x + m[:, None] * 128 + i * 64 + k).T, acc)
    tl.store(out + n[:, None] * M + m, acc)


@pytest.mark.parametrize("rows, by", [(16, "all"), (128, "producers")])
def test_weights_are_unpacked_beside_the_dot(device, target, rows, by):
    x, w = whole_numbers(rows, 128, device=device).half(), whole_numbers(256, 128, device=device)
    table, out = torch.arange(256, device=device).flip(0), torch.empty(256, rows, device=device)
    kernel = gathered_weights[(1,)](x, w.to(torch.int8), table, out, 2, rows, num_warps=8)
    assert torch.equal(out, (w[table].float() - 1) @ x.float().T)
    if target == "sm_90a":
        copiers = [each.fields["by"] for each in kernel.remarks if each.id == "pipelined"]
        assert copiers == [by, by] and count(kernel, "tma") == (by == "producers")
        assert kernel.asm["ptx"].count("wgmma.fence") > 2


@tegula.jit
def sum_rows(x, stop, out, first, end, FORM: tl.constexpr):
    i, total = tl.arange(0, 1024), tl.zeros((1024,), tl.float32)
    while first < (tl.load(stop + first) if FORM == "loaded" else end):
        if FORM == "break" and first == 4:
            break
        total += tl.load(x + first * 1024 + i)
        first += 1
    tl.store(out + i, total + first)


@pytest.mark.parametrize("form", ["while", "break", "loaded"])
def test_a_while_loop_without_a_dot_loads_ahead(device, form):
    x, out = whole_numbers(7, 1024, device=device).float(), torch.empty(1024, device=device)
    for first, end in [(2, 7), (3, 2)]:
        compiled = sum_rows[(1,)](x, torch.full((8,), end, device=device), out, first, end, form)
        last = max(first, min(end, 4) if form == "break" else end)
        assert torch.equal(out, x[first:last].sum(0) + last)
    assert count(compiled, "pipelined") == (form != "loaded")


@tegula.jit
def sum_ring(x, heads, out, n, rows):
    """Adds up the rows of a window that wraps around."""
    if rows == 0:
        return
    i = tl.arange(0, 1024)
    window, total = (tl.load(heads) * 1024 + i) % n, tl.zeros((1024,), tl.float32)
    for row in range(rows):
        total += tl.load(x + row * n + window)
    tl.store(out + i, total)


@pytest.mark.parametrize("head", [1, -1])
def test_a_remainder_of_a_loaded_start_keeps_its_vectors(device, decided, head):
    n, out = 1200, torch.empty(1024, device=device)
    x = whole_numbers(4 * n, device=device).float()
    compiled = sum_ring[(1,)](x[n:], torch.tensor([head], device=device).int(), out, n, 3)
    window = torch.fmod(head * 1024 + torch.arange(1024), n)
    assert torch.equal(out, x[n * torch.arange(1, 4)[:, None] + window].sum(0))
    assert decided(compiled, "versioned")
    assert decided(compiled, "access-width", access="load", bytes=16)
