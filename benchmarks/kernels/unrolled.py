"""Kernels that grow with `UNROLL`, each in another part of the compiler. Only tegula takes them."""

import tegula
import tegula.language as tl


@tegula.jit
def arithmetic(x, out, n, UNROLL: tl.constexpr):
    i = tl.arange(0, 512)
    value = tl.load(x + i)
    for step in tl.static_range(UNROLL):
        value = tl.where(value > step, value * value, value + step)
    tl.store(out + i, value)


@tegula.jit
def copies(x, out, n, UNROLL: tl.constexpr):
    i = tl.arange(0, 512)
    for _ in tl.static_range(UNROLL):
        tl.store(out + i, tl.load(x + i, mask=i < n), mask=i < n)
        i += 512


@tegula.jit
def in_place(x, out, n, UNROLL: tl.constexpr):
    i = tl.arange(0, 512)
    for step in tl.static_range(UNROLL):
        tl.store(x + step * n + i, tl.load(x + step * 512 + i) * 2)


@tegula.jit
def reductions(x, out, n, UNROLL: tl.constexpr):
    i = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    value = tl.load(x + i)
    for _ in tl.static_range(UNROLL):
        value = value.T - tl.max(value, 0)
    tl.store(out + i, value)


@tegula.jit
def branches(x, out, n, UNROLL: tl.constexpr):
    i = tl.arange(0, 128)
    value = tl.load(x + i)
    for step in tl.static_range(UNROLL):
        if n > step:
            value += tl.load(x + step * 128 + i)
    tl.store(out + i, value)


@tegula.jit
def dots(x, out, n, UNROLL: tl.constexpr):
    i = tl.arange(0, 64)[:, None] * 32 + tl.arange(0, 32)
    total = tl.zeros((64, 64), tl.float32)
    for step in tl.static_range(UNROLL):
        total = tl.dot(tl.load(x + step * 4096 + i), tl.load(x + step * 4096 + 2048 + i).T, total)
    tl.store(out + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64), total)


@tegula.jit
def pipelined_loops(x, out, n, UNROLL: tl.constexpr):
    i = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    total = tl.zeros((32, 32), tl.float32)
    for step in tl.static_range(UNROLL):
        for k in range(n):
            tile = tl.load(x + (k + step) * 1024 + i)
            total = tl.dot(tile, tile, total)
    tl.store(out + i, total)


@tegula.jit
def descriptors(x, out, n, UNROLL: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [n, 64], [64, 1], [8, 64])
    target = tl.make_tensor_descriptor(out, [n, 64], [64, 1], [8, 64])
    for step in tl.static_range(UNROLL):
        target.store([step * 8, 0], source.load([step * 8, 0]) * 2)


@tegula.jit
def concatenation(x, out, n, UNROLL: tl.constexpr):
    rows = [tl.load(x + 99 * step + tl.arange(0, 16)) for step in tl.static_range(UNROLL)]
    tl.store(out + tl.arange(0, 16 * UNROLL), tl.cat(rows))


@tegula.jit
def long_sort(x):
    """Takes many seconds to compile."""
    i = tl.arange(0, 32768)
    tl.store(x + i, tl.sort(tl.load(x + i)))
