"""Matrix products of every type, and the instructions that compute them."""

import re

import pytest
import torch
from tile_checks import TL, check, name, normal, run, same, whole

import tegula
import tegula.language as tl

RESULTS = {
    torch.float16: torch.float32,
    torch.bfloat16: torch.float32,
    torch.float32: torch.float32,
    torch.float64: torch.float64,
    torch.int8: torch.int32,
    torch.float8_e4m3fn: torch.float32,
    torch.float8_e5m2: torch.float32,
}


@pytest.mark.parametrize("dtype", RESULTS, ids=name)
@pytest.mark.parametrize(("m", "n", "k", "num_warps"), [(64, 32, 64, 4), (19, 24, 20, 2)])
def test_every_type(device, dtype, m, n, k, num_warps):
    a, b = whole(m, k, dtype=dtype), whole(k, n, dtype=dtype, seed=1)
    c = whole(m, n, dtype=RESULTS[dtype], seed=2)
    wanted = (a.double() @ b.double() + c).to(c.dtype)
    check(device, lambda a, b, c: [tl.dot(a, b, c)], [a, b, c], [wanted], num_warps)


@pytest.mark.parametrize(
    ("batch", "m", "n", "k", "num_warps"),
    [
        ((), 1, 1, 1, 1),
        ((), 128, 80, 80, 8),
        ((), 64, 96, 1, 4),
        ((3,), 16, 8, 32, 4),
        ((2, 2), 5, 7, 9, 1),
    ],
    ids=name,
)
def test_any_extents_and_batches(device, batch, m, n, k, num_warps):
    a, b = (
        whole(*batch, m, k, dtype=torch.float16),
        whole(*batch, n, k, dtype=torch.float16, seed=1),
    )
    check(device, lambda a, b: [a @ b.T], [a, b], [a.float() @ b.float().mT], num_warps)


def test_fp16_results_and_mixed_fp8(device):
    a, b = whole(64, 64), whole(64, 16, seed=1)

    def kernel(a, b):
        half = tl.dot(a.to(tl.float16), b.to(tl.float16), out_dtype=tl.float16)
        a, b = a.to(tl.float8e4nv), b.to(tl.float8e5)
        return half, tl.dot(a, b), tl.dot(a, b, max_num_imprecise_acc=32)

    check(device, kernel, [a, b], [(a @ b).half(), a @ b, a @ b])


def test_no_imprecise_accumulation_keeps_small_products(device):
    """The fp8 instructions of sm_90 would lose each 2**-6 beside the 2**15."""
    a, b = torch.full((64, 64), 2.0**-3), torch.full((64, 16), 2.0**-3)
    a[:, 0], b[0] = 2.0**8, 2.0**7

    def kernel(a, b):
        a, b = a.to(tl.float8e4nv), b.to(tl.float8e5)
        return [tl.dot(a, b, max_num_imprecise_acc=limit) for limit in (0, 31)]

    check(device, kernel, [a, b], [torch.full((64, 16), 2.0**15 + 63 * 2.0**-6)] * 2)


@pytest.mark.parametrize(
    ("limit", "operand", "depths"),
    [
        (0, "f16", [128]),
        (31, "f16", [128]),
        (32, "f8E5M2", [32] * 4),
        (100, "f8E5M2", [96, 32]),
        (1000, "f8E5M2", [128]),
    ],
)
def test_the_limit_on_imprecise_accumulation_cuts_a_dot(limit, operand, depths):
    @tegula.jit
    def kernel(x, out, LIMIT: tl.constexpr):
        i = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
        a = tl.load(x + tl.arange(0, 64 * 128).reshape(64, 128))
        tl.store(out + i, tl.dot(a, a.T, tl.load(out + i), max_num_imprecise_acc=LIMIT))

    text = kernel.warmup(tl.float8e5, tl.float32, limit, target="sm_90a").asm["tile"]
    dots = re.findall(r"tile\.dot.*?tensor<64x(\d+)x(\w+)>", text)
    assert dots == [(str(depth), operand) for depth in depths]
    # Each fp8 dot starts from zero, and its sum is then added in fp32.
    assert text.count("arith.addf") == (0 if operand == "f16" else len(depths))


@pytest.mark.parametrize(
    ("precision", "error"),
    [("tf32", 2e-3), ("bf16x3", 3e-5), ("tf32x3", 2e-6), ("bf16x6", 2e-6), ("ieee", 5e-7)],
)
def test_precisions_of_fp32(device, precision, error):
    a, b = normal(64, 32), normal(32, 16, seed=1)
    a[0, 0] = float("inf")
    exact = a.double() @ b.double()
    (got,) = run(
        device, lambda a, b: [tl.dot(a, b, input_precision=precision)], [a, b], [exact.float()]
    )
    same(got[0], exact[0].float())
    assert (got[1:] - exact[1:]).norm() / exact[1:].norm() < error


def test_tf32x3_covers_the_whole_range(device):
    largest, a, b = torch.finfo(torch.float32).max, torch.zeros(16, 16), torch.eye(16)
    a[:5, 0] = torch.tensor([largest, -largest, -float("inf"), float("nan"), 1e-30])
    (got,) = run(device, lambda a, b: [tl.dot(a, b, input_precision="tf32x3")], [a, b], [a])
    torch.testing.assert_close(got[:, 0], a[:, 0], rtol=5e-7, atol=0, equal_nan=True)


@tegula.jit
def square(x, out, PRECISION: tl.constexpr):
    i = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tl.store(out + i, tl.dot(tl.load(x + i), tl.load(x + i).T, input_precision=PRECISION))


@pytest.mark.parametrize(
    ("dtype", "operands"),
    [(torch.float32, "tf32.tf32"), (torch.int8, "s8.s8"), (torch.float8_e4m3fn, "e4m3.e4m3")],
    ids=name,
)
def test_tensor_cores_are_used(dtype, operands):
    def products(target):
        arguments = TL[dtype], TL[RESULTS[dtype]], None
        ptx = square.warmup(*arguments, grid=(1,), target=target).asm["ptx"]
        return [line for line in ptx.splitlines() if "mma.sync" in line or "wgmma.mma" in line]

    assert any("wgmma" in line and operands in line for line in products("sm_90a"))
    # sm_80 has no fp8 products, and multiplies their fp16 values.
    assert any(operands.replace("e4m3", "f16") in line for line in products("sm_80"))


@pytest.mark.slow
def test_ieee_uses_no_tensor_core():
    ptx = square.warmup(tl.float32, tl.float32, "ieee", grid=(1,), target="sm_90a").asm["ptx"]
    assert "mma" not in ptx
