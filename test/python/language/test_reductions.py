"""Reductions, scans, sorting and histograms."""

import functools

import numpy as np
import pytest
import torch
from tile_checks import check, name, normal, whole

import tegula
import tegula.language as tl

NAN, INF = float("nan"), float("inf")
CASES = [
    ((1, 1), torch.float32, 4),
    ((7, 33), torch.float32, 2),
    ((16, 128), torch.float64, 8),
    ((3, 20), torch.float16, 1),
    ((5, 12), torch.bfloat16, 4),
    ((40, 3), torch.int8, 4),
    ((2, 200), torch.uint8, 2),
    ((9, 16), torch.int16, 1),
    ((2, 3, 96), torch.int32, 4),
    ((64, 5), torch.int64, 8),
]
each_case = pytest.mark.parametrize(("shape", "dtype", "num_warps"), CASES, ids=name)


def summed_as(dtype):
    if dtype.is_floating_point or dtype.itemsize >= 4:
        return dtype
    return torch.uint32 if dtype == torch.uint8 else torch.int32


@each_case
def test_sum_and_extremes(device, shape, dtype, num_warps):
    x = whole(*shape, dtype=dtype)
    wide = (
        dtype if dtype.itemsize >= 4 else torch.float32 if dtype.is_floating_point else torch.int32
    )

    def kernel(x):
        sums = tl.sum(x), tl.sum(x, 0), x.sum(-1, keep_dims=True)
        extremes = tl.max(x), tl.max(x, 1), tl.min(x, 0), tl.min(x, None, keep_dims=True)
        indices = tl.argmax(x, -1), tl.argmin(x, 0), tl.argmax(x, None), tl.min(x, 1, True)[1]
        return *sums, *extremes, *indices, tl.sum(x, 1, dtype=tl.float64)

    sums = [s.to(summed_as(dtype)) for s in (x.sum(), x.sum(0), x.sum(-1, keepdim=True))]
    least = x.min().reshape([1] * x.ndim)
    extremes = [e.to(wide) for e in (x.max(), x.amax(1), x.amin(0), least)]
    indices = [i.int() for i in (x.argmax(-1), x.argmin(0), x.argmax(), x.argmin(1))]
    check(device, kernel, [x], [*sums, *extremes, *indices, x.double().sum(1)], num_warps)


@each_case
def test_scans(device, shape, dtype, num_warps):
    x, signs = whole(*shape, dtype=dtype), whole(*shape, low=0, high=2, seed=1) * 2 - 1
    signs = (signs.abs() if dtype == torch.uint8 else signs).to(dtype)
    kept = torch.float32 if dtype == torch.bfloat16 else dtype

    def kernel(x, signs):
        return tl.cumsum(x), x.cumsum(-1), tl.cumsum(x, 1, reverse=True), tl.cumprod(signs, 1)

    sums = [s.to(summed_as(kept)) for s in (x.cumsum(0), x.cumsum(-1), x.flip(1).cumsum(1).flip(1))]
    check(device, kernel, [x, signs], [*sums, signs.cumprod(1).to(kept)], num_warps)


def test_nan_is_ignored_by_extremes_and_their_indices(device):
    x = normal(4, 50)
    x[0, ::2], x[1, 1:], x[2] = NAN, NAN, NAN
    top, index = x.nan_to_num(-INF).max(1)
    top[2] = NAN
    wanted = [top, top, index.int()]
    check(device, lambda x: (tl.max(x, 1), *tl.max(x, 1, return_indices=True)), [x], wanted)


def test_bitwise_and_boolean_reductions(device):
    x = whole(6, 37, low=0, high=1 << 20, dtype=torch.int32)

    def kernel(x):
        big = x > 1_000_000
        return tl.xor_sum(x, 1), tl.reduce_or(x, 0), tl.reduce_or(big, 1), tl.sum(big)

    big = x > 1_000_000
    bitwise = np.bitwise_xor.reduce(x.numpy(), 1), np.bitwise_or.reduce(x.numpy(), 0)
    check(
        device,
        kernel,
        [x],
        [*map(torch.from_numpy, bitwise), big.any(1), big.sum().to(torch.uint32)],
    )


@tegula.jit
def merge_moments(mean_a, spread_a, count_a, mean_b, spread_b, count_b):
    count, step = count_a + count_b, mean_b - mean_a
    share = count_b / count
    return mean_a + step * share, spread_a + spread_b + step * step * count_a * share, count


