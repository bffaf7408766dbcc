"""Loops of several dots, written plainly: the schedule that each gets unasked, and its result."""

import re

import pytest
import torch

import tegula
import tegula.language as tl


@tegula.jit
def attend(q, k, v, bias, out, first, n, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """Keys before `first` are read as zeros."""
    i, d = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.arange(0, D)[None, :]
    query, sums = tl.load(q + i * D + d, i < n, 0.0), tl.zeros((BM, D), tl.float32)
    top, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    for start in range(0, n, BN):
        j = start + tl.arange(0, BN)
        at = j[:, None] * D + d
        s = tl.dot(query, tl.load(k + at, j[:, None] >= first, 0.0).T) * 0.125
        if bias is not None:
            s += tl.load(bias + i * n + j[None, :], i < n, 0.0)
        new_top = tl.maximum(top, tl.max(s, 1))
        p, decay = tl.exp2(s - new_top[:, None]), tl.exp2(top - new_top)
        total, top = total * decay + tl.sum(p, 1), new_top
        sums = tl.dot(p.to(tl.float16), tl.load(v + at), sums * decay[:, None])
    tl.store(out + i * D + d, sums / total[:, None], i < n)


DECISIONS = {"dot-delayed", "rescaled-early", "ping-pong", "rings-merged"}

# The head, the blocks and the warps; a bias; the warps that are launched; the decisions on Hopper.
CASES = {
    "wide head": ((128, 128, 64, 8), False, 12, {"dot-delayed", "rescaled-early", "ping-pong"}),
    "two resident programs": ((64, 128, 64, 8), False, 12, {"rings-merged"}),
    "small head with a bias": ((32, 128, 64, 8), True, 12, {"dot-delayed", "rings-merged"}),
    "no room for producers": ((32, 64, 64, 4), True, 4, {"rings-merged"}),
}


@pytest.mark.parametrize("case", CASES)
def test_attention_is_scheduled_unasked(device, target, decided, case):
    (head, rows, keys, warps), has_bias, launched, decisions = CASES[case]
    generator, n = torch.Generator().manual_seed(head), 192
    q, k, v, bias = (
        torch.randn(n, width, generator=generator).to(device, torch.float16)
        for width in (head, head, head, n)
    )
    out, launch = torch.empty_like(q), attend[(tegula.cdiv(n, rows),)]
    compiled = launch(
        q, k, v, bias if has_bias else None, out, 7, n, head, rows, keys, num_warps=warps
    )

    k[:7] = 0
    scores = q.double() @ k.double().T / 8 + bias * has_bias
    want = (scores * torch.tensor(2.0).log()).softmax(1) @ v.double()
    torch.testing.assert_close(out.double(), want, atol=2e-3, rtol=2e-3)
    assert decided(compiled, "pipelined") and not decided(compiled, "not-pipelined")
    if target == "sm_90a":
        assert {each.id for each in compiled.remarks} & DECISIONS == decisions
        assert compiled.metadata.num_warps == launched


def build(head, keys):
    arguments = tl.float16, tl.float16, tl.float16, None, tl.float16, 7, 4096, head, 128, keys
    compiled = attend.warmup(*arguments, num_warps=8, target="sm_90a")
    assert compiled.n_spills == 0 and not compiled.wgmma_serialized
    return compiled


@pytest.mark.slow
def test_the_next_programs_queries_are_loaded_ahead(decided):
    compiled = build(128, 128)
    assert decided(compiled, "persistent") and "ld.global" not in compiled.asm["ptx"]
    # ptxas would otherwise wait for the delayed dot before the maxima.
    assert re.search(r"trap;[^$]*?wgmma\.wait_group", compiled.asm["ptx"])


@pytest.mark.slow
def test_producers_leave_room_for_a_second_program(decided):
    compiled = build(64, 64)
    assert "2 programs per SM" in compiled.explain() and decided(compiled, "persistent")


@tegula.jit
def gathering(q, k, v, table, out, n, D: tl.constexpr):
    i, d = tl.arange(0, 128)[:, None], tl.arange(0, D)[None, :]
    query, sums = tl.load(q + i * D + d), tl.zeros((128, D), tl.float32)
    for start in range(0, n, 64):
        at = tl.load(table + start + tl.arange(0, 64))[:, None] * D + d
        sums = tl.dot(tl.dot(query, tl.load(k + at).T).to(tl.float16), tl.load(v + at), sums)
    tl.store(out + i * D + d, sums)


@pytest.mark.parametrize("head", [32, 128])
def test_producers_gather_for_a_program_that_is_alone(device, target, decided, head):
    generator = torch.Generator().manual_seed(head)
    q, k, v = torch.randint(-1, 2, (3, 128, head), generator=generator).to(device, torch.float16)
    table = torch.randint(128, (256,), generator=generator).to(device)
    out = torch.empty(128, head, device=device)
    compiled = gathering[(1,)](q, k, v, table.int(), out, 256, head, num_warps=8)
    assert torch.equal(out, q.float() @ k[table].float().T @ v[table].float())
    assert decided(compiled, "ping-pong") == (target == "sm_90a" and head == 128)


@tegula.jit
def narrow_products(x, w, out, n, COLUMNS: tl.constexpr):
    i, j = tl.arange(0, 128)[:, None], tl.arange(0, COLUMNS)[None, :]
    left = tl.load(x + i * 64 + tl.arange(0, 64)[None, :])
    total, depth = tl.zeros((128, COLUMNS), tl.float32), tl.arange(0, 64)[:, None]
    for block in range(n):
        total += tl.abs(tl.dot(left, tl.load(w + (block * 64 + depth) * COLUMNS + j)))
    tl.store(out + i * COLUMNS + j, total)


@pytest.mark.parametrize("columns", [32, 64])
def test_a_narrow_dot_keeps_its_left_operand_in_registers(device, target, decided, columns):
    generator = torch.Generator().manual_seed(columns)
    x, w = (
        torch.randint(-2, 3, shape, generator=generator).to(device, torch.float16)
        for shape in ((128, 64), (11, 64, columns))
    )
    out = torch.empty(128, columns, device=device)
    compiled = narrow_products[(1,)](x, w, out, 11, columns, num_stages=16)
    assert torch.equal(out, (x.float() @ w.float()).abs().sum(0))
    assert decided(compiled, "operand-held") == (target == "sm_90a" and columns < 64)


@tegula.jit
def recur(w, k, gates, out, chunks):
    i = tl.arange(0, 64)
    at, state = i[:, None] * 64 + i[None, :], tl.full((64, 64), 1, tl.float32)
    for chunk in range(chunks):
        read = tl.dot(tl.load(w + chunk * 4096 + at), state.to(tl.float16))
        read *= tl.load(gates + chunk * 64 + i)[:, None]
        state = tl.dot(tl.load(k + chunk * 4096 + at), read.to(tl.float16), state) % 3
    tl.store(out + at, state)


def test_a_lone_warpgroup_gets_producers_although_it_stages_operands(device, target, decided):
    generator = torch.Generator().manual_seed(0)
    w, k, gates = (
        torch.randint(0, 3, (10, *shape), generator=generator).to(device, torch.float16)
        for shape in ((64, 64), (64, 64), (64,))
    )
    out, want = torch.empty(64, 64, device=device), torch.ones(64, 64, device=device).double()
    compiled = recur[(1,)](w, k, gates.float(), out, 10, num_stages=7)
    for each_w, each_k, gate in zip(w.double(), k.double(), gates.double(), strict=True):
        want = (want + each_k @ (each_w @ want * gate[:, None])) % 3
    assert torch.equal(out.double(), want)
    assert decided(compiled, "pipelined", by="producers") == (target == "sm_90a")
    assert decided(compiled, "pipelined", by="all")
