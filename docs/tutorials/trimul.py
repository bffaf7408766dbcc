"""TriMul: one layer of a protein model, cut into three kernels.

The triangle multiplicative update takes `x`, with C channels at each of L x L positions:

    n    = norm_in(x)
    a, b = the two halves of p_in(n) * sigmoid(g_in(n)) * mask
    t_ij = sum over k of a_ik * b_jk, in each channel
    out  = x + p_out(norm_out(t)) * sigmoid(g_out(n))

Its time goes to moving tensors of that size, so the aim is to move few. The sum over k is the only
step that mixes positions. All before it fuses into one kernel, and all after it into another.
These are the three stages of `tegula_kernels`, without the norms' weights and the tuning.
"""

import torch

import tegula
import tegula.language as tl
from tegula_kernels import triangle_multiplicative_update

TILE = 64


@tegula.jit
def normalize(values):
    """LayerNorm of each row, in fp32, rounded for the tensor cores."""
    values = values.to(tl.float32)
    centered = values - tl.sum(values, 1, keep_dims=True) / values.shape[1]
    variance = tl.sum(centered * centered, 1, keep_dims=True) / values.shape[1]
    return (centered * tl.rsqrt(variance + 1e-5)).to(tl.bfloat16)


@tegula.jit
def linear(values, weight, C: tl.constexpr):
    channel = tl.arange(0, C)
    return tl.dot(values, tl.load(weight + channel[:, None] * C + channel[None, :]).T)


@tegula.jit
def locate(length, pitch, C: tl.constexpr):
    """Gives a program TILE positions of one row. Returns their offsets in `x` and in planes."""
    i, j = tl.program_id(1), tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    channel = tl.arange(0, C)[None, :]
    return i, j, (i * length + j) * C + channel, (channel * length + i) * pitch + j


# Stage 1. The next stage multiplies an L x L matrix, a plane, for each channel, while `x` has its
# channels innermost. The store transposes on the way. The rows of a plane are padded with zeros
# to `pitch`, a multiple of 16, which keeps accesses aligned and wide whatever L is.
@tegula.jit
def project(x, mask, p_in, g_in, planes, length, pitch, C: tl.constexpr):
    i, j, in_x, in_planes = locate(length, pitch, C)
    n = normalize(tl.load(x + in_x, mask=j < length, other=0))
    keep = tl.load(mask + i * length + j, mask=j < length, other=False)
    for half in tl.static_range(2):
        gate = tl.sigmoid(linear(n, g_in + half * C * C, C))
        values = tl.where(keep, linear(n, p_in + half * C * C, C) * gate, 0)
        tl.store(planes + half * C * length * pitch + in_planes, values, mask=j < pitch)


# Stage 2 is a batch of plain matmuls, t = a @ b.T, as in matmul.py.
@tegula.jit
def contract(a, b, t, length, pitch, C: tl.constexpr):
    shape, strides, block = [C, length, pitch], [length * pitch, pitch, 1], [1, TILE, TILE]
    a = tl.make_tensor_descriptor(a, shape, strides, block)
    b = tl.make_tensor_descriptor(b, shape, strides, block)
    t = tl.make_tensor_descriptor(t, shape, strides, block)
    i, j, channel = tl.program_id(0) * TILE, tl.program_id(1) * TILE, tl.program_id(2)
    total = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, pitch, TILE):
        left = a.load([channel, i, k]).reshape(TILE, TILE)
        right = b.load([channel, j, k]).reshape(TILE, TILE)
        total = tl.dot(left, right.T, total)
    t.store([channel, i, j], total.to(t.dtype).reshape(1, TILE, TILE))


# Stage 3 transposes back as it loads. It computes norm_in(x) again: it needs `x` anyway, for the
# residual, so keeping `n` would only cost a store and a load more.
@tegula.jit
def emit(x, t, p_out, g_out, out, length, pitch, C: tl.constexpr):
    _, j, in_x, in_planes = locate(length, pitch, C)
    pair = tl.load(x + in_x, mask=j < length, other=0)
    gate = tl.sigmoid(linear(normalize(pair), g_out, C))
    update = linear(normalize(tl.load(t + in_planes, mask=j < pitch, other=0)), p_out, C)
    tl.store(out + in_x, pair + update * gate, mask=j < length)


def trimul(x, mask, p_in, g_in, p_out, g_out):
    length, _, c = x.shape
    pitch, tiles = 16 * tegula.cdiv(length, 16), tegula.cdiv(length, TILE)
    planes, t = x.new_empty(2, c, length, pitch), x.new_empty(c, length, pitch)
    out = torch.empty_like(x)
    project[tiles, length](x, mask, p_in, g_in, planes, length, pitch, C=c)
    contract[tiles, tiles, c](planes[0], planes[1], t, length, pitch, C=c)
    emit[tiles, length](x, t, p_out, g_out, out, length, pitch, C=c)
    return out


def exact_update(x, mask, p_in, g_in, p_out, g_out):
    x, p_in, g_in, p_out, g_out = (each.double() for each in (x, p_in, g_in, p_out, g_out))
    n = torch.layer_norm(x, x.shape[-1:])
    a, b = ((n @ p_in.T) * (n @ g_in.T).sigmoid() * mask[..., None]).chunk(2, dim=-1)
    t = torch.einsum("ikc,jkc->ijc", a, b)
    return (torch.layer_norm(t, t.shape[-1:]) @ p_out.T) * (n @ g_out.T).sigmoid()


def main():
    device = "cuda" if tegula.is_available() else "cpu"
    torch.manual_seed(0)
    length, c = 21, 32
    x = torch.randn(length, length, c, device=device).bfloat16()
    mask = torch.rand(length, length, device=device) > 0.1
    outputs = {"p_in_weight": 2 * c, "g_in_weight": 2 * c, "p_out_weight": c, "g_out_weight": c}
    weights = {
        name: (torch.randn(rows, c, device=device) / c**0.5).bfloat16()
        for name, rows in outputs.items()
    }

    exact = exact_update(x, mask, *weights.values())
    results = {
        "this file": trimul(x, mask, *weights.values()),
        "tegula_kernels": triangle_multiplicative_update(
            x, "outgoing", mask, **weights, residual=x
        ),
    }
    for name, out in results.items():
        error = (out.double() - x.double() - exact).norm() / exact.norm()
        print(f"{name}: relative error {error:.1e}")
        assert error < 1e-2


if __name__ == "__main__":
    main()