@tegula.jit
def last_nonzero(earlier, later):
    if later != 0:
        return later
    return earlier


@pytest.mark.parametrize(("shape", "num_warps"), [((5, 77), 4), ((2, 256), 2)], ids=name)
def test_custom_combining_functions(device, shape, num_warps):
    x, sparse = normal(*shape), whole(*shape, low=-20, high=9, dtype=torch.int32).clamp(min=0)

    @tegula.jit
    def kernel(x, sparse):
        moments = tl.reduce((x, tl.zeros_like(x), tl.full(x.shape, 1, tl.int32)), 1, merge_moments)
        larger = tl.reduce(x, 0, lambda a, b: a if a > b else b)
        return *moments, larger, tl.associative_scan(sparse, 1, last_nonzero)

    filled = np.frompyfunc(last_nonzero.fn, 2, 1).accumulate(sparse.numpy().astype(object), 1)
    moments = x.mean(1), x.var(1, correction=0) * shape[1], torch.full(shape[:1], shape[1]).int()
    wanted = [*moments, x.amax(0), torch.from_numpy(filled.astype("int32"))]
    check(device, kernel, [x, sparse], wanted, num_warps, rtol=1e-5, atol=1e-6)


def test_map_elementwise_allows_branches(device):
    @tegula.jit
    def divide_or_flag(a, b):
        if b == 0:
            return 0, True
        return a // b, False

    a, b = whole(3, 21, low=0, high=99, dtype=torch.int32), whole(21, low=0, dtype=torch.int32)
    wanted = [torch.where(b == 0, 0, a // b.clamp(min=1)), (b == 0).expand(3, 21)]
    check(device, functools.partial(tl.map_elementwise, divide_or_flag), [a, b], wanted)


def test_softmax(device):
    x = normal(6, 80) * 5 - 200
    wanted = [x.softmax(0), x.softmax(1)]
    check(device, lambda x: (tl.softmax(x), x.softmax(1)), [x], wanted, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize(
    ("shape", "dtype", "num_warps"),
    [
        ((2, 64), torch.float32, 4),
        ((3, 11), torch.bfloat16, 1),
        ((5, 24), torch.int32, 2),
        ((2, 8), torch.uint8, 4),
        ((1, 6), torch.float64, 1),
    ],
    ids=name,
)
def test_sorting(device, shape, dtype, num_warps):
    x = whole(*shape, low=-99, high=99, dtype=dtype)
    if dtype.is_floating_point:
        x[0, :4] = torch.tensor([NAN, INF, -INF, -NAN])
    up, down = x.sort(1).values, x.sort(1, descending=True).values
    bitonic = torch.cat([up[:, ::2], up[:, 1::2].flip(1)], 1)

    def kernel(x, bitonic):
        return tl.sort(x), x.sort(0, descending=True), tl.topk(x, 3), tl.bitonic_merge(bitonic)

    wanted = [up, x.sort(0, descending=True).values, down[:, :3], up]
    check(device, kernel, [x, bitonic], wanted, num_warps)


@pytest.mark.parametrize(("size", "bins", "num_warps"), [(256, 32, 4), (77, 5, 1)])
def test_histogram(device, size, bins, num_warps):
    x = whole(size, low=-2, high=bins + 2, dtype=torch.int32)
    wanted = [(v[:, None] == torch.arange(bins)).sum(0).int() for v in (x, x[x % 2 == 0])]

    def kernel(x):
        return tl.histogram(x, bins), tl.histogram(x.to(tl.int8), bins, mask=x % 2 == 0)

    check(device, kernel, [x], wanted, num_warps)


def test_a_combining_function_may_make_a_tile_that_it_does_not_use(device):
    @tegula.jit
    def larger(a, b):
        wins = a > b
        if (a + tl.zeros((1,), tl.int1)).dtype.is_floating():
            wins |= a != a
        return tl.where(wins, a, b)

    @tegula.jit
    def kernel(x):
        i = tl.arange(0, 5)
        tl.store(x + i, tl.associative_scan(tl.load(x + i), 0, larger))

    kernel[(1,)](x := torch.tensor([2, 1, 3, NAN, 4], device=device))
    assert x[:3].tolist() == [2, 2, 3] and x[3:].isnan().all()
