"""Making and rearranging tiles, at extents that are not powers of two as well."""

import math

import pytest
import torch
from tile_checks import blank, check, name, same, whole

import tegula
import tegula.language as tl

CASES = [
    ((4, 8), torch.float32, 1),
    ((6, 10), torch.int8, 4),
    ((32, 64), torch.bfloat16, 8),
    ((3, 80), torch.int64, 2),
]
each_case = pytest.mark.parametrize(("shape", "dtype", "num_warps"), CASES, ids=name)


def counting(shape, dtype):
    return (torch.arange(math.prod(shape)) % 127).reshape(shape).to(dtype)


def test_new_tiles(device):
    def kernel(x):
        made = tl.full((2, 3), x, tl.float16), tl.zeros([5], tl.int1), tl.zeros_like(x)
        return tl.arange(-3, 381), tl.arange(7, 8), *made, tl.full((), 2.9, tl.int8)

    ranges = torch.arange(-3, 381).int(), torch.tensor([7]).int()
    made = torch.full((2, 3), 1.5).half(), torch.zeros(5).bool(), torch.tensor(0.0)
    check(device, kernel, [torch.tensor(1.5)], [*ranges, *made, torch.tensor(2).char()])


def test_program_ids_cover_the_grid(device):
    @tegula.jit
    def kernel(out):
        x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
        place = (z * tl.num_programs(1) + y) * tl.num_programs(0) + x
        tl.store(out + place, place * tl.num_programs(2))

    out = blank(device, 24, dtype=torch.int32)
    kernel[2, 3, 4](out)
    same(out, 4 * torch.arange(24).int())


@each_case
def test_reshape_and_permute(device, shape, dtype, num_warps):
    x, (m, n) = counting(shape, dtype), shape

    def common(x):
        cube = x.reshape(m, 2, n // 2)
        return [x.T, x.reshape(n, m), x.ravel(), x.T.reshape(-1, 2), cube.permute(2, 0, 1)]

    def kernel(x):
        repeated = tl.broadcast_to(tl.expand_dims(x, (0, -1)), 3, m, n, 2)
        return [*common(x), repeated, tl.view(x, [1, m * n]), tl.broadcast(x[:1], x)[0]]

    repeated = x[None, :, :, None].expand(3, m, n, 2)
    wanted = [*common(x), repeated, x.view(1, -1), x[:1].expand(m, n)]
    check(device, kernel, [x], wanted, num_warps)


@each_case
def test_indexing(device, shape, dtype, num_warps):
    x = counting(shape, dtype)

    def kernel(x):
        half = x.shape[1] // 2
        halves = x[:, :half], x[:, half:]
        return *halves, x[0], x[-1, 3], x[1:3, 2:-1], x[..., 5], x[None, 2, ::3], x[1:, None]

    check(device, kernel, [x], kernel(x), num_warps)


@each_case
def test_cat_join_split_and_flip(device, shape, dtype, num_warps):
    x, y = counting(shape, dtype), whole(*shape, dtype=dtype)

    def kernel(x, y):
        cats = tl.cat(x, y[:1]), tl.cat((x, y[:, :3], y), dim=-1), tl.cat(x[0], y[1], True)
        halves = tl.split(x.reshape(shape[0], -1, 2))
        flips = tl.flip(x), x.flip(0), x[:, ::-2]
        return *cats, tl.join(x, y), tl.interleave(x, y), *halves, *flips

    cats = torch.cat([x, y[:1]]), torch.cat([x, y[:, :3], y], 1), torch.cat([x[0], y[1]])
    joined, flips = torch.stack([x, y], -1), (x.flip(1), x.flip(0), x.flip(1)[:, ::2])
    wanted = [*cats, joined, joined.flatten(1), x[:, ::2], x[:, 1::2], *flips]
    check(device, kernel, [x, y], wanted, num_warps)


def test_cat_of_many_tiles(device):
    x = counting((21, 5), torch.int32)

    def kernel(x):
        return (tl.cat([x[i, : 1 + i % 5] for i in range(21)]),)

    check(device, kernel, [x], [torch.cat([x[i, : 1 + i % 5] for i in range(21)])])


def test_scalars_join_and_split(device):
    a, b = torch.tensor(3.0), torch.tensor(4.0)

    def kernel(a, b):
        return tl.join(a, b), *tl.split(tl.join(a, b) * 2), a[None].item(), a.reshape(1, 1)

    check(device, kernel, [a, b], [torch.stack([a, b]), a * 2, b * 2, a, a.reshape(1, 1)])


@each_case
def test_gather(device, shape, dtype, num_warps):
    x, (m, n) = counting(shape, dtype), shape
    rows, columns = whole(5, n, low=0, high=m).long(), whole(m, 7, low=0, high=n).short()
    wanted = [x.gather(0, rows), x.gather(1, columns.long())]
    inputs = [x, rows, columns]
    check(device, lambda x, i, j: (tl.gather(x, i, 0), x.gather(j, -1)), inputs, wanted, num_warps)


def test_pointers_and_masks_can_be_rearranged(device):
    @tegula.jit
    def kernel(x, out):
        i = tl.arange(0, 12)
        pointers, odd = (x + i).reshape(3, 4), (i % 2 == 1).reshape(3, 4)
        tl.store(out + tl.arange(0, 3), tl.load(pointers.T[1], odd[:, 1], -1))
        tl.store(out + 3, tl.load(pointers[2, 2]))

    out = blank(device, 4)
    kernel[(1,)](torch.arange(12.0).to(device), out)
    same(out, torch.tensor([1.0, 5, 9, 10]))


def test_squeeze_and_smallest(device):
    x = whole(3, 1, 8, low=1)

    def function(x):
        flat = tl.squeeze(x, -2)
        products = tl.cumprod(flat.to(tl.int8), 1, dtype=tl.int64)
        return tl.unsqueeze(flat, -1), tl.topk(flat, 2, descending=False), products

    flat = x[:, 0]
    check(device, function, [x], [flat[..., None], flat.sort()[0][:, :2], flat.long().cumprod(1)])
