"""Every pair of types, in range and out of it."""

import math

import pytest
import torch
from tile_checks import TL, blank, check, name, same

import tegula
import tegula.language as tl

FP8 = {torch.float8_e4m3fn: 448.0, torch.float8_e5m2: 57344.0}
FLOAT_VALUES = [
    0.0,
    0.4,
    0.5,
    1.0,
    1.5,
    2.5,
    3.75,
    17.0,
    100.0,
    127.9,
    200.0,
    255.5,
    300.0,
    464.0,
    1e3,
    4e4,
    7e4,
    2.0**31,
    5e9,
    2.0**63,
    1e20,
    1e-3,
    1e-6,
    math.inf,
]


def samples(dtype):
    if dtype == torch.bool:
        return torch.tensor([True, False, True])
    if dtype.is_floating_point:
        values = torch.tensor(
            [*FLOAT_VALUES, *(-v for v in FLOAT_VALUES), math.nan], dtype=torch.float64
        )
        return values.clamp(-FP8.get(dtype, math.inf), FP8.get(dtype, math.inf)).to(dtype)
    limits = torch.iinfo(dtype)
    values = [0, 1, 2, 17, 100, 127, 255, 256, 257, 2049, 65536, 2**24 + 1, 2**32, 2**40 + 5]
    values += [-v for v in values] + [limits.min, limits.max]
    return torch.tensor([v for v in values if limits.min <= v <= limits.max], dtype=dtype)


def converted(numbers, dtype):
    """What the language promises for Python numbers: torch's result in range, and saturation."""
    if dtype == torch.bool:
        return torch.tensor([number != 0 for number in numbers])
    if dtype.is_floating_point:
        limit = FP8.get(dtype, math.inf)
        return (
            torch.tensor(list(map(float, numbers)), dtype=torch.float64)
            .clamp(-limit, limit)
            .to(dtype)
        )
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max

    def one(number):
        if isinstance(number, float):
            return 0 if math.isnan(number) else int(min(max(number, low), high))
        return (number - low) % (high - low + 1) + low

    return torch.tensor(list(map(one, numbers)), dtype=dtype)


@pytest.mark.parametrize("source", TL, ids=name)
def test_to_every_type(device, source):
    x = samples(source)
    wanted = [converted(x.tolist(), dtype) for dtype in TL]
    check(device, lambda x: [tl.cast(x, dtype) for dtype in TL.values()], [x], wanted, num_warps=1)


@pytest.mark.parametrize("number", [True, -3, 300, 2**40, 2.5, -1e9, math.inf, math.nan])
def test_constants_convert_as_run_time_values_do(device, number):
    wanted = [converted([number], dtype)[0] for dtype in TL]
    check(device, lambda: [tl.cast(number, dtype) for dtype in TL.values()], [], wanted, 1)


def test_stores_and_fill_values_convert_as_casts_do(device):
    @tegula.jit
    def kernel(source, targets, fills, N: tl.constexpr):
        i = tl.arange(0, N)
        x = tl.load(source + i)
        for target, fill in zip(targets, fills, strict=True):
            tl.store(target + i, x)
            tl.store(fill + i, tl.load(target + i, mask=i < 0, other=x))

    x = samples(torch.float32)
    targets, fills = (tuple(blank(device, len(x), dtype=t) for t in TL) for _ in range(2))
    kernel[(1,)](x.to(device), targets, fills, len(x), num_warps=1)
    for got in targets + fills:
        same(got, converted(x.tolist(), got.dtype), label=got.dtype)


def test_rounding_toward_zero(device):
    x = torch.tensor([1 + 2**-7 - 2**-20, -1.9999, 3.0, 0.1, 447.0])
    types = {torch.float16: 10, torch.bfloat16: 7, torch.float8_e5m2: 2, torch.float8_e4m3fn: 3}
    wanted = [
        (x.view(torch.int32) & -(1 << 23 - bits)).view(torch.float32).to(t)
        for t, bits in types.items()
    ]
    check(device, lambda x: [x.to(TL[t], fp_downcast_rounding="rtz") for t in types], [x], wanted)


def test_bitcasts_keep_the_bits(device):
    types = [dtype for dtype in TL if dtype != torch.bool]
    inputs = [torch.arange(1, 41, dtype=torch.uint8).view(dtype) for dtype in types]
    pairs = [(i, to) for i, t in enumerate(types) for to in types if to.itemsize == t.itemsize]

    def kernel(*tiles):
        return [tiles[i].to(TL[to], bitcast=True) for i, to in pairs]

    check(device, kernel, inputs, [inputs[i].view(to) for i, to in pairs], num_warps=1)


def test_pointers_convert_to_integers_and_to_other_pointers(device):
    @tegula.jit
    def kernel(x, out):
        i = tl.arange(0, 6)
        address = (x + i).to(tl.int64)
        tl.store(out + i, tl.load((address + 4).to(tl.pointer_type(tl.int32))))
        tl.store(out + 6 + i, tl.load(x.to(tl.pointer_type(tl.int16)) + 2 * i))
        tl.store(out + 12 + i, address.to(tl.uint64) - tl.cast(x, tl.uint64))

    x, out = torch.arange(10, 17, dtype=torch.int32), blank(device, 3, 6, dtype=torch.int32)
    kernel[(1,)](x.to(device), out)
    same(out, torch.stack([x[1:], x[:6], 4 * torch.arange(6, dtype=torch.int32)]))


def test_fp8e4b15(device):
    @tegula.jit
    def kernel(codes, values, near, back, products):
        i = tl.arange(0, 256)
        x = tl.load(codes + i)
        tl.store(values + i, x)
        tl.store(back + i, tl.load(near + i))
        quarters = tl.full((16, 16), 0.25, tl.float8e4b15)
        tl.store(products + i, tl.dot(x.reshape(16, 16), quarters + quarters).reshape(256))

    codes = torch.arange(256)
    exponent, mantissa = codes >> 3 & 15, codes & 7
    want = (1 - 2 * (codes >> 7)) * (mantissa / 8 + (exponent > 0))
    want *= 2.0 ** (exponent.clamp(min=1) - 15)
    back = torch.zeros(256, dtype=torch.uint8, device=device)
    values, products = torch.zeros(2, 256, device=device)
    source, target = (tegula.reinterpret(t, tl.float8e4b15) for t in (codes.to(back), back))
    kernel[(1,)](source, values, want.to(device) * 1.02, target, products)
    assert torch.equal(values.cpu(), want)
    assert torch.equal(back.cpu(), codes - (codes % 128 == 127).long())  # It saturates at 1.75.
    assert torch.equal(products.cpu()[::16], want.view(16, 16).sum(1) / 2)
