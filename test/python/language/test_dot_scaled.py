"""`dot_scaled`, against operands that torch unpacks."""

import math
import re

import pytest
import torch
from tile_checks import check, run, same, whole

import tegula
import tegula.language as tl

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
TYPES = {
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
}


def operand(format, rows, depth, group, seed, packs_k=True, batch=()):
    """Returns the stored values with K last, their scale, and the numbers that they stand for."""
    if format == "e2m1":
        codes = whole(*batch, rows, depth, low=0, high=16, dtype=torch.uint8, seed=seed)
        numbers, along = E2M1[codes.long()], codes if packs_k else codes.mT
        stored = along[..., ::2] | along[..., 1::2] << 4
        stored = stored if packs_k else stored.mT
    else:
        numbers = whole(*batch, rows, depth, seed=seed)
        stored = numbers.to(TYPES[format])
    if group is None:
        return stored, torch.zeros(1), numbers
    steps = whole(*batch, rows, depth // group, low=-1, high=3, seed=seed + 1)
    if group == 32:
        scale, factors = (steps + 127).byte(), 2**steps
    else:
        scale, factors = (1.5 * steps).to(torch.float8_e4m3fn), 1.5 * steps
    return stored, scale, numbers * factors.repeat_interleave(group, -1)


@pytest.mark.parametrize(
    ("left", "right", "shape"),
    [
        (("bf16", None), ("e2m1", 32), (16, 64, 64)),  # The product is transposed.
        (("e2m1", 32), ("fp16", None), (64, 24, 96)),
        (("e2m1", 16), ("e2m1", 16), (16, 8, 32)),
        (("e4m3", 32), ("e5m2", 32), (8, 64, 32)),
        (("e5m2", None), ("e4m3", None), (16, 8, 32)),
        (("bf16", 32), ("e2m1", None), (2, 16, 8, 32)),
        (("e2m1", 32, False), ("e2m1", 32, False), (16, 16, 32)),
    ],
    ids=str,
)
def test_formats(device, left, right, shape):
    *batch, m, n, k = shape
    a_format, a_group, a_packs = (*left, True)[:3]
    b_format, b_group, b_packs = (*right, True)[:3]
    a, a_scale, a_numbers = operand(a_format, m, k, a_group, 0, a_packs, batch)
    b, b_scale, b_numbers = operand(b_format, n, k, b_group, 2, b_packs, batch)
    acc = whole(*batch, m, n, seed=4)

    def product(a, a_scale, b, b_scale, acc):
        sides = a, a_group and a_scale, a_format, b, b_group and b_scale, b_format
        return [tl.dot_scaled(*sides, acc, lhs_k_pack=a_packs, rhs_k_pack=b_packs)]

    check(device, product, [a, a_scale, b.mT, b_scale, acc], [acc + a_numbers @ b_numbers.mT])


def test_every_scale(device):
    """The smallest is subnormal in bf16, and the largest stands for NaN."""
    scale = torch.arange(256).byte()[:, None]
    ones = torch.full((256, 16), 0x22).byte()
    picker = torch.zeros(32, 8).bfloat16()
    picker[0, :2] = torch.tensor([2.0**60, 2.0**-60])

    def product(a, scale, b):
        return [tl.dot_scaled(a, scale, "e2m1", b, None, "bf16")]

    (got,) = run(device, product, [ones, scale, picker], [torch.empty(256, 8)])
    want = 2 ** (scale[:, 0].double() - 127)
    want[255] = math.nan
    same(got[:128, 0], (want[:128] * 2.0**60).float())
    same(got[128:, 1], (want[128:] * 2.0**-60).float())


@tegula.jit
def mxfp4_matmul(x, w, scales, out, K, M: tl.constexpr, N: tl.constexpr, STEP: tl.constexpr):
    m, n = tl.arange(0, M)[:, None], tl.arange(0, N)
    acc = tl.zeros((M, N), tl.float32)
    for k in range(K // STEP):
        a = tl.load(x + m * K + k * STEP + tl.arange(0, STEP))
        b = tl.load(w + n * 128 + k * (STEP // 2) + tl.arange(0, STEP // 2)[:, None])
        scale = tl.load(scales + n[:, None] * 8 + k * (STEP // 32) + tl.arange(0, STEP // 32))
        acc = tl.dot_scaled(a, None, "bf16", b, scale, "e2m1", acc)
    tl.store(out + m * N + n, acc)


def test_in_a_loop(device):
    x, _, x_numbers = operand("bf16", 16, 256, None, 0)
    w, scales, w_numbers = operand("e2m1", 64, 256, 32, 2)
    out = torch.empty(16, 64, device=device)
    tensors = (each.to(device) for each in (x, w, scales))
    kernel = mxfp4_matmul[(1,)](*tensors, out, 256, 16, 64, 128)
    same(out, x_numbers @ w_numbers.T)
    # The unpacked weights reach the tensor cores without a second trip through shared memory.
    loop = kernel.asm["gpu"].partition("scf.for")[2].partition("scf.yield")[0]
    assert "dot" in loop
    assert "hw.stage" not in loop
    assert not re.search(r"convert_layout.*tensor<64x(64|128)x", loop)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, w, s: (x, None, "fp4", w, s, "e2m1"), "lhs_format must be one of"),
        (lambda x, w, s: (x, None, "e4m3", w, s, "e2m1"), "bf16, which cannot hold e4m3"),
        (lambda x, w, s: (x, None, "bf16", w, s.T, "e2m1"), r"rhs_scale must have shape \[8, 2\]"),
        (lambda x, w, s: (x, None, "bf16", w, s * 1.0, "e2m1"), "rhs_scale must be None, or"),
        (lambda x, w, s: (x, None, "bf16", w, s, "e4m3"), r"unpack to \[16, 64\] and \[32, 8\]"),
        (lambda x, w, s: (x, None, "bf16", w, s, "e2m1", x), r"must be fp32\[16, 8\]"),
    ],
)
def test_mistakes(call, message):
    inputs = [torch.ones(16, 64).bfloat16(), torch.ones(32, 8).byte(), torch.ones(8, 2).byte()]
    with pytest.raises(tegula.CompilationError, match=message):
        run("cpu", lambda *tiles: [tl.dot_scaled(*call(*tiles))], inputs, [torch.empty(16, 8)])
