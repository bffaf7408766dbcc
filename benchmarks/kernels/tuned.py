"""Kernels as an expert writes them, with descriptors and warp specialization where those help."""

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

describe = TensorDescriptor.from_tensor


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)


@triton.jit
def standardize(x, live, C: tl.constexpr):
    """Returns rows of mean 0 and variance 1, and the factor that scaled each."""
    x = tl.where(live, x - tl.sum(x, 1)[:, None] / C, 0)
    scale = tl.rsqrt(tl.sum(x * x, 1)[:, None] / C + 1e-5)
    return x * scale, scale


@triton.jit
def norm(x, w, b, out, rows, C: tl.constexpr, WIDE: tl.constexpr, ROWS: tl.constexpr):
    r = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    c = tl.arange(0, WIDE)[None, :]
    live = (r < rows) & (c < C)
    unit, _ = standardize(tl.load(x + r * C + c, mask=live, other=0).to(tl.float32), live, C)
    y = unit * tl.load(w + c, mask=c < C) + tl.load(b + c, mask=c < C)
    tl.store(out + r * C + c, y, mask=live)


@triton.jit
def norm_backward(
    x, w, dy, dx, sums, rows, C: tl.constexpr, ROWS: tl.constexpr, STAGES: tl.constexpr
):
    """Each program leaves its share of the weight's and the bias's gradient in `sums`."""
    c = tl.arange(0, C)
    weight = tl.load(w + c).to(tl.float32)[None, :]
    dw, db = tl.zeros((ROWS, C), tl.float32), tl.zeros((ROWS, C), tl.float32)
    for first in tl.range(tl.program_id(0) * ROWS, rows, tl.num_programs(0) * ROWS, STAGES):
        r = first + tl.arange(0, ROWS)[:, None]
        at, live = r * C + c[None, :], r < rows
        unit, scale = standardize(tl.load(x + at, mask=live, other=0).to(tl.float32), live, C)
        d = tl.load(dy + at, mask=live, other=0).to(tl.float32)
        dw += d * unit
        db += d
        d *= weight
        d -= (unit * tl.sum(d * unit, 1)[:, None] + tl.sum(d, 1)[:, None]) / C
        tl.store(dx + at, d * scale, mask=live)
    share = sums + tl.program_id(0) * 2 * C + c
    tl.store(share, tl.sum(dw, 0))
    tl.store(share + C, tl.sum(db, 0))


@triton.jit
def softmax(x, out, columns, WIDE: tl.constexpr):
    c = tl.arange(0, WIDE)
    at = tl.program_id(0) * columns + c
    row = tl.load(x + at, mask=c < columns, other=float("-inf")).to(tl.float32)
    row = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, row / tl.sum(row, 0), mask=c < columns)


@triton.jit
def transpose(x, out, n, BM: tl.constexpr, BN: tl.constexpr):
    i = tl.program_id(1) * BM + tl.arange(0, BM)
    j = tl.program_id(0) * BN + tl.arange(0, BN)
    tile = tl.load(x + i[:, None] * n + j[None, :])
    tl.store(out + j[:, None] * n + i[None, :], tl.trans(tile))


