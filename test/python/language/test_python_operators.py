"""Python's operators and the element-by-element functions."""

import operator

import numpy as np
import pytest
import torch
from tile_checks import FLOATS, INTEGERS, check, name, normal, whole

import tegula
import tegula.language as tl

COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize("dtype", "int8 int16 int32 int64 uint8 uint16 uint32 uint64".split())
def test_integers_wrap_and_division_truncates(device, dtype):
    limits, random = np.iinfo(dtype), np.random.default_rng(0)
    a, b = random.integers(limits.min, limits.max, (2, 3, 37), dtype, endpoint=True)
    b[0] = random.integers(1, 9, 37)
    b[1, :5], b[b == 0] = a[1, :5], 1
    shift = random.integers(0, limits.bits, 37).astype(dtype)
    plain = [operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor]

    def common(a, b, s):
        return [f(a, b) for f in plain + COMPARISONS] + [-a, ~a, abs(a), a << s, a >> s, a**3]

    def kernel(a, b, s):
        return [*common(a, b, s), a % b, a // b, tl.minimum(a, b), tl.maximum(a, b)]

    rest = np.fmod(a, b)
    wanted = [*common(a, b, shift), rest, (a - rest) // b, np.minimum(a, b), np.maximum(a, b)]
    tensors = [torch.from_numpy(x) for x in (a, b, shift, *wanted)]
    check(device, kernel, tensors[:3], tensors[3:], num_warps=2)


@pytest.mark.parametrize("dtype", FLOATS, ids=name)
def test_floats_round_as_in_torch(device, dtype):
    a, b = normal(5, 24, dtype=dtype), normal(24, dtype=dtype, seed=1)
    a[0, :4], a[1] = torch.tensor([NAN, INF, -INF, 0.0]), b
    plain = [operator.add, operator.sub, operator.mul, *COMPARISONS]

    def common(a, b):
        return [f(a, b) for f in plain] + [-a, abs(a), a * 0.5, 3 - a]

    def kernel(a, b):
        everything = tl.PropagateNan.ALL
        extremes = [tl.minimum(a, b), tl.maximum(a, b), tl.maximum(a, b, everything)]
        return [*common(a, b), tl.where(a < b, a, 2), *extremes]

    widened = torch.float32 if dtype == torch.bfloat16 else dtype
    extremes = [f(a, b).to(widened) for f in (torch.fmin, torch.fmax, torch.maximum)]
    check(device, kernel, [a, b], [*common(a, b), torch.where(a < b, a, 2), *extremes])


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=name)
def test_division_is_done_in_at_least_fp32(device, dtype):
    a, b = whole(50, low=-99, high=99, dtype=dtype), whole(50, low=1, high=9, dtype=dtype, seed=1)
    wide = torch.float64 if dtype == torch.float64 else torch.float32
    rest = torch.fmod(a.to(wide), b.to(wide)).to(wide if dtype.is_floating_point else dtype)
    wanted = [a.to(wide) / b.to(wide), rest]
    check(device, lambda a, b: (a / b, a % b), [a, b], wanted, num_warps=1, rtol=2**-22)


def test_booleans_and_fp8(device):
    p, q = whole(70, dtype=torch.bool), whole(70, dtype=torch.bool, seed=1)
    x, y = whole(70, dtype=torch.float8_e4m3fn), whole(70, dtype=torch.float8_e5m2, seed=1)
    a, b = x.float(), y.float()

    def kernel(p, q, x, y):
        logic = [p & q, p | q, p ^ q, ~p, p < q, p.logical_and(x), p.logical_or(q), p + 1]
        return [*logic, x + x, x * y, x < y, -x, abs(y), tl.where(p, x, 0)]

    logic = [p & q, p | q, p ^ q, ~p, ~p & q, p & (a != 0), p | q, p.int() + 1]
    eights = [(a + a).to(x.dtype), (a * b).half(), a < b, (-a).to(x.dtype), b.abs().to(y.dtype)]
    check(device, kernel, [p, q, x, y], [*logic, *eights, (a * p).to(x.dtype)])


def test_named_arithmetic(device):
    x, n = normal(3, 11), whole(3, 11, low=0, high=99, dtype=torch.int32)
    x[0, 0] = NAN

    def kernel(x, n):
        clamped = [tl.clamp(x, -0.5, 0.25), tl.clamp(x, -0.5, 0.25, tl.PropagateNan.ALL)]
        high = tl.umulhi(n.to(tl.uint32) * 40_000_000, 1000).to(tl.int32)
        return [*clamped, tl.add(n, 2), tl.sub(2, n), tl.mul(n, n), tl.cdiv(n, 7), high]

    clamped = [x.nan_to_num(-9).clamp(-0.5, 0.25), x.clamp(-0.5, 0.25)]
    high = (n.long() * 40_000_000_000 >> 32).int()
    check(device, kernel, [x, n], [*clamped, n + 2, 2 - n, n * n, (n + 6) // 7, high])


def test_swizzle2d_walks_down_the_columns_of_each_band(device):
    rows, columns, band = 5, 3, 2
    order = [
        (i, j)
        for top in range(0, rows, band)
        for j in range(columns)
        for i in range(top, min(top + band, rows))
    ]
    wanted = torch.tensor(order, dtype=torch.int32).T.reshape(2, rows, columns)

    def kernel():
        i, j = tl.arange(0, rows)[:, None], tl.arange(0, columns)[None, :]
        return tl.swizzle2d(i, j, rows, columns, band)

    check(device, kernel, [], list(wanted))


@tegula.jit
def halved(n):
    return n // 2


def test_arithmetic_on_variables_that_hold_constants():
    """It has the rules of run time, and its result can still be an extent."""

    @tegula.jit
    def kernel(out, SHAPE: tl.constexpr):
        rows: tl.constexpr
        rows, columns = SHAPE
        tl.static_assert(rows // 2 == -4 and columns // 2 == -3 and columns % 2 == -1)
        largest = 2**31 - 1
        tl.static_assert(largest + 1 == -(2**31))
        tl.store(out + tl.arange(0, halved(4) * 2), tl.arange(0, 11 + columns))

    kernel[(1,)](out := torch.zeros(4), (-7, -7))
    assert out.tolist() == [0, 1, 2, 3]
