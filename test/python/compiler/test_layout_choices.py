"""Kernels whose addresses are no plain block still read whole sectors, and spare shared memory."""

import re

import pytest
import torch

import tegula
import tegula.language as tl


def generator():
    return torch.Generator().manual_seed(0)


def integers(*shape, low=-2, high=3):
    return torch.randint(low, high, shape, generator=generator())


def instructions(compiled, pattern):
    return re.findall(rf"\s((?:{pattern})\S*)", compiled.asm["ptx"])


@tegula.jit
def int4_matmul(a, packed, scales, out, depth, packed_row, scale_row):
    i, j, k = tl.arange(0, 64)[:, None], tl.arange(0, 32)[None, :], tl.arange(0, 64)
    total = tl.zeros((64, 32), tl.float32)
    for first in range(0, depth, 64):
        rows = first + k[:, None]
        pairs = tl.load(packed + rows // 2 + j * packed_row)
        scale = tl.load(scales + rows // 128 + j * scale_row)
        weights = (((pairs >> rows % 2 * 4) & 15).to(scale.dtype) - 8) * scale
        total = tl.dot(tl.load(a + i * depth + first + k[None, :]), weights, total)
    tl.store(out + i * 32 + j, total)


def test_packed_weights_are_loaded_once_and_as_vectors(device, decided):
    a, weights, scales = integers(64, 256), integers(32, 256, low=0, high=16), integers(32, 2)
    packed = (weights[:, ::2] | weights[:, 1::2] << 4).to(torch.uint8)
    out = torch.empty(64, 32, device=device)
    inputs = (x.to(device) for x in (a.bfloat16(), packed, scales.bfloat16()))
    compiled = int4_matmul[(1,)](*inputs, out, 256, 128, 2)
    wanted = a @ ((weights - 8) * scales.repeat_interleave(128, 1)).T
    assert torch.equal(out.cpu(), wanted.float())
    assert decided(compiled, "access-width", access="load", bytes=16, axis=0)
    assert not instructions(compiled, r"ld\.global\S*8\b|cvt\S*\.[su](?:8|16|32)\b(?<=f32.{4})")


@tegula.jit
def repeat(source, out, n, DIVISOR: tl.constexpr, SIZE: tl.constexpr, START: tl.constexpr):
    i = tl.arange(0, SIZE)
    tl.store(out + i, tl.load(source + 8 + (START + i) // DIVISOR, i < n, -1))


@pytest.mark.parametrize(
    ("divisor", "size", "start", "n"),
    [(2, 512, 0, 512), (4, 96, 8, 48), (64, 256, 32, 100), (6, 64, 0, 63), (4, 64, -16, 64)],
)
def test_loads_of_repeated_addresses(device, divisor, size, start, n):
    source = torch.arange(512, device=device, dtype=torch.int32)
    out, i = torch.empty_like(source[:size]), torch.arange(size)
    repeat[(1,)](source, out, n, divisor, size, start)
    wanted = torch.where(i < n, 8 + (start + i).div(divisor, rounding_mode="trunc"), -1)
    assert out.tolist() == wanted.tolist()


@tegula.jit
def every_other(source, out, stride):
    i, j = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    tl.store(out + 2 * i + j * stride, tl.load(source + 2 * i + j * stride))


def test_lanes_follow_the_smallest_stride(decided):
    compiled = every_other.warmup(tl.float32, tl.float32, 1001, target="sm_90a")
    assert decided(compiled, "access-width", access="load", axis=0)
    assert not decided(compiled, "layout-conversion")


@tegula.jit
def scale_channels(x, weights, out, per_channel):
    i = tl.arange(0, 2048)
    tl.store(out + i, tl.load(x + i) * tl.load(weights + i // per_channel))


def test_a_load_of_few_addresses_narrows_no_other(decided):
    compiled = scale_channels.warmup(tl.float32, tl.float32, tl.float32, 77, target="sm_90a")
    assert not decided(compiled, "access-narrowed") and not decided(compiled, "layout-conversion")


@tegula.jit
def columns_under_a_branch(p, v, out, n):
    i, j = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    if n < 64:
        values = tl.load(v + i + j * 64, j < n, 0)
    else:
        values = tl.load(v + i + j * 64)
    tl.store(out + i * 64 + j, tl.dot(tl.load(p + i * 64 + j), values))


def test_a_computed_operand_is_staged_in_the_order_of_its_load():
    compiled = columns_under_a_branch.warmup(tl.float16, tl.float16, tl.float32, 9, target="sm_90a")
    assert all(".v4." in each or ".x4." in each for each in instructions(compiled, r"st\S*shared"))


@tegula.jit
def product(a, b, out):
    i, j = tl.arange(0, 128)[:, None], tl.arange(0, 128)[None, :]
    tl.store(out + i * 128 + j, tl.dot(tl.load(a + i * 128 + j), tl.load(b + i * 128 + j)))


def test_bytes_are_transposed_in_registers_on_their_way_to_wgmma():
    compiled = product.warmup(tl.int8, tl.int8, tl.int32, target="sm_90a")
    assert not instructions(compiled, r"st\.shared\.[bu](?:8|16)")


@tegula.jit
def swap_halves(source, out):
    i, j = tl.arange(0, 64)[:, None], tl.arange(0, 32)[None, :]
    a = tl.load(source + tl.arange(0, 32)[:, None] * 32 + j)
    tl.store(out + tl.arange(0, 32)[:, None] * 32 + j, tl.dot(a, a))
    tl.store(out + i + j * 64, tl.load(source + i * 32 + j))


@pytest.mark.parametrize("num_warps", [4, 8])
def test_no_barrier_has_its_id_in_a_register(num_warps):
    compiled = swap_halves.warmup(tl.float16, tl.float32, num_warps=num_warps, target="sm_90a")
    assert set(re.findall(r"bar(?:rier)?\.sync\s+([^;]*);", compiled.asm["ptx"])) == {"0"}


@tegula.jit
def chained(a, out):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    x = tl.load(a + at)
    tl.store(out + at, tl.dot(tl.dot(x, x), x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_a_wide_accumulator_is_an_operand_as_it_lies(device, decided, dtype):
    a = integers(16, 16).to(dtype)
    out = torch.empty_like(a, device=device)
    compiled = chained[(1,)](a.to(device), out, num_warps=1)
    assert torch.equal(out.cpu(), a @ a @ a)
    assert decided(compiled, "dot", instruction="mma.sync")
    assert not decided(compiled, "layout-conversion")


@tegula.jit
def unpack(source, out):
    i = tl.arange(0, 256)
    x = tl.load(source + i)
    for row, y in enumerate((x, x & 15, x >> 4, (x.to(tl.int32) & 127) - 100, x.to(tl.int16) - 5)):
        tl.store(out + row * 256 + i, y)


@pytest.mark.parametrize("integer", [torch.int8, torch.uint8], ids=str)
@pytest.mark.parametrize("real", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_small_integers_convert_exactly(device, integer, real):
    x = torch.arange(256).to(integer)
    out = torch.empty(5, 256, dtype=real, device=device)
    unpack[(1,)](x.to(device), out, num_warps=1)
    rows = x, x & 15, x >> 4, (x.int() & 127) - 100, x.short() - 5
    wanted = torch.stack([row.to(real) for row in rows])
    assert torch.equal(out.cpu(), wanted) and torch.equal(out.cpu().signbit(), wanted.signbit())