@triton.jit
def corner(tile, n, BM: tl.constexpr, BN: tl.constexpr):
    """Walks the output in bands of eight tile rows, so that neighbours share operands in L2."""
    band = 8 * (n // BN)
    return (tile // band * 8 + tile % 8) * BM, tile % band // 8 * BN


@triton.jit
def matmul(
    a,
    b,
    out,
    n,
    depth,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    B_TRANSPOSED: tl.constexpr = False,
):
    top, left = corner(tl.program_id(0), n, BM, BN)
    i, j = top + tl.arange(0, BM)[:, None], left + tl.arange(0, BN)[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for k0 in range(0, depth, BK):
        k = k0 + tl.arange(0, BK)
        at = k[:, None] + j * depth if B_TRANSPOSED else k[:, None] * n + j
        acc = tl.dot(tl.load(a + i * depth + k[None, :]), tl.load(b + at), acc)
    tl.store(out + i * n + j, acc)


@triton.jit
def persistent_matmul(
    a,
    b,
    out,
    m,
    n,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    FLATTEN: tl.constexpr = False,
    SPECIALIZE: tl.constexpr = False,
):
    """Multiplies `a` by the transpose of `b`. All three are descriptors, unless SPECIALIZE."""
    if SPECIALIZE:
        # Triton cannot split the host's descriptors between warpgroups.
        a = tl.make_tensor_descriptor(a, [m, n], [n, 1], [BM, BK])
        b = tl.make_tensor_descriptor(b, [n, n], [n, 1], [BN, BK])
        out = tl.make_tensor_descriptor(out, [m, n], [n, 1], [BM, BN])
    first, tiles, step = tl.program_id(0), (m // BM) * (n // BN), tl.num_programs(0)
    for tile in tl.range(first, tiles, step, flatten=FLATTEN, warp_specialize=SPECIALIZE):
        top, left = corner(tile, n, BM, BN)
        acc = tl.zeros((BM, BN), tl.float32)
        for k in range(0, n, BK):
            acc = tl.dot(a.load([top, k]), b.load([left, k]).T, acc)
        out.store([top, left], acc.to(out.dtype))


@triton.jit
def absorb(scores, values, acc, top, total):
    """One step of the online softmax. `scores` are in powers of two."""
    new_top = tl.maximum(top, tl.max(scores, 1))
    p, decay = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
    total = total * decay + tl.sum(p, 1)
    return tl.dot(p.to(values.dtype), values, acc * decay[:, None]), new_top, total


@triton.jit
def attend(q, k, v, out, n, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    d = tl.program_id(1) * n * D + tl.arange(0, D)[None, :]
    i = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    query = tl.load(q + i * D + d)
    top, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    for j0 in range(0, n, BN):
        j = j0 + tl.arange(0, BN)[:, None]
        s = tl.dot(query, tl.trans(tl.load(k + j * D + d))) * (1.4426950408889634 * D**-0.5)
        acc, top, total = absorb(s, tl.load(v + j * D + d), acc, top, total)
    tl.store(out + i * D + d, acc / total[:, None])


@triton.jit
def attend_up_to(q, k, v, out, head, diagonal, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    d = head * D + tl.arange(0, D)[None, :]
    i = diagonal + tl.arange(0, BM)[:, None]
    query = tl.load(q + i * D + d)
    top, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    for masked in tl.static_range(2):
        for j0 in range(diagonal * masked, diagonal + BM * masked, BN):
            j = j0 + tl.arange(0, BN)
            at = j[:, None] * D + d
            s = tl.dot(query, tl.trans(tl.load(k + at))) * (1.4426950408889634 * D**-0.5)
            if masked:
                s = tl.where(j[None, :] <= i, s, float("-inf"))
            acc, top, total = absorb(s, tl.load(v + at), acc, top, total)
    tl.store(out + i * D + d, acc / total[:, None])


@triton.jit
def attend_causally(q, k, v, out, n, pairs, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """A long tile and a short one make a pair, so that all pairs take equally long."""
    first, step, half = tl.program_id(0), tl.num_programs(0), n // BM // 2
    for done in range(2 * tl.cdiv(pairs - first, step)):
        pair = first + done // 2 * step
        short = pair % half * BM
        diagonal = tl.where(done % 2 == 0, n - BM - short, short)
        attend_up_to(q, k, v, out, pair // half * n, diagonal, D, BM, BN)


@triton.jit
def describe_rows(base, rows, D: tl.constexpr, ROWS: tl.constexpr):
    return tl.make_tensor_descriptor(base, [rows, D], [D, 1], [ROWS, D])


@triton.jit
def attend_specialized(q, k, v, out, n, rows, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """In its descriptors, the rows of all heads follow each other."""
    q, out = describe_rows(q, rows, D, BM), describe_rows(out, rows, D, BM)
    k, v = describe_rows(k, rows, D, BN), describe_rows(v, rows, D, BN)
    head = tl.program_id(1) * n
    i = head + tl.program_id(0) * BM
    query = q.load([i, 0])
    top, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    for j in tl.range(head, head + n, BN, warp_specialize=True):
        s = tl.dot(query, k.load([j, 0]).T) * (1.4426950408889634 * D**-0.5)
        acc, top, total = absorb(s, v.load([j, 0]), acc, top, total)
    out.store([i, 0], (acc / total[:, None]).to(out.dtype))
