"""One launch multiplies A by three matrices, with the patterns of a sequence-parallel matmul."""

import pytest
import torch
from tile_checks import same, whole

import tegula
import tegula.language as tl


@tegula.jit
def pick(which, first, second, third):
    return tl.where(which == 0, first, tl.where(which == 1, second, third))


@tegula.jit
def locate(block, bs, cs, widths, k_strides, n_strides, BN: tl.constexpr):
    """Finds the product that a block of columns belongs to."""
    ends = tl.cdiv(widths[0], BN), tl.cdiv(widths[0], BN) + tl.cdiv(widths[1], BN)
    which = (block >= ends[0]).to(tl.int32) + (block >= ends[1])
    column = (block - pick(which, 0, *ends)) * BN
    strides = pick(which, *k_strides), pick(which, *n_strides)
    return pick(which, *bs), pick(which, *cs), pick(which, *widths), *strides, column, which


@tegula.jit
def wait_for(counter, count, timeout_ns):
    start = tl.extra.cuda.globaltimer()
    while tl.atomic_add(counter, 0, sem="acquire") < count:
        if tl.extra.cuda.globaltimer() - start > timeout_ns:
            return False
    return True


@tegula.jit(do_not_specialize=["expected", "timeout_ns"])
def project(
    staged,
    a,
    bs,
    cs,
    widths,
    k_strides,
    n_strides,
    ready,
    timeouts,
    done,
    m,
    k,
    expected,
    timeout_ns: tl.int64,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    SPLITS: tl.constexpr,
):
    rows, depth = tl.arange(0, BM)[:, None], tl.arange(0, BK)
    if tl.program_id(0) == 0:
        # The first program stands for the peer that sends A.
        for start in range(0, k, BK):
            at, inside = rows * k + start + depth, (rows < m) & (start + depth < k)
            tl.store(a + at, tl.load(staged + at, inside), inside)
        tl.atomic_add(ready, 1, sem="release")
        return
    if not wait_for(ready, expected, timeout_ns):
        tl.atomic_add(timeouts, 1)
        return
    block, split = divmod(tl.program_id(0) - 1, SPLITS)
    b, c, n, k_stride, n_stride, column, which = locate(
        block, bs, cs, widths, k_strides, n_strides, BN
    )
    columns = column + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(split * BK, k, SPLITS * BK):
        inner = start + depth
        left = tl.load(a + rows * k + inner, (rows < m) & (inner < k), 0)
        at = inner[:, None] * k_stride + columns * n_stride
        total = tl.dot(left, tl.load(b + at, (inner[:, None] < k) & (columns < n), 0), total)
    tl.atomic_add(c + rows * n + columns, total, (rows < m) & (columns < n), sem="relaxed")
    tl.atomic_add(done + which, 1, sem="release")


@pytest.mark.parametrize("sender_arrives", [True, False])
def test_three_products_in_one_launch(device, sender_arrives):
    m, k, widths = 50, 112, (40, 16, 33)
    a = whole(m, k, dtype=torch.float16).to(device)
    bs = (
        whole(k, 40, dtype=torch.float16, seed=1).to(device),
        whole(16, k, dtype=torch.float16, seed=2).to(device).T,
        whole(k, 70, dtype=torch.float16, seed=3).to(device)[:, 3:69:2],
    )
    cs = tuple(torch.zeros(m, n, device=device) for n in widths)
    ready, timeouts, done = (torch.zeros(n, dtype=torch.int32, device=device) for n in (1, 1, 3))
    strides = [tuple(b.stride(axis) for b in bs) for axis in (0, 1)]
    waiting = (1, 60 * 10**9) if sender_arrives else (2, 10**5)
    project[(1 + 5 * 2,)](
        a,
        torch.empty_like(a),
        bs,
        cs,
        widths,
        *strides,
        ready,
        timeouts,
        done,
        m,
        k,
        *waiting,
        BM=64,
        BN=32,
        BK=32,
        SPLITS=2,
    )
    assert timeouts.item() == (0 if sender_arrives else 10)
    assert done.tolist() == ([4, 2, 4] if sender_arrives else [0, 0, 0])
    for b, c in zip(bs, cs, strict=True):
        same(c, a.cpu().float() @ b.cpu().float() * sender_arrives)
