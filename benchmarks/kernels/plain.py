"""Kernels as most people write them.

None asks for descriptors, warp specialization or clusters: choosing those is the compiler's job.
"""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def matmul(
    a,
    b,
    out,
    m,
    n,
    k,
    a_row,
    a_step,
    b_step,
    b_column,
    out_row,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    """Takes any sizes and strides. Tiles go in bands of eight rows, to share operands in L2."""
    down, across = tl.cdiv(m, BM), tl.cdiv(n, BN)
    band, within = tl.program_id(0) // (8 * across), tl.program_id(0) % (8 * across)
    height = tl.minimum(down - band * 8, 8)
    i = (band * 8 + within % height) * BM + tl.arange(0, BM)[:, None]
    j = within // height * BN + tl.arange(0, BN)[None, :]
    s = tl.arange(0, BK)
    left, right = (
        a + i % m * a_row + s[None, :] * a_step,
        b + s[:, None] * b_step + j % n * b_column,
    )
    total = tl.zeros((BM, BN), tl.float32)
    for done in range(0, k, BK):
        total = tl.dot(
            tl.load(left, s[None, :] < k - done, 0.0),
            tl.load(right, s[:, None] < k - done, 0.0),
            total,
        )
        left, right = left + BK * a_step, right + BK * b_step
    tl.store(out + i * out_row + j, total, (i < m) & (j < n))


@triton.jit
def attend(
    q,
    k,
    v,
    bias,
    out,
    n,
    batch_stride,
    head_stride,
    row_stride,
    bias_pitch,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
):
    """Flash attention. With a `bias` that all batch elements share, it is triangle attention."""
    d = tl.program_id(2) * batch_stride + tl.program_id(1) * head_stride + tl.arange(0, D)[None, :]
    i = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    query = tl.load(q + i * row_stride + d, i < n, 0.0)
    top, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    for first in range(0, n, BN):
        j = first + tl.arange(0, BN)
        at, inside = j[:, None] * row_stride + d, j[:, None] < n
        s = tl.dot(query, tl.trans(tl.load(k + at, inside, 0.0))) * (LOG2_E * D**-0.5)
        if bias is not None:
            here = (tl.program_id(1) * n + i) * bias_pitch + j[None, :]
            s += (
                tl.load(bias + here, (i < n) & (j[None, :] < bias_pitch), 0.0).to(tl.float32)
                * LOG2_E
            )
        s = tl.where(j[None, :] < n, s, float("-inf"))
        new_top = tl.maximum(top, tl.max(s, 1))
        p, decay = tl.exp2(s - new_top[:, None]), tl.exp2(top - new_top)
        total = total * decay + tl.sum(p, 1)
        acc = tl.dot(p.to(query.dtype), tl.load(v + at, inside, 0.0), acc * decay[:, None])
        top = new_top
    tl.store(out + i * row_stride + d, acc / total[:, None], i < n)


@triton.jit
def transition(z, up, down, out, rows, C: tl.constexpr, BM: tl.constexpr, BH: tl.constexpr):
    """AlphaFold's transition: a LayerNorm, a SwiGLU four times as wide, and the residual."""
    i, c, h = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.arange(0, C), tl.arange(0, BH)
    x = tl.load(z + i * C + c[None, :], i < rows, 0.0).to(tl.float32)
    centered = x - tl.sum(x, 1)[:, None] / C
    normal = (centered * tl.rsqrt(tl.sum(centered * centered, 1)[:, None] / C + 1e-5)).to(
        tl.bfloat16
    )
    for first in range(0, 4 * C, BH):
        at = (first + h[None, :]) * C + c[:, None]
        gate, value = tl.dot(normal, tl.load(up + at)), tl.dot(normal, tl.load(up + 4 * C * C + at))
        hidden = (gate * tl.sigmoid(gate) * value).to(tl.bfloat16)
        x = tl.dot(hidden, tl.load(down + c[None, :] * 4 * C + first + h[:, None]), x)
    tl.store(out + i * C + c[None, :], x, i < rows)
